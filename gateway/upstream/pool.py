"""An upstream's connections, and which of them serves whom."""

import asyncio
from collections import Counter
from typing import Protocol

from gateway import clock
from gateway.protocol import capabilities, errors, methods
from gateway.protocol.call import Call
from gateway.protocol.capabilities import Capabilities, Offer
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Fault
from gateway.protocol.methods import Kind
from gateway.routing.backend import Audience, ClientEvent
from gateway.tasks import Tasks, wait_at_most
from gateway.upstream.adapters.connection import Connection
from gateway.upstream.adapters.handshake import Session
from gateway.upstream.detect import Dialer, Opened
from gateway.upstream.key import Key
from gateway.upstream.last_capabilities import LastCapabilities
from gateway.upstream.settings import Forwarded, UpstreamSettings

_ALL = Key()
_LISTS_WAIT = 0.5
"""How long a takeover waits for others' lists on the session. Later ones are asked again."""


class Observer(Protocol):
    def opened(self) -> None: ...

    def not_opened(self, fault: Fault, call: Call | None) -> None: ...

    def changed(self, key: Key, kinds: tuple[Kind, ...], sure: bool) -> None: ...

    def updated(self) -> None: ...

    def dropped(self, connection: Connection, fault: Fault | None) -> None: ...


class Pool:
    def __init__(
        self,
        settings: UpstreamSettings,
        dialer: Dialer,
        remembered: LastCapabilities,
        observer: Observer,
        audience: Audience,
    ) -> None:
        self._remembered = remembered
        self._audience = audience
        self._settings = settings
        self._observer = observer
        self.dialer = dialer
        self.connections: dict[Key, Connection] = {}
        self.offers: dict[Forwarded, Offer] = {}
        self.launched_at = clock.now()
        self.for_all = False
        self.has_state = True
        self._openings: dict[Key, asyncio.Task[Connection | None]] = {}
        self._awaited: Counter[Key] = Counter()
        """A connection is not idle in the moment between its opening and its first call."""
        self._probe: asyncio.Task[Connection | None] | None = None
        self._wish: Capabilities | None = None
        self._usual: Capabilities | None = None
        self._retiring: set[Connection] = set()
        self._tasks = Tasks(McpError)

    @property
    def opening(self) -> bool:
        return bool(self._openings or self._probe)

    def own_key(self, call: Call) -> Key:
        server, declared = self._settings.server, call.capabilities
        forwarded = self._settings.forwarded(call.headers) if server.forward_headers else ()
        if self.for_all:
            return Key(forwarded) if forwarded else _ALL
        alone = declared.roots or server.isolation == "session"
        return Key(forwarded, declared.key, call.caller.name, call.session if alone else "")

    def list_key(self, call: Call) -> Key:
        """A client's own connection if it has one, or else the spare that has only listed."""
        key = self.own_key(call)
        if self.for_all or key in self.connections or key in self._openings:
            return key
        return key.spare

    def list_keys(self, call: Call) -> tuple[Key, ...]:
        """The connections whose changes concern a client. Its own may just have ended."""
        key, own = self.list_key(call), self.own_key(call)
        return (key,) if self.for_all else (key, own.spare if key == own else own)

    def list_queue(self, call: Call) -> Key:
        key = self.list_key(call)
        return Key(key.forwarded) if key.caller is None else key

    def lister(self, call: Call) -> Connection | None:
        return self.connections.get(self.list_key(call))

    def serving(self, call: Call) -> Connection | None:
        return self.connections.get(self.key_for(call))

    def ready_for(self, call: Call) -> Connection | None:
        if connection := self.connections.get(self.key_for(call)):
            connection.used = True
        return connection

    @property
    def busy(self) -> bool:
        return any(connection.waiting for connection in self.connections.values())

    def key_for(self, call: Call) -> Key:
        if call.method not in methods.LISTS:
            return self.own_key(call)
        scope = call.scope
        fits = type(scope) is Key and self.for_all == (scope.capabilities is None)
        return scope if fits else self.list_key(call)

    def wish(self, call: Call) -> None:
        """If the first connection is still being made, make it fit this client."""
        self._wish = self._wish or call.capabilities

    async def acquire(self, call: Call) -> Connection:
        while True:
            key = self.key_for(call)
            connection = self.connections.get(key)
            if connection is None:
                self._awaited[key] += 1
                try:
                    connection = await self._await_opening(key, call)
                finally:
                    self._awaited[key] -= 1
                    if not self._awaited[key]:
                        del self._awaited[key]
            if connection and connection.key == self.key_for(call):
                connection.used = True
                return connection

    async def _await_opening(self, key: Key, call: Call) -> Connection | None:
        if self._probe is None:
            if key not in self._openings:
                self._openings[key] = self._tasks.spawn(self._provide(key, call))
            return await self._join(self._openings[key])
        self.wish(call)
        try:
            await self._join(self._probe)
        except Fault as fault:
            if not fault.about_caller:
                raise
        return None

    async def _join(self, opening: asyncio.Task[Connection | None]) -> Connection | None:
        await asyncio.wait([opening])
        if opening.cancelled():
            raise self._settings.disconnected()
        return opening.result()

    async def probe(self, call: Call | None) -> None:
        """Open a connection that no client has asked for yet."""
        if self._probe is None:
            self._wish = call.capabilities if call else self._wish
            self._probe = self._tasks.spawn(self._open_probe(call))
        await self._join(self._probe)

    async def _open_probe(self, call: Call | None) -> Connection:
        try:
            if self._settings.server.command and self._usual is None:
                self._usual = await self._remembered.recall()
            return await self._open(
                Key(self._settings.forwarded(call.headers) if call else ()), call
            )
        finally:
            self._probe = None

    async def _provide(self, key: Key, call: Call) -> Connection | None:
        try:
            if key.caller is not None and (spare := await self._take_spare(key)):
                spare.adopt(call, fresh=False)
                return self._add(key, spare)
            await self._make_room(call)
            return await self._open(key, call)
        finally:
            del self._openings[key]

    async def _take_spare(self, key: Key) -> Session | None:
        if opening := self._openings.get(key.spare):
            await self._join(opening)
        spare = self.connections.pop(key.spare, None)
        if not isinstance(spare, Session):
            return None
        self._retiring.add(spare)
        if spare.waiting:
            await wait_at_most(spare.drained(), _LISTS_WAIT)
        spare.key = key
        self._observer.changed(key.spare, methods.KINDS, False)
        return spare

    async def _make_room(self, call: Call) -> None:
        server = self._settings.server
        # The connection from start-up fits nobody, and some servers cannot run twice.
        unused = next(iter(self.connections.values()), None)
        if unused and not (unused.used or unused.waiting or self._is_wanted(unused.key)):
            self.drop(unused)
            if server.command:
                self._usual = call.capabilities
                await self._remembered.remember(call.capabilities)
                await unused.close()
        cap = server.max_connections or (64 if server.command else 4096)
        if len(self.connections) + len(self._openings) <= cap:
            return
        idle = self.idle()
        if not idle:
            what = f"The number of connections to {self._settings.name!r}"
            setting = "max_connections; with `isolation: shared` all callers use one"
            raise errors.over_limit(what, setting, cap)
        # A spare holds nobody's state, so it goes first.
        self.drop(min(idle, key=lambda each: (each.key.caller is not None, each.used_at)))

    def _is_wanted(self, key: Key) -> bool:
        """Whether someone waits for this connection, or will take it over."""
        return any(wanted.spare == key.spare for wanted in self._awaited)

    def idle(self) -> list[Connection]:
        listened = set(map(self.list_key, self._audience.listening(self._settings.name)))
        return [
            connection
            for key, connection in self.connections.items()
            if not (
                connection.waiting or connection.watches or key in listened or key in self._awaited
            )
        ]

    async def _open(self, key: Key, call: Call | None) -> Connection:
        def declare() -> Capabilities:
            if self._settings.server.isolation == "shared":
                return capabilities.EVERY
            return call.capabilities if call else self._wish or self._usual or capabilities.NONE

        self.launched_at = clock.now()
        try:
            opened = await self.dialer.open(declare, key.forwarded)
        except Fault as fault:
            self._observer.not_opened(fault, call)
            raise
        self._retiring.add(opened)
        self._learn(opened)
        if opened.for_all or not isinstance(opened, Session):
            key = Key(key.forwarded)
        elif key.caller is None or call is None:
            key = Key(key.forwarded, opened.capabilities.key)
        else:
            opened.adopt(call, fresh=True)
        connection = self._add(key, opened)
        self._observer.opened()
        return connection

    def _learn(self, opened: Opened) -> None:
        other = next(iter(self.connections.values()), None)
        if other and (other.stateless, other.for_all) != (opened.stateless, opened.for_all):
            for connection in list(self.connections.values()):
                self.drop(connection)
        self.for_all = opened.for_all
        self.has_state = isinstance(opened, Session) and opened.has_state

    def _add(self, key: Key, connection: Connection) -> Connection:
        if existing := self.connections.get(key):
            self.dialer.chores.spawn(self._retire(connection, False))
            return existing
        self._retiring.discard(connection)
        connection.key, connection.keeper = key, self
        self.connections[key] = connection
        if len(self.offers) > len(self.connections):
            self.offers = {k.forwarded: c.offer for k, c in self.connections.items()}
        self.offers[key.forwarded] = connection.offer
        return connection

    def drop(self, connection: Connection, fault: Fault | None = None, now: bool = False) -> None:
        """Stop using a connection. It closes once its calls have ended, or `now`."""
        if self.connections.get(connection.key) is not connection:
            return
        del self.connections[connection.key]
        connection.keeper = None
        self._retiring.add(connection)
        self.dialer.chores.spawn(self._retire(connection, now))
        self._observer.dropped(connection, fault)

    async def _retire(self, connection: Connection, now: bool) -> None:
        if not now:
            await connection.drained()
        await connection.close()
        self._retiring.discard(connection)

    def changed(self, connection: Connection, kinds: tuple[Kind, ...], sure: bool) -> None:
        self._observer.changed(connection.key, kinds, sure)

    def updated(self) -> None:
        self._observer.updated()

    def give_up(self, key: Key) -> None:
        if key.caller is not None and key in self.connections:
            self.drop(self.connections[key])

    def keep(self, key: Key) -> None:
        if connection := self.connections.get(key):
            connection.needed_at = clock.now()

    def client_did(self, session: str, event: ClientEvent) -> None:
        for key, connection in list(self.connections.items()):
            if key.session == session and isinstance(connection, Session):
                if event is ClientEvent.ENDED:
                    self.drop(connection)
                else:
                    connection.roots_changed()

    def start(self) -> None:
        self._tasks.spawn(self._close_idle())

    async def _close_idle(self) -> None:
        while True:
            timeouts = self._settings.timeouts
            await asyncio.sleep(min(timeouts.health_check, timeouts.idle_connection / 4))
            now = clock.now()
            old = {
                connection
                for connection in self.connections.values()
                if now - connection.used_at >= timeouts.idle_connection
                and (connection.key.forwarded or not connection.stateless)
            }
            idle = set(self.idle()) if old else set()
            for connection in old:
                if connection not in idle:
                    connection.needed_at = now
                elif now - connection.needed_at >= timeouts.idle_connection:
                    self.drop(connection)

    def lost(self, connection: Connection, fault: Fault) -> None:
        self.drop(connection, fault)

    def unreachable(self, fault: Fault) -> None:
        self._observer.not_opened(fault, None)

    async def close(self) -> None:
        await self._tasks.close()
        connections = [*self.connections.values(), *self._retiring]
        self.connections.clear()
        for connection in connections:
            connection.keeper = None
        await asyncio.gather(*(connection.close() for connection in connections))
