"""Whether a tool explains an HTTP server's silence.

A server that runs a tool on its only thread answers nothing meanwhile, just like a frozen one. So
the tools that have always been quick are told from the rest.
"""

from collections.abc import Collection

from cachetools import FIFOCache

from gateway import clock
from gateway.protocol import methods
from gateway.upstream.limiter import Flight

_QUICK = 2.0
_MOST_NAMES = 1000
_FEW = 4
"""With more calls than this held up, the server is of no use to its clients, whatever the cause."""


class LongTools:
    """Learns from one upstream's answers which of its tools may take long."""

    def __init__(self) -> None:
        self._quick = FIFOCache[str, bool](_MOST_NAMES)
        self._cancelled_until = 0.0

    def answered(self, flight: Flight) -> None:
        if flight.call.method == methods.CALL:
            name, quick = flight.call.params["name"], clock.now() - flight.began < _QUICK
            if not quick or name not in self._quick:
                self._quick[name] = quick

    def cancelled(self, flight: Flight) -> None:
        """The server may go on with it."""
        if self._may_be_long(flight):
            self._cancelled_until = max(self._cancelled_until, flight.deadline)

    def _may_be_long(self, flight: Flight) -> bool:
        call = flight.call
        return call.method == methods.CALL and not self._quick.get(call.params["name"])

    def explain_silence(self, waiting: Collection[Flight]) -> bool:
        if len(waiting) > _FEW:
            return False
        return clock.now() < self._cancelled_until or any(map(self._may_be_long, waiting))
