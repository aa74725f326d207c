"""What a child process prints that is not a message. It goes to the log, at a bounded rate."""

import logging
import re
from collections import deque
from collections.abc import Callable

from gateway import clock
from gateway.protocol.encoding.framing import Lines
from gateway.telemetry.logs import Ration
from gateway.telemetry.redact import excerpt
from gateway.upstream.settings import UpstreamSettings
from gateway.upstream.transports.last_lines import KEPT, LastLines, cause_in

log = logging.getLogger(__name__)

_LINE_BYTES = 4096
_LINES_A_CHUNK = 100
_BURST = 2
"""Seconds without a line, after which earlier lines say nothing of a crash."""
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_COMPLAINT = re.compile(rb"Traceback|validation error|server/discover")
"""Handshake servers complain of the era probe at length, which would look like a failure."""


class ChildOutput:
    """Logs one process's lines, and keeps the last. `is_down` tells when they are no news."""

    def __init__(
        self, settings: UpstreamSettings, is_down: Callable[[], bool], shown: LastLines
    ) -> None:
        self._is_down = is_down
        self._settings = settings
        self._shown = shown
        self._lines = Lines(_LINE_BYTES)
        self._ration = Ration("lines")
        self._last: deque[str] = deque(maxlen=KEPT)
        self._printed_at, self._in_burst = 0.0, 0
        self.probing = False
        self._complaining = False

    def exited(self, how: str) -> str:
        """Gives the line that says why."""
        self.feed(b"\n")
        cause = cause_in(list(self._last)[-self._in_burst :])
        self._shown.exited(self._last, how)
        return excerpt(cause, 300)

    def feed(self, chunk: bytes) -> None:
        lines = self._lines.feed(chunk)
        for line in (*lines[:_LINES_A_CHUNK], *lines[_LINES_A_CHUNK:][-KEPT:]):
            self.line(line)

    def line(self, line: bytes) -> None:
        # A line is logged whole or not at all: a secret that is cut in two would not be redacted.
        if type(line) is not bytes or len(line) > _LINE_BYTES:
            line = b"(part of a long line, left out)"
        if not (text := line.decode(errors="replace").rstrip()):
            return
        self._keep(_COLOUR.sub("", text))
        self._complaining = self.probing and bool(self._complaining or _COMPLAINT.search(line))
        # What a server that is down prints at each new start is no news.
        level = logging.DEBUG if self._complaining or self._is_down() else logging.INFO
        if log.isEnabledFor(level) and (allowed := self._ration.allow(text)):
            log.log(level, "%s", allowed, extra=self._settings.log_extra)

    def _keep(self, text: str) -> None:
        now = clock.now()
        self._in_burst = 1 + (self._in_burst if now - self._printed_at < _BURST else 0)
        self._printed_at = now
        self._last.append(text)
        self._shown.printed(self._last)
