"""What a child process prints that is not a message. It goes to the log, at a bounded rate."""

import logging
import re
from collections.abc import Callable

from gateway import clock
from gateway.protocol.framing import Lines
from gateway.telemetry.redact import excerpt
from gateway.upstream.settings import UpstreamSettings

log = logging.getLogger(__name__)

_LINE_BYTES = 4096
_WINDOW = 10
_LINES_A_WINDOW = 100
_COMPLAINT = re.compile(rb"Traceback|validation error|server/discover")
"""Handshake servers complain of the era probe at length, which would look like a failure."""


class ChildOutput:
    """Logs one process's lines, and keeps the last. `is_down` tells when they are no news."""

    def __init__(self, settings: UpstreamSettings, is_down: Callable[[], bool]) -> None:
        self._is_down = is_down
        self._settings = settings
        self._lines = Lines(_LINE_BYTES)
        self._window_ends = 0.0
        self._left = 0
        self._last = b""
        self.probing = False
        self._complaining = False

    @property
    def last(self) -> str:
        """The latest line, which usually says why a process ended."""
        return excerpt(self._last.decode(errors="replace").strip(), 300)

    def feed(self, chunk: bytes) -> None:
        lines = self._lines.feed(chunk)
        for line in (*lines[:_LINES_A_WINDOW], *lines[_LINES_A_WINDOW:][-1:]):
            self.line(line)

    def line(self, line: bytes) -> None:
        # A line is logged whole or not at all: a secret that is cut in two would not be redacted.
        if type(line) is not bytes or len(line) > _LINE_BYTES:
            line = b"(part of a long line, left out)"
        if not line.strip():
            return
        self._last = line
        self._complaining = self.probing and bool(self._complaining or _COMPLAINT.search(line))
        # What a server that is down prints at each new start is no news.
        level = logging.DEBUG if self._complaining or self._is_down() else logging.INFO
        if not log.isEnabledFor(level):
            return
        if clock.now() >= self._window_ends:
            self._window_ends, self._left = clock.now() + _WINDOW, _LINES_A_WINDOW
        self._left -= 1
        if self._left >= 0:
            text = line.decode(errors="replace").rstrip()
            text = text if self._left else f"(output is left out for up to {_WINDOW} s)"
            log.log(level, "%s", text, extra=self._settings.log_extra)
