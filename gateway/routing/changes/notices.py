"""Who listens for changes, and what an upstream's notice makes stale."""

import asyncio
from collections.abc import Iterable, Mapping

from gateway.protocol import methods
from gateway.protocol.call import Call
from gateway.protocol.methods import Kind
from gateway.routing.catalog.listing import EMPTY
from gateway.routing.catalog.lists import Catalog
from gateway.routing.changes.listener import Listener
from gateway.routing.changes.rounds import Rounds
from gateway.routing.mount import Mount
from gateway.upstream.site import Key

_ATTEND_WAIT = 1.0
_CACHED_USES = {methods.PROMPTS: methods.GET, methods.RESOURCES: methods.READ}


class Notices:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.mounts: Mapping[str, Mount] = {}
        self.listeners: set[Listener] = set()
        self._rounds = Rounds(catalog, self.listeners)

    def configure(self, mounts: Mapping[str, Mount]) -> None:
        self.mounts = mounts
        self._rounds.keep_only(mounts)

    def add(self, listener: Listener) -> None:
        self.listeners.add(listener)
        self._rounds.joined += 1

    async def attend(self, listener: Listener) -> None:
        """Open the connections on which this client's notices will arrive."""
        call, opening = listener.call, []
        for mount in self.mounts.values():
            upstream = mount.upstream
            key = upstream.pool.list_key(call)
            if key in upstream.pool.connections or upstream.pool.holders.get(key):
                continue
            if upstream.health.fault:
                continue
            offer = upstream.offer(call)
            silent = offer and not any(
                offer.has(k.capability, "listChanged") for k in methods.KINDS
            )
            if not silent and listener.sees(mount):
                opening.append(mount.tasks.spawn(upstream.connect(call)))
        if opening:
            await asyncio.wait(opening, timeout=_ATTEND_WAIT)

    def tell_those(self, calls: set[Call]) -> None:
        """A reload has changed what these clients may use."""
        for listener in [listener for listener in self.listeners if listener.call in calls]:
            listener.tell_everything_changed()

    def tell_all(self, mounts: Iterable[Mount]) -> None:
        """These upstreams have come, gone or been changed by a reload."""
        mounts = list(mounts)
        for listener in list(self.listeners):
            if any(listener.sees(mount) for mount in mounts):
                listener.tell_everything_changed()

    def listened(self, upstream: str) -> set[Key]:
        mount = self.mounts.get(upstream)
        if mount is None:
            return set()
        list_key = mount.upstream.pool.list_key
        return {list_key(each.call) for each in self.listeners if each.sees(mount)}

    def updated(self, upstream: str) -> None:
        if mount := self.mounts.get(upstream):
            self._invalidate(mount, methods.READ)

    def _invalidate(self, mount: Mount, method: str) -> None:
        self._catalog.cache.invalidate(mount.shelves[method])
        if mount.shared and mount.upstream.stateless:
            mount.shared[method].invalidate()

    def recovered(self, upstream: str) -> None:
        if mount := self.mounts.get(upstream):
            missed, mount.missed = mount.missed, {}
            mount.slow.clear()
            for notice in methods.NOTICES:
                self._rounds.schedule(mount, notice, None, False, missed).hurry.set()

    def changed(self, upstream: str, kinds: Iterable[Kind], key: Key | None, sure: bool) -> None:
        mount = self.mounts.get(upstream)
        if mount is None:
            return
        mount.changes += sure
        for kind in (kinds := list(kinds)):
            if key is None or mount.upstream.stateless:
                self._invalidate(mount, kind.list_method)
            else:
                self._catalog.cache.invalidate_one(mount.shelves[kind.list_method], None, key)
            if kind in _CACHED_USES:
                self._invalidate(mount, _CACHED_USES[kind])
        if (
            sure
            and mount.upstream.stateless
            and any(mount.shelves[k.list_method].public for k in kinds)
        ):
            # The first channel's notice replaces a public list for the users of all channels.
            key = None
        for notice in {kind.notice for kind in kinds}:
            self._rounds.schedule(mount, notice, key, sure, {})

    def left_out(self, upstream: str, kind: Kind, key: Key) -> None:
        if mount := self.mounts.get(upstream):
            self._rounds.schedule(mount, kind.notice, key, False, {kind: EMPTY})
