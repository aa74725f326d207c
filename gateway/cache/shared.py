"""Public answers that replicas pass to each other, so that more replicas do not ask more often."""

import asyncio
import hashlib
import struct
from collections.abc import Awaitable, Callable

from gateway import clock
from gateway.background import BackgroundTasks
from gateway.cache.store import CacheEntry, Shelf
from gateway.state.interface import Cluster

_TIMES = struct.Struct("!dd")
"""When the fetch began and when the answer expires, by the wall clock."""
_TURN = 2
"""How long the others wait for the replica that is fetching."""
_POLL = 0.02
_LONGEST = 86400


class SharedShelf:
    """One shelf's public answers, as all replicas keep them in the store.

    `identity` is equal on replicas that reach the same upstream in the same way.
    """

    def __init__(
        self, cluster: Cluster, shelf: Shelf, identity: bytes, tasks: BackgroundTasks
    ) -> None:
        self._cluster = cluster
        self._shelf = shelf
        self._tasks = tasks
        self._name = hashlib.sha256(identity + shelf.method.encode()).hexdigest()
        self._cleared_at = 0.0
        self._telling = False

    def invalidate(self) -> None:
        self._cleared_at = clock.wall()
        if not self._telling:
            self._telling = True
            self._tasks.spawn(self._tell())

    async def _tell(self) -> None:
        """For replicas that start later, and so never hear the notice."""
        self._telling = False
        await self._cluster.put(f"cleared:{self._name}", repr(self._cleared_at).encode(), _LONGEST)

    async def _get(self, key: str) -> tuple[bytes, float] | None:
        stored = await self._cluster.get(key)
        if stored is None:
            return None
        began, expires = _TIMES.unpack_from(stored)
        cleared = float(await self._cluster.get(f"cleared:{self._name}") or 0)
        left = expires - clock.wall()
        usable = left > 0 and began > max(cleared, self._cleared_at)
        return (stored[_TIMES.size :], clock.now() + left) if usable else None

    async def through(
        self,
        item: str,
        load: Callable[[], Awaitable[CacheEntry]],
        pack: Callable[[CacheEntry], bytes],
        unpack: Callable[[bytes, float], CacheEntry],
    ) -> CacheEntry:
        """Another replica's answer if there is one, or else `load`'s, which is then shared."""
        shelf, cluster = self._shelf, self._cluster
        key, my_turn = f"answer:{self._name}:{item}", False
        if shelf.public and shelf.reusable:
            for _ in range(int(_TURN / _POLL)):
                if found := await self._get(key):
                    return unpack(*found)
                if my_turn := await cluster.add(f"turn:{key}", 1, _TURN) in (1, None):
                    break
                await asyncio.sleep(_POLL)
        try:
            began = clock.wall()
            entry = await load()
            left = min(entry.hinted_until - clock.now(), _LONGEST)
            # What the upstream was never asked for packs to nothing.
            if entry.public and left > 0 and began > self._cleared_at and (data := pack(entry)):
                await cluster.put(key, _TIMES.pack(began, clock.wall() + left) + data, left)
            return entry
        finally:
            if my_turn:
                self._tasks.spawn(cluster.delete(f"turn:{key}"))
