"""An upstream's calls in flight: their cap, their queue and their deadlines."""

import asyncio
from typing import Any

from gateway import clock
from gateway.protocol import errors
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
        self._queue: dict[Flight, asyncio.Future[None]] = {}
        self._timer: asyncio.TimerHandle | None = None

    @property
    def queued(self) -> int:
        return len(self._queue)

    @property
    def in_flight(self) -> int:
        return len(self.flights) - len(self._queue)

    def enter(self, call: Call) -> Flight:
        """`leave` is owed unless this raises."""
        server = self._settings.server
        flight = Flight(call, asyncio.current_task(self._loop), server.call_timeout)
        if self.in_flight >= server.max_in_flight and call.ticket is None:
            if len(self._queue) >= server.max_queued:
                what = f"The queue for {self._settings.name!r}"
                raise errors.over_limit(what, "max_queued", server.max_queued)
            flight.turn = self._queue[flight] = self._loop.create_future()
        self.flights.add(flight)
        if self._timer is None:
            self._timer = self._loop.call_later(_SWEEP, self._sweep)
        return flight

    def leave(self, flight: Flight) -> None:
        self.flights.remove(flight)
        # A parked call keeps its flight, which must not keep the request's task.
        flight.task = None
        if self._queue:
            self._queue.pop(flight, None)
            self._admit()

    def _admit(self) -> None:
        queue = self._queue
        while queue and self.in_flight < self._settings.server.max_in_flight:
            turn = queue.pop(next(iter(queue)))
            if not turn.done():
                turn.set_result(None)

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
