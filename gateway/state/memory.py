"""Values that expire, held in this process."""

from collections.abc import Iterator
from typing import NamedTuple

from cachetools import TLRUCache

from gateway import clock

MAX_BYTES = 64 * 1024 * 1024
_OVERHEAD = 300


class StoredValue(NamedTuple):
    """A value, and when it expires by `clock.now`."""

    value: bytes
    ends: float


class Memory:
    """A store of bounded size. When it is full, the value unused for longest is dropped."""

    def __init__(self) -> None:
        self._entries: TLRUCache[str, StoredValue] = TLRUCache(
            MAX_BYTES,
            ttu=lambda _key, entry, _now: entry.ends,
            timer=lambda: clock.now(),
            getsizeof=lambda entry: len(entry.value) + _OVERHEAD,
        )

    def __len__(self) -> int:
        return len(self._entries)

    def items(self) -> Iterator[tuple[str, StoredValue]]:
        """Each entry as it is when its turn comes, so the loop may wait or change others."""
        for key in list(self._entries):
            if (entry := self.entry(key)) is not None:
                yield key, entry

    def entry(self, key: str) -> StoredValue | None:
        return self._entries.get(key)

    def get(self, key: str) -> bytes | None:
        entry = self.entry(key)
        return None if entry is None else entry.value

    def put(self, key: str, value: bytes, ttl: float) -> None:
        self.delete(key)
        if len(value) + _OVERHEAD <= MAX_BYTES:
            self._entries[key] = StoredValue(value, clock.now() + ttl)

    def delete(self, key: str) -> None:
        self._entries.pop(key, None)
