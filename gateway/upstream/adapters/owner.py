"""What a handshake upstream sends outside any call goes to the client that owns the session."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Protocol

from gateway.protocol import capabilities, errors, methods, wire
from gateway.protocol.call import Call
from gateway.protocol.errors import McpError
from gateway.protocol.wire import Fields
from gateway.upstream.adapters.live_call import Question

_ROOTS_WAIT = 1
_ROOTS_TAKE_EFFECT = 0.05
"""Servers check new roots against their file system, and do not say when they are done."""
_MAX_EXPECTED = 1000


class Streams(Protocol):
    """Handshake clients' streams, for messages that belong to no call."""

    def tell(self, session: str, method: str, params: Fields) -> None: ...

    async def ask(self, session: str, method: str, params: Fields) -> Fields | None:
        """The client's answer, or None if it has no stream open."""


class Owner:
    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._client, self._capabilities = "", capabilities.NONE
        """The session of the owner's latest call, if a handshake client made it."""
        self.roots: Fields = {"roots": []}
        self.unsettled = False
        """Whether the server may still hold the roots that it was given before it had an owner."""
        self._announced = False
        self._asked, self._answered = asyncio.Event(), asyncio.Event()
        self._expected: dict[str, str] = {}

    def called(self, call: Call) -> None:
        self._client, self._capabilities = call.session, call.capabilities

    async def settle_roots(self, announce: Callable[[], None], awaited: bool) -> None:
        """Let a server that keeps roots learn the owner's before it runs the owner's first call."""
        first, self._announced = not self._announced, True
        if first:
            self._asked.clear()
            self._answered.clear()
            announce()
        with suppress(TimeoutError):
            if awaited:
                await asyncio.wait_for(
                    (self._asked if first else self._answered).wait(), _ROOTS_WAIT
                )
                await self._answered.wait()
                await asyncio.sleep(_ROOTS_TAKE_EFFECT)
        self.unsettled = False

    def roots_asked(self) -> None:
        self._asked.set()

    def closed(self, question: Question) -> None:
        """A question has been answered, refused or withdrawn."""
        if question.method == methods.ROOTS:
            self._answered.set()

    async def ask(self, question: Question, send: Callable[[bytes], Awaitable[None]]) -> None:
        client, roots = self._client, question.method == methods.ROOTS
        try:
            answer = None
            if client:
                if refusal := self._capabilities.refusal(question.method, question.params):
                    raise refusal.recoded(errors.INTERNAL_ERROR)
                self.expect_completion(question.params, client)
                answer = await self._streams.ask(client, question.method, question.params)
            if roots:
                answer = self.roots = self.roots if answer is None else answer
            if answer is None:
                raise McpError(errors.INTERNAL_ERROR, "No client is there to answer")
            body = wire.response(question.id, answer)
        except McpError as error:
            body = wire.failure(question.id, error)
        await send(body)
        self.closed(question)

    def log(self, params: Fields) -> None:
        if self._client:
            told = {"data": None, **wire.without_nulls(params)}
            self._streams.tell(self._client, methods.LOG, told)

    def expect_completion(self, params: Fields, client: str) -> None:
        """The notice that a URL question is done goes only to the client that was asked."""
        id = wire.text(params.get("elicitationId"))
        if id is not None and client:
            self._expected[id] = client
            if len(self._expected) > _MAX_EXPECTED:
                del self._expected[next(iter(self._expected))]

    def completed(self, params: Fields) -> None:
        if session := self._expected.pop(wire.text(params.get("elicitationId")) or "", None):
            self._streams.tell(session, methods.ELICITED, params)
