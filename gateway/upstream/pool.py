"""An upstream's connections, and which of them serves whom."""

import asyncio
from collections import Counter
from collections.abc import Iterable, MutableMapping
from typing import Protocol

from gateway import clock
from gateway.protocol import capabilities, errors, methods
from gateway.protocol.call import Call
from gateway.protocol.capabilities import Capabilities, Offer
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Fault
from gateway.protocol.methods import Kind
from gateway.tasks import Tasks, wait_at_most
from gateway.upstream import usual
from gateway.upstream.adapters.connection import Connection
from gateway.upstream.adapters.handshake import Session
from gateway.upstream.detect import Dialer, Opened
from gateway.upstream.site import Forwarded, Key, Site

_ALL = Key()
_LISTS_WAIT = 0.5
"""How long a takeover waits for others' lists on the session. Later ones are asked again."""


class Observer(Protocol):
    def opened(self) -> None: ...

    def not_opened(self, fault: Fault, call: Call | None) -> None: ...

    def changed(self, key: Key, kinds: Iterable[Kind], sure: bool) -> None: ...

    def dropped(self, connection: Connection, fault: Fault | None) -> None: ...


class Pool:
    def __init__(self, site: Site, observer: Observer) -> None:
        self._site = site
        self._observer = observer
        self.dialer = Dialer(site)
        self.connections: dict[Key, Connection] = {}
        self.holders: MutableMapping[Key, str] = {}
        """The replica that holds a key's session, where another one does."""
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
        server, declared = self._site.server, call.capabilities
        forwarded = self._site.forwarded(call.headers) if server.forward_headers else ()
        if self.for_all:
            return Key(forwarded) if forwarded else _ALL
        alone = declared.roots or server.isolation == "session"
        return Key(forwarded, declared.key, call.caller.name, call.session if alone else "")

    def list_key(self, call: Call) -> Key:
        """A client's own connection if it has one, or else the spare that has only listed."""
        key = self.own_key(call)
        if self.for_all or key in self.connections or key in self._openings:
            return key
        return key if self.holders.get(key) else key.spare

    def keys_of(self, call: Call) -> tuple[Key, Key]:
        """The connections whose changes concern a client. Its own may just have ended."""
        return self.own_key(call), self.list_key(call)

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
            if not self._site.personal(fault):
                raise
        return None

    async def _join(self, opening: asyncio.Task[Connection | None]) -> Connection | None:
        await asyncio.wait([opening])
        if opening.cancelled():
            raise self._site.disconnected()
        return opening.result()

    async def probe(self, call: Call | None) -> None:
        """Open a connection that no client has asked for yet."""
        if self._probe is None:
            self._wish = call.capabilities if call else self._wish
            self._probe = self._tasks.spawn(self._open_probe(call))
        await self._join(self._probe)

    async def _open_probe(self, call: Call | None) -> Connection:
        try:
            if self._site.server.command and self._usual is None:
                self._usual = await usual.recall(self._site)
            return await self._open(Key(self._site.forwarded(call.headers) if call else ()), call)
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
        server = self._site.server
        # The connection from start-up fits nobody, and some servers cannot run twice.
        unused = next(iter(self.connections.values()), None)
        if unused and not (unused.used or unused.waiting or self._is_wanted(unused.key)):
            self.drop(unused)
            if server.command:
                self._usual = call.capabilities
                await usual.remember(self._site, call.capabilities)
                await unused.close()
        cap = server.max_connections or (64 if server.command else 4096)
        if len(self.connections) + len(self._openings) <= cap:
            return
        idle = self.idle()
        if not idle:
            what = f"The number of connections to {self._site.name!r}"
            setting = "max_connections; with `isolation: shared` all callers use one"
            raise errors.over_limit(what, setting, cap)
        # A spare holds nobody's state, so it goes first.
        self.drop(min(idle, key=lambda each: (each.key.caller is not None, each.used_at)))

    def _is_wanted(self, key: Key) -> bool:
        """Whether someone waits for this connection, or will take it over."""
        return any(wanted.spare == key.spare for wanted in self._awaited)

    def idle(self) -> list[Connection]:
        listened = self._site.around.audience.listened(self._site.name)
        return [
            connection
            for key, connection in self.connections.items()
            if not (
                connection.waiting or connection.watches or key in listened or key in self._awaited
            )
        ]

    async def _open(self, key: Key, call: Call | None) -> Connection:
        def declare() -> Capabilities:
            if self._site.server.isolation == "shared":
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
            self._site.chores.spawn(self._retire(connection, False))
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
        self._site.chores.spawn(self._retire(connection, now))
        self._observer.dropped(connection, fault)

    async def _retire(self, connection: Connection, now: bool) -> None:
        if not now:
            await connection.drained()
        await connection.close()
        self._retiring.discard(connection)

    def changed(self, connection: Connection, kinds: Iterable[Kind], sure: bool) -> None:
        self._observer.changed(connection.key, kinds, sure)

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
