"""The entries of every list that has been searched, each indexed once."""

import asyncio
import hashlib
import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from weakref import WeakSet

from msgspec import Raw

from gateway.protocol.encoding import wire
from gateway.search import words
from gateway.search.documents import SearchText
from gateway.search.index import Selection, WordIndex

_SLICE = 0.002
"""Seconds of indexing between two turns of the event loop."""
_MOST_SPARE = 20_000
"""Entries that no list holds stay for a while, since most come back in the next version of it."""


@dataclass(frozen=True, slots=True)
class IndexedEntry:
    """One distinct definition in the index."""

    slot: int
    name: str
    summary: str


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class IndexedList:
    """One list as a caller gets it, ready to be searched. Its members are in the list's order."""

    definitions: list[Raw]
    entries: list[IndexedEntry]
    selection: Selection
    named: dict[str, list[int]]
    """The positions of the entries by the key of their name, with or without its prefix."""


async def _in_slices(steps: Iterable[object]) -> None:
    """A thread would be worse: Python code in it makes the loop wait 5 ms for each of its turns."""
    pause_at = time.perf_counter() + _SLICE
    for _ in steps:
        if time.perf_counter() > pause_at:
            await asyncio.sleep(0)
            pause_at = time.perf_counter() + _SLICE


class Entries:
    """Indexes lists, and forgets the entries that have long been in none."""

    def __init__(self) -> None:
        self.words = WordIndex()
        self._known = OrderedDict[bytes, IndexedEntry]()
        """By the digest of the definition, the most recently listed last."""
        self._lists = WeakSet[IndexedList]()
        self._building = 0
        self._tidying = asyncio.Lock()

    def __len__(self) -> int:
        return len(self._known)

    async def index(self, listed: Raw, separator: str) -> IndexedList:
        """Several may run at once, so that a short list does not wait for a long one."""
        definitions = wire.items(listed) or []
        entries: list[IndexedEntry] = []
        named: dict[str, list[int]] = {}

        def steps() -> Iterator[None]:
            for position, definition in enumerate(definitions):
                entries.append(entry := self._entry(definition))
                unprefixed = entry.name.split(separator, 1)[-1]
                for key in {words.name_key(entry.name), words.name_key(unprefixed)}:
                    named.setdefault(key, []).append(position)
                yield

        async with self._tidying:
            if not self._building:
                await _in_slices(self._tidy())
            self._building += 1
        try:
            await _in_slices(steps())
        finally:
            self._building -= 1
        selection = self.words.select([entry.slot for entry in entries])
        indexed = IndexedList(definitions, entries, selection, named)
        self._lists.add(indexed)
        return indexed

    def _entry(self, definition: Raw) -> IndexedEntry:
        digest = hashlib.sha256(definition).digest()
        if entry := self._known.get(digest):
            self._known.move_to_end(digest)
            return entry
        document = SearchText.of(definition)
        slot = self.words.add(document.weights())
        entry = IndexedEntry(slot, document.name, document.summary())
        self._known[digest] = entry
        return entry

    def _tidy(self) -> Iterator[None]:
        if len(self._known) <= _MOST_SPARE:
            return
        held: set[int] = set()
        for indexed in list(self._lists):
            held.update(indexed.selection.slots.tolist())
            yield
        if len(self._known) - len(held) > _MOST_SPARE:
            spare = [digest for digest, entry in self._known.items() if entry.slot not in held]
            oldest = spare[: len(spare) - _MOST_SPARE // 2]
            yield from self.words.remove([self._known.pop(digest).slot for digest in oldest])
