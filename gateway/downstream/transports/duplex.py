"""A client whose messages all share one connection, as on stdio and HTTP+SSE."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import msgspec
from msgspec import UNSET, Raw

from gateway.background import BackgroundTasks
from gateway.config.settings import Settings
from gateway.downstream.front import Front, call_for, is_stateless
from gateway.downstream.handshake_sessions.session import ClientSession
from gateway.downstream.outlet import Outlet
from gateway.protocol import errors, methods
from gateway.protocol.call import Call
from gateway.protocol.caller import LOCAL, Caller
from gateway.protocol.claim import Claim
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Message
from gateway.protocol.errors import McpError


class Duplex:
    """Runs each message of one connection as a task, in the era that the message shows."""

    def __init__(
        self,
        front: Front,
        settings: Settings,
        origin: Call,
        outlet: Outlet,
        put: Callable[[bytes, Claim], Awaitable[None]],
    ) -> None:
        self.origin = origin
        self._front = front
        self._settings = settings
        self._outlet = outlet
        self._put = put
        """Sends an answer, waiting while the client is behind with its reading."""
        self._session: ClientSession | None = None
        self._greeting: asyncio.Task[None] | None = None
        self._stateless: dict[asyncio.Task[None], Message] = {}
        self._requests = BackgroundTasks()
        self._stream = BackgroundTasks()

    @property
    def busy(self) -> bool:
        listening = sum(m.method == methods.LISTEN for m in self._stateless.values())
        return len(self._requests) > listening

    def receive(self, message: Message | list[Raw], claim: Claim, caller: Caller = LOCAL) -> None:
        """`caller` sent this message, with a token that may have other rights than the stream's."""
        origin = msgspec.structs.replace(self.origin, caller=caller, claim=claim)
        limit = self._settings.config.limits.session_requests
        request = isinstance(message, list) or (message.method and message.id is not UNSET)
        if request and len(self._requests) >= limit:
            error = errors.too_many_requests(limit)
            asked = None if isinstance(message, list) else message
            self._outlet.send(self._front.refusal(error, asked, caller))
        elif isinstance(message, list):
            self._start(self._in_session(message, origin), claim)
        elif request and is_stateless(message):
            task = self._start(self._statelessly(message, origin), claim)
            self._stateless[task] = message
            task.add_done_callback(self._stateless.pop)
        elif request and message.method == methods.INITIALIZE and not self._greeting:
            self._greeting = self._start(self._initialize(message, origin), claim)
        else:
            if message.method == methods.CANCELLED:
                id = wire.value((message.params or {}).get("requestId"))
                for task in [task for task, sent in self._stateless.items() if sent.id == id]:
                    task.cancel()
            self._start(self._in_session(message, origin), claim)

    def _start(self, work: Coroutine[Any, Any, None], claim: Claim) -> asyncio.Task[None]:
        claim.retain()
        task = self._requests.spawn(work)
        task.add_done_callback(lambda _: claim.release())
        return task

    async def _statelessly(self, message: Message, origin: Call) -> None:
        call = call_for(message, origin, self._outlet)
        _, data = await self._front.stateless.answer(message.id, call, self._outlet)
        await self._put(data, call.claim)

    async def _initialize(self, message: Message, origin: Call) -> None:
        handshake, outlet = self._front.handshake, self._outlet
        call = call_for(message, origin, outlet)
        self._session, answer = await handshake.initialize(message.id, call, stored=False)
        await self._put(answer[1], call.claim)
        if self._session:
            listening = msgspec.structs.replace(self.origin, caller=outlet.caller)
            self._stream.spawn(handshake.stream(self._session, listening, outlet))
        else:
            self._greeting = None

    async def _in_session(self, message: Message | list[Raw], origin: Call) -> None:
        if self._greeting and not self._greeting.done():
            await asyncio.wait([self._greeting])
        front, session, outlet = self._front, self._session, self._outlet
        data = None
        try:
            if isinstance(message, list):
                data = await front.batch(session, message, origin, outlet)
            elif session:
                call = call_for(message, origin, outlet)
                answer = await front.handshake.receive(session, message, call, outlet)
                data = answer[1] if answer else None
            elif message.method == methods.PING:
                data = wire.response(message.id, {}) if message.id is not UNSET else None
            elif message.method and message.id is not UNSET:
                await self._statelessly(message, origin)
        except McpError as error:
            data = front.refusal(error, None, origin.caller)
        if data:
            await self._put(data, origin.claim)

    async def close(self) -> None:
        await self._requests.close()
        await self._stream.close()
        if session := self._session:
            await self._front.sessions.change(session, ended=True)
            self._front.sessions.forget(session)
