"""Lists for a client that has no session, without making it wait for a further process.

Some clients give up on a list after a second, and then have no tools. So the list of the nearest
capabilities stands in, the exact one is fetched in the background, and a notice follows.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from gateway import clock
from gateway.protocol import wire
from gateway.protocol.call import Call, InputRequired, Reply, Result
from gateway.protocol.errors import McpError
from gateway.protocol.faults import UndeclaredError
from gateway.protocol.methods import LISTS, Kind
from gateway.tasks import Tasks, wait_at_most
from gateway.upstream.adapters.connection import Connection
from gateway.upstream.key import Key
from gateway.upstream.limiter import Flight
from gateway.upstream.pool.pool import Pool
from gateway.upstream.pool.remembered_lists import RememberedLists, distance
from gateway.upstream.settings import UpstreamSettings

_PATIENCE = 0.4
"""How long after its launch a further process is waited for. Codex gives a list 1 s in all."""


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
        self._opening: dict[Key, tuple[float, asyncio.Task[Connection | None]]] = {}
        self._owed: set[tuple[Key, Kind]] = set()
        self._tasks = Tasks(McpError, TimeoutError)

    def listed(self, connection: Connection, call: Call, reply: Reply, notices: int) -> None:
        """A page has come. `notices` is how many the connection had had when it was asked for."""
        if connection.key.is_spare and not isinstance(reply, InputRequired):
            self._lists.add_page(connection.key, call, reply, notices == connection.notices)

    async def instead(self, call: Call) -> Result | None:
        """None if the list should wait for its own session, or that is open by now."""
        directory, kind = self._pool.directory, LISTS.get(call.method)
        if kind is None or call.params or self._settings.one_off:
            return None
        key = directory.key_for(call)
        if not key.is_spare or key.forwarded not in self._pool.offers:
            return None
        if not self._pool.offers[key.forwarded].serves(call.method):
            raise UndeclaredError(call.method)
        # Only a running session would announce that the remembered list has changed.
        if directory.any_with(key.forwarded) and (current := self._lists.current(key, kind)):
            return current.as_result(kind, current=True)
        launched, opening = self._open(key, call)
        await asyncio.wait([opening], timeout=max(0, launched + _PATIENCE - clock.now()))
        if opening.done() and not opening.cancelled() and opening.exception() is None:
            return None
        nearest = await self._lists.nearest(key, kind)
        if nearest is None and (spare := self._nearest_spare(key)):
            with suppress(McpError):
                await wait_at_most(self._read(spare, call), self._settings.timeouts.list_wait / 2)
            nearest = await self._lists.nearest(key, kind)
        if opening.done() and not opening.cancelled() and (error := opening.exception()):
            # Where the server itself is failing, the client is told so.
            if nearest is None or not self._pool.connections:
                raise error
        elif nearest and (key, kind) not in self._owed:
            self._owed.add((key, kind))
            self._tasks.spawn(self._replace(key, call, opening))
        return nearest.as_result(kind, current=False) if nearest else None

    def _open(self, key: Key, call: Call) -> tuple[float, asyncio.Task[Connection | None]]:
        if key not in self._opening:
            opening = self._tasks.spawn(self._pool.acquire(call))
            opening.add_done_callback(lambda _: self._opening.pop(key))
            self._opening[key] = clock.now(), opening
        return self._opening[key]

    def _nearest_spare(self, key: Key) -> Connection | None:
        spares = self._pool.directory.of_caller(None)
        fitting = [each for each in spares if each.key.forwarded == key.forwarded]
        return min(fitting, key=lambda each: distance(key, each.key), default=None)

    async def _read(self, spare: Connection, call: Call) -> None:
        """Read a whole list, only to remember it."""
        for _ in range(self._settings.limits.list_pages):
            key, notices = spare.key, spare.notices
            reply = await spare.call(Flight(call, None, 0))
            if not key.is_spare or spare.key != key or isinstance(reply, InputRequired):
                return
            cursor = self._lists.add_page(key, call, reply, notices == spare.notices)
            if cursor is None:
                return
            call = replace(call, params={"cursor": wire.value(cursor)})

    async def _replace(
        self, key: Key, call: Call, opening: asyncio.Task[Connection | None]
    ) -> None:
        kind = LISTS[call.method]
        try:
            await asyncio.wait([opening])
            if spare := opening.result():
                self._pool.use(spare, call)
                await asyncio.wait_for(self._read(spare, call), self._settings.server.call_timeout)
                self._fetched(key, kind)
        finally:
            self._owed.discard((key, kind))

    async def close(self) -> None:
        await self._tasks.close()
