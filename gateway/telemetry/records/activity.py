"""The most used names and the latest failures of this process, in bounded memory."""

import heapq
from dataclasses import dataclass
from typing import Any

from gateway import clock
from gateway.protocol import methods
from gateway.telemetry.records.record import TASK, Record
from gateway.telemetry.redact import excerpt

MOST_NAMES = 4000
"""Past this, the less used half is forgotten."""
MOST_FAILURES = 50
_SHOWN_NAMES = 20
_LONGEST = 256


@dataclass(slots=True)
class _Uses:
    upstream: str
    uses: int = 0
    failures: int = 0
    last_used: float = 0


def _bounded(text: str) -> str:
    return text if len(text) <= _LONGEST else excerpt(text, _LONGEST)


class Activity:
    """What the console shows of past requests."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, str], _Uses] = {}
        self._failures: dict[tuple[str, ...], dict[str, Any]] = {}
        """Oldest first. Equal failures share an entry, so that a flood hides no others."""

    def add(self, record: Record) -> None:
        counts = None
        if record.method == TASK:
            counts = self._names.get((methods.CALL, _bounded(record.name)))
        elif record.is_use and record.names_an_entry:
            counts = self.used(record.method, record.name, record.upstream)
        if record.failed:
            self._add_failure(record, counts)

    def used(self, method: str, name: str, upstream: str) -> _Uses:
        """Count a get, call or read that an upstream has answered."""
        counts = self._names.get((method, name)) or self._counts_for(method, name, upstream)
        counts.uses += 1
        counts.last_used = clock.wall()
        return counts

    def _counts_for(self, method: str, name: str, upstream: str) -> _Uses:
        key = method, _bounded(name)
        if key not in self._names and len(self._names) >= MOST_NAMES:
            self._names = dict(self._most_used(MOST_NAMES // 2))
        return self._names.setdefault(key, _Uses(upstream))

    def _add_failure(self, record: Record, counts: _Uses | None) -> None:
        if counts:
            counts.failures += 1
        what = {
            "caller": _bounded(record.caller),
            "client": record.client,
            "method": record.method,
            "name": _bounded(record.name),
            "upstream": record.upstream,
            "code": record.outcome,
            "reason": record.reason,
        }
        key = tuple(what.values())
        count = self._failures.pop(key, {}).get("count", 0) + 1
        latest = {"at": clock.wall(), "request_id": record.request_id, "count": count}
        self._failures[key] = what | latest
        if len(self._failures) > MOST_FAILURES:
            del self._failures[next(iter(self._failures))]

    def _most_used(self, count: int) -> list[tuple[tuple[str, str], _Uses]]:
        return heapq.nlargest(count, self._names.items(), lambda x: (x[1].uses, x[1].last_used))

    def most_used(self) -> list[dict[str, Any]]:
        return [
            {
                "kind": methods.USES[method].noun,
                "name": excerpt(name, _LONGEST),
                "upstream": counts.upstream,
                "uses": counts.uses,
                "failures": counts.failures,
                "last_used": counts.last_used,
            }
            for (method, name), counts in self._most_used(_SHOWN_NAMES)
        ]

    def latest_failures(self) -> list[dict[str, Any]]:
        return [
            failure | {field: excerpt(failure[field], _LONGEST) for field in ("name", "client")}
            for failure in reversed(self._failures.values())
        ]
