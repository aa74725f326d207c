"""Messages to a handshake client, and its answers."""

import asyncio
from collections.abc import Callable

from gateway import clock
from gateway.background import within
from gateway.config.settings import Settings
from gateway.downstream.handshake_sessions.session import ClientSession
from gateway.protocol import errors, methods, older
from gateway.protocol.call import wants_log
from gateway.protocol.claim import SMALL, UNCOUNTED, Claim
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields, Message
from gateway.protocol.errors import McpError
from gateway.state import names

LEFT_AFTER = 120
"""A client that never had a stream has left once it has been quiet for this long."""


class Streams:
    """Sends to a session's stream, and waits for the answers to the questions sent there."""

    def __init__(self, settings: Settings, replica: str) -> None:
        self._settings = settings
        self._replica = replica
        self.sessions: dict[str, ClientSession] = {}
        self.asked: dict[tuple[str, object], asyncio.Future[Message]] = {}

    async def opened(self, session: ClientSession) -> None:
        """The session has a new stream."""

    async def has_left(self, session: str, unused_for: float) -> bool:
        """Most clients end without a word. `unused_for` is since its last call to an upstream."""
        return self._has_left(session, unused_for)

    def _has_left(self, id: str, unused_for: float, seen_elsewhere: float = 0) -> bool:
        session = self.sessions.get(id)
        if session is None:
            return unused_for >= LEFT_AFTER
        if session.stream or session.calls:
            return False
        last_seen = max(session.seen_at, seen_elsewhere)
        return session.stream_closed_at >= last_seen or clock.now() - last_seen >= LEFT_AFTER

    async def send(self, id: str, message: bytes) -> bool:
        return self._send_here(id, message)

    def tell(self, session: str, method: str, params: Fields) -> None:
        self._send_here(session, wire.notification(method, params))

    def _send_here(self, id: str, message: bytes) -> bool:
        """Log messages outside any call are filtered here, where the session's level is known."""
        session = self.sessions.get(id)
        if session is None or session.stream is None:
            return False
        if session.level:
            parsed = wire.parse(message)
            level = wire.text((parsed.params or {}).get("level"))
            if parsed.method == methods.LOG and not wants_log(session.level, level):
                return True
        return session.stream.send(message)

    async def ask(
        self,
        session: str,
        method: str,
        params: Fields,
        own_way: Callable[[bytes], bool] | None = None,
        claim: Claim = UNCOUNTED,
    ) -> Fields | None:
        """`own_way` is tried before the session's stream. None if the client cannot be reached.

        The answer outlives the request that brought it, so `claim` counts it from then on.
        """
        if known := self.sessions.get(session):
            params = older.question_for(known.revision, method, params)
        id = names.new_id(self._replica)
        answer: asyncio.Future[Message] = asyncio.get_running_loop().create_future()
        self.asked[session, id] = answer
        lasts = self._settings.config.timeouts.question
        try:
            message = wire.request(id, method, params)
            if not ((own_way and own_way(message)) or await self.send(session, message)):
                return None
            reply = await within(answer, lasts)
        except (TimeoutError, asyncio.CancelledError) as error:
            withdrawn = {"requestId": id}
            if not (own_way and own_way(wire.notification(methods.CANCELLED, withdrawn))):
                self.tell(session, methods.CANCELLED, withdrawn)
            if isinstance(error, asyncio.CancelledError):
                raise
            message_text = f"The client did not answer within {lasts:g} s (timeouts.question)"
            raise UnansweredError(errors.INTERNAL_ERROR, message_text) from None
        finally:
            del self.asked[session, id]
        reply = _kept(reply, claim)
        if reply.error is not None:
            refusal = wire.error_of(reply.error)
            refusal.source = "client"
            raise refusal
        return reply.result

    async def answered(self, session: str, message: Message) -> None:
        """Take a client's answer to where the question was asked."""
        if (waiting := self.asked.get((session, message.id))) and not waiting.done():
            waiting.set_result(message)

    async def close(self) -> None:
        """In one process, nothing goes on in the background."""


class UnansweredError(McpError):
    """The client gave neither an answer nor a refusal that can be passed on."""


def _kept(reply: Message, claim: Claim) -> Message:
    """A copy, since any part of a message keeps all the body that it came in."""
    data = wire.encode(reply)
    if len(data) > SMALL and not claim.request(len(data)):
        error = claim.refusal()
        raise UnansweredError(error.code, error.message, source=error.source, reason=error.reason)
    return wire.parse(data)
