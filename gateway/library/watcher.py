"""The system's own notices of changes below a folder."""

import asyncio
import logging
from collections.abc import Callable

from gateway.background import BackgroundTasks
from gateway.library.files.scan import stamp

log = logging.getLogger(__name__)

_GATHER_MS = 200


class Watcher:
    """Calls `touched` soon after anything below `path` has changed."""

    def __init__(self, path: str, touched: Callable[[], None]) -> None:
        self._path = path
        self._touched = touched
        self._inode: int | None = None
        self._stop = asyncio.Event()
        self._tasks = BackgroundTasks()

    async def follow(self) -> None:
        """Starts, or starts again if another folder has taken the place of the last."""
        found = stamp(self._path)
        if found and found[3] != self._inode:
            await self.close()
            self._inode, self._stop, self._tasks = found[3], asyncio.Event(), BackgroundTasks()
            self._tasks.spawn(self._listen())

    async def close(self) -> None:
        # A cancellation alone would wait seconds for the watcher's thread.
        self._stop.set()
        await self._tasks.close()

    async def _listen(self) -> None:
        from watchfiles import Change, awatch

        try:
            async for changes in awatch(
                self._path,
                watch_filter=None,
                debounce=_GATHER_MS,
                step=_GATHER_MS,
                stop_event=self._stop,
                force_polling=False,
                ignore_permission_denied=True,
            ):
                if (Change.deleted, self._path) in changes:
                    self._inode = None  # A new folder may well get the same number.
                self._touched()
        except (OSError, RuntimeError) as error:
            log.warning("Edits in %s may take some seconds to be noticed: %s", self._path, error)
