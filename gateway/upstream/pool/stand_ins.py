"""Lists for a client that has no session, without making it wait for a process.

Some clients give up on a list after a second, and then have no tools. So the list of the nearest
capabilities stands in, the exact one is fetched in the background, and a notice follows.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from gateway import clock
from gateway.background import BackgroundTasks, wait_at_most, within
from gateway.protocol.call import Call, InputRequired, Reply, Result
from gateway.protocol.encoding import wire
from gateway.protocol.errors import McpError
from gateway.protocol.faults import UndeclaredError
from gateway.protocol.methods import LISTS, Kind
from gateway.upstream.adapters.connection import Connection
from gateway.upstream.key import Key
from gateway.upstream.limiter import Flight
from gateway.upstream.pool.pool import Pool
from gateway.upstream.pool.remembered_lists import RememberedLists, distance
from gateway.upstream.settings import UpstreamSettings

Opening = asyncio.Task[Connection | None]

_PATIENCE = 0.4
"""How long after its launch a further process is waited for. Codex gives a list 1 s in all."""
_IN_TIME = 0.9
"""The part of its deadline that the first process gets, so that a stand-in is not late too."""


class StandIns:
    """Answers a list from what is remembered, and owns the fetches that replace such answers."""

    def __init__(
        self,
        settings: UpstreamSettings,
        pool: Pool,
        lists: RememberedLists,
        fetched: Callable[[Key, Kind], None],
    ) -> None:
        self._settings = settings
        self._pool = pool
        self._lists = lists
        self._fetched = fetched
        self._opening: dict[Key, tuple[float, Opening]] = {}
        self._owed: set[tuple[Key, Kind]] = set()
        self._tasks = BackgroundTasks(McpError, TimeoutError)

    def start(self) -> None:
        pass

    def assigned(self, connection: Connection) -> None:
        """The connection has got its key, or another."""

    def noticed(self, connection: Connection, kinds: tuple[Kind, ...], settled: bool) -> None:
        """The server has announced a change. Unless `settled`, it has only just started."""

    async def wake(self, call: Call) -> None:
        """Wait until the lists that served in a resting program's place have been checked."""

    # Remembering.

    def _list_key(self, key: Key, call: Call) -> Key | None:
        """Under which key the lists of the connection with `key` are remembered, if they are."""
        if key.is_spare:
            return key
        if key.is_owned or not self._settings.server.command:
            return None
        if self._pool.directory.has_state:
            return key
        # A stateless server lists for each request anew, and its answer may be private.
        return Key((), self._settings.declared(call.capabilities).key, call.caller.name)

    def listed(self, connection: Connection, call: Call, reply: Reply, notices: int) -> Call | None:
        """A page has come. Gives the request for the next, if that is worth remembering too.

        `notices` is how many the connection had had when the page was asked for.
        """
        key = self._list_key(connection.key, call)
        tainted = connection.has_state and connection.tools_run
        if key is None or tainted or isinstance(reply, InputRequired):
            return None
        trusted = notices == connection.notices
        cursor = self._lists.add_page(key, call, reply, connection.offer, trusted)
        return None if cursor is None else replace(call, params={"cursor": wire.value(cursor)})

    async def _read(self, connection: Connection, call: Call) -> None:
        """Read a whole list, only to remember it."""
        key = connection.key
        for _ in range(self._settings.limits.list_pages):
            notices = connection.notices
            reply = await connection.call(Flight(call, None, 0))
            following = connection.key == key and self.listed(connection, call, reply, notices)
            if not following:
                return
            call = following

    # Standing in.

    async def instead(self, call: Call) -> Result | None:
        """None if the list should wait for its own session, or that is open by now."""
        kind = LISTS.get(call.method)
        if kind is None or call.params or self._settings.one_off:
            return None
        key = self._pool.directory.key_for(call)
        list_key, offer = self._list_key(key, call), self._pool.offers.get(key.forwarded)
        if list_key is None or not (offer or (self._settings.server.command and self._lists.offer)):
            return None
        if offer and not offer.serves(call.method):
            raise UndeclaredError(call.method)
        if current := await self._as_good_as_new(list_key, kind, call):
            return current
        return await self._stand_in(key, list_key, call, first_process=offer is None)

    async def _as_good_as_new(self, list_key: Key, kind: Kind, call: Call) -> Result | None:
        # Only a running session would announce that the remembered list has changed.
        running = self._pool.directory.any_with(list_key.forwarded)
        current = running and self._lists.current(list_key, kind)
        return current.as_result(kind, current=True) if current else None

    async def _stand_in(
        self, key: Key, list_key: Key, call: Call, first_process: bool
    ) -> Result | None:
        kind, timeouts = LISTS[call.method], self._settings.timeouts
        began, reading = clock.now(), None
        if self._settings.server.command and (reading := await self._ask_spare(key, call)):
            # It goes first, since processes that are starting would slow it down.
            await asyncio.wait([reading], timeout=_PATIENCE)
        launched, opening = self._open(key, call)
        until = min(began, launched) + _PATIENCE
        if first_process:
            until = max(until, self._pool.launched_at + timeouts.start_wait * _IN_TIME)
        await asyncio.wait([opening], timeout=max(0, until - clock.now()))
        if opening.done() and not opening.cancelled() and opening.exception() is None:
            return None
        if reading := reading or await self._ask_spare(key, call):
            await asyncio.wait([reading])
        nearest = await self._lists.nearest(list_key, kind)
        if opening.done() and not opening.cancelled() and (error := opening.exception()):
            # Where the server itself is failing, the client is told so.
            if nearest is None or not self._pool.connections:
                raise error
        elif nearest and (list_key, kind) not in self._owed:
            self._owed.add((list_key, kind))
            self._tasks.spawn(self._replace(list_key, call, opening))
        return nearest.as_result(kind, current=False) if nearest else None

    def _open(self, key: Key, call: Call) -> tuple[float, Opening]:
        """Gives when the opening began, too."""
        if key not in self._opening:
            opening = self._tasks.spawn(self._pool.acquire(call))
            opening.add_done_callback(lambda _: self._opening.pop(key))
            self._opening[key] = clock.now(), opening
        return self._opening[key]

    async def _ask_spare(self, key: Key, call: Call) -> asyncio.Task[None] | None:
        """If no list could stand in yet, begin to read that of the most similar spare."""
        spares = self._pool.directory.of_caller(None)
        fitting = [c for c in spares if c.key.is_spare and c.key.forwarded == key.forwarded]
        if not fitting or await self._lists.nearest(key, LISTS[call.method]):
            return None
        reading = self._read(min(fitting, key=lambda each: distance(key, each.key)), call)
        return self._tasks.spawn(wait_at_most(reading, self._settings.timeouts.list_wait / 2))

    async def _replace(self, list_key: Key, call: Call, opening: Opening) -> None:
        kind = LISTS[call.method]
        try:
            await asyncio.wait([opening])
            if connection := opening.result():
                self._pool.use(connection, call)
                key, patience = connection.key, self._settings.server.call_timeout
                with suppress(UndeclaredError):
                    await within(self._read(connection, call), patience)
                self._fetched(key, kind)
        finally:
            self._owed.discard((list_key, kind))

    async def close(self) -> None:
        await self._tasks.close()
