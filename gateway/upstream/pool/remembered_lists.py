"""The last lists from sessions that held nobody's state, for clients that have no session."""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from cachetools import LRUCache, TTLCache
from msgspec import Raw

from gateway import clock
from gateway.background import BackgroundTasks
from gateway.config.model import MIB
from gateway.protocol.call import Call, Result
from gateway.protocol.capabilities import Offer
from gateway.protocol.encoding import wire
from gateway.protocol.methods import LISTS, Kind
from gateway.routing.backend import ANNOUNCED
from gateway.state.interface import Store
from gateway.upstream.key import Key
from gateway.upstream.settings import UpstreamSettings

_MOST_BYTES, _OVERHEAD = 8 * MIB, 5000
_MOST_LISTS = 500
_LASTS, _RENEW_AFTER = 30 * 86400, 3600
_PAGING, _PAGING_FOR = 8, 60


@dataclass(slots=True)
class Remembered:
    """One whole list."""

    entries: bytes
    """The members of its array, without the brackets."""
    current_until: float = 0.0
    """Until when it is as good as a new one, unless a change is announced."""

    def as_result(self, kind: Kind, current: bool) -> Result:
        listed = Raw(b"[%b]" % self.entries)
        return {kind.key: listed, ANNOUNCED: True} if current else {kind.key: listed, "ttlMs": 0}


class _Index(NamedTuple):
    """What is stored beside a program's lists, each of which has a value of its own."""

    revision: str
    capabilities: dict[str, Any]
    instructions: str
    lists: list[tuple[Key, str, float]]
    """The key and the method of each, and when it was last checked."""


class RememberedLists:
    """Owns one upstream's remembered lists. Only a program's are stored.

    A list's key names the capabilities that it was asked with, and the caller if it may be private.
    """

    def __init__(self, settings: UpstreamSettings, store: Store, chores: BackgroundTasks) -> None:
        self._settings = settings
        self._store = store if settings.server.command and not settings.one_off else None
        self._chores = chores
        # One entry can be another program in another folder, and can list what its roots hold.
        roots = settings.fixed_roots and settings.fixed_roots.digest
        self._program = settings.identity, (settings.server.cwd or Path.cwd()).as_uri(), roots
        self.offer: Offer | None = None
        """What the server said of itself when it last listed."""
        self._checked_at: LRUCache[tuple[Key, Kind], float] = LRUCache(_MOST_LISTS)
        """By `clock.wall`, for each list that is in memory or in the store. 0 if it is in doubt."""
        self._lists: LRUCache[tuple[Key, Kind], Remembered] = LRUCache(
            _MOST_BYTES, lambda each: len(each.entries) + _OVERHEAD
        )
        self._begun: TTLCache[tuple[Key, Kind, bytes], bytes] = TTLCache(
            _PAGING, _PAGING_FOR, lambda: clock.now()
        )
        """The first pages of lists that are being read, by the cursor of the next."""

    # The store.

    def _name(self, *what: object) -> str:
        return "list:" + hashlib.sha256(wire.encode((self._program, what))).hexdigest()

    async def recall(self) -> None:
        """Take up what earlier runs and other replicas have stored."""
        if self._store and (stored := await self._store.get(self._name())) and not self.offer:
            index = msgspec.json.decode(stored, type=_Index)
            self.offer = Offer(index.revision, index.capabilities, index.instructions)
            for key, method, checked_at in index.lists:
                self._checked_at[key, LISTS[method]] = checked_at

    def _save_index(self) -> None:
        if self._store and (offer := self.offer):
            lists = [(key, kind.list_method, at) for (key, kind), at in self._checked_at.items()]
            index = _Index(offer.revision, offer.capabilities, offer.instructions, lists)
            self._save(self._name(), wire.encode(index))

    def _save(self, name: str, value: bytes) -> None:
        if self._store:
            self._chores.spawn(self._store.put(name, value, _LASTS, durable=True))

    # Remembering.

    def add_page(
        self, key: Key, call: Call, result: Result, offer: Offer, trusted: bool
    ) -> Raw | None:
        """Gives the cursor of the next page, if there is one and the list is worth keeping.

        A list that is not `trusted` may have been overtaken by a notice.
        """
        kind, cursor = LISTS[call.method], call.params.get("cursor")
        before = b"" if cursor is None else self._begun.pop((key, kind, wire.encode(cursor)), None)
        array = bytes(result.get(kind.key, b"[]")).strip()
        if before is None or not array.startswith(b"["):
            return None
        entries = b",".join(filter(None, (before, array[1:-1].strip())))
        if len(entries) + _OVERHEAD > _MOST_BYTES:
            return None
        following: Raw | None = result.get("nextCursor")
        if following is not None and wire.value(following):
            self._begun[key, kind, wire.encode(wire.value(following))] = entries
            return following
        reuse = self._settings.timeouts.handshake_list_reuse
        until = clock.now() + reuse if trusted and result.get(ANNOUNCED) else 0
        self._keep(key, kind, Remembered(entries, until), offer)
        return None

    def _keep(self, key: Key, kind: Kind, new: Remembered, offer: Offer) -> None:
        old, self._lists[key, kind] = self._lists.get((key, kind)), new
        same = old and old.entries == new.entries and offer == self.offer
        if not same or self.age(key, kind) > _RENEW_AFTER:
            self.offer, self._checked_at[key, kind] = offer, clock.wall()
            self._save(self._name(key, kind.key), new.entries)
            self._save_index()

    # Looking up.

    def age(self, key: Key, kind: Kind) -> float:
        """How long ago a list was last checked, give or take an hour. Infinite if it never was."""
        return clock.wall() - self._checked_at.get((key, kind), -math.inf)

    def current(self, key: Key, kind: Kind) -> Remembered | None:
        found = self._lists.get((key, kind))
        return found if found and clock.now() < found.current_until else None

    async def exact(self, key: Key, kind: Kind) -> Remembered | None:
        if (key, kind) not in self._lists and (key, kind) in self._checked_at and self._store:
            stored = await self._store.get(self._name(key, kind.key))
            if stored is not None and (key, kind) in self._checked_at:
                self._lists.setdefault((key, kind), Remembered(stored))
        return self._lists.get((key, kind))

    async def nearest(self, key: Key, kind: Kind) -> Remembered | None:
        """The last list for these headers and this caller whose capabilities are most alike."""
        others = [
            other
            for other, of in self._checked_at
            if of is kind and (other.forwarded, other.caller) == (key.forwarded, key.caller)
        ]
        best = min(others, key=lambda other: distance(key, other), default=None)
        return None if best is None else await self.exact(best, kind)

    # Ceasing to trust.

    def forget(self) -> None:
        """The operator has restarted the server, most likely so that it lists something else."""
        for known in (self._checked_at, self._lists, self._begun):
            known.clear()
        self._save_index()

    def outdate(self, sender: Key, kinds: tuple[Kind, ...]) -> set[Key]:
        """No session vouches for these lists any more. Gives the keys that this concerns."""
        concerned = self._concerned(sender, kinds)
        for found in filter(None, map(self._lists.get, concerned)):
            found.current_until = 0
        return {key for key, _ in concerned}

    def doubt(self, sender: Key, kinds: tuple[Kind, ...]) -> None:
        """The server has changed, so the lists for all other keys are due for a check."""
        others = [each for each in self._concerned(sender, kinds) if each[0] != sender]
        if any(self._checked_at[each] for each in others):
            self._checked_at.update(dict.fromkeys(others, 0))
            self._save_index()

    def _concerned(self, sender: Key, kinds: tuple[Kind, ...]) -> list[tuple[Key, Kind]]:
        return [
            (key, kind)
            for key, kind in self._checked_at
            if kind in kinds and key.forwarded == sender.forwarded
        ]


def distance(wanted: Key, other: Key) -> tuple[int, int]:
    """How far apart two keys' capabilities are. Entries that the client cannot use weigh most."""
    ours, theirs = (_features(key.capabilities or "{}") for key in (wanted, other))
    return len(theirs - ours), len(ours - theirs)


def _features(declared: str) -> set[tuple[str, ...]]:
    groups = wire.value(Raw(declared.encode()))
    return {(name,) for name in groups} | {
        (n, part) for n, parts in groups.items() for part in parts
    }
