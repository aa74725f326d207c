"""The entries' vectors under one model, which threads make in the background."""

import asyncio
import weakref
from weakref import WeakKeyDictionary

import numpy as np

from gateway import clock
from gateway.background import BackgroundTasks
from gateway.search.entries import IndexedEntry, IndexedList
from gateway.search.index import Scores
from gateway.search.model import Model

_BATCH = 8
_WORTH_WAITING = 1000
"""A search waits for this many missing vectors at most. With more, it goes by words meanwhile."""
_LONGEST_WAIT = 15


class Vectors:
    """Tells how near in meaning the entries of a list are to a query."""

    def __init__(self, model: Model, tasks: BackgroundTasks) -> None:
        self._model = model
        self._tasks = tasks
        self._matrix = np.zeros((0, model.width), np.float32)
        self._owners: dict[int, IndexedEntry] = {}
        """Whose vector each row holds. The rows are the index's slots, which are used again."""
        self._fillings = WeakKeyDictionary[IndexedList, tuple[asyncio.Task[None], float]]()
        self._turn = asyncio.Lock()

    def prepare(self, indexed: IndexedList) -> tuple[asyncio.Task[None], float]:
        """The task that makes the list's missing vectors, and until when to wait for it."""
        if indexed not in self._fillings:
            missing = [entry for entry in indexed.entries if self._lacks(entry)]
            patience = _LONGEST_WAIT if len(missing) <= _WORTH_WAITING else 0
            task = self._tasks.spawn(self._fill(weakref.ref(indexed), missing))
            self._fillings[indexed] = task, clock.now() + patience
        return self._fillings[indexed]

    async def similarities(self, indexed: IndexedList, query: str) -> Scores | None:
        """By position in the list, or None while vectors are missing."""
        filling, until = self.prepare(indexed)
        if not filling.done():
            await asyncio.wait([filling], timeout=max(0, until - clock.now()))
        if not filling.done() or filling.cancelled() or filling.exception():
            return None
        matrix, slots = self._matrix, indexed.selection.slots

        def compare() -> Scores:
            # Unlike `@`, this starts no threads of its own.
            cosines: Scores = np.einsum("ij,j", matrix, self._model.embed(query))
            return cosines[slots]

        return await asyncio.to_thread(compare)

    def _lacks(self, entry: IndexedEntry) -> bool:
        return self._owners.get(entry.slot) is not entry

    async def _fill(self, indexed: "weakref.ref[IndexedList]", missing: list[IndexedEntry]) -> None:
        for start in range(0, len(missing), _BATCH):
            # One thread serves all lists in turn. The work for a list that was replaced ends.
            async with self._turn:
                if (held := indexed()) is None:
                    return
                self._grow(len(held.selection.positions))
                batch = list(filter(self._lacks, missing[start : start + _BATCH]))
                made = map(self._model.embed, [entry.summary for entry in batch])
                for entry, vector in zip(batch, await asyncio.to_thread(list, made), strict=True):
                    self._matrix[entry.slot] = vector
                    self._owners[entry.slot] = entry
                del held

    def _grow(self, rows: int) -> None:
        if (lacking := rows - len(self._matrix)) > 0:
            self._matrix = np.pad(self._matrix, ((0, lacking + rows // 8), (0, 0)))
