"""What servers write that is not JSON-RPC, but has only one meaning."""

import re
from typing import TypeVar

import msgspec
from msgspec import Raw

T = TypeVar("T")

_TEXT_OR_NOT_A_NUMBER = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|(NaN|-?Infinity)', re.DOTALL)
_EMPTY_ARRAY = re.compile(rb"\[\s*\]")
_WHOLE_FRACTION = re.compile(rb"(\d{1,18})\.0+")
_decode_fields = msgspec.json.Decoder(dict[str, Raw]).decode


def repaired(message: bytes) -> bytes:
    """A message that could not be read, in the form that its sender meant, if that is clear."""
    if b"NaN" in message or b"Infinity" in message:
        # Python writes these. As text they keep their meaning, and are JSON.
        message = _TEXT_OR_NOT_A_NUMBER.sub(
            lambda hit: b'"%b"' % hit[1] if hit[1] else hit[0], message
        )
    try:
        fields = _decode_fields(message)
    except (ValueError, RecursionError):
        return message
    # PHP writes an empty object as an empty array.
    if _EMPTY_ARRAY.fullmatch(bytes(fields.get("params", b""))):
        del fields["params"]
    # Some languages keep every number as a fraction.
    if whole := _WHOLE_FRACTION.fullmatch(bytes(fields.get("id", b""))):
        fields["id"] = Raw(whole[1])
    # Without an id, such a body is more likely a proxy's or an OAuth server's.
    if "id" in fields and bytes(fields.get("error", b"")).startswith(b'"'):
        fields["error"] = Raw(b'{"message":%b}' % bytes(fields["error"]))
    return msgspec.json.encode(fields)


def own_id(echoed: T) -> T | int:
    """The gateway's ids and progress tokens are numbers, which some servers give back as text."""
    if isinstance(echoed, str) and echoed.isascii() and echoed.isdigit() and len(echoed) < 19:
        return int(echoed)
    return echoed
