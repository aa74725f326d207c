"""What a handshake upstream sends outside any call goes to the client that uses the session."""

import math
from typing import Protocol

from cachetools import FIFOCache

from gateway import clock
from gateway.protocol import capabilities, errors, methods
from gateway.protocol.call import Call
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields
from gateway.upstream.adapters.handshake.live_call import Question

_MAX_EXPECTED = 1000
_SHARED_FOR = 120
"""For this long after another client's call, a question outside any call may be meant for that."""


class ClientStreams(Protocol):
    """Handshake clients' streams, for messages that belong to no call."""

    def tell(self, session: str, method: str, params: Fields) -> None: ...

    async def ask(self, session: str, method: str, params: Fields) -> Fields | None:
        """The client's answer, or None if it has no stream open."""

    async def has_left(self, session: str, unused_for: float) -> bool:
        """Whether the client seems to have ended. It has not used the upstream for `unused_for`."""


class Owner:
    """The client that made a session's latest call. Only a handshake client can be reached."""

    def __init__(self, streams: ClientStreams) -> None:
        self._streams = streams
        self._client, self._capabilities = "", capabilities.NONE
        self._called_at = self._other_called_at = -math.inf
        self._expected: FIFOCache[str, str] = FIFOCache(_MAX_EXPECTED)

    def changed(self, call: Call) -> None:
        """The session has a new owner, who shares it with none of those before."""
        self._client, self._called_at, self._other_called_at = call.session, -math.inf, -math.inf
        self.called(call)

    def called(self, call: Call) -> None:
        if call.session != self._client:
            self._other_called_at = self._called_at
        self._client, self._capabilities = call.session, call.capabilities
        self._called_at = clock.now()

    async def ask(self, question: Question, client: Call | None = None) -> Fields | None:
        """None if nobody can be asked. Raises if the client refuses.

        `client` is given where it is known whose question it is.
        """
        if client:
            return await self._ask(client.session, question) if client.session else None
        if not self._client or clock.now() - self._other_called_at < _SHARED_FOR:
            return None
        if refusal := self._capabilities.refusal(question.method, question.params):
            raise refusal.recoded(errors.METHOD_NOT_FOUND)
        return await self._ask(self._client, question)

    async def _ask(self, client: str, question: Question) -> Fields | None:
        self.expect_completion(question.params, client)
        return await self._streams.ask(client, question.method, question.params)

    def log(self, params: Fields, client: str | None = None) -> None:
        """`client` is given where it is known whose message it is."""
        if client := self._client if client is None else client:
            told = {"data": None, **wire.without_nulls(params)}
            self._streams.tell(client, methods.LOG, told)

    def expect_completion(self, params: Fields, client: str) -> None:
        """The notice that a URL question is done goes only to the client that was asked."""
        id = wire.text(params.get("elicitationId"))
        if id is not None and client:
            self._expected[id] = client

    def completed(self, params: Fields) -> None:
        if session := self._expected.pop(wire.text(params.get("elicitationId")) or "", None):
            self._streams.tell(session, methods.ELICITED, params)
