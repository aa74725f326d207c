"""Windows of both eras use a stateful server, in any order of calls, questions and restarts.

Each sees only its own project and its own questions, and is told whenever its state is reset. A
failure shows the steps that led to it.
"""

import asyncio
import collections
import itertools
import random
from dataclasses import dataclass

import psutil
import pytest

from tests.properties.strategies import EXAMPLES
from tests.sessions.server import AT_START, IN_CALL, OPERATORS, StatefulServer
from tests.sessions.windows import OFTEN, SAYS_LOST, A, B, call, forms, get, window
from tests.support import ANN, BOB, ERAS, HANDSHAKE, TWO_CALLERS, Client, RpcError, until

SEEDS = [random.randrange(2**32) for _ in range(EXAMPLES // 100)] or [1, 2]
STEPS = 70
MIX = {
    "counts": 8,
    "gets": 2,
    "is_asked": 4,
    "begins": 4,
    "cancels": 3,
    "restarts": 2,
    "moves": 2,
    "crashes": 1,
    "rests": 1,
}


@dataclass
class Owner:
    """Whoever the gateway can tell from others, and what they know of their state."""

    last: tuple | None = None
    """The session and the count that the latest `count` gave."""
    told: bool = False
    """Whether the gateway has said since then that state was lost."""


@dataclass(eq=False)
class Window:
    """One client of the caller who has `key`. It answers every form with its name."""

    name: str
    key: str
    project: str
    client: Client


class Scene:
    """Five windows and the steps that they take. Each name in `MIX` is a method."""

    def __init__(self, server, gateway, clock, seed):
        self.server, self.gateway, self.clock = server, gateway, clock
        self.random, self.numbers = random.Random(seed), itertools.count()
        self.windows, self.owners, self.callers = [], collections.defaultdict(Owner), {}
        self.pending, self.cancelled = {}, []
        """The calls that wait at a gate, by its name, and the gates of those that were given up."""

    async def run(self):
        for key in (ANN, ANN, ANN, ANN, BOB):
            self.windows.append(await self.open(key, *map(self.random.choice, (ERAS, (A, B)))))
        for step in self.random.choices(list(MIX), MIX.values(), k=STEPS):
            chosen = self.random.choice(self.windows)
            print(chosen.name, chosen.client.revision, chosen.project, step)
            await getattr(self, step)(chosen)
        await self.settle()
        for each in self.windows:
            await self.counts(each)

    async def open(self, key, revision, project):
        name = f"{key.split('-')[2]}{next(self.numbers)}"
        stream = self.random.random() < 0.8
        client = await window(self.gateway, revision, project, name=name, key=key, stream=stream)
        return Window(name, key, project, client)

    def owner(self, window):
        if not window.client.stateless:
            return self.owners[window]
        return self.owners[window.key, self.server.asks and window.project]

    # What must hold

    async def checked(self, window, request):
        owner = self.owner(window)
        try:
            report = await request
        except RpcError as error:
            owner.told |= bool(SAYS_LOST.search(error.message))
            raise
        owner.told |= report["restarted"]
        return report

    async def tool(self, window, name, **arguments):
        expected = window.project if self.server.asks else OPERATORS
        report = await self.checked(window, call(window.client, name, **arguments))
        assert report["folder"] == expected, f"{window.name} worked in another project"
        caller = self.callers.setdefault(report["session"], window.key)
        assert caller == window.key, f"{window.name} got another caller's session"
        return report

    def check_forms(self):
        for each in self.windows:
            foreign = [form for form in forms(each.client) if form.split()[0] != each.name]
            assert not foreign, f"{each.name} was shown another window's question"

    # Waiting

    async def finish(self, window, work):
        """A call may have to wait its turn, so the others are let go if it is not soon done."""
        task = window.client.start(work)
        if not (await asyncio.wait([task], timeout=0.3))[0]:
            await self.settle()
        return await task

    async def settle(self):
        """Lets every call end. A cancelled one first asks its question."""
        for gate in self.cancelled:
            self.server.open(gate)
        await until(lambda: all(self.is_past(gate) for gate in self.cancelled))
        for gate in self.pending:
            self.server.open(gate)
        while self.pending:
            await self.pending.popitem()[1][1]
        self.check_forms()
        if self.cancelled:
            await until(lambda: all(each.task.done() for each in self.runs(*self.cancelled)))
            self.cancelled.clear()
            self.clock.advance(11)

    def runs(self, *gates):
        calls = self.server.upstream.calls("tools/call")
        return [each for each in calls if each.arguments.get("after") in gates]

    def is_past(self, gate):
        return gate in self.server.asked or all(each.task.done() for each in self.runs(gate))

    async def hold(self, window, tool, **arguments):
        """Starts a call that waits at a gate of its own, and gives the gate and the call's task."""
        gate = f"{window.name} {next(self.numbers)}"
        arguments |= {"question": gate} if tool == "confirm" else {}
        task = window.client.start(self.tool(window, tool, id=gate, after=gate, **arguments))
        await self.finish(window, until(lambda: gate in self.server.arrived or task.done()))
        assert not task.done(), task.result()
        return gate, task

    # Steps

    async def counts(self, window):
        owner, report = self.owner(window), await self.finish(window, self.tool(window, "count"))
        if owner.last and owner.last != (report["session"], report["count"] - 1):
            # The notice may be on a result that is still to come.
            await self.settle()
            assert owner.told, f"{window.name} was not told that {owner.last} became {report}"
        owner.last, owner.told = (report["session"], report["count"]), False

    async def gets(self, window):
        report = await self.finish(window, self.checked(window, get(window.client)))
        assert report["folder"] in (window.project, OPERATORS), f"{window.name} saw another project"

    async def begins(self, window):
        gate, task = await self.hold(window, "look")
        self.pending[gate] = window, task

    async def is_asked(self, window):
        # Beside a cancelled call nobody could tell whose question it is.
        if self.cancelled:
            await self.settle()
        gate, task = await self.hold(window, "confirm")
        self.server.open(gate)
        await self.server.has_asked(gate)
        await self.settle()
        assert (await task)["answer"] == window.name, f"{window.name} did not get its own answer"
        self.check_forms()

    async def cancels(self, window):
        gate, task = await self.hold(window, self.random.choice(("look", "confirm")))
        await window.client.cancel(gate, task)
        await until(lambda: self.runs(gate)[0].cancelled)
        self.cancelled.append(gate)

    async def restarts(self, window):
        await self.settle()
        await window.client.close()
        project = self.random.choice((window.project, window.project, A, B))
        revision = self.random.choice((window.client.revision, *ERAS))
        self.windows[self.windows.index(window)] = await self.open(window.key, revision, project)

    async def moves(self, window):
        """A stateless client gives other roots from now on, and has no way to announce that."""
        if window.client.stateless:
            await self.settle()
            window.project = A if window.project == B else B
            window.client.roots = [window.project]

    async def crashes(self, window):
        await self.settle()
        session = self.server.session(await self.tool(window, "look"))
        session.close()
        await until(lambda: not psutil.pid_exists(session.process["pid"]))
        await self.gateway.status()
        # A program that ends again and again would be left down for a while.
        self.clock.advance(11)

    async def rests(self, window):
        await self.settle()
        self.clock.advance(self.random.choice((125, 31 * 60)))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("asks", [AT_START, IN_CALL, None])
async def test_windows_keep_to_themselves(upstream, serve, endings, clock, asks, seed):
    server = StatefulServer(await upstream(HANDSHAKE, "stdio"), asks=asks)
    endings.holds.callback(server.open_all)
    entry = server.entry(roots="client", max_connections=32)
    gateway = await serve({"up": entry}, auth=TWO_CALLERS, timeouts=OFTEN)

    await Scene(server, gateway, clock, f"{asks} {seed}").run()
