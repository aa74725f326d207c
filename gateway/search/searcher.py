"""The one search: in tools, prompts, skills or resources, as a caller gets their list."""

import asyncio
from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from msgspec import Raw

from gateway.background import BackgroundTasks
from gateway.protocol import errors
from gateway.protocol.encoding.wire import Encoded
from gateway.search.loading import ModelLoader

if TYPE_CHECKING:
    from gateway.search.entries import Entries, IndexedList

LONGEST_QUERY = 2000


class Searcher:
    """Ranks the entries of a list. It sees nothing but that list, so nothing hidden can count.

    What it has made of a list lives as long as the list does. The libraries are imported at the
    first search, in a thread.
    """

    def __init__(self) -> None:
        self.models: dict[str, ModelLoader] = {}
        self._separator = "__"
        self._entries: Entries | None = None
        self._lists = WeakKeyDictionary[Encoded, "asyncio.Task[IndexedList]"]()
        self._tasks = BackgroundTasks()

    def configure(self, separator: str, models: Iterable[str] = ()) -> None:
        """Starts to load those of `models` that are new. Any other loads at its first use."""
        self._separator = separator
        self.models = {
            source: self.models.get(source) or ModelLoader(source, self._tasks) for source in models
        }

    def status(self) -> dict[str, dict[str, str | None]]:
        return {
            source: {"state": loader.state, "error": loader.error}
            for source, loader in self.models.items()
        }

    def _loader(self, source: str | None) -> ModelLoader | None:
        if source and source not in self.models:
            self.models[source] = ModelLoader(source, self._tasks)
        return self.models[source] if source else None

    def prepare(self, listed: Encoded, model: str | None = None) -> None:
        """Indexes in the background a list that is likely to be searched."""

        async def prepare() -> None:
            indexed = await self._indexed(listed)
            if loader := self._loader(model):
                await loader.settled()
                if vectors := await loader.vectors():
                    vectors.prepare(indexed)

        if listed not in self._lists:
            self._tasks.spawn(prepare())

    async def search(
        self, listed: Encoded, query: str, limit: int | None = None, model: str | None = None
    ) -> list[Raw]:
        """The entries that match, best first. A blank query matches all."""
        if len(query) > LONGEST_QUERY:
            raise errors.invalid_params(f"A search may have {LONGEST_QUERY:,} characters at most")
        indexed, query = await self._indexed(listed), query.strip()
        if not query or not indexed.definitions:
            return indexed.definitions[:limit]
        from gateway.search import ranking

        assert self._entries is not None
        matches = self._entries.words.match(indexed.selection, query)
        scores = matches.scores
        loader = self._loader(model)
        vectors = await loader.vectors() if loader else None
        if vectors and (near := await vectors.similarities(indexed, query)) is not None:
            scores = ranking.combined(matches, near, limit)
        return [indexed.definitions[at] for at in ranking.best(indexed, scores, query, limit)]

    async def _indexed(self, listed: Encoded) -> "IndexedList":
        if listed not in self._lists:
            self._lists[listed] = self._tasks.spawn(self._index(listed.raw))
        return await asyncio.shield(self._lists[listed])

    async def _index(self, listed: Raw) -> "IndexedList":
        if self._entries is None:
            await asyncio.to_thread(import_module, "gateway.search.ranking")
            from gateway.search.entries import Entries

            self._entries = Entries() if self._entries is None else self._entries
        return await self._entries.index(listed, self._separator)

    async def close(self) -> None:
        await self._tasks.close()
