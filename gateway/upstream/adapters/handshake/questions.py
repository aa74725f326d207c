"""Whose question is it? It is shown only to the client whose call caused it.

On stdio, HTTP+SSE and a GET stream, a question does not name its call. Its possible causes are the
calls that were waiting when it arrived and that declared the capability. The call that asked cannot
end before it is answered, so the question is held until all the causes that remain are one
client's. The others may be waiting for that call, so after a few seconds nobody is asked.

A cancelled call may still ask, and never shows that it has ended. So a question that another
client's cancelled call could have caused goes to nobody.

Three causes are unlikely, and may last for long: a call that waits for another answer, a tool that
was cancelled a while ago, and a task, whose questions should name it. They hold up a question only
if the likely call has never asked one. If that call outlasts the hold, it is taken to have asked.
"""

import asyncio
from collections.abc import Callable

from gateway.protocol import errors, methods
from gateway.protocol.call import Call
from gateway.protocol.encoding import wire
from gateway.protocol.errors import McpError
from gateway.upstream.adapters.connection import Connection
from gateway.upstream.adapters.handshake.live_call import LiveCall, Question
from gateway.upstream.adapters.handshake.turns import Turns
from gateway.upstream.habits import Habits

MOST = 100
"""Unanswered at one time: for one call, held, or outside all calls."""
TOO_MANY = McpError(errors.INTERNAL_ERROR, "Too many questions are unanswered")

_HOLD = 5
_ABANDONED = McpError(errors.INTERNAL_ERROR, "The call was abandoned")
_AMBIGUOUS = McpError(
    errors.INTERNAL_ERROR,
    "The gateway cannot tell which client's call asked this, so nobody was asked. Try the call "
    "again: it will then run alone",
)
UNNAMED_TASK = McpError(
    errors.INTERNAL_ERROR,
    "The gateway cannot tell which client asked this, so nobody was asked. A task is running, and "
    "the request has no related-task in its _meta",
)

Refuse = Callable[[Question, McpError | None], None]
"""Ends a question without an answer. With no error, the server has stopped waiting for one."""


class Questions:
    """Owns one session's live calls, and the questions that are open during them."""

    def __init__(
        self,
        connection: Connection,
        habits: Habits,
        turns: Turns,
        refuse: Refuse,
        outside: Callable[[Question], None],
    ) -> None:
        """`outside` takes over a question that no call turns out to have asked."""
        self._settings = connection.settings
        self._cancelled = connection.cancelled
        self._tasks = connection.held
        self._habits = habits
        self._turns = turns
        self._refuse = refuse
        self._outside = outside
        self.live: dict[int, LiveCall] = {}
        self.open: dict[str, Question] = {}
        self._held: dict[Question, asyncio.TimerHandle] = {}

    def began(self, live: LiveCall) -> None:
        self.live[live.id] = live

    def arrived(self, question: Question, on: LiveCall | None = None) -> bool:
        """`on` is the call on whose own stream it came. False if no call can have asked it."""
        waiting = [on] if on else list(self.live.values())
        able = [c for c in waiting if not c.call.capabilities.refusal(*_asks(question))]
        others = set() if on else self._cancelled_clients(question, waiting)
        if not (able or others):
            if not waiting or self.tasks_behind(question):
                return False
            self._undeclared(question, waiting)
            return True
        # A call that waits for an answer is unlikely to ask again meanwhile. But it would go on
        # with the roots that the session is given.
        question.causes = able
        if question.method != methods.ROOTS:
            question.unlikely = frozenset(live for live in able if live.asked)
        if others and not (able and len(others.union(c.client for c in question.likely)) == 1):
            self._give_up(question)
        else:
            self.withdraw(question.key)
            self.open[question.key] = question
            self._place(question)
        return True

    def _cancelled_clients(
        self, question: Question, waiting: list[LiveCall], older: bool = False
    ) -> set[object]:
        return {
            each.session or each
            for each in self._cancelled.not_repeated_by((live.call for live in waiting), older)
            if not each.capabilities.refusal(*_asks(question))
        }

    def tasks_behind(self, question: Question) -> dict[str, Call]:
        """The running tasks that could have asked, each with its client."""
        running = {} if question.certain else self._tasks.running()
        return {id: c for id, c in running.items() if not c.capabilities.refusal(*_asks(question))}

    def _anothers_task(self, question: Question, live: LiveCall) -> bool:
        return any(each.session != live.client for each in self.tasks_behind(question).values())

    def _in_doubt(self, question: Question, live: LiveCall) -> bool:
        """Whether another client's unlikely cause must be given time to be the only one left."""
        if question.certain or question.sifted:
            return False
        task = self._anothers_task(question, live)
        if task and self._tasks_are_likely(question):
            return True
        if self._turns.known_to_ask(live):
            return False
        others = self._cancelled_clients(question, question.causes, older=True)
        return task or bool(others.union(each.client for each in question.causes) - {live.client})

    def _tasks_are_likely(self, question: Question) -> bool:
        """A wrong guess about roots would bind the session to another's project."""
        return self._habits.omits_task or question.method == methods.ROOTS

    def _undeclared(self, question: Question, waiting: list[LiveCall]) -> None:
        """The server is told what a client would tell it, and may go on without the answer."""
        refusal = waiting[0].call.capabilities.refusal(*_asks(question))
        assert refusal is not None
        if len(waiting) == 1:
            waiting[0].refusal = refusal
        self._refuse(question, McpError(errors.METHOD_NOT_FOUND, refusal.message))

    def _place(self, question: Question) -> None:
        likely = question.likely
        carrier = likely[-1]
        if any(c.client != carrier.client for c in likely) or self._in_doubt(question, carrier):
            if len(self._held) >= MOST:
                self._close(question, TOO_MANY)
            elif question not in self._held:
                loop = asyncio.get_running_loop()
                self._held[question] = loop.call_later(_HOLD, self._end_hold, question)
        elif len(carrier.asked) >= MOST:
            self._close(question, TOO_MANY)
        else:
            self._release(question)
            question.causes, question.sifted = likely, True
            question.carrier, carrier.asked[question.key] = carrier, question
            self._turns.asked(carrier)
            carrier.wake()

    def _end_hold(self, question: Question) -> None:
        likely = question.likely
        if any(live.client != likely[-1].client for live in likely):
            self._give_up(question)
        elif self._tasks_are_likely(question) and self._anothers_task(question, likely[-1]):
            self._close(question, UNNAMED_TASK)
        else:
            question.sifted = True
            self._place(question)

    def _give_up(self, question: Question) -> None:
        self._turns.went_astray(question.likely)
        self._close(question, _AMBIGUOUS)

    def _release(self, question: Question) -> None:
        """Take a question from its carrier, or out of the hold."""
        if timer := self._held.pop(question, None):
            timer.cancel()
        if carrier := question.carrier:
            del carrier.asked[question.key]
            question.carrier, question.shown = None, False
            carrier.wake()

    def _close(self, question: Question, error: McpError | None) -> None:
        self.take(question)
        self._refuse(question, error)

    def take(self, question: Question) -> None:
        """The question is about to be answered, so it is no longer open."""
        if question.shown:
            self._extend(question, 0)
        self._release(question)
        if self.open.get(question.key) is question:
            del self.open[question.key]
        question.causes = []

    def show(self, live: LiveCall) -> dict[str, tuple[str, wire.Fields]]:
        """Any of a question's causes may be waiting for the answer, so their deadlines pause."""
        for question in live.asked.values():
            question.shown = True
            self._extend(question, self._settings.timeouts.question)
        return {key: _asks(question) for key, question in live.asked.items()}

    def _extend(self, question: Question, pause: float) -> None:
        for live in question.causes:
            live.flight.extend(pause + self._settings.server.call_timeout)

    def withdraw(self, key: str) -> None:
        """The server no longer wants an answer."""
        if question := self.open.get(key):
            self._close(question, None)

    def ended(self, live: LiveCall) -> None:
        """The server has answered a call, which therefore asked none of the open questions."""
        for question in self._leave(live):
            if not question.causes:
                self._outlived(question)
            elif not question.shown:
                self._release(question)
                self._place(question)
        live.wake()

    def _outlived(self, question: Question) -> None:
        """A person is not asked twice, but a client gives its roots without them."""
        if question.certain:
            self._close(question, None)
        elif question.shown and question.method != methods.ROOTS:
            self._close(question, _ABANDONED)
        else:
            self.take(question)
            self._outside(question)

    def handed_over(self, live: LiveCall) -> None:
        """A call's result is going out, so another of its client's calls takes its questions."""
        for question in list(live.asked.values()):
            self._release(question)
            self._place(question)

    def abandoned(self, live: LiveCall) -> None:
        """A question that may be this call's never moves to another."""
        for question in self._leave(live):
            if question.carrier is None:
                self._give_up(question)
            elif not question.causes:
                self._close(question, _ABANDONED)
        for question in list(live.asked.values()):
            self._close(question, _ABANDONED)

    def _leave(self, live: LiveCall) -> list[Question]:
        """Gives the open questions that the call could have asked."""
        self.live.pop(live.id, None)
        self._turns.ended(live)
        concerned = [question for question in self.open.values() if live in question.causes]
        for question in concerned:
            question.causes.remove(live)
        return concerned


def _asks(question: Question) -> tuple[str, wire.Fields]:
    return question.method, question.params
