"""A library in a folder, which is read again whenever a file changes."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator
from pathlib import Path

from gateway.library.contents import Contents
from gateway.library.files.reader import Reader
from gateway.library.problems import LibraryError
from gateway.tasks import Tasks, wait_at_most

log = logging.getLogger(__name__)

_SHORTEST_PAUSE = 0.5
_SHARE_OF_A_CORE = 0.003
_MOST_POLLED = 300
"""Paths that can be looked at often enough within that share."""
_GATHER_MS = 200


class Folder:
    """Looks at every file's times, which works on any file system and through any link.

    The pause between two looks grows with their cost. For a large library it would be too long,
    so there the system's own notices of changes end a pause early.
    """

    transport = "folder"
    outlives_errors = False
    """Whoever removes the folder means to take its prompts away."""

    def __init__(self, path: Path, follow_links: bool) -> None:
        self._path = str(path)
        self._reader = Reader((path.parent.name, path.name), follow_links)
        self._touched = asyncio.Event()

    async def versions(self) -> AsyncGenerator[Contents | LibraryError]:
        tasks, listening, pause = Tasks(), False, _SHORTEST_PAUSE
        try:
            while True:
                version, cost = await asyncio.to_thread(self._look)
                if version is not None:
                    yield version
                if not listening and self._reader.watched > _MOST_POLLED:
                    listening = True
                    tasks.spawn(self._listen())
                # A library that is over a limit is scanned whole at each look.
                pause = cost / (_SHARE_OF_A_CORE if version is None else 0.3)
                await asyncio.sleep(_SHORTEST_PAUSE)
                if pause > _SHORTEST_PAUSE:
                    await wait_at_most(self._touched.wait(), pause - _SHORTEST_PAUSE)
                self._touched.clear()
        finally:
            await tasks.close()

    def hurry(self) -> None:
        self._touched.set()

    def _look(self) -> tuple[Contents | LibraryError | None, float]:
        """What there is now, unless it is as before; and the processor time that this took."""
        began = time.thread_time()
        version: Contents | LibraryError | None = None
        try:
            if self._reader.changed():
                version = Contents(*self._reader.read(self._path))
        except LibraryError as error:
            version = error
        return version, time.thread_time() - began

    async def _listen(self) -> None:
        from watchfiles import awatch

        try:
            async for _ in awatch(
                self._path,
                watch_filter=None,
                debounce=_GATHER_MS,
                step=_GATHER_MS,
                force_polling=False,
                ignore_permission_denied=True,
            ):
                self._touched.set()
        except (OSError, RuntimeError) as error:
            log.warning("Edits in %s may take some seconds to be noticed: %s", self._path, error)
