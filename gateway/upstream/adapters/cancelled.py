"""The calls that were cancelled on a connection. A server may go on with them all the same."""

import hashlib
from collections import deque
from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple
from weakref import WeakKeyDictionary

from gateway import clock
from gateway.protocol import methods
from gateway.protocol.call import Call
from gateway.protocol.capabilities import Capabilities
from gateway.protocol.encoding import wire
from gateway.upstream.limiter import Flight

_AFTERLIFE = 10
"""How long a cancelled call is as likely as a waiting one to be the source of a message."""
_MOST = 1000


class CancelledCall(NamedTuple):
    """What is kept of a cancelled call."""

    caller: str
    session: str
    capabilities: Capabilities
    request: bytes
    at: float
    due: float
    """When the server is taken to have ended it."""


_fingerprints: WeakKeyDictionary[Call, bytes] = WeakKeyDictionary()
"""A call may be large, and is compared again at each question while it waits."""


def _fingerprint(call: Call) -> bytes:
    """Equal if the same client makes the same request."""
    if (known := _fingerprints.get(call)) is None:
        request = wire.encode((call.caller.name, call.session, call.method, call.params))
        known = _fingerprints[call] = hashlib.sha256(request).digest()
    return known


class CancelledCalls:
    """Remembers each cancelled call for as long as the server may still act on it."""

    def __init__(self) -> None:
        self._calls: deque[CancelledCall] = deque(maxlen=_MOST)
        self.tools_due = 0.0
        """When the last cancelled tool would have reached its deadline."""

    def may_run_on(self, flight: Flight) -> None:
        """Enough for a call whose messages can no longer arrive."""
        if flight.call.method == methods.CALL and not flight.expired:
            self.tools_due = max(self.tools_due, flight.deadline)

    def add(self, flight: Flight) -> None:
        self.may_run_on(flight)
        call = flight.call
        if call.method not in methods.LISTS:
            who = call.caller.name, call.session, call.capabilities
            now = clock.now()
            runs_on = call.method == methods.CALL and not flight.expired
            due = max(now + _AFTERLIFE, flight.deadline if runs_on else 0)
            self._calls.append(CancelledCall(*who, _fingerprint(call), now, due))

    def recent(self) -> list[CancelledCall]:
        since = clock.now() - _AFTERLIFE
        return list(takewhile(lambda each: each.at >= since, reversed(self._calls)))

    def not_repeated_by(self, calls: Iterable[Call], older: bool = False) -> list[CancelledCall]:
        """The recent ones, less those that their client has made again.

        With `older`, those that are not yet due count as well.
        """
        now = clock.now()
        while self._calls and self._calls[0].due < now:
            self._calls.popleft()
        found = [each for each in self._calls if each.due >= now] if older else self.recent()
        repeated = set(map(_fingerprint, calls)) if found else ()
        return [each for each in found if each.request not in repeated]
