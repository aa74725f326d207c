"""A handshake server that keeps state in each session, with the habits of real ones."""

import asyncio
import collections
import contextlib
import json
from dataclasses import dataclass, field

from tests.support import RpcError, form, roots, until
from tests.support.dispatch import Dispatcher

AT_START, ONLY_AT_START, IN_CALL = "at start", "only at start", "in its first call"
ASKING_AT = {
    "notifications/initialized": (AT_START, ONLY_AT_START),
    "notifications/roots/list_changed": (AT_START,),
}
OPERATORS = "file:///srv/shared"
"""The folder that the server has until it is given roots."""


@dataclass
class State:
    """What the server keeps for one session."""

    folder: str = OPERATORS
    count: int = 0
    asked: bool = False
    unread: list | None = None
    """The messages that wait while a single-threaded server runs a tool."""
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)


class StatefulServer(Dispatcher):
    """Takes over a `FakeUpstream`.

    `asks` says when it wants roots. AT_START is server-filesystem: it asks again at each notice,
    and keeps its folder if it is given none. IN_CALL is Playwright, which ignores the notice, and
    so does ONLY_AT_START.

    `look` is a tool, a prompt and a resource, and each gives a JSON object with the `session`, its
    `folder` and its `count`. The tool `count` first adds one. `confirm` first asks its `question`,
    so many `times`, and adds the `answer`, which is None after an error. A tool that is given
    `after` waits until the test opens the gate of that name. No tool heeds a cancellation.
    """

    def __init__(self, upstream, *, asks=None, single_threaded=False, runs_once=False):
        super().__init__(upstream)
        self.asks, self.single_threaded, self.runs_once = asks, single_threaded, runs_once
        self.before_asking = None
        """What it awaits before it asks for roots."""
        self.roots_delay = 0
        """How long roots take to come into effect."""
        self.states, self.failed_starts = {}, 0
        self.arrived, self.asked, self.answers = set(), set(), {}
        self._gates, self._ended = collections.defaultdict(asyncio.Event), False
        upstream.dispatcher = self
        upstream.everywhere("look", self._look)
        upstream.tool("look", self._tool(lambda call: None))
        upstream.tool("count", self._tool(self._count))
        upstream.tool("confirm", self._tool(self._confirm))
        upstream.tool("fail", RpcError(-32603, "No page is open"))

    # For tests

    def entry(self, **settings):
        return self.upstream.entry(**settings)

    def session(self, report):
        """The session that made a report."""
        return self.upstream.sessions[report["session"]]

    async def reaches(self, gate):
        await until(lambda: gate in self.arrived)

    def open(self, gate):
        self._gates[gate].set()

    def open_all(self):
        """Lets every tool go on, now and from now on."""
        self._ended = True
        for gate in self._gates.values():
            gate.set()

    async def has_asked(self, question):
        await until(lambda: question in self.asked)

    async def answer_to(self, question):
        await until(lambda: question in self.answers)
        return self.answers[question]

    # Messages

    def take(self, session, message, *rest):
        if session not in self.states:
            if self.runs_once and not all(other.closed for other in self.states):
                self.failed_starts += not session.closed
                return session.close()
            self.states[session] = State()
        if (unread := self.states[session].unread) is not None:
            return unread.append((message, *rest))
        if self.asks in ASKING_AT.get(message.get("method"), ()):
            self.tasks.add(task := asyncio.create_task(self._take_roots(session)))
            task.add_done_callback(self.tasks.discard)
        return super().take(session, message, *rest)

    def cancel(self, call):
        call.cancelled = True

    async def _take_roots(self, session):
        if "roots" not in session.capabilities:
            return
        await until(lambda: session.channel or session.closed)
        if self.before_asking:
            await self.before_asking()
        with contextlib.suppress(RpcError):
            given = [] if session.closed else (await session.ask(roots()))["roots"]
            if self.roots_delay:
                await asyncio.sleep(self.roots_delay)
            if given:
                self.states[session].folder = given[0]["uri"]

    # What it offers

    def _look(self, call, **more):
        state, number = self.states[call.session], self.upstream.sessions.index(call.session)
        return json.dumps({"session": number, "folder": state.folder, "count": state.count, **more})

    def _tool(self, work):
        async def run(call):
            state = self.states[call.session]
            async with state.asking:
                if self.asks == IN_CALL and not state.asked:
                    state.asked = True
                    await self._take_roots(call.session)
            if gate := call.arguments.get("after"):
                await self._wait(call.session, gate)
            more = work(call)
            return self._look(call, **(await more if more else {}))

        return run

    async def _wait(self, session, gate):
        state = self.states[session]
        self.arrived.add(gate)
        if self.single_threaded:
            state.unread = []
        if not self._ended:
            await self._gates[gate].wait()
        unread, state.unread = state.unread, None
        for message in unread or ():
            self.take(session, *message)

    def _count(self, call):
        self.states[call.session].count += 1

    async def _confirm(self, call):
        question, session, answer = call.arguments["question"], call.session, None
        # On the session's own stream, where nothing says which call a question belongs to.
        await until(lambda: session.channel)
        self.asked.add(question)
        with contextlib.suppress(RpcError):
            for _ in range(call.arguments.get("times", 1)):
                given = await session.ask(form(question))
            answer = given.get("content", {}).get("answer")
        self.answers[question] = answer
        return {"answer": answer}
