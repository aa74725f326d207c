"""Which open session could serve a key that has none, so that no process need be started."""

import asyncio
from collections.abc import Container, Mapping

from gateway import clock
from gateway.background import wait_at_most, wait_while
from gateway.upstream.adapters.handshake.owner import ClientStreams
from gateway.upstream.adapters.handshake.session import Session
from gateway.upstream.key import Key
from gateway.upstream.pool.directory import Directory
from gateway.upstream.roots import Roots
from gateway.upstream.settings import UpstreamSettings

_LISTS_WAIT = 0.5
"""How long a takeover waits for others' lists on the session. Later ones are asked again."""
_BINDING_WAIT = 5


class Reusable:
    """Finds a session that is free at this moment. It changes nothing: the pool takes it."""

    def __init__(
        self,
        settings: UpstreamSettings,
        directory: Directory,
        streams: ClientStreams,
        awaited: Container[Key],
        openings: Mapping[Key, asyncio.Task[None]],
    ) -> None:
        self._settings = settings
        self._directory = directory
        self._connections = directory.connections
        self._streams = streams
        self._awaited = awaited
        self._openings = openings

    async def unbound(self, key: Key) -> Session | None:
        """The session that these clients shared before anyone's roots were known."""
        session = self._connections.get(key.unbound)
        if not isinstance(session, Session):
            return None
        if session.binding:
            await wait_while(lambda: session.binding, _BINDING_WAIT)
        free = not (session.has_roots or session.occupied)
        return session if free and self._connections.get(key.unbound) is session else None

    def idle(self, key: Key, roots: Roots | None) -> list[Session]:
        """The caller's idle sessions that could serve this key, the latest first."""
        found = [
            each
            for each in self._directory.of_caller(key.caller)
            if isinstance(each, Session) and each.key.spare == key.spare
            if not each.in_use and each.key not in self._awaited and each.suits(roots)
        ]
        passes = self._settings.server.isolation != "session"
        return sorted(found, key=lambda each: -each.used_at) if passes else []

    async def left_behind(self, key: Key, roots: Roots | None) -> Session | None:
        """One of those whose handshake client has left."""
        for session in self.idle(key, roots) if key.session else ():
            owner, unused_for = session.key.session, clock.now() - session.used_at
            left = owner and await self._streams.has_left(owner, unused_for)
            if left and session.key.session == owner and session in self.idle(key, roots):
                return session
        return None

    async def spare(self, key: Key) -> Session | None:
        if not key.spare.is_spare:
            return None
        if opening := self._openings.get(key.spare):
            await asyncio.wait([opening])
        spare = self._connections.get(key.spare)
        if spare and spare.waiting:
            await wait_at_most(spare.drained(), _LISTS_WAIT)
        spare = self._connections.get(key.spare)
        return spare if isinstance(spare, Session) else None
