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
_AS_TEXT = re.compile(rb"(\d{4}-\d\d-\d\dT\S+Z) AUDIT +(caller=.*)")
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
        if text := _AS_TEXT.search(line):
            fields = {key.decode(): json.loads(value) for key, value in _FIELD.findall(text[2])}
            return msgspec.convert({**fields, "time": text[1].decode()}, Line)
        # Only this reader takes the half surrogate pair that a client's name may hold.
        return msgspec.convert(json.loads(line), Line)
    except (ValueError, msgspec.MsgspecError, RecursionError):
        return None
