"""Writes lines from a thread, so that a slow reader of the log never holds up the event loop."""

import atexit
import functools
import logging
import threading
import time
from collections.abc import Callable
from io import RawIOBase

log = logging.getLogger(__name__)

BACKLOG = 8 * 1024 * 1024
"""Characters that may wait. Lines past that are dropped and counted."""
BATCH_SECONDS = 0.02
FLUSH_SECONDS = 2.0
_FULL_PIPE_SECONDS = 0.002
"""Short enough for a whole backlog to pass through a pipe within a flush."""

dropped_lines = 0
"""Lines that any sink of this process has lost."""


class LogSink:
    """A queue of lines, and the thread that writes them.

    `target` is opened for each batch, so a file that is rotated by renaming needs no signal.
    """

    def __init__(self, name: str, target: Callable[[], RawIOBase]) -> None:
        self._name, self._target = name, target
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._idle = threading.Event()
        self._idle.set()
        self._lines: list[str] = []
        self._size = 0
        self._unreported = 0
        self._failing = False
        self._running = False
        self._closed = False

    def put(self, line: str) -> None:
        with self._lock:
            if self._size > BACKLOG:
                self._lose(1)
                return
            if not self._lines:
                self._idle.clear()
                self._wake.set()
                if not self._running:
                    self._running = True
                    threading.Thread(target=self._run, name="log-writer", daemon=True).start()
            self._lines.append(line)
            self._size += len(line)

    def flush(self) -> None:
        """Wait until all is written, but not for a reader that has stopped."""
        self._idle.wait(FLUSH_SECONDS)

    def close(self) -> None:
        """Flush and let the thread end. A line that comes later is still written."""
        with self._lock:
            self._closed = True
            self._wake.set()
        self.flush()

    def _run(self) -> None:
        while True:
            self._wake.wait()
            with self._lock:
                lines, self._lines, self._size = self._lines, [], 0
                lost = 0 if self._failing else self._unreported
                self._unreported -= lost
                if not lines and not lost:
                    self._wake.clear()
                    self._idle.set()
                    if self._closed:
                        self._running = False
                        return
                    continue
            if lost:
                # Only now has the backlog room for this line, if it is the log's own.
                log.error("Dropped %d lines that %s did not take", lost, self._name)
            self._deliver(lines)
            time.sleep(BATCH_SECONDS)

    def _deliver(self, lines: list[str]) -> None:
        rest = memoryview("".join(lines).encode(errors="backslashreplace"))
        try:
            with self._target() as stream:
                while rest:
                    written = stream.write(rest)
                    if written is None:  # A full pipe that another user of it made non-blocking.
                        time.sleep(_FULL_PIPE_SECONDS)
                    else:
                        rest = rest[written:]
        except OSError as error:
            with self._lock:
                self._lose(len(lines))
            if not self._failing:
                self._failing = True
                log.error("Cannot write to %s: %s", self._name, error)
        else:
            self._failing = False

    def _lose(self, count: int) -> None:
        global dropped_lines
        dropped_lines += count
        self._unreported += count


@functools.cache
def standard_error() -> LogSink:
    """The one writer of standard error: two could cut into each other's lines."""
    # Unbuffered, because Python aborts at exit if a blocked thread holds the lock of sys.stderr.
    sink = LogSink("standard error", lambda: open(2, "wb", buffering=0, closefd=False))  # noqa: SIM115
    atexit.register(sink.flush)
    return sink
