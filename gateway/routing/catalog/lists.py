"""What each backend lists: from the cache, or fetched within a deadline."""

import asyncio
import math
from collections.abc import Hashable, Iterable
from functools import partial

from cachetools import TTLCache
from msgspec import Raw
from msgspec.structs import replace

from gateway import clock
from gateway.cache.store import Cache, CacheEntry
from gateway.config.settings import Settings
from gateway.protocol.call import Call
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault
from gateway.protocol.methods import Kind
from gateway.routing.catalog.pages import ListReader
from gateway.routing.mount import Mount
from gateway.routing.naming.listing import UNDECLARED, Listing
from gateway.telemetry.metrics import Metrics

Outcome = CacheEntry | McpError

_RELIST_EVERY = 1.0
"""How often errors may cause a list, for one backend and scope."""
_MAX_RELISTS = 100_000


def scope_of(mount: Mount, call: Call) -> Hashable:
    """The scope in which this client's lists of a backend are cached."""
    return mount.backend.list_scopes(call)[0]


class Catalog:
    """Gives a client each backend's list, fresh or last known, as the occasion needs."""

    def __init__(self, cache: Cache, settings: Settings, metrics: Metrics) -> None:
        self.cache = cache
        self._settings = settings
        self._reader = ListReader(settings, metrics)
        self._relists: TTLCache[Hashable, asyncio.Task[Outcome]] = TTLCache(
            _MAX_RELISTS, _RELIST_EVERY, lambda: clock.now()
        )

    def keep_only(self, mounts: Iterable[Mount]) -> None:
        self.cache.keep_only({shelf for mount in mounts for shelf in mount.shelves.values()})
        self._relists.clear()

    def last(self, mount: Mount, kind: Kind, call: Call) -> CacheEntry | None:
        """The last list that this client may have seen, fresh or not."""
        shelf, cache = mount.shelves[kind.list_method], self.cache
        if not shelf.has_private:
            return cache.get((shelf, None))
        for scope in mount.backend.list_scopes(call):
            if entry := cache.last(shelf, None, scope):
                return entry
        return None

    def settled(self, mount: Mount, kind: Kind, call: Call) -> CacheEntry | None:
        """This scope's list, if neither a notice nor a failure has come since it was asked for."""
        shelf = mount.shelves[kind.list_method]
        entry = self.cache.last(shelf, None, scope_of(mount, call))
        current = entry and entry.generation == shelf.generation and entry.failed_at is None
        return entry if current else None

    def known(self, mount: Mount, kind: Kind, call: Call) -> Listing | None:
        entry = self.last(mount, kind, call)
        return entry.value if entry else None

    def _fresh(self, mount: Mount, kind: Kind, call: Call) -> CacheEntry | None:
        if not mount.backend.located(call):
            return None
        return self.cache.fresh(mount.shelves[kind.list_method], None, scope_of(mount, call))

    async def gather(self, mounts: Iterable[Mount], kind: Kind, call: Call) -> dict[Mount, Outcome]:
        """Ask all at once, and wait for each no longer than its deadline."""
        outcomes: dict[Mount, Outcome] = {}
        missing = []
        for mount in mounts:
            if entry := self._fresh(mount, kind, call):
                outcomes[mount] = entry
            else:
                missing.append(mount)
        if missing:
            fetched = await asyncio.gather(*(self._ask(m, kind, call, False) for m in missing))
            outcomes.update(zip(missing, fetched, strict=True))
        return outcomes

    async def current(self, mount: Mount, kind: Kind, call: Call, anew: bool = False) -> Outcome:
        """One backend's list. With `anew`, it is asked for whatever the cache holds."""
        fresh = None if anew else self._fresh(mount, kind, call)
        return fresh or await self._ask(mount, kind, call, anew)

    async def _ask(self, mount: Mount, kind: Kind, call: Call, anew: bool) -> Outcome:
        call = call.derive(kind.list_method, {})

        def fetch(again: bool) -> asyncio.Task[CacheEntry]:
            return mount.tasks.spawn(self._fetch(mount, kind, call, anew or again))

        try:
            task = await mount.backend.in_time(call, fetch)
            if task.cancelled():
                return Fault(mount.name, Cause.BROKEN, "was removed")
            return task.result()
        except McpError as error:
            return error

    async def _fetch(self, mount: Mount, kind: Kind, call: Call, anew: bool) -> CacheEntry:
        shelf = mount.shelves[kind.list_method]
        try:
            await mount.locate(call)
            scope = scope_of(mount, call)
            if not anew and (entry := self.cache.fresh(shelf, None, scope)):
                return entry
            load = partial(self._reader.load, mount, kind, replace(call, scope=scope))
            if not anew and (shared := mount.shared(kind.list_method)):
                parse = partial(self._reader.parse, mount, kind)
                load = partial(shared.through, "", load, lambda entry: entry.value.source, parse)
            return await self.cache.fetch(shelf, None, scope, load, join=not anew)
        except Fault as fault:
            return self._in_spite_of(fault, mount, kind, call)

    def _in_spite_of(self, fault: Fault, mount: Mount, kind: Kind, call: Call) -> CacheEntry:
        """A backend that lacks the capability has no list to fail. Raises the fault otherwise."""
        offer = mount.backend.offer(call)
        if offer and not offer.serves(kind.list_method):
            return CacheEntry(UNDECLARED, 0, hinted_until=math.inf)
        last = self.last(mount, kind, call) if fault.cause is Cause.DENIED else None
        if last and not (last.public and fault.about_caller):
            last.failed_at = -math.inf
        raise fault

    def stale(self, mount: Mount, kind: Kind, call: Call, error: McpError) -> Listing | None:
        """The last list, if it may stand in for one that failed."""
        entry = self.last(mount, kind, call)
        if entry is None or (isinstance(error, Fault) and error.cause is Cause.DENIED):
            return None
        if entry.failed_at is None:
            entry.failed_at = clock.now()
        longest = self._settings.config.timeouts.stale_list
        return entry.value if clock.now() - entry.failed_at < longest else None

    async def relist(self, mount: Mount, kind: Kind, call: Call, anew: bool) -> Listing | None:
        """A list that a call needs: shared and rate-limited. None if it cannot be had."""
        key = mount, kind, scope_of(mount, call), anew
        task = self._relists.get(key)
        if task is None:
            listed = call.derive(kind.list_method, {})
            task = self._relists[key] = mount.tasks.spawn(self.current(mount, kind, listed, anew))
        await asyncio.wait([task])
        outcome = None if task.cancelled() else task.result()
        if not isinstance(outcome, CacheEntry):
            return None
        found: Listing = self.known(mount, kind, call) or outcome.value
        return found

    async def unchanged(self, mount: Mount, kind: Kind, call: Call) -> Listing | None:
        """The last known list, or a new one if a change has been announced since."""
        entry: Outcome | None = self.last(mount, kind, call)
        shelf = mount.shelves[kind.list_method]
        if isinstance(entry, CacheEntry) and entry.generation != shelf.generation:
            entry = await self.current(mount, kind, call)
        return entry.value if isinstance(entry, CacheEntry) else None

    def of_one(self, mount: Mount, kind: Kind, own: str, entry: Raw) -> Listing:
        """What a list would hold under `own` if the backend had this entry for it."""
        original = mount.names.overrides.original(kind, own) or own
        return self._reader.of_one(mount, kind, original, entry)

    async def definitions(self, mount: Mount, kind: Kind, call: Call) -> Listing | None:
        return self.known(mount, kind, call) or await self.relist(mount, kind, call, anew=False)
