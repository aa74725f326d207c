"""A handshake session's gets, calls and reads, with the questions that the server asks meanwhile.

A stateless request ends when its server has a question. So a live call is parked while its client
is asked, and the retry resumes it.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from gateway.background import BackgroundTasks
from gateway.protocol import errors, methods, older
from gateway.protocol.call import Call, InputRequired, Reply, Result, Retry, ignore
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault
from gateway.upstream.adapters.connection import Connection
from gateway.upstream.adapters.handshake import questions
from gateway.upstream.adapters.handshake.live_call import LiveCall, Question
from gateway.upstream.adapters.handshake.owner import Owner
from gateway.upstream.adapters.handshake.parking import Parked, Parking
from gateway.upstream.adapters.handshake.questions import Questions
from gateway.upstream.adapters.handshake.roots import SessionRoots
from gateway.upstream.adapters.handshake.turns import Turns
from gateway.upstream.habits import Habits
from gateway.upstream.limiter import Flight
from gateway.upstream.roots import Roots

_NOBODY = McpError(errors.INTERNAL_ERROR, "No client is there to answer")
_OTHER_ROOTS = McpError(
    errors.INTERNAL_ERROR, "This session now has another client's roots. Try the call again"
)


class Conversation:
    """Takes one session's questions to the right clients, and their answers back."""

    def __init__(
        self,
        connection: Connection,
        habits: Habits,
        roots: SessionRoots,
        owner: Owner,
        parking: Parking,
    ) -> None:
        self._connection = connection
        self._roots = roots
        self._owner = owner
        self._parking = parking
        self._turns = Turns(habits, connection.cancelled)
        self._habits = habits
        self._questions = Questions(
            connection, habits, self._turns, self.refuse, self._outside_calls
        )
        self.to_task: Callable[[str, Question], None] = lambda id, question: None
        self.live = self._questions.live
        self._outside: dict[str, asyncio.Task[None]] = {}
        """Questions outside any call, while the owner is being asked."""
        self._begun = False
        self._tasks = BackgroundTasks(Fault)

    def must_wait(self, call: Call) -> bool:
        return self._turns.must_wait(call, self.live.values())

    @property
    def binding(self) -> bool:
        """Whether a client is being asked for the roots that the session will be bound to."""
        return any(map(self._binds, self._questions.open.values()))

    def _binds(self, question: Question) -> bool:
        """Roots that are asked for on a call's own stream are for that call alone."""
        return question.method == methods.ROOTS and not question.certain and self._roots.declared

    # A call.

    async def follow(self, id: int, flight: Flight, task: asyncio.Task[Result]) -> Reply:
        """`task` is the request to the server, which outlives a round that ends in questions."""
        live, self._begun = LiveCall(id, flight, task), True
        self._questions.began(live)
        self._turns.began(live, self._roots.unbound)
        task.add_done_callback(partial(self._finished, live))
        # As a stateless server would, it takes answers that come before their questions.
        early = flight.call.retry and flight.call.retry.responses
        return await self._reply(live, early=dict(early) if early else None)

    def _finished(self, live: LiveCall, task: asyncio.Task[Result]) -> None:
        self._connection.forget(live.id)
        if task.cancelled():
            self._questions.abandoned(live)
            live.wake()
        else:
            task.exception()
            self._questions.ended(live)

    async def _reply(
        self, live: LiveCall, retry: Retry | None = None, early: Fields | None = None
    ) -> Reply:
        task = live.task
        try:
            if retry:
                await self._deliver(live, retry)
            while live.id in self.live:
                if not live.asked:
                    await live.changed()
                    continue
                if early and (key := next(filter(early.__contains__, live.asked), None)):
                    await self._settle(live.asked[key], early.pop(key))
                    continue
                await self._turns.gather(live)
                if live.asked and not task.done():
                    return self._park(live)
        except BaseException:
            self._abandon(live)
            raise
        live.release()
        self._questions.handed_over(live)
        if task.cancelled():
            raise self._connection.settings.disconnected()
        if live.refusal and type(task.exception()) is McpError:
            raise live.refusal
        return task.result()

    def _park(self, live: LiveCall) -> InputRequired:
        resume, abandon = partial(self._resume, live), partial(self._abandon, live)
        ticket = self._parking.park(Parked(self._connection, live.call, resume, abandon))
        live.keep_counted()
        withdrawn = live.withdrawn = live.task.get_loop().create_future()
        for question in live.asked.values():
            self._owner.expect_completion(question.params, live.call.session)
        if not live.call.session:
            # The interim result ends a stateless request, and nothing may follow it.
            live.flight.call = replace(live.call, notify=ignore)
        return InputRequired(
            self._questions.show(live),
            ticket=ticket,
            withdrawal=lambda: withdrawn,
            abandon=partial(self._parking.abandon, ticket),
        )

    async def _resume(self, live: LiveCall, flight: Flight) -> Reply:
        live.flight, live.withdrawn = flight, None
        if live.id in self._connection.waiting:
            self._connection.waiting[live.id] = flight
        return await self._reply(live, flight.call.retry)

    def _abandon(self, live: LiveCall) -> None:
        live.withdrawn = None
        live.release()
        if live.task.cancel():
            # Until the task has seen that, a question must not pass for another call's.
            self._connection.cancelled.add(live.flight)
        self._questions.abandoned(live)

    async def _deliver(self, live: LiveCall, retry: Retry) -> None:
        await self._turns.resume(live)
        answers = retry.responses or {}
        for key, question in list(live.asked.items()):
            if not question.shown:
                continue
            if key in retry.refusals:
                self._questions.take(question)
                self.refuse(question, retry.refusals[key])
            elif key in answers:
                await self._settle(question, answers[key])

    async def _settle(self, question: Question, answer: Any) -> None:
        body = self._response(question, answer)
        self._questions.take(question)
        await self._send(body)

    async def answer(self, question: Question, answer: Any) -> None:
        """For a question outside any call. Another client's task may have given roots meanwhile."""
        bound = self._connection.key.roots if self._binds(question) else ""
        if bound and bound != Roots.read(wire.fields(answer) or {}).digest:
            self.refuse(question, _OTHER_ROOTS)
        else:
            await self._send(self._response(question, answer))

    def _response(self, question: Question, answer: Any) -> bytes:
        if self._binds(question):
            roots = Roots.read(wire.fields(answer) or {})
            self._roots.owner_gave(roots)
            if keeper := self._connection.keeper:
                keeper.bound(self._connection, roots)
        revision = self._connection.offer.revision
        return wire.response(question.id, older.answer_for(revision, question.method, answer))

    async def _send(self, body: bytes) -> None:
        try:
            await self._connection.transport.send(body)
        except Fault as fault:
            # The call has begun, whatever kept the answer from it.
            raise fault.again(Cause.BROKEN) from None

    def refuse(self, question: Question, error: McpError | None) -> None:
        if self._binds(question):
            self._roots.went_unanswered()
        if error:
            self._connection.send_soon(wire.failure(question.id, error))

    # A question.

    def asked(self, question: Question, on: LiveCall | None) -> None:
        """`on` is the call on whose own stream the question came."""
        if question.method == methods.ROOTS and self.answered_here(question):
            return
        if not self._questions.arrived(question, on):
            self._outside_calls(question)

    def _outside_calls(self, question: Question) -> None:
        tasks = self._questions.tasks_behind(question)
        if tasks and question.method != methods.ROOTS:
            self._habits.omits_task = True
        if len({client.session or id for id, client in tasks.items()}) > 1:
            self.refuse(question, questions.UNNAMED_TASK)
        elif question.method == methods.ROOTS and not (tasks or self._connection.key.session):
            self._roots.hold(question)
        elif len(self._outside) >= questions.MOST:
            self.refuse(question, questions.TOO_MANY)
        else:
            asking = self._outside[question.key] = self._tasks.spawn(
                self._ask_owner(question, *(tasks.popitem() if tasks else ()))
            )
            asking.add_done_callback(lambda _: self._outside.pop(question.key, None))

    def answered_here(self, question: Question) -> bool:
        if self._binds(question):
            return self._roots.asked(question, self._begun, in_a_call=bool(self.live))
        # A client's roots stay with the gateway where the config gives others, or none.
        fixed = self._connection.settings.fixed_roots is not None
        if fixed:
            self._roots.answer(question)
        return fixed

    async def _ask_owner(
        self, question: Question, task: str = "", client: Call | None = None
    ) -> None:
        """A question that a task must have asked is for that task's client."""
        try:
            answer: Fields | None = await self._owner.ask(question, client)
            if answer is not None:
                await self.answer(question, answer)
            elif task:
                self.to_task(task, question)
            elif question.method == methods.ROOTS:
                self._roots.hold(question)
            else:
                self.refuse(question, _NOBODY)
        except McpError as error:
            self.refuse(question, error)

    def withdrawn(self, key: str) -> None:
        if asking := self._outside.get(key):
            asking.cancel()
        self._questions.withdraw(key)

    async def close(self) -> None:
        self._roots.close()
        tasks = [live.task for live in self.live.values()]
        for task in tasks:
            task.cancel()
        await self._tasks.close()
        if tasks:
            await asyncio.wait(tasks)
