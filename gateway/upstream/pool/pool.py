"""The one owner of an upstream's connections. It alone opens, assigns and closes them.

A stateless server has one connection for each set of forwarded headers. A handshake server's
sessions can hold state and keep roots, so each goes through these stages:

    opened for a list ---> SPARE ---first get, call or read---> OWNED ---a tool runs---> STATEFUL
    opened for a call ------------------------------------------^

| Stage | Serves | Closes |
|---|---|---|
| spare | the lists of all clients with equal capabilities | soon, unless lists depend on it |
| owned | its key's clients | to make room, or after two idle minutes |
| stateful | its key's clients | for its own caller, or after `timeouts.idle_connection` |

A session's key changes in three ways. A spare is taken over. A shared session is bound to the first
roots that its server is given. And a session whose handshake client has left passes to the same
caller's next client, if that could not tell it from a session of its own.

`directory` says which key a call has, `reuse` which session could pass on, and `room` which one
closes. `losses` tells a client whose state is gone.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from functools import cache, partial
from typing import Protocol

from gateway import clock
from gateway.background import BackgroundTasks, wait_while
from gateway.protocol import capabilities, methods, revisions
from gateway.protocol.call import Call
from gateway.protocol.capabilities import Capabilities, Offer
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Fault
from gateway.protocol.methods import Kind
from gateway.protocol.reasons import Reason
from gateway.routing.backend import ClientEvent
from gateway.upstream.adapters.connection import Connection
from gateway.upstream.adapters.handshake.owner import ClientStreams
from gateway.upstream.adapters.handshake.session import Session
from gateway.upstream.detect import Dialer
from gateway.upstream.habits import Habits
from gateway.upstream.key import Key
from gateway.upstream.pool import room
from gateway.upstream.pool.directory import Directory
from gateway.upstream.pool.handover import Handover
from gateway.upstream.pool.losses import Losses
from gateway.upstream.pool.reuse import Reusable
from gateway.upstream.roots import Roots
from gateway.upstream.settings import Forwarded, UpstreamSettings

_SWEEP = 1.0


class Observer(Protocol):
    """Hears what becomes of the pool's connections."""

    def opened(self) -> None: ...

    def not_opened(self, fault: Fault, call: Call | None) -> None: ...

    def assigned(self, connection: Connection) -> None:
        """The connection has got its key, or another."""

    def released(self, connection: Connection, key: Key, fault: Fault | None) -> None:
        """The connection no longer serves the clients with this key."""

    def changed(self, connection: Connection, kinds: tuple[Kind, ...], sure: bool) -> None: ...

    def updated(self) -> None: ...

    def listeners(self) -> Iterable[Call]: ...


class Pool:
    """Gives each call the connection that its key names, and opens or reuses one if none does."""

    def __init__(
        self,
        settings: UpstreamSettings,
        dialer: Dialer,
        chores: BackgroundTasks,
        habits: Habits,
        losses: Losses,
        streams: ClientStreams,
        observer: Observer,
    ) -> None:
        self._settings = settings
        self._dialer = dialer
        self._chores = chores
        self._habits = habits
        self._losses = losses
        self._observer = observer
        self.directory = Directory(settings, habits)
        self.connections = self.directory.connections
        self.offers: dict[Forwarded, Offer] = {}
        self.launched_at = clock.now()
        self._openings: dict[Key, asyncio.Task[None]] = {}
        self._launching: set[Key] = set()
        """The openings that have been given room."""
        self._awaited: Counter[Key] = Counter()
        """A connection is not idle in the moment between its opening and its first call."""
        self._probe: asyncio.Task[None] | None = None
        self._wish: Capabilities | None = None
        self._had_client = False
        self._retiring: set[Connection] = set()
        self._handover = Handover(settings)
        self._reusable = Reusable(settings, self.directory, streams, self._awaited, self._openings)
        self._tasks = BackgroundTasks(McpError)

    def start(self) -> None:
        self._tasks.spawn(self._close_idle())

    def expect(self, offer: Offer) -> None:
        """Take the program for what it was last time, until it has started."""
        self._dialer.expect(offer.revision)
        self.directory.expect(stateless=offer.revision == revisions.STATELESS)
        if self._settings.lazy:
            self.offers[()] = offer

    @property
    def opening(self) -> bool:
        return bool(self._openings or self._probe)

    @property
    def busy(self) -> bool:
        return any(
            connection.waiting or connection.held.awaited
            for connection in self.connections.values()
        )

    def all_open(self) -> list[Connection]:
        """Those that only finish their last calls too."""
        return [*self.connections.values(), *self._retiring]

    # Giving a call its connection.

    def ready_for(self, call: Call, roots: Roots | None) -> Connection | None:
        """The connection, if the call can be sent on it at once."""
        if roots is None and self._habits.asks_roots and self.directory.needs_roots(call):
            return None
        directory = self.directory
        connection = directory.common or self.connections.get(directory.key_for(call, roots))
        return connection if connection and connection.takes(call, roots) else None

    async def acquire(self, call: Call, roots: Roots | None = None) -> Connection | None:
        """As `ready_for`, once that is so. None if the client must first give its roots."""
        while (connection := self.ready_for(call, roots)) is None:
            if roots is None and self.directory.needs_roots(call):
                return None
            key = self.directory.key_for(call, roots)
            self._awaited[key] += 1
            try:
                if (connection := self.connections.get(key)) is None:
                    await self._await_opening(key, call, roots)
                elif not await connection.prepare(call, roots):
                    self.drop(connection, "its server would not take its owner's roots")
            finally:
                self._awaited[key] -= 1
                if not self._awaited[key]:
                    del self._awaited[key]
        return connection

    def use(self, connection: Connection, call: Call) -> None:
        """A call is about to be sent on the connection that it was given."""
        latest = self.directory.lister(call) if connection.key.roots else None
        connection.given(call)
        if not connection.has_state:
            return
        if connection.tools_run:
            self._losses.holds_state(connection, call)
        if latest and latest is not self.directory.lister(call):
            # Its clients' lists now come from another session.
            self._observer.changed(latest, methods.KINDS, False)
        if not self._had_client and self._settings.server.command:
            self._had_client = True
            self._habits.first_client_declared(call.capabilities)

    async def _await_opening(self, key: Key, call: Call, roots: Roots | None) -> None:
        if self._probe is None:
            if key not in self._openings:
                self._openings[key] = self._tasks.spawn(self._provide(key, call, roots))
            await self._join(self._openings[key])
            return
        self.wish(call)
        try:
            await self._join(self._probe)
        except Fault as fault:
            if not fault.about_caller:
                raise

    async def _join(self, opening: asyncio.Task[None]) -> None:
        await asyncio.wait([opening])
        if opening.cancelled():
            raise self._settings.disconnected()
        opening.result()

    async def _provide(self, key: Key, call: Call, roots: Roots | None) -> None:
        try:
            if key.is_owned and await self._reuse(key, call, roots):
                return
            try:
                await self._open_with_room(key, call, self._habits.runs_once)
            except Fault as fault:
                if fault.reason is not Reason.EXITED or not self.connections:
                    raise
                await self._open_in_spite_of_exit(key, call, roots)
        finally:
            del self._openings[key]

    # Reusing a session.

    async def _reuse(self, key: Key, call: Call, roots: Roots | None) -> bool:
        reusable = self._reusable
        unbound = await reusable.unbound(key) if key.roots else None
        if key in self.connections:
            return True
        if unbound:
            self._bind(unbound, key, alone=False)
            return True
        lost = await self._losses.earlier_state(key)
        session = await reusable.left_behind(key, roots) or await reusable.spare(key)
        if session is None and self._habits.runs_once:
            session = next(iter(reusable.idle(key, roots)), None)
        if session is not None:
            self._pass_on(session, key, call, roots, lost)
        return session is not None

    def _pass_on(
        self, session: Session, key: Key, call: Call, roots: Roots | None, lost: bytes | None
    ) -> None:
        old = session.key
        self.directory.remove(session)
        self._add(key, session, lost)
        session.adopt(call, roots)
        if not old.is_spare:
            if session.tools_run:
                self._losses.record("it passed to another client of the same caller")
            self._observer.released(session, old, None)
        self._observer.assigned(session)

    def _bind(self, session: Connection, key: Key, alone: bool) -> None:
        if not alone and session.tools_run:
            self._losses.record("it was bound to one client's roots, so any others lose it")
        self.directory.remove(session)
        self.directory.add(key, session)
        self._losses.bound(session, key.unbound, alone)
        self._observer.changed(session, methods.KINDS, False)

    def bound(self, connection: Connection, roots: Roots) -> None:
        """A client has answered the server's request for roots."""
        if connection.key.session or connection.key.roots or not connection.has_state:
            return
        key = connection.key._replace(roots=roots.digest)
        if key in self.connections:
            self.drop(connection, "another session had the same roots")
        else:
            self._bind(connection, key, alone=connection.tools_run <= len(connection.waiting) == 1)

    # Opening one.

    def wish(self, call: Call) -> None:
        """If the first connection is still being made, make it fit this client."""
        self._wish = self._wish or call.capabilities

    async def probe(self, call: Call | None) -> None:
        """Open a connection that no client has asked for yet."""
        if self._probe is None:
            self._wish = call.capabilities if call else self._wish
            self._probe = self._tasks.spawn(self._open_probe(call))
        await self._join(self._probe)

    async def _open_probe(self, call: Call | None) -> None:
        try:
            forwarded = self._settings.forwarded(call.headers) if call else ()
            await self._open(Key(forwarded), call)
        finally:
            self._probe = None

    async def _open_in_spite_of_exit(self, key: Key, call: Call, roots: Roots | None) -> None:
        """A further process has exited at its start. If another does, the program may run once."""
        try:
            await self._open_with_room(key, call, alone=False)
        except Fault as fault:
            if fault.reason is not Reason.EXITED or not self.connections:
                raise
            if not key.is_spare and self._reusable.idle(key, roots):
                self._habits.ran_only_alone()
                if await self._reuse(key, call, roots):
                    return
            try:
                await self._open_with_room(key, call, alone=True)
            except McpError as error:
                raise (error if isinstance(error, Fault) else fault) from None
            self._habits.ran_only_alone()

    async def _open_with_room(self, key: Key, call: Call, alone: bool) -> None:
        """With `alone`, all other connections must close first."""
        if alone:
            await wait_while(
                lambda: self._launching or self._retiring, self._settings.timeouts.connect
            )
        # A list is often the gateway's own, and may end before its connection closes.
        is_idle = partial(self._is_idle, but_for_lists=call.method in methods.USES)
        going = room.needed(self._settings, self.directory, self._launching, is_idle, key, alone)
        why = "it made room for another session of the same caller"
        closed = [closing for each in going if (closing := self.drop(each, why))]
        self._launching.add(key)
        try:
            if closed and self._settings.server.command:
                await asyncio.wait(closed)
            await self._open(key, call)
        finally:
            self._launching.discard(key)

    async def _open(self, key: Key, call: Call | None) -> None:
        declared = capabilities.NONE

        def declare() -> Capabilities:
            nonlocal declared
            wanted = call.capabilities if call else self._wish or self._habits.first_capabilities
            shared = self._settings.server.isolation == "shared"
            declared = self._settings.declared(capabilities.EVERY if shared else wanted)
            return declared

        def dial() -> Awaitable[Connection]:
            self.launched_at = clock.now()
            return self._dialer.open(declare, key.forwarded)

        await self._habits.recall()
        try:
            opened = await self._handover.open(dial, self._habits.runs_once)
        except Fault as fault:
            self._observer.not_opened(fault, call)
            raise
        self._retiring.add(opened)
        if opened.for_all:
            key = Key(key.forwarded, roots=key.roots if opened.has_state else "")
        elif key.caller is None:
            key = Key(key.forwarded, declared.key)
        lost = await self._losses.earlier_state(key) if opened.has_state else None
        self._drop_other_sorts(opened)
        if key in self.connections:
            self._retire(opened, now=True)
        else:
            self._add(key, opened, lost)
            opened.adopt(call if key.is_owned else None, None)
            self._observer.assigned(opened)
        self._observer.opened()

    def _drop_other_sorts(self, opened: Connection) -> None:
        other = next(iter(self.connections.values()), None)
        if other and (other.stateless, other.for_all) != (opened.stateless, opened.for_all):
            for connection in list(self.connections.values()):
                self.drop(connection, "the server was replaced")

    def _add(self, key: Key, connection: Connection, lost: bytes | None) -> None:
        self._retiring.discard(connection)
        self.directory.add(key, connection)
        connection.keeper = self
        self._losses.assigned(connection, lost)
        if len(self.offers) > len(self.connections):
            self.offers = {k.forwarded: c.offer for k, c in self.connections.items()}
        self.offers[key.forwarded] = connection.offer

    # Closing one.

    def drop(
        self, connection: Connection, why: str | Fault, now: bool = False
    ) -> asyncio.Task[None] | None:
        """Stop using a connection. It closes once its calls have ended, or `now`."""
        if not self.directory.remove(connection):
            return None
        fault = why if isinstance(why, Fault) else None
        if connection.tools_run and why:
            self._losses.record(f"its server {fault.what}" if fault else str(why))
        self._losses.closed(connection)
        connection.keeper = None
        closing = self._retire(connection, now)
        self._observer.released(connection, connection.key, fault)
        return closing

    def _retire(self, connection: Connection, now: bool) -> asyncio.Task[None]:
        async def close() -> None:
            if not now:
                await self._handover.let_tasks_end(connection)
                await connection.drained()
            await connection.close()
            self._retiring.discard(connection)

        self._retiring.add(connection)
        return self._chores.spawn(close())

    def _is_idle(self, connection: Connection, but_for_lists: bool = False) -> bool:
        key = connection.key
        wanted = key in self._awaited or (
            key.is_spare and any(opening.spare == key for opening in self._openings)
        )
        unused = connection.only_lists if but_for_lists else not connection.in_use
        return unused and not (connection.watches or wanted)

    async def _close_idle(self) -> None:
        def listened() -> Counter[Key]:
            keys = Counter(map(self.directory.own_key, self._observer.listeners()))
            return keys | Counter(Key(key.forwarded) for key in keys)

        def is_idle(connection: Connection) -> bool:
            return self._is_idle(connection) and clock.now() >= connection.held.results_due

        while True:
            timeouts, connections = self._settings.timeouts, self.connections.values()
            await asyncio.sleep(min(_SWEEP, timeouts.health_check, timeouts.idle_connection / 4))
            for each in room.expired(self._settings, connections, is_idle, cache(listened)):
                self.drop(each, "it was idle for timeouts.idle_connection")

    def has(self, caller: str | None, concerned: Callable[[Key], bool]) -> bool:
        """Whether such a connection of the caller's is open, or being opened."""
        keys = (*(each.key for each in self.directory.of_caller(caller)), *self._openings)
        return any(not key.is_spare and concerned(key) for key in keys)

    def retire(self) -> None:
        """A reload has replaced or removed the upstream."""
        for connection in self.connections.values():
            if connection.tools_run:
                self._losses.record("its entry in the config changed")

    def restart(self) -> None:
        """Every connection closes once its calls and tasks have ended, and takes no more."""
        self._habits.restarted()
        self.offers, why = {}, "an operator restarted it"
        old = list(self.connections.values())
        self._handover.begin({each: end for each in old if (end := self.drop(each, why))})

    def drop_where(self, concerned: Callable[[Key], bool], why: str) -> None:
        for key, connection in list(self.connections.items()):
            if concerned(key):
                self.drop(connection, why)

    def client_did(self, session: str, event: ClientEvent) -> None:
        for key, connection in list(self.connections.items()):
            if key.session != session or not isinstance(connection, Session):
                continue
            if event is ClientEvent.ROOTS_CHANGED:
                connection.roots_changed()
            else:
                self.drop(connection, "")
                self._losses.forget(key)

    # What a connection tells its keeper.

    def changed(self, connection: Connection, kinds: tuple[Kind, ...], sure: bool) -> None:
        self._observer.changed(connection, kinds, sure)

    def updated(self) -> None:
        self._observer.updated()

    def lost(self, connection: Connection, fault: Fault) -> None:
        self.drop(connection, fault)

    def unreachable(self, fault: Fault) -> None:
        self._observer.not_opened(fault, None)

    async def close(self) -> None:
        await self._tasks.close()
        connections = self.all_open()
        for connection in connections:
            self.directory.remove(connection)
            connection.keeper = None
        await asyncio.gather(*(connection.close() for connection in connections))
