"""With `lazy: true`, a program's remembered lists serve in its place, so it need not run.

A list serves for a day after it was last checked. All that can be checked is checked whenever the
program starts, and clients are told of a difference. `room` stops the program when it is idle.
"""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress

from cachetools import LRUCache, TTLCache

from gateway import clock
from gateway.background import within
from gateway.protocol import methods
from gateway.protocol.call import Call, Result
from gateway.protocol.capabilities import Offer
from gateway.protocol.errors import McpError
from gateway.protocol.methods import KINDS, LISTS, Kind
from gateway.upstream.adapters.connection import Connection
from gateway.upstream.key import Key
from gateway.upstream.pool.pool import Pool
from gateway.upstream.pool.remembered_lists import RememberedLists
from gateway.upstream.pool.stand_ins import StandIns
from gateway.upstream.settings import UpstreamSettings

_HOUR, _DAY = 3600, 86400
_MOST_CLIENTS = 32
_CHECK_WAIT = 0.5
"""How long the first call waits for the check. After a tool, the lists may be its client's own."""
_NOBODY = Call(methods.DISCOVER, {})


class OnDemand(StandIns):
    """Answers lists without starting the program, and owns the checks of those answers."""

    def __init__(
        self,
        settings: UpstreamSettings,
        pool: Pool,
        lists: RememberedLists,
        fetched: Callable[[Key, Kind], None],
    ) -> None:
        super().__init__(settings, pool, lists, fetched)
        self._clients: LRUCache[Key, Call] = LRUCache(_MOST_CLIENTS)
        """For each key whose lists were lately asked for, one client that asked."""
        self._checks: dict[Connection, asyncio.Task[set[Kind]]] = {}
        self._again: set[Connection] = set()

    def start(self) -> None:
        self._tasks.spawn(self._check_daily())

    async def instead(self, call: Call) -> Result | None:
        if call.method in LISTS:
            return await super().instead(call)
        if not self._pool.connections and self._serves(call.method):
            await self._start(call.derive(methods.PROMPTS.list_method, {}))
        return None

    async def wake(self, call: Call) -> None:
        listing = call.derive(methods.PROMPTS.list_method, {})
        if self._pool.directory.lister(listing) is None:
            try:
                await self._start(listing)
            except McpError:
                # There may be no room beside the processes that run.
                if not self._pool.connections:
                    raise
        if self._checks:
            await asyncio.wait(self._checks.values())

    def _serves(self, method: str) -> bool:
        return self._lists.offer is None or self._lists.offer.serves(method)

    async def _as_good_as_new(self, list_key: Key, kind: Kind, call: Call) -> Result | None:
        self._clients[list_key] = call.derive(call.method, {})
        exact = self._lists.age(list_key, kind) < _DAY and await self._lists.exact(list_key, kind)
        return exact.as_result(kind, current=True) if exact else None

    async def _start(self, listing: Call) -> None:
        """Start the program for a first use, and check its lists before that can change them."""
        key = self._pool.directory.key_for(listing)
        _, opening = self._open(key, listing)
        await asyncio.wait([opening])
        connection = None if opening.cancelled() else opening.result()
        if connection and (check := self._checks.get(connection)):
            await asyncio.wait([check], timeout=_CHECK_WAIT)
            # Only a use leads to further starts. Two clients' lists would start each other's.
            if check.done() and not check.cancelled() and not connection.for_all:
                self._lists.doubt(key, tuple(check.result()))

    # Checking.

    def assigned(self, connection: Connection) -> None:
        self._check_soon(connection)

    def noticed(self, connection: Connection, kinds: tuple[Kind, ...], settled: bool) -> None:
        if settled:
            self._lists.doubt(connection.key, kinds)
        self._check_soon(connection)

    def _check_soon(self, connection: Connection) -> None:
        if connection in self._checks:
            self._again.add(connection)
        elif not connection.key.is_owned and not (connection.has_state and connection.tools_run):
            self._checks[connection] = self._tasks.spawn(self._check(connection, self._lists.offer))

    async def _check(self, connection: Connection, was: Offer | None) -> set[Kind]:
        """Gives the kinds whose lists have changed, or have come or gone since it offered `was`."""
        key, offer = connection.key, connection.offer
        changed = {kind for m, kind in LISTS.items() if was and was.serves(m) != offer.serves(m)}
        clients = list(self._clients.values()) if connection.stateless else []
        calls = [
            client.derive(kind.list_method, {})
            for client in clients or [_NOBODY]
            for kind in KINDS
            if offer.serves(kind.list_method)
        ]
        try:
            # Some servers announce a change whenever they list, so once more is all they get.
            for _ in range(2):
                self._again.discard(connection)
                differ = await asyncio.gather(*(self._differs(connection, key, c) for c in calls))
                changed |= {LISTS[c.method] for c, new in zip(calls, differ, strict=True) if new}
                if connection not in self._again:
                    break
        finally:
            self._again.discard(connection)
            del self._checks[connection]
        for kind in changed:
            self._fetched(key, kind)
        return changed

    async def _differs(self, connection: Connection, key: Key, call: Call) -> bool:
        list_key, kind = self._list_key(key, call), LISTS[call.method]
        if list_key is None:
            return False
        before = await self._lists.exact(list_key, kind)
        with suppress(McpError, TimeoutError):
            if connection.key == key:
                patience = self._settings.server.call_timeout
                await within(self._read(connection, call), patience)
        after = await self._lists.exact(list_key, kind)
        return bool(before and after and before.entries != after.entries)

    async def _check_daily(self) -> None:
        """A client that has its lists and a stream asks again only when it is told to."""
        reminded: TTLCache[Key, None] = TTLCache(_MOST_CLIENTS, _HOUR, lambda: clock.now())
        while True:
            await asyncio.sleep(self._settings.timeouts.health_check)
            for list_key, call in list(self._clients.items()):
                due = [kind for kind in KINDS if _DAY <= self._lists.age(list_key, kind) < math.inf]
                if due and list_key not in reminded:
                    reminded[list_key] = None
                    for kind in due:
                        self._fetched(self._pool.directory.key_for(call), kind)
