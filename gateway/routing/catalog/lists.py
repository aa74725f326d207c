"""What each upstream offers: from the cache, or fetched within a deadline."""

import asyncio
import math
from collections.abc import Iterable
from functools import partial

from gateway import clock
from gateway.cache.store import Cache, Entry
from gateway.protocol.call import Call
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault
from gateway.protocol.methods import Kind
from gateway.routing.catalog import listing, slow
from gateway.routing.catalog.listing import Listing
from gateway.routing.mount import Mount
from gateway.telemetry.redact import excerpt
from gateway.upstream import silence
from gateway.upstream.site import Key

Outcome = Entry | McpError

_RELIST_EVERY = 1.0
"""How often errors may cause a list, for one upstream and scope."""


class Catalog:
    def __init__(self, cache: Cache) -> None:
        self.cache = cache

    def last(self, mount: Mount, kind: Kind, call: Call) -> Entry | None:
        """The last known list. A client with a session of its own may know only the spare's."""
        upstream, shelf, cache = mount.upstream, mount.shelves[kind.list_method], self.cache
        if not shelf.has_private:
            return cache.get((shelf, None))
        scope = upstream.list_scope(call)
        entry = cache.last(shelf, None, scope)
        if entry is None and type(scope) is Key and not upstream.pool.for_all:
            own = upstream.pool.own_key(call)
            other = own.spare if scope == own else own
            entry = cache.last(shelf, None, other)
        return entry

    def settled(self, mount: Mount, kind: Kind, call: Call) -> Entry | None:
        """This scope's list, if neither a notice nor a failure has come since it was asked for."""
        shelf = mount.shelves[kind.list_method]
        entry = self.cache.last(shelf, None, mount.upstream.list_scope(call))
        current = entry and entry.generation == shelf.generation and entry.failed_at is None
        return entry if current else None

    def known(self, mount: Mount, kind: Kind, call: Call) -> Listing | None:
        entry = self.last(mount, kind, call)
        return entry.value if entry else None

    def fresh(self, mount: Mount, kind: Kind, call: Call) -> Entry | None:
        upstream = mount.upstream
        if upstream.affinity and not upstream.affinity.knows(call):
            return None
        return self.cache.fresh(mount.shelves[kind.list_method], None, upstream.list_scope(call))

    async def fetch(self, mount: Mount, kind: Kind, call: Call, anew: bool = False) -> Entry:
        """The current list. With `anew`, it is asked for whatever the cache holds."""
        upstream, shelf = mount.upstream, mount.shelves[kind.list_method]
        call = call.derive(kind.list_method, {})
        try:
            await upstream.locate(call)
            call.scope = upstream.list_scope(call)
            if not anew and (entry := self.cache.fresh(shelf, None, call.scope)):
                return entry
            load = partial(listing.load, mount, kind, call)
            if mount.shared and upstream.stateless and not anew:
                load = partial(
                    mount.shared[kind.list_method].through,
                    *("", load, lambda entry: entry.value.source),
                    partial(listing.parse, mount, kind),
                )
            return await self.cache.fetch(shelf, None, call.scope, load, join=not anew)
        except McpError as fault:
            if not isinstance(fault, Fault):
                # The message may quote a caller's own token, which no filter knows.
                why = "" if mount.server.forward_headers else f": {excerpt(fault.message, 200)}"
                upstream.health.report(f"failed {kind.list_method}{why} ({fault.code})")
                raise
            if fault.cause is Cause.UNUSABLE:
                upstream.health.report(fault.reason)
            offer = upstream.offer(call)
            if offer and kind.capability not in offer.capabilities:
                return Entry(listing.UNDECLARED, 0, hinted_until=math.inf)
            last = self.last(mount, kind, call) if fault.cause is Cause.DENIED else None
            if last and not (last.public and upstream.site.personal(fault)):
                last.failed_at = -math.inf
            raise

    async def gather(
        self, mounts: Iterable[Mount], kind: Kind, call: Call, anew: bool = False
    ) -> dict[Mount, Outcome]:
        """Ask all at once, and wait for each no longer than its deadline."""
        began = clock.now()
        outcomes: dict[Mount, Outcome] = {}
        pending: dict[asyncio.Task[Entry], Mount] = {}
        starting = set()
        for mount in mounts:
            if not anew and (entry := self.fresh(mount, kind, call)):
                outcomes[mount] = entry
            elif slow.is_marked(mount, kind, call):
                outcomes[mount] = mount.upstream.site.fault(Cause.TIMEOUT, "is slow to list")
            else:
                pending[mount.tasks.spawn(self.fetch(mount, kind, call, anew))] = mount
                if mount.upstream.pool.opening:
                    starting.add(mount)

        def deadline(mount: Mount) -> float:
            pool, timeouts = mount.upstream.pool, mount.upstream.site.around.config.timeouts
            launching = mount.server.command and (mount in starting or pool.launched_at >= began)
            return max(
                began + timeouts.list_wait,
                pool.launched_at + timeouts.start_wait if launching else 0,
            )

        if pending:
            timeouts = next(iter(pending.values())).upstream.site.around.config.timeouts
            for task in (await asyncio.wait(pending, timeout=timeouts.list_wait / 2))[1]:
                silence.doubt(pending[task].upstream, call)
        while pending:
            await asyncio.wait(pending, timeout=min(map(deadline, pending.values())) - clock.now())
            now = clock.now()
            for task, mount in list(pending.items()):
                if task.done():
                    outcomes[mount] = _outcome(mount, task)
                elif now >= deadline(mount):
                    listed = call.derive(kind.list_method, {})
                    waited = round(now - began, 1)
                    outcomes[mount] = silence.missed_deadline(mount.upstream, listed, waited)
                    slow.mark(mount, kind, listed, task, partial(self.fetch, anew=True))
                else:
                    continue
                del pending[task]
        call.waited += clock.now() - began
        return outcomes

    def stale(self, mount: Mount, kind: Kind, call: Call, error: McpError) -> Listing | None:
        """The last list, if it may stand in for one that failed."""
        entry = self.last(mount, kind, call)
        if entry is None or (isinstance(error, Fault) and error.cause is Cause.DENIED):
            return None
        if entry.failed_at is None:
            entry.failed_at = clock.now()
        longest = mount.upstream.site.around.config.timeouts.stale_list
        return entry.value if clock.now() - entry.failed_at < longest else None

    async def relist(self, mount: Mount, kind: Kind, call: Call, anew: bool) -> Listing | None:
        """A list that a call needs: shared and rate-limited. None if it cannot be had."""
        key = kind, mount.upstream.list_scope(call), anew
        began, relists = clock.now(), mount.relists
        while relists and relists[oldest := next(iter(relists))][0] < began - _RELIST_EVERY:
            del relists[oldest]
        if key not in relists:
            listed = call.derive(kind.list_method, {})
            relists[key] = began, mount.tasks.spawn(self.gather([mount], kind, listed, anew))
        task = relists[key][1]
        await asyncio.wait([task])
        call.waited += clock.now() - began
        outcome = None if task.cancelled() else task.result()[mount]
        if not isinstance(outcome, Entry):
            return None
        found: Listing = self.known(mount, kind, call) or outcome.value
        return found

    async def unchanged(self, mount: Mount, kind: Kind, call: Call) -> Listing | None:
        """The last known list, or a new one if a change has been announced since."""
        entry: Outcome | None = self.last(mount, kind, call)
        if (
            isinstance(entry, Entry)
            and entry.generation != mount.shelves[kind.list_method].generation
        ):
            entry = (await self.gather([mount], kind, call))[mount]
        return entry.value if isinstance(entry, Entry) else None

    async def definitions(self, mount: Mount, kind: Kind, call: Call) -> Listing | None:
        return self.known(mount, kind, call) or await self.relist(mount, kind, call, anew=False)


def _outcome(mount: Mount, task: asyncio.Task[Entry]) -> Outcome:
    if task.cancelled():
        return mount.upstream.site.fault(Cause.BROKEN, "was removed")
    try:
        return task.result()
    except McpError as error:
        return error
