"""An upstream's calls in flight: their cap, their queue and their deadlines.

Callers share the cap and the queue. Each caller's calls keep their order, and a free place goes to
the waiting caller who has the fewest in flight.
"""

import asyncio
from typing import Any

from gateway import clock
from gateway.capacity import shares
from gateway.capacity.shares import Shares
from gateway.protocol import methods
from gateway.protocol.call import Call
from gateway.protocol.faults import Cause, Fault
from gateway.upstream.settings import UpstreamSettings

_SWEEP = 0.1
"""One timer looks at all deadlines, since a timer for each call would cost more than the call."""


class Flight:
    """One call's stay in an upstream, from its arrival to its reply."""

    __slots__ = ("began", "call", "deadline", "expired", "task", "turn")

    def __init__(self, call: Call, task: asyncio.Task[Any] | None, timeout: float) -> None:
        self.call = call
        self.task = task
        self.began = clock.now()
        self.deadline = self.began + timeout
        self.expired = False
        self.turn: asyncio.Future[None] | None = None
        """Set if the call must wait in the queue."""

    def extend(self, seconds: float) -> None:
        self.deadline = clock.now() + seconds


class Limiter:
    """Admits calls up to the cap, queues further ones, and cancels those past their deadline."""

    def __init__(self, settings: UpstreamSettings) -> None:
        self._settings = settings
        self._loop = asyncio.get_running_loop()
        self.flights: set[Flight] = set()
        """Those in flight and those queued."""
        self._running, self._waiting = Shares(), Shares()
        self._queues: dict[str, dict[Flight, asyncio.Future[None]]] = {}
        """By caller."""
        self._timer: asyncio.TimerHandle | None = None

    @property
    def queued(self) -> int:
        return self._waiting.used

    @property
    def in_flight(self) -> int:
        return self._running.used

    def enter(self, call: Call) -> Flight:
        """`leave` is owed unless this raises."""
        server, caller = self._settings.server, call.caller.name
        flight = Flight(call, asyncio.current_task(self._loop), server.call_timeout)
        if call.retry and call.parked and call.method in methods.USES:
            self._running.add(caller)
        elif caller in self._queues or not self._running.take(caller, server.max_in_flight):
            if not self._waiting.take(caller, server.max_queued):
                what = f"The queue for {self._settings.name!r}"
                raise shares.refusal(caller, what, "max_queued", server.max_queued)
            flight.turn = self._loop.create_future()
            self._queues.setdefault(caller, {})[flight] = flight.turn
        self.flights.add(flight)
        if self._timer is None:
            self._timer = self._loop.call_later(_SWEEP, self._sweep)
        return flight

    def leave(self, flight: Flight) -> None:
        self.flights.remove(flight)
        # A parked call keeps its flight, which must not keep the request's task.
        flight.task = None
        caller = flight.call.caller.name
        if flight.turn is not None and flight in self._queues.get(caller, ()):
            self._dequeue(caller, flight)
        else:
            self._running.give_back(caller)
        if self._queues:
            self._admit()

    def _admit(self) -> None:
        while self._queues:
            caller = min(self._queues, key=self._running.held)
            if not self._running.take(caller, self._settings.server.max_in_flight):
                return
            turn = self._dequeue(caller, next(iter(self._queues[caller])))
            if not turn.done():
                turn.set_result(None)

    def _dequeue(self, caller: str, flight: Flight) -> asyncio.Future[None]:
        """The caller moves behind the others, so that equals take turns."""
        queue = self._queues.pop(caller)
        turn = queue.pop(flight)
        if queue:
            self._queues[caller] = queue
        self._waiting.give_back(caller)
        return turn

    def _sweep(self) -> None:
        now, longest = clock.now(), self._settings.server.max_call_time
        for flight in self.flights:
            if now >= min(flight.deadline, flight.began + longest) and not flight.expired:
                flight.expired = True
                if flight.task:
                    flight.task.cancel()
        # A reload may have raised the cap.
        self._admit()
        self._timer = self._loop.call_later(_SWEEP, self._sweep) if self.flights else None

    def timeout(self, flight: Flight) -> Fault | None:
        """The fault to raise in place of a cancellation, if that came from the deadline alone."""
        if not flight.expired or flight.task is None or flight.task.uncancel():
            return None
        server = self._settings.server
        capped = flight.deadline > flight.began + server.max_call_time
        setting = "max_call_time" if capped else "call_timeout"
        what = f"did not answer within {getattr(server, setting):g} s ({setting})"
        return self._settings.fault(Cause.TIMEOUT, what)
