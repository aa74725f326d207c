"""What one caller can do to make the gateway work hard or hold much, within its default limits."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from functools import partial
from typing import Any

import aiohttp
import orjson

from bench.clients import INFO, HttpClient, Json
from bench.trial import NEVER, REVISIONS, Upstreams

MIB = 1 << 20
UPSTREAMS = {
    "web": Upstreams(count=1),
    "large": Upstreams(count=1, reply_bytes=15 * MIB, read_ttl_ms=3_600_000),
    "asking": Upstreams(count=1, era="handshake", asks=True),
    "program": Upstreams(count=1, era="handshake", transport="stdio"),
    "slow": Upstreams(count=1, era="handshake", transport="stdio"),
}
SERVED, REFUSED = "served", "refused"
_NAMES_A_LIMIT = (b"over the limit", b"limits.", b"max_queued")
_FILL = "<fill>"
_TEXT = memoryview(b"x" * 15 * MIB)


class HeavyCaller:
    """Sends costly requests and counts how they end. What it leaves open stays until `close`."""

    def __init__(self, http: aiohttp.ClientSession, url: str, token: str) -> None:
        self._http, self._url, self._token = http, url, token
        self._stateless = HttpClient("stateless", http, url, token)
        self._session = self._new()
        self._left_open: list[asyncio.Future[str]] = []
        self._streams: list[aiohttp.ClientResponse] = []
        self.outcomes: Counter[str] = Counter()
        """Any key but SERVED and REFUSED is a fault of the gateway."""

    async def greet(self) -> None:
        await self._session.greet()

    async def close(self) -> None:
        for stream in self._streams:
            stream.close()
        for task in self._left_open:
            task.cancel()
        await asyncio.gather(*self._left_open, return_exceptions=True)

    async def _send(
        self,
        method: str,
        params: Json,
        fill: bytes | memoryview = b"",
        client: HttpClient | None = None,
    ) -> str:
        """`fill` takes the place of _FILL, and is not copied for each request."""
        client = client or self._stateless
        message = client.message(1, method, params)
        before, _, after = orjson.dumps(message).partition(_FILL.encode())
        length = {"Content-Length": str(len(before) + len(fill) + len(after))}

        async def body() -> AsyncIterator[bytes | memoryview]:
            yield before
            for start in range(0, len(fill), MIB):
                yield fill[start : start + MIB]
            yield after

        try:
            headers = client.headers(message) | length
            response = await self._http.post(self._url, data=body(), headers=headers)
            outcome = await self._read(response)
        except aiohttp.ClientError as error:
            outcome = repr(error)
        self.outcomes[outcome] += 1
        return outcome

    async def _read(self, response: aiohttp.ClientResponse) -> str:
        start = b""
        async for chunk in response.content.iter_any():
            start += chunk[: 1000 - len(start)]
            if b"subscriptions/acknowledged" in start:
                self._streams.append(response)
                return SERVED
        if b'"result":' in start or b"Resource not found" in start:
            return SERVED
        return REFUSED if any(mark in start for mark in _NAMES_A_LIMIT) else repr(start[:300])

    def _call(self, server: str, size: int = 0, topic: str = "builds") -> Awaitable[str]:
        params = {"name": f"{server}__tools_0", "arguments": {"topic": topic, "text": _FILL}}
        return self._send("tools/call", params, _TEXT[:size])

    async def _until_refused(self, requests: Iterable[Awaitable[str]]) -> None:
        """For requests that stay open: the first to end shows that the caller has all it can."""
        tasks = [asyncio.ensure_future(request) for request in requests]
        self._left_open += tasks
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)

    def _new(self) -> HttpClient:
        return HttpClient("handshake", self._http, self._url, self._token)

    async def long_uris(self) -> None:
        marks, escapes = "\u0301\u0316".encode(), b"%25"
        params = {"uri": f"notes://web__team/{_FILL}"}
        for fill in (marks * 40_000, escapes * 4_400_000, *[marks * 4000, escapes * 2700] * 20):
            await self._send("resources/read", params, fill, self._session)

    async def large_greetings(self) -> None:
        hello, fill = _hello({"experimental": {"a": [_FILL]}}), b'",%b"' % (b"[]," * 4_700_000)
        await asyncio.gather(*(self._send("initialize", hello, fill, self._new()) for _ in "abc"))

    async def large_calls(self) -> None:
        await asyncio.gather(*(self._call("web", 15 * MIB) for _ in range(200)))

    async def large_slow_calls(self) -> None:
        await self._until_refused(self._call("web", 15 * MIB, NEVER) for _ in range(100))

    async def large_reads(self) -> None:
        uris = (f"notes://large__team/{number}" for number in range(100))
        await asyncio.gather(*(self._send("resources/read", {"uri": uri}) for uri in uris))

    async def large_calls_to_a_program(self) -> None:
        await asyncio.gather(*(self._call("program", 12 * MIB) for _ in range(12)))

    async def large_open_questions(self) -> None:
        """After one refusal, each further call would only wait for memory in vain."""
        for _ in range(60):
            if await self._call("asking", 15 * MIB) != SERVED:
                break

    async def open_questions(self) -> None:
        for _ in range(22):
            await asyncio.gather(*(self._call("asking") for _ in range(50)))

    async def slow_calls(self) -> None:
        await self._until_refused(self._call("slow", 0, NEVER) for _ in range(1400))

    async def long_subscriptions(self) -> None:
        subscribe = partial(self._send, "resources/subscribe", client=self._session)
        uris = (f"notes://web__{number}{_FILL}" for number in range(20))
        await asyncio.gather(*(subscribe({"uri": uri}, _TEXT[: 8 * MIB]) for uri in uris))

    async def many_subscriptions(self) -> None:
        for stream in range(100):
            uris = [f"notes://web__team/{stream}/{n}/".ljust(8000, "x") for n in range(30)]
            wanted = {"notifications": {"resourceSubscriptions": uris}}
            if await self._send("subscriptions/listen", wanted) != SERVED:
                break

    async def distinct_sessions(self) -> None:
        def open_one(number: int) -> Awaitable[str]:
            hello = _hello({"experimental": {str(number): {"text": _FILL}}})
            return self._send("initialize", hello, _TEXT[:4000], self._new())

        for start in range(0, 2000, 50):
            await asyncio.gather(*map(open_one, range(start, start + 50)))


def _hello(capabilities: Json) -> Json:
    revision = REVISIONS["handshake"]
    return {"protocolVersion": revision, "capabilities": capabilities, "clientInfo": INFO}


LOADS: dict[str, Callable[[HeavyCaller], Coroutine[Any, Any, None]]] = {
    "URIs of 8 KB to 13 MB, under a `deny`": HeavyCaller.long_uris,
    "`initialize` of 14 MB": HeavyCaller.large_greetings,
    "200 calls of 15 MiB at once": HeavyCaller.large_calls,
    "100 calls of 15 MiB that never end": HeavyCaller.large_slow_calls,
    "100 reads of 15 MiB at once, which fill the cache": HeavyCaller.large_reads,
    "12 calls of 12 MiB at once, to a program": HeavyCaller.large_calls_to_a_program,
    "calls of 15 MiB that leave a question open": HeavyCaller.large_open_questions,
    "1,100 calls that leave a question open": HeavyCaller.open_questions,
    "1,400 calls that never end": HeavyCaller.slow_calls,
    "20 subscriptions to URIs of 8 MiB": HeavyCaller.long_subscriptions,
    "3,000 subscriptions to URIs of 8 KB": HeavyCaller.many_subscriptions,
    "2,000 sessions with distinct capabilities": HeavyCaller.distinct_sessions,
}
