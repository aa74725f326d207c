"""The calls that were cancelled on a connection. A server may go on with them all the same."""

import hashlib
from collections import deque
from typing import NamedTuple

from gateway import clock
from gateway.protocol import methods, wire
from gateway.protocol.call import Call
from gateway.protocol.capabilities import Capabilities
from gateway.upstream.limiter import Flight

_AFTERLIFE = 10
"""How long a cancelled call may still be the source of a message."""
_MOST = 1000


class CancelledCall(NamedTuple):
    """What is kept of a cancelled call."""

    caller: str
    session: str
    capabilities: Capabilities
    request: bytes
    at: float

    def is_repeated_by(self, call: Call) -> bool:
        same_client = (call.caller.name, call.session) == (self.caller, self.session)
        return same_client and _digest(call) == self.request


def _digest(call: Call) -> bytes:
    return hashlib.sha256(wire.encode((call.method, call.params))).digest()


class CancelledCalls:
    """Remembers each for as long as the server may still act on it."""

    def __init__(self) -> None:
        self._calls: deque[CancelledCall] = deque(maxlen=_MOST)
        self.tools_due = 0.0
        """When the last cancelled tool would have reached its deadline."""

    def add(self, flight: Flight) -> None:
        call = flight.call
        if call.method == methods.CALL and not flight.expired:
            self.tools_due = max(self.tools_due, flight.deadline)
        if call.method not in methods.LISTS:
            who = call.caller.name, call.session, call.capabilities
            self._calls.append(CancelledCall(*who, _digest(call), clock.now()))

    def recent(self) -> deque[CancelledCall]:
        while self._calls and self._calls[0].at < clock.now() - _AFTERLIFE:
            self._calls.popleft()
        return self._calls
