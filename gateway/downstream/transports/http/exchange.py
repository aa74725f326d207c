"""The response to one HTTP request. It becomes an event stream when there is more to say."""

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

from aiohttp import hdrs
from aiohttp.web import BaseRequest, Response, StreamResponse

from gateway import clock
from gateway.downstream.outlet import Outlet
from gateway.downstream.transports.http.event_streams import EventStreams
from gateway.protocol import errors
from gateway.protocol.caller import Caller
from gateway.protocol.claim import SMALL, UNCOUNTED, Claim
from gateway.protocol.encoding import framing
from gateway.protocol.encoding.headers import EVENTS, JSON
from gateway.protocol.errors import McpError

log = logging.getLogger(__name__)
T = TypeVar("T")

_JSON: dict[str, str] = {hdrs.CONTENT_TYPE: JSON}
_EVENTS = {"Content-Type": EVENTS, "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
_SLICE = 1 << 20
"""aiohttp copies what it writes to a stream, so a large event goes in parts."""


@lru_cache(maxsize=64)
def _accepted(accept: str) -> tuple[bool, bool]:
    """Whether to send JSON, and whether an event stream will do. Who names neither gets JSON."""
    accept = accept.lower()
    anything = not accept or "*/*" in accept
    events = anything or EVENTS in accept or "text/*" in accept
    return anything or JSON in accept or "application/*" in accept or not events, events


class Exchange(Outlet):
    """One HTTP request of a known caller, and the way back to its client."""

    # Most exchanges need none of these, so they cost nothing until they are set.
    headers: dict[str, str] | None = None
    profile: str | None = None
    answering = False
    """Whether it is known that a stream would be a valid response."""
    aged = False
    """Whether the keep-alive timer's next tick writes to it."""
    held = False
    _closed = False
    _expired = False
    _response: StreamResponse | None = None
    _queue: list[bytes] | None = None
    _backlog = 0
    _kept = 0
    """What the queue holds of the budget of memory."""
    _writing = False
    """Seen from elsewhere, this is true only while the client is slow to read."""
    _flusher: asyncio.Task[None] | None = None
    _expiry: asyncio.TimerHandle | None = None
    _work: asyncio.Task[Any] | None = None

    def __init__(
        self, request: BaseRequest, caller: Caller, streams: EventStreams, claim: Claim
    ) -> None:
        self.request = request
        self.caller = caller
        self.claim = claim
        self._streams = streams

    @property
    def _takes_events(self) -> bool:
        return _accepted(self.request.headers.get(hdrs.ACCEPT, ""))[1]

    def hold(self) -> None:
        if self.held:
            return
        if not self._takes_events:
            raise McpError(errors.INVALID_REQUEST, f"This needs Accept: {EVENTS}", status=406)
        self._streams.admit(self.claim)
        self.held = True
        if self.caller.expires is not None:
            left = self.caller.expires - clock.wall()
            self._expiry = asyncio.get_running_loop().call_later(left, self._expire)

    def _expire(self) -> None:
        """End the stream in good order, since tokens run out all the time."""
        self.write(framing.KEEP_ALIVE)
        self._closed = self._expired = True

    def begin(self) -> None:
        self.write(framing.KEEP_ALIVE)

    def send(self, message: bytes) -> bool:
        return self.write(framing.event(message))

    def write(self, chunk: bytes, counted: bool = True) -> bool:
        if self._closed or (self._queue is None and not self._takes_events):
            return False
        if (self._writing or len(chunk) > SMALL) and not self._has_room(len(chunk) * counted):
            self._cut()
            return False
        if self._queue is None:
            self._queue = []
        self._queue.append(chunk)
        self._backlog += len(chunk) if counted else 0
        if self._flusher is None:
            self._flusher = self._streams.tasks.spawn(self._flush())
        return True

    def _has_room(self, size: int) -> bool:
        """For an event that may have to wait for the client."""
        limit = self._streams.limits.stream_backlog_bytes
        if self._writing and self._backlog > limit:
            log.warning("A client is over %d bytes behind (limits.stream_backlog_bytes)", limit)
            return False
        try:
            if size:
                self.claim.keep(size)
        except McpError as error:
            log.warning("A client's stream was cut. %s", error.message)
            return False
        self._kept += size
        return True

    async def put(self, message: bytes, claim: Claim = UNCOUNTED) -> None:
        """Send an answer, which may be of any size, once the client has read what came before.

        `claim` counts the answer, and lasts until it has been sent.
        """
        while self._flusher:
            await asyncio.wait([self._flusher])
        if self.write(framing.event(message), counted=False) and len(message) > SMALL:
            assert self._flusher is not None
            claim.retain()
            self._flusher.add_done_callback(lambda _: claim.release())

    async def _flush(self) -> None:
        try:
            if self._response is None:
                self._response = StreamResponse(headers={**_EVENTS, **(self.headers or {})})
                if self._expiry:
                    # The connection closes with the token, so the client must not reuse it.
                    self._response.force_close()
                await self._response.prepare(self.request)
            while self._queue:
                data, self._queue, self._backlog = b"".join(self._queue), [], 0
                self._writing, kept, self._kept = True, self._kept, 0
                for start in range(0, len(data), _SLICE):
                    await self._response.write(data[start : start + _SLICE])
                self._writing = False
                if kept:
                    self.claim.give_back(kept)
            if self._expired and (transport := self.request.transport):
                await self._response.write_eof()
                transport.close()
        except ConnectionError:
            self._closed = True
        finally:
            self._flusher = None

    async def outlast(self, work: Coroutine[Any, Any, T]) -> T:
        """Run `work` to its end even if the connection is lost, which cancels the handler.

        The handler stays until then, so the work counts as in flight and `abort` still ends it.
        """
        self._work = task = asyncio.create_task(work)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            self._closed = True
            await task
            raise

    def abort(self) -> None:
        """Cut the connection, and cancel what its request has started."""
        self._cut()
        if self._work:
            self._work.cancel()

    def _cut(self) -> None:
        self._closed = True
        if transport := self.request.transport:
            transport.abort()

    async def respond(self, status: int, body: bytes | None, close: bool) -> StreamResponse:
        """The response with the final answer. `close` ends the connection after it."""
        if self._queue is not None:
            response = await self._end_stream(body)
            if close:
                response.force_close()
            return response
        headers = _JSON if body else {}
        if body and status == 200 and not _accepted(self.request.headers.get(hdrs.ACCEPT, ""))[0]:
            headers, body = _EVENTS, framing.event(body)
        if self.headers:
            headers = headers | self.headers
        # aiohttp keeps a connection's last `Response`, body and all, until its next request.
        if body and len(body) > SMALL:
            return await self._send_large(
                StreamResponse(status=status, headers=headers), body, close
            )
        response = Response(body=body, status=status, headers=headers)
        if close:
            response.force_close()
        return response

    async def _send_large(
        self, response: StreamResponse, body: bytes, close: bool
    ) -> StreamResponse:
        """Returns once the client has read most of it."""
        self._closed = True
        response.content_length = len(body)
        if close:
            response.force_close()
        with suppress(ConnectionError):
            await response.prepare(self.request)
            await response.write_eof(body)
        return response

    async def _end_stream(self, body: bytes | None) -> StreamResponse:
        if body:
            self.write(framing.event(body), counted=False)
        self._closed = True
        if self._flusher:
            await asyncio.wait([self._flusher])
        assert self._response is not None
        with suppress(ConnectionError):
            await self._response.write_eof()
        return self._response

    def release(self) -> None:
        self._closed, self._work = True, None
        if self._flusher:
            self._flusher.cancel()
        if self._expiry:
            self._expiry.cancel()
        if self.held:
            self._streams.release(self.claim)
        self.claim.release()
