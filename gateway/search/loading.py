"""Loading an embedding model without holding up the gateway's requests, or its end."""

import asyncio
import logging
import threading
from concurrent.futures import Future
from typing import TYPE_CHECKING

from gateway import clock
from gateway.background import BackgroundTasks
from gateway.telemetry.redact import redact

if TYPE_CHECKING:
    from gateway.search.vectors import Vectors

log = logging.getLogger(__name__)

_LONGEST_WAIT = 15
"""Seconds from the start of loading, during which a search waits for the model."""
_RETRY_AFTER = 60


class ModelLoader:
    """One model's vectors, once it has loaded. After a failure, a later search tries again."""

    def __init__(self, source: str, tasks: BackgroundTasks) -> None:
        self.error: str | None = None
        self._source = source
        self._tasks = tasks
        self._vectors: Vectors | None = None
        self._start()

    @property
    def state(self) -> str:
        return "ready" if self._vectors else "failed" if self.error else "loading"

    async def vectors(self) -> "Vectors | None":
        if self._vectors is None:
            age = clock.now() - self._began
            if self._loading.done() and age > _RETRY_AFTER:
                self._start()
            elif self.error is None and age < _LONGEST_WAIT:
                await asyncio.wait([self._loading], timeout=_LONGEST_WAIT - age)
        return self._vectors

    async def settled(self) -> None:
        await asyncio.wait([self._loading])

    def _start(self) -> None:
        self._began = clock.now()
        self._loading = self._tasks.spawn(self._load())

    async def _load(self) -> None:
        loaded = Future["Vectors"]()
        loaded.set_running_or_notify_cancel()

        def load() -> None:
            try:
                from gateway.search.model import Model
                from gateway.search.vectors import Vectors

                loaded.set_result(Vectors(Model(self._source), self._tasks))
            except Exception as error:
                loaded.set_exception(error)

        # Python would wait for a pool's thread at exit, and a download can take minutes.
        threading.Thread(target=load, daemon=True).start()
        try:
            self._vectors, self.error = await asyncio.wrap_future(loaded), None
        except ImportError as error:
            self._failed(f"{error.name} is not installed, which the `embeddings` extra brings")
        except Exception as error:
            self._failed(" ".join(redact(str(error)).split())[:300])

    def _failed(self, error: str) -> None:
        self.error = error
        log.error(
            "Search goes by words only, as the model %r did not load: %s", self._source, error
        )
