"""The soak's clients. Each request carries a token of its own, which its answer must hold."""

import asyncio
import collections
import itertools
import random
from types import MappingProxyType

from tests.sessions.windows import forms
from tests.support.client import Client
from tests.support.links import HttpLink, SseLink, is_answer
from tests.support.tasks import start
from tests.support.wire import HANDSHAKE, STATELESS, RpcError

TOKENS = map("t{}".format, itertools.count())
DOORS = [
    *((STATELESS, "/mcp"), (STATELESS, "/mcp"), (HANDSHAKE, "/mcp")),
    *(("2025-06-18", "/mcp"), (HANDSHAKE, "/sse")),
]


class Traffic:
    """Clients of one caller that have no roots, and so share their sessions with upstreams."""

    MIX = MappingProxyType(
        {"get": 33, "call": 24, "progress": 8, "ask": 5, "read": 15, "list": 10, "leave": 2}
        | {"task": 2, "waited_task": 1}
    )
    CLIENTS = 24
    VISIT = 150
    """Requests after which a client goes, politely or not, and a new one comes."""

    def __init__(self, url, upstreams, referee, seed):
        self.url, self.upstreams, self.referee = url, upstreams, referee
        self.random = random.Random(seed)
        self.left = 0
        self.stormy = False
        """Only while this is set may a request to a sick upstream fail."""
        self.outcomes = collections.Counter()
        self.ran = set()
        """The tokens of the tool calls that have a result."""

    async def send(self, requests):
        self.left = requests
        async with asyncio.TaskGroup() as group:
            for seat in range(self.CLIENTS):
                group.create_task(self._visits(seat))

    def _roots(self, seat):
        return None

    async def _visits(self, seat):
        while self.left > 0:
            revision, path = self.random.choice(DOORS)
            link = (SseLink if path == "/sse" else HttpLink)(self.url + path, {})
            declared = {"answers": {"token": "+answered"}, "roots": self._roots(seat)}
            client = Client(self.referee, link, revision, **declared)
            try:
                await link.open(client)
                await client.initialize()
                if self.random.random() < 0.5:
                    await client.listen()
                await self._visit(client)
                if path == "/mcp" and not client.stateless and self.random.random() < 0.5:
                    await client.fetch("DELETE")
            finally:
                await client.close()

    async def _visit(self, client):
        tokens = set()
        for _ in range(self.VISIT):
            if self.left <= 0:
                break
            self.left -= 1
            (kind,) = self.random.choices(list(self.MIX), self.MIX.values())
            # A frozen upstream holds its callers up, so it must not get most of them.
            well = self.random.random() < 0.75
            upstream = self.random.choice([each for each in self.upstreams if each.well == well])
            tokens.add(token := next(TOKENS))
            outcome = await self._checked(client, kind, upstream, token)
            self.outcomes[outcome] += 1
        if foreign := set(forms(client)) - tokens:
            self.referee.fault("a client was shown the questions of others", foreign)
        ids = [each.get("id") for each in client.received if is_answer(each)]
        if len(ids) != len(set(ids)):
            self.referee.fault("a request was answered twice", ids)

    async def _checked(self, client, kind, upstream, token):
        what = f"{kind} {token} from {client.revision} to {upstream.name}"
        try:
            got, expected = await getattr(self, f"_{kind}")(client, upstream, token)
        except RpcError as error:
            own = error.code == -32603 and upstream.name in error.message
            # A task ends with its process, and a server that cannot list is not asked for one.
            own |= "task" in kind and (error.code == -32602 or error.message == "Only as a task")
            if own and self.stormy and not upstream.well and kind != "list":
                return "failed by a sick upstream"
            self.referee.fault(f"{what} failed", error)
        except Exception as error:
            self.referee.fault(f"{what} did not get exactly one answer", repr(error))
        else:
            if got == expected:
                return "abandoned" if got is None else "answered"
            if got == token + "+refused" and self._holds_questions(upstream):
                return "question refused"
            self.referee.fault(f"{what} should have got {expected}", got)
        return "wrong"

    def _holds_questions(self, upstream):
        """Whether the gateway must wait to tell whose question it is, and may have to refuse it."""
        return (upstream.era, upstream.transport) == (HANDSHAKE, "stdio")

    async def _get(self, client, upstream, token):
        return await client.text(f"{upstream.name}__echo", token=token), token

    async def _read(self, client, upstream, token):
        return await client.resource_text(f"memo://{upstream.name}__{token}"), token

    async def _list(self, client, upstream, token):
        expected = [f"{each.name}__echo" for each in self.upstreams if each.well]
        return [name for name in await client.names() if name in expected], expected

    async def _request(self, client, upstream, params):
        return await client.request("tools/call", params)

    async def _tool(self, client, upstream, tool, token, meta=None):
        # A tool must take a while for a kill to catch it between its run and its answer.
        arguments = {"token": token, "delay": 0.1 if self.stormy and not upstream.well else 0}
        params = {"name": f"{upstream.name}__{tool}", "arguments": arguments}
        result = await self._request(client, upstream, params | ({"_meta": meta} if meta else {}))
        self.ran.add(token)
        return result["content"][0]["text"]

    async def _call(self, client, upstream, token):
        return await self._tool(client, upstream, "run", token), token

    async def _progress(self, client, upstream, token):
        client.notices.clear()
        text = await self._tool(client, upstream, "run", token, {"progressToken": 1})
        return (text, [each["message"] for each in client.heard("progress")]), (token, [token])

    async def _ask(self, client, upstream, token):
        if upstream.era == "2024-11-05":
            return await self._call(client, upstream, token)
        return await self._tool(client, upstream, "ask", token), token + "+answered"

    def _job(self, upstream, token):
        """Its arguments, and the text that it must give."""
        asks, delay = self.random.random() < 0.3, 0.1 if self.stormy and not upstream.well else 0
        return {"token": token, "asks": asks, "delay": delay}, token + "+answered" * asks

    async def _waited_task(self, client, upstream, token):
        if upstream.era < HANDSHAKE:
            return await self._call(client, upstream, token)
        arguments, expected = self._job(upstream, token)
        params = {"name": f"{upstream.name}__job", "arguments": arguments}
        result = await client.request("tools/call", params)
        self.ran.add(token)
        return result["content"][0]["text"], expected

    async def _task(self, client, upstream, token):
        """Most are followed to their result, and some are cancelled or forgotten."""
        if min(upstream.era, client.revision) < HANDSHAKE:
            return await self._waited_task(client, upstream, token)
        (arguments, expected), declared = self._job(upstream, token), dict(client.capabilities)
        try:
            task, fate = (
                await start(client, f"{upstream.name}__job", **arguments),
                self.random.random(),
            )
            self.ran.add(token)
            self.outcomes["tasks started"] += 1
            if fate < 0.1:
                return None, None
            if fate < 0.5 and arguments["asks"]:
                await task.request("cancel")
                return await task.status(), "cancelled"
            return await task.text(), expected
        finally:
            client.capabilities = declared

    async def _leave(self, client, upstream, token):
        """A call that its client gives up, by cancelling it or by closing the connection."""
        params = {"name": f"{upstream.name}__run", "arguments": {"token": token, "delay": 0.3}}
        call = client.start(client.request("tools/call", params, id=token))
        await asyncio.wait([call], timeout=self.random.uniform(0, 0.03))
        if call.done():
            return call.result()["content"][0]["text"], token
        call.cancel()
        if isinstance(client.link, SseLink):
            client.link.waiting.pop(token, None)
        await client.cancel(token, call)
        return None, None
