"""How the requests to one backend have gone, and whether that amounts to failing.

A backend can be up, since it answers, and yet be of no use. It is failing while, for some method,

- a list: the latest request failed;
- any other: at least three of the last ten requests failed, and at least half of them;

and the latest of those failures is less than five minutes old.
"""

from collections import Counter, deque
from typing import Any

from gateway import clock
from gateway.protocol import methods
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault
from gateway.telemetry.metrics import Metrics, code_label
from gateway.telemetry.recent import RecentDurations

_JUDGED = 10
_FEWEST_FAILURES = 3
FAILING_FOR = 300
_MOST_CODES = 20
_CURRENT = 2.0
"""The console asks this often."""


class Traffic:
    """Counts a backend's requests and its errors in one place, so that they always agree."""

    def __init__(self, name: str, metrics: Metrics) -> None:
        self._name = name
        self._durations, self._errors = metrics.fetched, metrics.upstream_errors
        self.recent = RecentDurations()
        self.tool_errors = 0
        self._requests = 0
        self._codes = Counter[str]()
        self._failures: dict[str, deque[float]] = {}
        """For each method, when its latest requests failed. One that succeeded has 0."""

    def sent(self, method: str, began: float, error: McpError | None = None) -> None:
        """Count a request that has ended, in any way."""
        now = clock.now()
        seconds = now - began
        self._requests += 1
        self._durations[self._name, method].observe(seconds)
        # A server that is down fails at once, which must not make it look fast.
        if error is None or not isinstance(error, Fault) or error.cause is Cause.TIMEOUT:
            self.recent.append((now, seconds))

    def judge(self, method: str, failed_at: float = 0) -> None:
        """Note a request that shows whether the backend works."""
        if method not in self._failures:
            self._failures[method] = deque(maxlen=1 if method in methods.LISTS else _JUDGED)
        self._failures[method].append(failed_at)

    def failed(self, error: McpError) -> None:
        """A request that was `sent` has failed, and not by its client's mistake."""
        code = str(error.code)
        self._codes[code if code in self._codes or len(self._codes) < _MOST_CODES else "other"] += 1
        self._errors[self._name, code_label(error.code), error.reason] += 1

    def rejected(self, method: str, fault: Fault) -> None:
        """A request that seemed to succeed has brought an answer that cannot be used."""
        if 0 in self._failures.get(method, ()):
            self._failures[method].remove(0)
        self.failed(fault)
        self.judge(method, clock.now())

    def begin_anew(self) -> None:
        """The backend's sessions have been replaced, so their failures say nothing any more."""
        self._failures.clear()

    @property
    def failing(self) -> bool:
        return any(map(_mostly_failed, self._failures.values()))

    def status(self) -> dict[str, Any]:
        current = self.recent.percentiles(_CURRENT)
        return {
            "failing": self.failing,
            "requests": self._requests,
            "errors": self._codes.total(),
            "error_codes": dict(self._codes.most_common()),
            "tool_errors": self.tool_errors,
            "latency": self.recent.percentiles(),
            "current_p95": current and current["p95"],
        }


def _mostly_failed(outcomes: deque[float]) -> bool:
    failures = len(outcomes) - outcomes.count(0)
    enough = max(min(_FEWEST_FAILURES, outcomes.maxlen or 0), len(outcomes) / 2)
    return failures >= enough and clock.now() - max(outcomes) < FAILING_FOR
