"""MCP clients of either era, for the gateway's three fronts."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
import orjson
from yarl import URL

from bench.process import Process
from bench.trial import REVISIONS, TASKS, BenchError, Era

Json = dict[str, Any]
INFO = {"name": "bench-client", "version": "1.0.0"}
# What desktop and editor clients declare. `roots` makes a session its own at each upstream.
CAPABILITIES = {"roots": {"listChanged": True}, "sampling": {}, "elicitation": {"form": {}}}
META = {
    "io.modelcontextprotocol/protocolVersion": REVISIONS["stateless"],
    "io.modelcontextprotocol/clientInfo": INFO,
    "io.modelcontextprotocol/clientCapabilities": {**CAPABILITIES, "roots": {}},
}
META_WITH_TASKS = {
    **META,
    "io.modelcontextprotocol/clientCapabilities": {**CAPABILITIES, "extensions": {TASKS: {}}},
}
ROOTS = {"roots": [{"uri": "file:///work/project", "name": "project"}]}


class Client:
    def __init__(self, era: Era) -> None:
        self.era = era
        self.meta: Json = META
        self._ids = itertools.count(1)

    async def exchange(self, message: Json, answer: Json | None = None) -> Json:
        """Send a message, give `answer` to any question, and return the response if one is due."""
        raise NotImplementedError

    def message(self, request_id: int, method: str, params: Json) -> Json:
        if self.era == "stateless":
            params = {**params, "_meta": self.meta | params.get("_meta", {})}
        return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}

    async def greet(self) -> None:
        if self.era == "handshake":
            hello = {"protocolVersion": REVISIONS[self.era], "capabilities": CAPABILITIES}
            await self.request("initialize", {**hello, "clientInfo": INFO})
            await self.exchange({"jsonrpc": "2.0", "method": "notifications/initialized"})

    async def request(self, method: str, params: Json, form: Json | None = None) -> Json:
        answer = {"action": "accept", "content": form}
        response = await self.exchange(self.message(next(self._ids), method, params), answer)
        if "result" not in response:
            raise BenchError(f"{method} failed: {response}")
        result: Json = response["result"]
        if result.get("resultType") == "task":
            return await self.request("tasks/get", {"taskId": result["taskId"]})
        if result.get("resultType") != "input_required" or "inputResponses" in params:
            return result
        answers = {
            key: ROOTS if question["method"] == "roots/list" else answer
            for key, question in result["inputRequests"].items()
        }
        retry = {**params, "inputResponses": answers}
        if "requestState" in result:
            retry["requestState"] = result["requestState"]
        return await self.request(method, retry)


class HttpClient(Client):
    def __init__(self, era: Era, http: aiohttp.ClientSession, url: str, token: str | None) -> None:
        super().__init__(era)
        self._http = http
        self._url = URL(url)
        self._headers = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": REVISIONS[era],
        }
        if token:
            self._headers["Authorization"] = f"Bearer {token}"

    def headers(self, message: Json | None) -> dict[str, str]:
        if self.era == "handshake" or message is None:
            return self._headers
        headers = {**self._headers, "Mcp-Method": message["method"]}
        params = message["params"]
        if name := params.get("name") or params.get("uri") or params.get("taskId"):
            headers["Mcp-Name"] = name
        return headers

    def on_the_wire(self, message: Json | None) -> bytes:
        """The POST of a message, or the GET that opens the session's stream."""
        body = orjson.dumps(message) if message else b""
        headers = {"Host": self._url.authority, **self.headers(message)}
        lines = [f"{'POST' if message else 'GET'} {self._url.path} HTTP/1.1"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        return "\r\n".join([*lines, f"Content-Length: {len(body)}", "", ""]).encode() + body

    async def exchange(self, message: Json, answer: Json | None = None) -> Json:
        body, headers = orjson.dumps(message), self.headers(message)
        reply: Json = {}
        async with self._http.post(self._url, data=body, headers=headers) as response:
            if not response.ok:
                raise BenchError(f"HTTP {response.status}: {await response.text()}")
            if session := response.headers.get("Mcp-Session-Id"):
                self._headers["Mcp-Session-Id"] = session
            if response.content_type == "application/json":
                reply = orjson.loads(await response.read() or b"{}")
            elif response.content_type == "text/event-stream":
                async for data in _event_data(response):
                    reply = orjson.loads(data)
                    if "method" in reply and "id" in reply:
                        await self.exchange({"jsonrpc": "2.0", "id": reply["id"], "result": answer})
        return reply


class ChannelClient(Client):
    """For HTTP+SSE and stdio, where the replies to all requests share one channel."""

    def __init__(self, era: Era, send: Callable[[bytes], Awaitable[None]]) -> None:
        super().__init__(era)
        self._send = send
        self._waiting: dict[int, asyncio.Future[Json]] = {}

    async def exchange(self, message: Json, answer: Json | None = None) -> Json:
        if "id" not in message:
            await self._send(orjson.dumps(message))
            return {}
        reply = self._waiting[message["id"]] = asyncio.Future[Json]()
        await self._send(orjson.dumps(message))
        return await reply

    @asynccontextmanager
    async def reading(self, channel: AsyncIterator[bytes]) -> AsyncIterator[Client]:
        async def read() -> None:
            async for data in channel:
                message = orjson.loads(data)
                if "method" not in message:
                    self._waiting.pop(message["id"]).set_result(message)

        reader = asyncio.create_task(read())
        try:
            yield self
        finally:
            reader.cancel()
            await asyncio.wait([reader])


@asynccontextmanager
async def sse_client(http: aiohttp.ClientSession, url: URL) -> AsyncIterator[Client]:
    async with http.get(url, timeout=aiohttp.ClientTimeout()) as stream:
        events = _event_data(stream)
        endpoint = url.join(URL((await anext(events)).decode()))

        async def send(body: bytes) -> None:
            headers = {"Content-Type": "application/json"}
            async with http.post(endpoint, data=body, headers=headers) as response:
                response.raise_for_status()
                await response.read()

        async with ChannelClient("handshake", send).reading(events) as client:
            yield client


@asynccontextmanager
async def stdio_client(era: Era, process: Process) -> AsyncIterator[Client]:
    stdin, stdout = process.child.stdin, process.child.stdout
    assert stdin and stdout

    async def send(body: bytes) -> None:
        stdin.write(body + b"\n")

    async with ChannelClient(era, send).reading(stdout) as client:
        yield client


async def _event_data(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    rest = b""
    async for chunk in response.content.iter_any():
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"data:") and (data := line[5:].strip()):
                yield data
