"""Handshake clients' sessions. An id is sealed and self-contained, and only changes are stored."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import orjson
from msgspec import Raw
from msgspec.structs import replace

from gateway import clock
from gateway.background import BackgroundTasks, paced
from gateway.config.settings import Settings
from gateway.downstream.handshake_sessions.session import ClientSession
from gateway.protocol import capabilities, errors
from gateway.protocol.call import Call
from gateway.protocol.encoding import wire
from gateway.protocol.errors import McpError
from gateway.routing.backend import ClientEvent
from gateway.routing.changes.listener import Listener
from gateway.routing.router import Router
from gateway.state.interface import Cluster, Emit, claimed
from gateway.state.seal import Sealer

_PURPOSE = "session"
_FORGET_AFTER = 120
_EVENTS = {"ended": ClientEvent.ENDED, "roots": ClientEvent.ROOTS_CHANGED}
_IDLE_BYTES = 32 << 20
"""Memory for idle sessions. One that is forgotten is read from its id again."""
_SESSION_BYTES = 1000
"""What a session takes beside its id, capabilities and URIs."""


class Sessions:
    """Owns the sessions in memory, and keeps their changes in step with the store."""

    def __init__(
        self,
        settings: Settings,
        router: Router,
        sealer: Sealer,
        cluster: Cluster,
        known: dict[str, ClientSession],
    ) -> None:
        self._settings = settings
        self._router = router
        self._sealer = sealer
        self._cluster = cluster
        self.known = known
        """By id."""
        self._by_token: dict[str, ClientSession] = {}
        self._added = 0
        self._loading: dict[str, asyncio.Task[None]] = {}
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._tasks = BackgroundTasks(McpError)
        cluster.serve("session", self._on_change)
        cluster.on_recovery(self._reload)

    def distrust_tokens(self) -> None:
        """The secret that sealed them may have been dropped."""
        self._by_token = {}

    def start(self) -> None:
        self._tasks.spawn(self._sweep_regularly())

    def create(self, revision: str, call: Call, stored: bool, client: str) -> ClientSession:
        expires = clock.wall() + self._settings.config.timeouts.session
        session = ClientSession(
            secrets.token_urlsafe(12),
            revision,
            call.capabilities,
            call.caller.name,
            expires,
            stored,
            client,
        )
        session.seen_at = clock.now()
        return self._keep(session)

    def _keep(self, session: ClientSession) -> ClientSession:
        self._make_room(_SESSION_BYTES + 2 * len(session.capabilities.raw))
        return self.known.setdefault(session.id, session)

    def _make_room(self, size: int) -> None:
        self._added += size
        if self._added > _IDLE_BYTES:
            self._added, self._by_token = size, {}
            self._sweep(0)

    def token(self, session: ClientSession) -> str:
        fields = session.id, session.revision, session.capabilities.raw, session.caller
        sealed = wire.encode((*fields, session.expires, session.client))
        token = self._sealer.seal_text(_PURPOSE, sealed)
        self._added += len(token)
        self._by_token[token] = session
        return token

    def recall(self, token: str, caller: str) -> ClientSession | None:
        """The session, if it is in memory and this caller may use it."""
        session = self._by_token.get(token)
        if session is None or session.ended or session.caller != caller:
            return None
        session.seen_at = clock.now()
        return session if clock.wall() < session.expires else None

    async def find(self, token: str, caller: str) -> ClientSession:
        if token not in self._by_token and (opened := self._sealer.open_text(_PURPOSE, token)):
            self._make_room(len(token))
            id, revision, declared, owner, expires, *client = wire.items(Raw(opened)) or []
            found = capabilities.read(bytes(declared)) or capabilities.NONE
            id, revision, owner = map(wire.value, (id, revision, owner))
            session = self.known.get(id)
            if session is None:
                session = self._keep(
                    ClientSession(id, revision, found, owner, float(bytes(expires)))
                )
                session.client = wire.value(client[0]) if client else ""
                session.seen_at = clock.now()
                self._loading[id] = self._tasks.spawn(self._load(session))
            if loading := self._loading.get(id):
                await asyncio.wait([loading])
            self._by_token[token] = session
        if session := self.recall(token, caller):
            return session
        message = "Unknown or ended session; begin a new one with initialize"
        raise McpError(errors.INVALID_REQUEST, message, status=404)

    async def _load(self, session: ClientSession) -> None:
        try:
            if await self._cluster.get(f"ended:{session.id}"):
                await self._apply(session, {"ended": True})
            elif stored := await self._cluster.get(f"session:{session.id}"):
                self._added += len(stored)
                record = orjson.loads(stored)
                stale = session.uris.difference(record["subscribe"])
                await self._apply(session, {**record, "unsubscribe": stale})
        finally:
            self._loading.pop(session.id, None)

    def _reload(self) -> None:
        """Changes from other replicas may have been missed."""
        self._sweep(0)
        for session in self.known.values():
            self._tasks.spawn(self._load(session))

    async def change(self, session: ClientSession, **change: Any) -> None:
        """Apply `ended`, `level`, `subscribe` or `unsubscribe` here and on every replica."""
        cluster, turn = self._cluster, f"changing:{session.id}"
        if not (cluster.shared and session.stored) or "ended" in change:
            await self._change(session, change)
            return
        # The record is written whole, so one replica at a time reads and changes it.
        async with self._turns.setdefault(session.id, asyncio.Lock()), claimed(cluster, turn):
            await self._load(session)
            await self._change(session, change)

    async def _change(self, session: ClientSession, change: dict[str, Any]) -> None:
        await self._apply(session, change)
        # Stored first, so that a replica that reads the session just now misses nothing.
        if session.stored:
            # The end has a key of its own, which no later change made unawares can overwrite.
            key = f"{'ended' if session.ended else 'session'}:{session.id}"
            record = orjson.dumps({"level": session.level, "subscribe": [*session.uris]})
            lasts = max(session.expires - clock.wall(), 1)
            await self._cluster.put(key, record, lasts, durable=True)
        await self._cluster.tell_others("session", orjson.dumps((session.id, change)))

    async def _on_change(self, payload: bytes, emit: Emit) -> bytes:
        id, change = orjson.loads(payload)
        if session := self.known.get(id):
            await self._apply(session, change)
        else:
            self._tell_backends(id, change)
        return b""

    def _tell_backends(self, id: str, change: dict[str, Any]) -> None:
        for key, event in _EVENTS.items():
            if change.get(key):
                self._router.client_did(id, event)

    async def _apply(self, session: ClientSession, change: dict[str, Any]) -> None:
        session.level = change.get("level", session.level)
        session.uris.update(change.get("subscribe", ()))
        for uri in change.get("unsubscribe", ()):
            session.uris.discard(uri)
            if session.listener:
                self._router.subscriptions.remove(session.listener, uri)
        if change.get("ended") and not session.ended:
            session.ended = True
            session.uris.clear()
            session.cancel()
            session.end_stream()
            self._drop_listener(session)
        self._tell_backends(session.id, change)
        if "cancel" in change:
            session.cancel(change["cancel"])
        if session.stream:
            await self.resubscribe(session)

    async def announce(self, session: ClientSession, **event: Any) -> None:
        """Pass on `roots` or `cancel`, which concern whichever replica holds something live."""
        await self._apply(session, event)
        await self._cluster.tell_others("session", wire.encode((session.id, event)))

    def listener(self, session: ClientSession, call: Call) -> Listener:
        # Any part of the request would keep its whole body in memory.
        call = replace(call, params={}, meta=None, progress=None)
        if session.listener is None:
            session.listener = Listener(call, _sender(session))
        elif session.stream is None:
            session.listener.call = call
        return session.listener

    async def resubscribe(self, session: ClientSession) -> None:
        """Place the subscriptions that were made before a restart, or on another replica."""

        async def place(listener: Listener, uri: str) -> None:
            with suppress(McpError):
                await self._router.subscriptions.add(listener, uri)

        if (listener := session.listener) and (new := session.uris - listener.watches.keys()):
            await paced(partial(place, listener), new)

    def _drop_listener(self, session: ClientSession) -> None:
        if session.listener:
            self._router.forget(session.listener)
            session.listener = None

    def forget(self, session: ClientSession) -> None:
        self._drop_listener(session)
        self.known.pop(session.id, None)

    def _sweep(self, after: float) -> None:
        now = clock.now()
        for session in list(self.known.values()):
            subscribed = session.listener and session.listener.watches
            idle_for = self._settings.config.timeouts.idle_connection if subscribed else after
            live = session.stream or session.calls or not session.stored
            if not (live or session.id in self._loading) and now - session.seen_at >= idle_for:
                self.forget(session)
        self._by_token = {t: s for t, s in self._by_token.items() if self.known.get(s.id) is s}

    async def _sweep_regularly(self) -> None:
        while True:
            after = min(_FORGET_AFTER, self._settings.config.timeouts.idle_connection)
            await asyncio.sleep(after / 2)
            self._sweep(after)

    async def close(self) -> None:
        await self._tasks.close()


def _sender(session: ClientSession) -> Callable[[str, wire.Fields], None]:
    def send(method: str, params: wire.Fields) -> None:
        if session.stream:
            session.stream.notify(method, params)

    return send
