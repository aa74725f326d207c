"""Answers by scope and TTL, with concurrent misses sharing one fetch."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import Any

import cachetools
from cachetools import LRUCache

from gateway import clock
from gateway.telemetry.metrics import Counter

_OVERHEAD = 500
"""Bytes that an entry and its key take beside the value."""

_FIRST_SWEEP = 1 << 20

_order = itertools.count(1).__next__


class Shelf:
    """One upstream's answers to one method. A change notice makes them all stale."""

    __slots__ = (
        "generation",
        "has_private",
        "has_public",
        "is_list",
        "method",
        "public",
        "reusable",
    )

    def __init__(self, method: str, is_list: bool, reusable: bool = True) -> None:
        self.method = method
        self.is_list = is_list
        """A list is kept as the last known one and shared in flight, even without a TTL."""
        self.generation = 0
        self.public = True
        self.reusable = reusable
        """What the latest answer was, as a guess whether another's fetch is worth waiting for."""
        self.has_private = self.has_public = False
        """Whether such an answer was ever stored, and so is worth looking for."""


@dataclass(slots=True, eq=False)
class CacheEntry:
    """One kept answer, with how long it serves and for whom."""

    value: Any
    size: int
    public: bool = False
    fresh_until: float = 0.0
    hinted_until: float = 0.0
    """What clients are told, which may be less than what the gateway relies on."""
    generation: int = 0
    order: int = 0
    failed_at: float | None = None
    """When a refresh first failed."""
    overtaken: Any = None
    """The list that this one replaced before any notice said that it had changed."""
    sources: Any = None
    """For what was derived from other answers: weak references that report their end."""


@dataclass(slots=True, eq=False)
class _Flight:
    generation: int
    done: asyncio.Event
    outcome: CacheEntry | Exception | None = None


class Cache:
    """Owns all kept answers, within one limit of bytes, and the fetches that are under way."""

    def __init__(self, max_bytes: int, requests: Counter) -> None:
        self._entries: LRUCache[Hashable, CacheEntry] = LRUCache(max_bytes, _weight)
        self._sweep_at: float = _FIRST_SWEEP
        self._requests = requests
        self._flights: dict[tuple[Shelf, Hashable], dict[Hashable, _Flight]] = {}
        self.epoch = 0
        """Moves on whenever something derived from the cache may be out of date."""

    @property
    def size(self) -> float:
        return self._entries.currsize

    def resize(self, max_bytes: int) -> None:
        if max_bytes != self._entries.maxsize:
            old, self._entries = self._entries, LRUCache(max_bytes, _weight)
            while old:
                self.put(*old.popitem())

    def get(self, key: Hashable) -> CacheEntry | None:
        try:
            return self._entries[key]
        except KeyError:
            return None

    def put(self, key: Hashable, entry: CacheEntry) -> None:
        if _weight(entry) <= self._entries.maxsize:
            self._entries[key] = entry
        else:
            self.drop(key)

    def drop(self, key: Hashable) -> None:
        self._entries.pop(key, None)

    def last(self, shelf: Shelf, item: Hashable, scope: Hashable) -> CacheEntry | None:
        """The latest answer that this scope may see, fresh or not."""
        private = self.get((shelf, item, scope)) if shelf.has_private else None
        public = self.get((shelf, item)) if shelf.has_public else None
        if private and public:
            return private if private.order > public.order else public
        return private or public

    def fresh(self, shelf: Shelf, item: Hashable, scope: Hashable) -> CacheEntry | None:
        entry = self.last(shelf, item, scope)
        if entry and entry.generation == shelf.generation and clock.now() < entry.fresh_until:
            self._requests[shelf.method, "hit"] += 1
            return entry
        return None

    def ending(self, shelf: Shelf, item: Hashable, scope: Hashable) -> asyncio.Event | None:
        """Set when the fetch in flight for this scope has ended."""
        flight = self._flights.get((shelf, item), {}).get(scope)
        return flight.done if flight else None

    def invalidate(self, shelf: Shelf) -> None:
        shelf.generation += 1
        self.epoch += 1

    def invalidate_one(self, shelf: Shelf, item: Hashable, scope: Hashable) -> None:
        """Make one private answer stale, along with a fetch of it that has begun."""
        self.epoch += 1
        if entry := self.get((shelf, item, scope)):
            entry.generation = -1
        if flight := self._flights.get((shelf, item), {}).get(scope):
            flight.generation = -1

    def keep_only(self, shelves: set[Shelf]) -> None:
        """Drop other shelves' answers, and all that was derived from answers."""
        self.epoch += 1
        for key in [k for k in self._entries if not (isinstance(k, tuple) and k[0] in shelves)]:
            del self._entries[key]

    async def fetch(
        self,
        shelf: Shelf,
        item: Hashable,
        scope: Hashable,
        load: Callable[[], Awaitable[CacheEntry]],
        join: bool = True,
    ) -> CacheEntry:
        """Load an answer, unless a fetch in flight gives one that this scope may use."""
        others = join and shelf.public
        while join and (shelf.is_list or shelf.reusable):
            flights = self._flights.get((shelf, item), {})
            own = flights.get(scope)
            flight = own or (next(reversed(flights.values()), None) if others else None)
            if flight is None or flight.generation != shelf.generation:
                break
            await flight.done.wait()
            outcome = flight.outcome
            if isinstance(outcome, CacheEntry) and (own or outcome.public):
                if not (shelf.is_list or outcome.fresh_until > clock.now()):
                    break
                self._requests[shelf.method, "shared"] += 1
                return outcome
            if own and isinstance(outcome, Exception):
                if shelf.is_list:
                    raise outcome
                break
            others = others and bool(own)
        self._requests[shelf.method, "miss"] += 1
        return await self._lead(shelf, item, scope, load)

    async def _lead(
        self,
        shelf: Shelf,
        item: Hashable,
        scope: Hashable,
        load: Callable[[], Awaitable[CacheEntry]],
    ) -> CacheEntry:
        flight, order = _Flight(shelf.generation, asyncio.Event()), _order()
        flights = self._flights.setdefault((shelf, item), {})
        if earlier := flights.get(scope):
            # It can no longer be reached by an invalidation, so it must not count as fresh.
            earlier.generation = -1
        flights[scope] = flight
        try:
            entry = flight.outcome = await load()
        except Exception as error:
            flight.outcome = error
            raise
        finally:
            flight.done.set()
            if flights.get(scope) is flight:
                del flights[scope]
                if not flights:
                    del self._flights[shelf, item]
        self.store(shelf, item, scope, entry, flight.generation, order)
        return entry

    def store(
        self,
        shelf: Shelf,
        item: Hashable,
        scope: Hashable,
        entry: CacheEntry,
        generation: int,
        order: int = 0,
    ) -> None:
        """`generation` is the shelf's when the fetch began: a notice since then describes a newer
        answer than this one."""
        entry.generation, entry.order = generation, order or _order()
        shelf.public, shelf.reusable = entry.public, entry.fresh_until > clock.now()
        if generation != shelf.generation:
            entry.hinted_until = entry.fresh_until = 0
        previous = self.last(shelf, item, scope)
        if previous and previous.order > entry.order:
            return
        if shelf.is_list or shelf.reusable:
            if shelf.is_list and (previous is None or previous.value is not entry.value):
                self.epoch += 1
            if shelf.is_list and previous and previous.generation == shelf.generation:
                same = previous.value is entry.value
                entry.overtaken = previous.overtaken if same else previous.value
            shelf.has_public |= entry.public
            shelf.has_private |= not entry.public
            self.put((shelf, item) if entry.public else (shelf, item, scope), entry)
            if self.size > self._sweep_at:
                self._sweep()

    def _sweep(self) -> None:
        """Drop the gets and reads that can serve nobody again. Lists stay as the last known."""
        now, entries = clock.now(), self._entries
        for key in list(entries):
            shelf = key[0] if isinstance(key, tuple) else None
            if isinstance(shelf, Shelf) and not shelf.is_list:
                # The base class looks without counting it as a use. That is not documented, so
                # pyproject.toml names the versions of cachetools that were tested.
                entry = cachetools.Cache.__getitem__(entries, key)
                if entry.generation != shelf.generation or entry.fresh_until <= now:
                    del entries[key]
        self._sweep_at = max(2 * self.size, _FIRST_SWEEP)


def _weight(entry: CacheEntry) -> int:
    return entry.size + _OVERHEAD
