"""With replicas, a session's stream, its questions and their answers may each reach another."""

from contextlib import suppress

import orjson
from msgspec import Raw

from gateway import clock
from gateway.background import BackgroundTasks
from gateway.config.settings import Settings
from gateway.downstream.handshake_sessions.session import ClientSession
from gateway.downstream.handshake_sessions.streams import LEFT_AFTER, Streams
from gateway.protocol import errors
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields, Message
from gateway.protocol.errors import McpError
from gateway.state import names
from gateway.state.interface import Cluster, Emit, ReplicaGoneError

_NOTHING, _DELIVERED = b"", b"1"


class ReplicatedStreams(Streams):
    """Passes a message to the replica that has the stream, and an answer to the one that asked."""

    def __init__(self, settings: Settings, cluster: Cluster) -> None:
        super().__init__(settings, cluster.replica)
        self._cluster = cluster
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
        if session.stored:
            await self._relay(session.id, _NOTHING)
            lasts = self._settings.config.timeouts.session
            await self._cluster.put(f"stream:{session.id}", self._replica.encode(), lasts)

    def _is_here(self, id: str) -> bool:
        return id in self.sessions and self.sessions[id].stream is not None

    async def _elsewhere(self, id: str) -> str:
        """The other replica that had the session's latest stream, or ""."""
        replica = (await self._cluster.get(f"stream:{id}") or b"").decode()
        return "" if replica == self._replica else replica

    async def _relay(self, id: str, message: bytes) -> bool:
        if replica := await self._elsewhere(id):
            with suppress(ReplicaGoneError):
                payload = f"{id} ".encode() + message
                return await self._cluster.ask(replica, "stream", payload) == _DELIVERED
        return False

    async def _on_stream(self, payload: bytes, emit: Emit) -> bytes:
        head, _, message = payload.partition(b" ")
        id = head.decode()
        if message:
            return _DELIVERED if self._send_here(id, message) else _NOTHING
        if self._is_here(id):
            self.sessions[id].end_stream()
        return _NOTHING

    async def send(self, id: str, message: bytes) -> bool:
        return self._send_here(id, message) if self._is_here(id) else await self._relay(id, message)

    def tell(self, session: str, method: str, params: Fields) -> None:
        if self._is_here(session):
            super().tell(session, method, params)
        else:
            self._tasks.spawn(self._relay(session, wire.notification(method, params)))

    async def has_left(self, session: str, unused_for: float) -> bool:
        if replica := await self._elsewhere(session):
            with suppress(ReplicaGoneError):
                asked = wire.encode((session, min(unused_for, LEFT_AFTER)))
                return bool(await self._cluster.ask(replica, "left", asked))
            return unused_for >= LEFT_AFTER
        return self._has_left_here(session, unused_for)

    def _has_left_here(self, id: str, unused_for: float) -> bool:
        """Its latest call may have come through another replica."""
        return self._has_left(id, unused_for, seen_elsewhere=clock.now() - unused_for)

    async def _on_left(self, payload: bytes, emit: Emit) -> bytes:
        return _DELIVERED if self._has_left_here(*orjson.loads(payload)) else _NOTHING

    async def answered(self, session: str, message: Message) -> None:
        replica = names.held_elsewhere(self._cluster, str(message.id))
        if replica is None:
            await super().answered(session, message)
            return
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
