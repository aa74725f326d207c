"""How deep and how long a JSON value is, found without building it."""

from array import array
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, compress, count
from typing import NamedTuple

import msgspec
from msgspec import Raw

SLICE = 1 << 16
"""So many bytes are looked at in one step."""

_STEPS = bytes.maketrans(b"[{]}:,", b"\x01\x01\xff\xff\x00\x00")
_BRACKETS = b"[]{}"
_ONLY = {mark: bytes(byte == ord(mark) for byte in range(256)) for mark in (b":", b",")}


class Shape(NamedTuple):
    """What has been seen so far of a JSON text."""

    depth: int
    fields: int
    """The members of the objects in the outer levels."""
    commas: int
    """The commas of the outermost array."""


class _Skipped:
    pass


class _TooManyError(Exception):
    pass


_SKIPPED = _Skipped()


def occurs_more(data: bytes, marks: bytes, limit: int) -> bool:
    """Whether these bytes together occur more often than `limit`, in strings or outside."""
    # `replace` searches many times faster than `count`, and can stop.
    found = 0
    for mark in marks:
        found += len(data) - len(data.replace(bytes((mark,)), b"", limit + 1))
    return found > limit


def _outlines(data: bytes, marks: bytes) -> Iterator[bytes]:
    """For each slice, those of `marks` that stand outside strings."""
    others = bytes(range(256)).translate(None, marks + b'"')
    escape, in_string = b"", 0
    for start in range(0, len(data), SLICE):
        text = escape + data[start : start + SLICE]
        if b"\\" in text:
            text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" if text.endswith(b"\\") else b""
        parts = text.translate(None, others).replace(b'""', b"").split(b'"')
        yield b"".join(parts[in_string::2])
        in_string ^= ~len(parts) & 1


def survey(data: bytes, levels: int, array_too: bool = False) -> Iterator[Shape]:
    """The shape after each slice. Fields count down to the depth `levels`."""
    level = deepest = fields = commas = 0
    for outline in _outlines(data, _BRACKETS + (b":," if array_too else b":")):
        depths = list(accumulate(array("b", outline.translate(_STEPS)), initial=level))
        level, deepest = depths[-1], max(deepest, max(depths))
        by_depth = Counter(compress(depths, outline.translate(_ONLY[b":"])))
        fields += sum(by_depth[depth] for depth in range(levels + 1))
        if array_too:
            commas += list(compress(depths, outline.translate(_ONLY[b","]))).count(1)
        yield Shape(deepest, fields, commas)


def deeper_than(data: bytes, limit: int) -> bool:
    return occurs_more(data, b"[{", limit) and any(seen.depth > limit for seen in survey(data, 0))


def more_values_than(raw: Raw, limit: int) -> bool:
    """Whether a text has more values than about this, at any depth."""
    data = bytes(raw)
    counts = accumulate(map(len, _outlines(data, b"[{,")))
    return occurs_more(data, b"[{,", limit) and any(seen > limit for seen in counts)


def longer_than(listed: bytes | Raw, limit: int) -> bool:
    """Whether an array has more members than this, found without holding them all."""
    many = len(listed) > 2 * limit and bytes(listed).count(b",") >= limit
    return many and _more_than(listed, list[_Skipped], limit)


def wider_than(raw: Raw, limit: int) -> bool:
    """Whether an object has more members than this, found without holding them all."""
    many = len(raw) > 4 * limit and occurs_more(bytes(raw), b":", limit)
    return many and _more_than(raw, dict[_Skipped, Raw], limit)


def _more_than(data: bytes | Raw, container: type, limit: int) -> bool:
    counted = count(1)

    def tally(_: type, member: object) -> _Skipped:
        if next(counted) > limit:
            raise _TooManyError
        return _SKIPPED

    with suppress(ValueError, RecursionError):
        try:
            msgspec.json.Decoder(container, dec_hook=tally, float_hook=len).decode(data)
        except _TooManyError:
            return True
    return False
