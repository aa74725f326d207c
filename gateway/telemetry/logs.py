"""The log: one redacted line for each event on standard error, as text or as JSON."""

import json
import logging
import os
import re

from gateway import clock
from gateway.config.model import Log
from gateway.telemetry.redact import excerpt
from gateway.telemetry.sink import standard_error

LONGEST_MESSAGE = 4096
LONGEST_TRACEBACK = 32_768
_WINDOW = 10
_LINES_A_WINDOW = 100

# What moves a cursor, starts a line or reorders text on a terminal.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")
_COLOURS = {"DEBUG": "2", "INFO": "32", "WARNING": "33", "ERROR": "31", "CRITICAL": "31"}


def escape(text: str) -> str:
    """`text` on one line, with each control character spelled out as in a JSON string."""
    return _CONTROLS.sub(lambda found: json.dumps(found[0])[1:-1], text)


class Ration:
    """Bounds the rate of lines of one sort, which `what` names."""

    def __init__(self, what: str) -> None:
        self._notice = f"(further {what} are left out for up to {_WINDOW} s)"
        self._window_ends = 0.0
        self._left = 0

    def allow(self, line: str) -> str | None:
        """The line, or a notice in place of the first one too many, or else None."""
        if clock.now() >= self._window_ends:
            self._window_ends, self._left = clock.now() + _WINDOW, _LINES_A_WINDOW
        self._left -= 1
        return line if self._left >= 0 else self._notice if self._left == -1 else None


class JsonLines(logging.Formatter):
    """Formats an event as one JSON object, with secrets taken out."""

    def fields(self, record: logging.LogRecord) -> dict[str, str]:
        fields = {
            "time": clock.timestamp(record.created),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": excerpt(record.getMessage(), LONGEST_MESSAGE),
        }
        for extra in ("upstream", "request_id"):
            if value := getattr(record, extra, None):
                fields[extra] = excerpt(str(value), LONGEST_MESSAGE)
        if record.exc_info:
            fields["exception"] = excerpt(self.formatException(record.exc_info), LONGEST_TRACEBACK)
        return fields

    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(self.fields(record), separators=(",", ":"))


class TextLines(JsonLines):
    """Formats an event for a person, with secrets taken out and control characters spelled out."""

    def __init__(self, colour: bool) -> None:
        super().__init__()
        self._colour = colour

    def format(self, record: logging.LogRecord) -> str:
        fields = self.fields(record)
        time, level = fields["time"], f"{record.levelname:<7}"
        if self._colour:
            time = f"\x1b[2m{time}\x1b[0m"
            level = f"\x1b[{_COLOURS.get(record.levelname, '0')}m{level}\x1b[0m"
        about = f"[{fields['upstream']}] " if "upstream" in fields else ""
        request = f" request_id={fields['request_id']}" if "request_id" in fields else ""
        lines = [f"{time} {level} {escape(about + fields['message'])}{request}"]
        if "exception" in fields:
            # The margin keeps a line of an exception's text from passing for an event.
            lines += (f"    | {escape(line)}" for line in fields["exception"].split("\n"))
        return "\n".join(lines)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = self.format(record)
        except Exception:
            # `handleError` would print the record's arguments unredacted.
            problem = f"Cannot format the log message at {record.pathname}:{record.lineno}"
            line = self.format(logging.LogRecord(record.name, 40, "", 0, problem, (), None))
        standard_error().put(line + "\n")

    def flush(self) -> None:
        standard_error().flush()


_handler = _Handler()


def configure(log: Log) -> None:
    """Send the process's logging to standard error. Calling it again changes level and format."""
    colour = os.isatty(2) and os.name != "nt" and not os.environ.get("NO_COLOR")
    _handler.setFormatter(JsonLines() if log.format == "json" else TextLines(colour))
    level = logging.getLevelNamesMapping()[log.level.upper()]
    root = logging.getLogger()
    root.addHandler(_handler)
    # Below warnings, libraries log whole requests, with credentials that were never registered.
    root.setLevel(max(level, logging.WARNING))
    logging.getLogger("gateway").setLevel(level)
    logging.captureWarnings(True)
