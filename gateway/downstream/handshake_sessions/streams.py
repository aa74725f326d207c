"""Messages to a handshake client, and its answers, whichever replica each of them touches."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import orjson
from msgspec import Raw

from gateway import clock
from gateway.background import BackgroundTasks, within
from gateway.config.settings import Settings
from gateway.downstream.handshake_sessions.session import ClientSession
from gateway.protocol import errors, methods, older
from gateway.protocol.call import wants_log
from gateway.protocol.claim import SMALL, UNCOUNTED, Claim
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields, Message
from gateway.protocol.errors import McpError
from gateway.state import names
from gateway.state.interface import Cluster, Emit, ReplicaGoneError

_NOTHING, _DELIVERED = b"", b"1"
_LEFT_AFTER = 120
"""A client that never had a stream has left once it has been quiet for this long."""


class Streams:
    """Sends to a session's stream, and waits for the answers to the questions sent there."""

    def __init__(self, settings: Settings, cluster: Cluster) -> None:
        self._settings = settings
        self._cluster = cluster
        self.sessions: dict[str, ClientSession] = {}
        self.asked: dict[tuple[str, object], asyncio.Future[Message]] = {}
        self._tasks = BackgroundTasks()
        cluster.serve("stream", self._on_stream)
        cluster.serve("answer", self._on_answer)
        cluster.serve("left", self._on_left)
        cluster.on_recovery(self._record_again)

    def _record_again(self) -> None:
        """Redis may have missed or lost where the open streams are."""
        for session in self.sessions.values():
            if session.stream:
                self._tasks.spawn(self.opened(session))

    async def opened(self, session: ClientSession) -> None:
        """A session has one stream, the newest, so that it hears each notice once."""
        if self._cluster.shared and session.stored:
            await self._relay(session.id, _NOTHING)
            where, lasts = self._cluster.replica.encode(), self._settings.config.timeouts.session
            await self._cluster.put(f"stream:{session.id}", where, lasts)

    async def _elsewhere(self, id: str) -> str:
        """The other replica that had the session's latest stream, or ""."""
        cluster = self._cluster
        replica = (await cluster.get(f"stream:{id}") or b"").decode() if cluster.shared else ""
        return "" if replica == cluster.replica else replica

    async def _relay(self, id: str, message: bytes) -> bool:
        if replica := await self._elsewhere(id):
            with suppress(ReplicaGoneError):
                payload = f"{id} ".encode() + message
                return await self._cluster.ask(replica, "stream", payload) == _DELIVERED
        return False

    async def has_left(self, session: str, unused_for: float) -> bool:
        """Most clients end without a word. `unused_for` is since its last call to an upstream."""
        if replica := await self._elsewhere(session):
            with suppress(ReplicaGoneError):
                return bool(
                    await self._cluster.ask(
                        replica, "left", wire.encode((session, min(unused_for, _LEFT_AFTER)))
                    )
                )
            return unused_for >= _LEFT_AFTER
        return self._has_left(session, unused_for)

    def _has_left(self, id: str, unused_for: float) -> bool:
        session, now = self.sessions.get(id), clock.now()
        if session is None:
            return unused_for >= _LEFT_AFTER
        if session.stream or session.calls:
            return False
        # With replicas, its latest call may have come through another.
        last_seen = max(session.seen_at, now - unused_for if self._cluster.shared else 0)
        return session.stream_closed_at >= last_seen or now - last_seen >= _LEFT_AFTER

    async def _on_left(self, payload: bytes, emit: Emit) -> bytes:
        return _DELIVERED if self._has_left(*orjson.loads(payload)) else _NOTHING

    async def _on_stream(self, payload: bytes, emit: Emit) -> bytes:
        id, _, message = payload.partition(b" ")
        session = self.sessions.get(id.decode())
        if session is None or session.stream is None:
            return _NOTHING
        if not message:
            session.end_stream()
            return _NOTHING
        return _DELIVERED if _send(session, message) else _NOTHING

    async def send(self, id: str, message: bytes) -> bool:
        session = self.sessions.get(id)
        if session and session.stream:
            return _send(session, message)
        return await self._relay(id, message)

    def tell(self, session: str, method: str, params: Fields) -> None:
        message, known = wire.notification(method, params), self.sessions.get(session)
        if known and known.stream:
            _send(known, message)
        elif self._cluster.shared:
            self._tasks.spawn(self._relay(session, message))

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
        id = names.new_id(self._cluster.replica)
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
        if waiting := self.asked.get((session, message.id)):
            if not waiting.done():
                waiting.set_result(message)
        elif replica := names.held_elsewhere(self._cluster, str(message.id)):
            try:
                await self._cluster.ask(replica, "answer", wire.encode((session, message)))
            except ReplicaGoneError:
                text = "The replica that asked this question has gone"
                raise McpError(errors.INTERNAL_ERROR, text, source="gateway", status=410) from None

    async def _on_answer(self, payload: bytes, emit: Emit) -> bytes:
        session, message = wire.items(Raw(payload)) or []
        await self.answered(wire.value(session), wire.parse(message))
        return _NOTHING

    async def close(self) -> None:
        await self._tasks.close()


class UnansweredError(McpError):
    """The client gave neither an answer nor a refusal that can be passed on."""


def _kept(reply: Message, claim: Claim) -> Message:
    """A copy, since any part of a message keeps all the body that it came in."""
    data = wire.encode(reply)
    if len(data) > SMALL and not claim.request(len(data)):
        error = claim.refusal()
        raise UnansweredError(error.code, error.message, source=error.source, reason=error.reason)
    return wire.parse(data)


def _send(session: ClientSession, message: bytes) -> bool:
    """Log messages outside any call are filtered here, where the session's level is known."""
    if session.level:
        parsed = wire.parse(message)
        level = wire.text((parsed.params or {}).get("level"))
        if parsed.method == methods.LOG and not wants_log(session.level, level):
            return True
    return session.stream is not None and session.stream.send(message)
