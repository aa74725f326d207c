"""What the console does for an admin: the figures that it polls, and an upstream's output."""

import uuid
from collections import Counter
from collections.abc import Sequence
from typing import Any, Protocol

from gateway.auth.errors import DeniedError
from gateway.protocol import errors
from gateway.telemetry.metrics import BUCKETS
from gateway.telemetry.record import TOOL_ERROR
from gateway.telemetry.recorder import Recorder

Json = dict[str, Any]

_NOT_ERRORS = {TOOL_ERROR, *map(str, errors.MISTAKES)}


class Operated(Protocol):
    """The running gateway. A name is an upstream's key or prefix."""

    ready: bool

    def status(self) -> Json: ...

    def output(self, name: str) -> Sequence[str] | None:
        """None if there is no such upstream."""


def _no_upstream(name: str) -> DeniedError:
    return DeniedError(404, f"Unknown server: {errors.quoted(name)}")


class Admin:
    """Each method gives the answer to one request."""

    def __init__(self, gateway: Operated, recorder: Recorder) -> None:
        self._gateway = gateway
        self._recorder = recorder
        self._instance = uuid.uuid4().hex

    def data(self) -> Json:
        """The status, and counts since the start. The page plots what changes between two polls."""
        recorder, metrics = self._recorder, self._recorder.metrics
        fetched: dict[str, list[list[int]]] = {}
        for (upstream, _), durations in metrics.fetched.items():
            fetched.setdefault(upstream, []).append(durations.counts)
        failed, cache, revisions = Counter[str](), Counter[str](), Counter[str]()
        for (code, source, upstream, _), count in metrics.errors.items():
            if source != "client" and code not in _NOT_ERRORS:
                failed[upstream] += count
        for (_, result), count in metrics.cache.items():
            cache[result] += count
        for (_, revision), durations in metrics.served.items():
            revisions[revision] += sum(durations.counts)
        rate_limited = metrics.refusals.get((str(errors.RATE_LIMITED),), 0)
        return {
            "status": self._gateway.status(),
            "instance": self._instance,
            "totals": {
                "requests": sum(metrics.requests.values()),
                "errors": failed.total(),
                "rate_limited": rate_limited,
                "refused": sum(metrics.refusals.values()) - rate_limited,
            },
            "own_time": recorder.overhead.percentiles(),
            "most_used": recorder.activity.most_used(),
            "latest_failures": recorder.activity.latest_failures(),
            "bounds": BUCKETS,
            "latency": {name: _added(rows) for name, rows in fetched.items()},
            "overhead": _added([durations.counts for durations in metrics.overhead.values()]),
            "errors": failed,
            "cache": cache,
            "revisions": revisions,
        }

    def output(self, name: str) -> Json:
        if (lines := self._gateway.output(name)) is None:
            raise _no_upstream(name)
        return {"lines": list(lines)}


def _added(rows: list[list[int]]) -> list[int]:
    return [sum(column) for column in zip(*rows, strict=True)]
