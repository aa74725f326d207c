"""Applying a config file again when it changes, or at SIGHUP."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from gateway.app import Core
from gateway.background import wait_at_most
from gateway.config.errors import ConfigError
from gateway.config.model import Config
from gateway.telemetry import logs
from gateway.telemetry.redact import redact

log = logging.getLogger(__name__)

_SETTLE = 0.05
"""An editor may empty a file before it writes it."""


def _stamp(path: Path) -> object:
    """`stat` follows links, so a swapped symlink shows as another inode."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns, found.st_ctime_ns, found.st_size


def _stamps(paths: Iterable[Path]) -> dict[Path, object]:
    return {path: _stamp(path) for path in paths}


class Reloader:
    """Watches a config's files. Make it before they are first read, so no change is missed."""

    def __init__(self, path: Path, read: Callable[[], Config]) -> None:
        self._path = path
        self._read = read
        self._asked = asyncio.Event()
        self._seen = _stamp(path)
        self._others: dict[Path, object] = {}
        """The other files of the latest config, which may have been refused for one of them."""
        if sys.platform != "win32":
            asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._asked.set)

    async def run(self, core: Core) -> None:
        self._watch(core.config)
        while True:
            await wait_at_most(self._asked.wait(), core.config.timeouts.config_poll)
            now = _stamp(self._path), _stamps(self._others)
            if now == (self._seen, self._others) and not self._asked.is_set():
                continue
            self._asked.clear()
            await asyncio.sleep(_SETTLE)
            self._seen, self._others = _stamp(self._path), _stamps(self._others)
            await self._reload(core)

    def _watch(self, config: Config) -> None:
        """A file that is watched already keeps the stamp from before it was read."""
        now = _stamps(filter(None, (config.lock_file, *config.companions)))
        self._others = {path: self._others.get(path, stamp) for path, stamp in now.items()}

    async def _reload(self, core: Core) -> None:
        try:
            config = self._read()
            self._watch(config)
            # A client's own file changes all the time, mostly in settings that are not ours.
            changed = config != core.config or core.reload_error is not None
            await core.apply(config)
        except (ConfigError, OSError) as error:
            core.reloaded(redact(str(error)))
            log.error("The new config is not used: %s", error)
        else:
            core.reloaded(None)
            logs.configure(config.log)
            log.log(logging.INFO if changed else logging.DEBUG, "Reloaded %s", self._path)
