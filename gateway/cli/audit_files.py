"""Reads audit lines back: from the audit file, its rotated copies, or a log that holds them."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from gateway.telemetry.records.record import Record

_ROTATED = r"[.-][\d-]+(\.gz)?"
_COLOUR = re.compile(rb"\x1b\[[\d;]*m")
_SERVICE = re.compile(rb"\A[\w.-]+ +\| ")
"""The prefix of `docker compose logs`, which may look like the margin of a traceback."""
_START = re.compile(
    rb"(?P<time>\d{4}-\d\d-\d\dT[\d:.]+Z) AUDIT +(?P<fields>caller=.*)"
    rb'|Z (?:DEBUG|INFO|WARNING|ERROR|CRITICAL) |    \| |\{"time":'
)
"""How each sort of line starts. Only the first match is the gateway's: the rest may be quoted."""
_FIELD = re.compile(rb'(\w+)=("(?:[^"\\]|\\.)*")')


class Line(Record, kw_only=True, gc=False):
    """A record with the time at which it was written, as ISO 8601 in UTC."""

    time: str


_decode = msgspec.json.Decoder(Line).decode


def with_rotated(path: Path) -> list[Path]:
    """The file, and those beside it such as `NAME.1`, `NAME.2.gz` and `NAME-20270115`."""
    rotated = re.compile(re.escape(path.name) + _ROTATED)
    copies = sorted(each for each in path.parent.iterdir() if rotated.fullmatch(each.name))
    return [*copies, path] if path.exists() or not copies else copies


def read(path: Path) -> Iterator[Line | None]:
    """Gives None for each line that is no audit line. Raises OSError."""
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        try:
            yield from map(_parsed, file)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise OSError(f"{path} cannot be unpacked: {error}") from None


def _parsed(line: bytes) -> Line | None:
    try:
        return _decode(line)
    except (ValueError, msgspec.MsgspecError, RecursionError):
        pass
    try:
        text = _START.search(_SERVICE.sub(b"", _COLOUR.sub(b"", line)))
        if text and text["time"]:
            fields = {key.decode(): json.loads(to) for key, to in _FIELD.findall(text["fields"])}
            return msgspec.convert({**fields, "time": text["time"].decode()}, Line)
        # Only this reader takes the half surrogate pair that a client's name may hold.
        return msgspec.convert(json.loads(line), Line)
    except (ValueError, msgspec.MsgspecError, RecursionError):
        return None
