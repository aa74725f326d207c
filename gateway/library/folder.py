"""A library in a folder, which is read again whenever a file changes."""

import asyncio
import time
from collections.abc import AsyncGenerator
from pathlib import Path

from gateway.background import wait_at_most
from gateway.library.contents import Contents
from gateway.library.files.reader import Reader
from gateway.library.problems import LibraryError
from gateway.library.watcher import Watcher

_SHORTEST_PAUSE = 0.5
_SHARE_OF_A_CORE = 0.003
_MOST_POLLED = 300
"""Paths that can be looked at often enough within that share."""


class Folder:
    """A folder of prompt files, which it watches by each file's times.

    That works on any file system and through any link. The pause between two looks grows with
    their cost, so in a large library the system's own notices of changes end a pause early.
    """

    transport = "folder"
    outlives_errors = False
    """Whoever removes the folder means to take its prompts away."""

    def __init__(self, path: Path, follow_links: bool) -> None:
        self._path = str(path)
        self._reader = Reader((path.parent.name, path.name), follow_links)
        self._touched = asyncio.Event()

    async def versions(self) -> AsyncGenerator[Contents | LibraryError]:
        watcher = Watcher(self._path, self.hurry)
        try:
            while True:
                version, cost = await asyncio.to_thread(self._look)
                if version is not None:
                    yield version
                if self._reader.watched > _MOST_POLLED:
                    await watcher.follow()
                # A library that is over a limit is scanned whole at each look.
                pause = cost / (_SHARE_OF_A_CORE if version is None else 0.3)
                await asyncio.sleep(_SHORTEST_PAUSE)
                if pause > _SHORTEST_PAUSE:
                    await wait_at_most(self._touched.wait(), pause - _SHORTEST_PAUSE)
                self._touched.clear()
        finally:
            await watcher.close()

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
