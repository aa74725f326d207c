"""How deep and how long a JSON value is, found without building it."""

from array import array
from contextlib import suppress
from itertools import accumulate, count

import msgspec
from msgspec import Raw

_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


class _Skipped:
    pass


class _TooManyError(Exception):
    pass


_SKIPPED = _Skipped()


def deeper_than(data: bytes, limit: int) -> bool:
    # This counts the openers: `replace` searches many times faster than `count`, and can stop.
    left = len(data.replace(b"[", b"", limit + 1)) + len(data.replace(b"{", b"", limit + 1))
    if 2 * len(data) - left <= limit:
        return False
    structure = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_STEPS, _NOT_STRUCTURE)
    outside_strings = b"".join(structure.replace(b'""', b"").split(b'"')[::2])
    return limit + 1 in accumulate(array("b", outside_strings))


def longer_than(listed: bytes | Raw, limit: int) -> bool:
    """Whether an array has more members than this, found without holding them all."""
    if len(listed) <= 2 * limit or bytes(listed).count(b",") < limit:
        return False
    counted = count(1)

    def tally(_: type, member: object) -> _Skipped:
        if next(counted) > limit:
            raise _TooManyError
        return _SKIPPED

    with suppress(ValueError, RecursionError):
        try:
            msgspec.json.Decoder(list[_Skipped], dec_hook=tally, float_hook=len).decode(listed)
        except _TooManyError:
            return True
    return False
