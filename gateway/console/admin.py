"""What the console does for an admin: the figures it polls, a program's output, a restart."""

import uuid
from collections import Counter
from typing import Protocol

import msgspec

from gateway.auth.errors import DeniedError
from gateway.downstream.transports.http.routes import NEEDS_ADMIN, Submitted
from gateway.protocol import errors
from gateway.protocol.caller import LOCAL
from gateway.protocol.encoding.wire import Json
from gateway.protocol.errors import McpError
from gateway.routing.router import Router
from gateway.telemetry.metrics import BUCKETS
from gateway.telemetry.records.record import OK, TOOL_ERROR, Record
from gateway.telemetry.records.recorder import Recorder
from gateway.telemetry.redact import excerpt
from gateway.telemetry.trail import Trail

_NOT_ERRORS = {TOOL_ERROR, *map(str, errors.MISTAKES)}
_LONGEST_LINE = 1000
_CUT_OFF = "Redis is down, so other replicas will restart it only when Redis is back."


class Operated(Protocol):
    """The running gateway."""

    ready: bool
    router: Router

    def status(self) -> Json: ...

    async def restart(self, name: str) -> None: ...


class _Chosen(msgspec.Struct):
    upstream: str


class Admin:
    """Answers the console's requests that only an admin may make."""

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
        failed, cache, revisions = 0, Counter[str](), Counter[str]()
        for (code, source, *_), count in metrics.errors.items():
            if source != "client" and code not in _NOT_ERRORS:
                failed += count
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
                "errors": failed,
                "rate_limited": rate_limited,
                "refused": sum(metrics.refusals.values()) - rate_limited,
            },
            "own_time": recorder.overhead.percentiles(),
            "most_used": recorder.activity.most_used(),
            "latest_failures": recorder.activity.latest_failures(),
            "bounds": BUCKETS,
            "latency": {name: _added(rows) for name, rows in fetched.items()},
            "cache": cache,
            "revisions": revisions,
        }

    def _key(self, name: str) -> str:
        if key := self._gateway.router.resolve(name, LOCAL):
            return key
        raise McpError(errors.INVALID_PARAMS, f"Unknown server: {errors.quoted(name)}", status=404)

    def output(self, name: str) -> Json:
        lines = self._gateway.router.mounts[self._key(name)].backend.status().output
        return {"lines": [excerpt(line, _LONGEST_LINE) for line in lines]}

    async def restart(self, submitted: Submitted) -> Json:
        if not (submitted.caller and submitted.caller.admin):
            raise DeniedError(403, NEEDS_ADMIN)
        name = self._key(submitted.read(_Chosen).upstream)
        self._recorder.audit.write(
            Record(submitted.caller.name, "restart", "", name, OK, request_id=Trail().request_id)
        )
        await self._gateway.restart(name)
        cluster = self._gateway.status()["cluster"]
        warning = _CUT_OFF if cluster.get("up") is False else None
        return {"upstream": name, "replicas": cluster.get("replicas") or 1, "warning": warning}


def _added(rows: list[list[int]]) -> list[int]:
    return [sum(column) for column in zip(*rows, strict=True)]
