"""A handshake upstream asks its questions while a call is live. This is such a call."""

import asyncio
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gateway import clock
from gateway.protocol import methods, older, wire
from gateway.protocol.call import Call, InputRequired, Reply, Result, ignore
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault
from gateway.protocol.wire import Fields, Id
from gateway.upstream.limiter import Flight

if TYPE_CHECKING:
    from gateway.upstream.adapters.handshake import Session

_GATHER = 0.005
"""Questions that a server asks at once arrive within this time, and go in one round."""

_TOGETHER = 0.05
"""Calls that began within this time of each other count as made at once."""


@dataclass(slots=True)
class Question:
    id: Id
    method: str
    params: Fields
    certain: bool
    """Whether it is known to belong to the call that carries it."""
    shown: bool = False


class LiveCall:
    """A get, call or read on a handshake connection, over all its rounds."""

    __slots__ = (
        "_refusals",
        "_responses",
        "_wake",
        "asked",
        "began",
        "flight",
        "id",
        "refusal",
        "session",
        "task",
        "withdrawn",
    )

    def __init__(
        self, session: "Session", id: int, flight: Flight, task: asyncio.Task[Result]
    ) -> None:
        self.session = session
        self.id = id
        self.flight = flight
        self._responses: Fields = {}
        self._refusals: dict[str, McpError] = {}
        self.task = task
        self.began = clock.now()
        self.asked: dict[str, Question] = {}
        self.refusal: McpError | None = None
        self.withdrawn: asyncio.Future[None] | None = None
        """Set while the call is parked."""
        self._wake: asyncio.Future[None] | None = None

    @property
    def call(self) -> Call:
        return self.flight.call

    def resume(self, flight: Flight) -> None:
        self.flight, self.began = flight, clock.now()
        if retry := flight.call.retry:
            self._responses, self._refusals = dict(retry.responses or {}), dict(retry.refusals)
        if self.id in self.session.waiting:
            self.session.waiting[self.id] = flight

    def wake(self) -> None:
        waiter = self._wake if self.withdrawn is None else None if self.asked else self.withdrawn
        if waiter is not None and not waiter.done():
            waiter.set_result(None)

    def take(self, question: Question) -> None:
        refusal = self.call.capabilities.refusal(question.method, question.params)
        if refusal is None:
            self.asked[str(question.id)] = question
        else:
            self.session.refuse(question, refusal.message)
            # Among several calls, failing this one might end one that never asked.
            if question.certain or len(self.session.live) == 1:
                self.refusal = refusal
        self.wake()

    def finished(self) -> None:
        """The server has answered the call, so it waits for no question that was certainly its."""
        error = None if self.task.cancelled() else self.task.exception()
        if (
            isinstance(error, Fault)
            and error.cause is Cause.BROKEN
            and self.session.transport.multiplexed
        ):
            self.asked.clear()
        for key, question in list(self.asked.items()):
            if question.certain or not question.shown:
                del self.asked[key]
                if not question.certain:
                    self.session.place(question)
        self.wake()

    def abandon(self, expired: bool = False) -> None:
        running = self.task.cancel()
        if not running and not self.task.cancelled():
            self.task.exception()
        asked, self.asked = self.asked, {}
        self.session.live.pop(self.id, None)
        for question in asked.values():
            if question.certain or (question.shown and (expired or not self.session.live)):
                self.session.refuse(question, "The call was abandoned")
            else:
                # It may be another call's, which must not fail for this one's leaving.
                question.shown = False
                self.session.place(question)
        if any(not question.certain for question in asked.values()):
            self.session.pace()

    async def reply(self) -> Reply:
        task = self.task
        try:
            while True:
                if self.asked and (self._responses or self._refusals):
                    await self._deliver()
                if self.refusal:
                    raise self.refusal
                if task.done():
                    break
                if self.asked:
                    await asyncio.sleep(_GATHER)
                    if self.asked and not (task.done() or self.refusal):
                        return self._park()
                else:
                    self._wake = task.get_loop().create_future()
                    await self._wake
        except BaseException:
            self.abandon()
            raise
        if self.asked:
            self.abandon()
        if task.cancelled():
            raise self.session.settings.disconnected()
        return task.result()

    async def _deliver(self) -> None:
        responses, refusals = self._responses, self._refusals
        for key in [key for key in self.asked if key in responses or key in refusals]:
            if question := self.asked.pop(key, None):
                if key in refusals:
                    body = wire.failure(question.id, refusals.pop(key))
                else:
                    if question.method == methods.ROOTS:
                        self.session.remember_roots(responses[key])
                    revision = self.session.offer.revision
                    answer = older.answer_for(revision, question.method, responses.pop(key))
                    body = wire.response(question.id, answer)
                await self.session.answer(body)
                self.session.owner.closed(question)
                if not question.certain:
                    self.session.pace()

    def _park(self) -> InputRequired:
        parking = self.session.parking
        ticket = parking.park(self)
        self.withdrawn = self.task.get_loop().create_future()
        for question in self.asked.values():
            question.shown = True
        if any(not question.certain for question in self.asked.values()):
            self.session.pace()
        if not self.call.session:
            # The interim result ends a stateless request, and nothing may follow it.
            self.flight.call = replace(self.call, notify=ignore)
        return InputRequired(
            {key: (question.method, question.params) for key, question in self.asked.items()},
            ticket=ticket,
            withdrawn=self.withdrawn,
            abandon=lambda: parking.abandon(ticket),
        )


def likeliest_to_ask(calls: list[LiveCall]) -> LiveCall:
    """A question follows soon on its call or on its last answer, in the order of the calls."""
    free = [live for live in calls if not (live.asked or live.withdrawn)] or calls
    latest = max(live.began for live in free)
    return next(live for live in free if live.began >= latest - _TOGETHER)
