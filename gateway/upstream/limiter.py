"""An upstream's calls in flight: their cap, their queue and their deadlines."""

import asyncio
from typing import Any

from gateway import clock
from gateway.protocol import errors
from gateway.protocol.call import Call
from gateway.protocol.faults import Cause, Fault
from gateway.upstream.site import Site

_SWEEP = 0.1
"""One timer looks at all deadlines, since a timer for each call would cost more than the call."""


class Gate:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._loop = asyncio.get_running_loop()
        self.calls: dict[Call, tuple[asyncio.Task[Any] | None, float]] = {}
        """Those in flight and those queued, each with its task and its start."""
        self.queue: dict[Call, asyncio.Future[None]] = {}
        self._expired: set[Call] = set()
        self._timer: asyncio.TimerHandle | None = None

    @property
    def in_flight(self) -> int:
        return len(self.calls) - len(self.queue)

    def enter(self, call: Call, now: float) -> asyncio.Future[None] | None:
        """Gives a future if the call must wait its turn. `leave` is owed unless this raises."""
        server, turn = self._site.server, None
        if len(self.calls) >= server.max_in_flight and call.ticket is None:
            if len(self.queue) >= server.max_queued and self.in_flight >= server.max_in_flight:
                what = f"The queue for {self._site.name!r}"
                raise errors.over_limit(what, "max_queued", server.max_queued)
            if self.in_flight >= server.max_in_flight:
                turn = self.queue[call] = self._loop.create_future()
        call.deadline = now + server.call_timeout
        self.calls[call] = asyncio.current_task(self._loop), now
        if self._timer is None:
            self._timer = self._loop.call_later(_SWEEP, self._sweep)
        return turn

    def leave(self, call: Call) -> None:
        del self.calls[call]
        if self._expired:
            self._expired.discard(call)
        if self.queue:
            self.queue.pop(call, None)
            self._admit()

    def _admit(self) -> None:
        queue = self.queue
        while queue and self.in_flight < self._site.server.max_in_flight:
            turn = queue.pop(next(iter(queue)))
            if not turn.done():
                turn.set_result(None)

    def _sweep(self) -> None:
        now, longest = clock.now(), self._site.server.max_call_time
        for call, (task, began) in self.calls.items():
            if task and now >= min(call.deadline, began + longest) and call not in self._expired:
                self._expired.add(call)
                task.cancel()
        # A reload may have raised the cap.
        self._admit()
        self._timer = self._loop.call_later(_SWEEP, self._sweep) if self.calls else None

    def timeout(self, call: Call) -> Fault | None:
        """The fault to raise in place of a cancellation, if that came from the deadline alone."""
        task, began = self.calls[call]
        if call not in self._expired or task is None or task.uncancel():
            return None
        server = self._site.server
        setting = (
            "max_call_time" if call.deadline > began + server.max_call_time else "call_timeout"
        )
        reason = f"did not answer within {getattr(server, setting):g} s ({setting})"
        return self._site.fault(Cause.TIMEOUT, reason)
