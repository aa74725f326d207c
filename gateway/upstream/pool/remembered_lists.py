"""The last lists from sessions that held nobody's state, for clients that have no session."""

import hashlib
from dataclasses import dataclass

from cachetools import LRUCache, TTLCache
from msgspec import Raw

from gateway import clock
from gateway.config.model import MIB
from gateway.protocol import wire
from gateway.protocol.call import Call, Result
from gateway.protocol.methods import LISTS, Kind
from gateway.routing.backend import ANNOUNCED
from gateway.state.interface import Store
from gateway.tasks import Tasks
from gateway.upstream.key import Key
from gateway.upstream.settings import UpstreamSettings

_MOST_BYTES, _OVERHEAD = 8 * MIB, 5000
_LASTS = 30 * 86400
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


class RememberedLists:
    """Owns one upstream's remembered lists, by spare key. Only a program's are stored."""

    def __init__(self, settings: UpstreamSettings, store: Store, chores: Tasks) -> None:
        self._settings = settings
        self._store = store if settings.server.command and not settings.one_off else None
        self._chores = chores
        self._store_is_current = True
        self._lists: LRUCache[tuple[Key, Kind], Remembered] = LRUCache(
            _MOST_BYTES, lambda each: len(each.entries) + _OVERHEAD
        )
        self._begun: TTLCache[tuple[Key, Kind, bytes], bytes] = TTLCache(
            _PAGING, _PAGING_FOR, lambda: clock.now()
        )
        """The first pages of lists that are being read, by the cursor of the next."""

    def _name(self, key: Key, kind: Kind) -> str:
        digest = hashlib.sha256(wire.encode((self._settings.identity, key, kind.key))).hexdigest()
        return f"list:{digest}"

    def add_page(self, key: Key, call: Call, result: Result, trusted: bool) -> Raw | None:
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
        old, self._lists[key, kind] = self._lists.get((key, kind)), Remembered(entries, until)
        if self._store and (old is None or old.entries != entries):
            self._chores.spawn(
                self._store.put(self._name(key, kind), entries, _LASTS, durable=True)
            )
        return None

    def current(self, key: Key, kind: Kind) -> Remembered | None:
        found = self._lists.get((key, kind))
        return found if found and clock.now() < found.current_until else None

    async def nearest(self, key: Key, kind: Kind) -> Remembered | None:
        """The last list for these headers whose capabilities are most like the key's."""
        if (key, kind) not in self._lists and self._store and self._store_is_current:
            stored = await self._store.get(self._name(key, kind))
            if stored is not None:
                self._lists.setdefault((key, kind), Remembered(stored))
        others = [k for k, of in self._lists if of is kind and k.forwarded == key.forwarded]
        best = min(others, key=lambda other: distance(key, other), default=None)
        return None if best is None else self._lists[best, kind]

    def forget(self) -> None:
        """The operator has restarted the server, most likely so that it lists something else."""
        self._lists.clear()
        self._begun.clear()
        self._store_is_current = False

    def outdate(self, sender: Key, kinds: tuple[Kind, ...]) -> set[Key]:
        """A session has announced a change. Gives the keys whose lists that may concern."""
        concerned = [
            (key, found)
            for (key, kind), found in self._lists.items()
            if kind in kinds and key.forwarded == sender.forwarded
        ]
        for _, found in concerned:
            found.current_until = 0
        return {key for key, _ in concerned}


def distance(wanted: Key, other: Key) -> tuple[int, int]:
    """How far apart two keys' capabilities are. Entries that the client cannot use weigh most."""
    ours, theirs = (_features(key.capabilities or "{}") for key in (wanted, other))
    return len(theirs - ours), len(ours - theirs)


def _features(declared: str) -> set[tuple[str, ...]]:
    groups = wire.value(Raw(declared.encode()))
    return {(name,) for name in groups} | {
        (n, part) for n, parts in groups.items() for part in parts
    }
