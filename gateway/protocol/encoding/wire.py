"""JSON-RPC messages as bytes.

Only the envelope and one level below it are decoded. The rest stays `Raw`, which keeps every
value exact and costs no more than a copy.
"""

import codecs
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import UNSET, Raw, UnsetType

from gateway.protocol.encoding import lenient
from gateway.protocol.encoding.bounds import SLICE, longer_than, wider_than
from gateway.protocol.errors import (
    INTERNAL_ERROR,
    INVALID_REQUEST,
    PARSE_ERROR,
    McpError,
    invalid_params,
)

Id = int | str
Fields = dict[str, Any]
"""A JSON object whose values are plain or still `Raw`."""
Json = dict[str, Any]
"""A JSON object whose values are all plain."""

NULL = Raw(b"null")
TRUE = Raw(b"true")
FALSE = Raw(b"false")


class Message(msgspec.Struct, gc=False):
    """A JSON-RPC request, notification or response, decoded one level deep."""

    jsonrpc: str = ""
    id: Id | UnsetType | None = UNSET
    method: str | None = None
    params: dict[str, Raw] | None = None
    result: dict[str, Raw] | None = None
    error: dict[str, Raw] | None = None


class _Envelope(msgspec.Struct):
    """What can still be read of a message that has the wrong shape."""

    jsonrpc: Raw = NULL
    id: Raw = NULL


class Encoded:
    """JSON that is sent many times, with the forms that adapters have derived from it."""

    __slots__ = ("__weakref__", "_forms", "raw")

    def __init__(self, data: bytes) -> None:
        self.raw = Raw(data)
        self._forms: dict[Callable[[Raw], Raw], Raw] = {}

    def form(self, derive: Callable[[Raw], Raw]) -> Raw:
        form = self._forms.get(derive)
        if form is None:
            form = self._forms[derive] = derive(self.raw)
        return form


class MalformedError(McpError):
    """Bytes that are no JSON-RPC message. `id` is the message's, if that could be read."""

    def __init__(self, code: int, message: str, id: Id | None = None) -> None:
        super().__init__(code, message, status=400)
        self.id = id


encode = msgspec.json.Encoder(decimal_format="number", enc_hook=attrgetter("raw")).encode
canonical = msgspec.json.Encoder(decimal_format="number", order="sorted").encode
"""Equal plain values give equal bytes."""

_decode_message = msgspec.json.Decoder(Message).decode
_decode_value = msgspec.json.Decoder(float_hook=Decimal).decode
_decode_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_items = msgspec.json.Decoder(list[Raw]).decode
_decode_objects = msgspec.json.Decoder(list[dict[str, Raw]]).decode
_decode_text = msgspec.json.Decoder(str).decode

_MAX_SERVER_BATCH = 10_000
_BATCH = re.compile(rb"\s*\[")
_MOST_ARGUMENTS = 10_000
_LONGEST_ID = 4096
_HIGH, _LOW = rb"u[dD][89abAB][0-9a-fA-F]{2}", rb"u[dD][c-fC-F][0-9a-fA-F]{2}"
_HALF_PAIR = re.compile(rb"\\(?:%b(?!\\%b)|%b(?<!\\%b.{6}))" % (_HIGH, _LOW, _LOW, _HIGH))
_OUTSIDE_A_PAIR = re.compile(rb"\\(?:%b|(?<!\\%b.))" % (_HIGH, _HIGH))
_TEXT_SLICE = 1 << 20
"""Decoded text may take four times its bytes, so a large message is never decoded at once."""


def value(raw: Any) -> Any:
    """The plain value of a field. A fraction becomes a Decimal, so it keeps its digits.

    What Python cannot hold, such as a number of 5,000 digits, stays Raw and so is no known type.
    """
    try:
        return _decode_value(raw) if type(raw) is Raw else raw
    except (ValueError, ArithmeticError, RecursionError):
        return raw


def text(raw: Any) -> str | None:
    """A field's text, or None if it is absent or something else."""
    try:
        return _decode_text(raw) if type(raw) is Raw else raw if type(raw) is str else None
    except msgspec.ValidationError:
        return None


def fields(raw: Any) -> Fields | None:
    """A field's object, one level deep, or None if it is absent or something else."""
    try:
        return _decode_fields(raw) if type(raw) is Raw else raw if type(raw) is dict else None
    except msgspec.ValidationError:
        return None


def arguments(raw: Any) -> Fields | None:
    """`fields`, for an object that may stand too deep in a request for its limits to apply."""
    if type(raw) is Raw and len(raw) > SLICE and wider_than(raw, _MOST_ARGUMENTS):
        raise invalid_params(f"An object in the arguments has over {_MOST_ARGUMENTS:,} fields")
    return fields(raw)


def items(raw: Any) -> list[Any] | None:
    """A field's array, one level deep, or None if it is absent or something else."""
    try:
        return _decode_items(raw) if type(raw) is Raw else raw if type(raw) is list else None
    except msgspec.ValidationError:
        return None


def objects(raw: Any) -> list[Any]:
    """A field's array, in which each object is decoded one level deep."""
    try:
        if type(raw) is Raw:
            return _decode_objects(raw)
    except msgspec.ValidationError:
        pass
    return [each if (found := fields(each)) is None else found for each in items(raw) or ()]


def without_nulls(entry: Fields) -> Fields:
    return {key: raw for key, raw in entry.items() if raw != NULL and raw is not None}


def may_need_mending(data: bytes) -> bool:
    """The decoder finds a half that stands alone several times sooner than a search does."""
    if b"\\" not in data or 0 in data:
        return False
    try:
        msgspec.json.decode(data, type=Raw)
    except (ValueError, RecursionError):
        return True
    return False


def mending(data: bytes) -> Iterator[bytes]:
    """The text in pieces, with U+FFFD for each half of a surrogate pair that stands alone.

    JavaScript cuts text inside pairs, and strict decoders refuse the half.
    """
    # JSON holds no zero byte. With escaped backslashes hidden, every other one begins an escape.
    data, start = data.replace(b"\\\\", b"\0\0"), 0
    while start < len(data):
        cut = _OUTSIDE_A_PAIR.search(data, start + SLICE)
        end = cut.start() if cut else len(data)
        yield _HALF_PAIR.sub(rb"\\ufffd", data[start:end]).replace(b"\0", b"\\")
        start = end


def _mended(data: bytes) -> bytes:
    return b"".join(mending(data)) if may_need_mending(data) else data


def parse(data: bytes | Raw) -> Message:
    try:
        return _decode_message(data)
    except msgspec.ValidationError as error:
        raise _wrong_shape(data, error) from None
    except (ValueError, RecursionError) as error:
        raise MalformedError(PARSE_ERROR, f"Not valid JSON: {error}") from None


def _wrong_shape(data: bytes | Raw, error: Exception) -> MalformedError:
    try:
        whole = msgspec.json.decode(data, type=Raw)
        envelope = msgspec.json.decode(whole, type=_Envelope)
    except msgspec.ValidationError:
        envelope = _Envelope()
    except (ValueError, RecursionError) as broken:
        return MalformedError(PARSE_ERROR, f"Not valid JSON: {broken}")
    short = len(envelope.id) <= _LONGEST_ID and len(envelope.jsonrpc) <= _LONGEST_ID
    id = value(envelope.id) if short and value(envelope.jsonrpc) == "2.0" else None
    message = f"Not a JSON-RPC message: {error}"
    return MalformedError(INVALID_REQUEST, message, id if type(id) in (int, str) else None)


def is_batch(data: bytes) -> bool:
    return data[:1] != b"{" and _BATCH.match(data) is not None


def split_batch(data: bytes) -> list[Raw]:
    try:
        return _decode_items(data)
    except (ValueError, RecursionError) as error:
        raise MalformedError(PARSE_ERROR, f"Not valid JSON: {error}") from None


def _as_text(data: bytes, encoding: str, errors: str) -> Iterator[str]:
    if len(data) <= _TEXT_SLICE:
        return iter((data.decode(encoding, errors),))
    slices = (data[at : at + _TEXT_SLICE] for at in range(0, len(data), _TEXT_SLICE))
    return codecs.iterdecode(slices, encoding, errors)


def parse_from_server(data: bytes) -> list[Message]:
    if not data.isascii():
        # What stays Raw is never checked, and one bad byte would spoil a client's whole reply.
        data = b"".join(map(str.encode, _as_text(data, "utf-8-sig", "replace")))
    if not is_batch(data):
        return [_from_server(data)]
    data = _mended(data)
    if longer_than(data, _MAX_SERVER_BATCH):
        raise MalformedError(INVALID_REQUEST, f"A batch has over {_MAX_SERVER_BATCH:,} messages")
    return [_from_server(member) for member in split_batch(data)]


def _from_server(data: bytes | Raw) -> Message:
    try:
        message = parse(data)
    except MalformedError:
        message = parse(lenient.repaired(_mended(bytes(data))))
    if type(message.id) is str and message.method is None:
        message.id = lenient.own_id(message.id)
    return message


def check_encoding(data: bytes) -> None:
    """Refuse what would pass through undecoded and could then bring down an upstream."""
    try:
        for _ in _as_text(data, "utf-8", "strict"):
            pass
    except UnicodeDecodeError as error:
        raise MalformedError(PARSE_ERROR, f"Not valid UTF-8: {error.reason}") from None


def parse_from_client(data: bytes | Raw) -> Message:
    """For a text that has been mended."""
    message = parse(data)
    id = message.id
    if message.jsonrpc != "2.0":
        problem = 'its "jsonrpc" must be "2.0"'
    elif message.method is not None:
        if id is not None:
            return message
        problem = "a request's id must not be null"
    elif (message.result is None) == (message.error is None):
        problem = "it needs a method, a result or an error"
    else:
        return message
    id = None if id is UNSET else id
    raise MalformedError(INVALID_REQUEST, f"Not a JSON-RPC message: {problem}", id)


def error_of(error: Fields) -> McpError:
    """An upstream's error object, made valid if it is not."""
    code, data = value(error.get("code")), error.get("data")
    return McpError(
        code if type(code) is int else INTERNAL_ERROR,
        text(error.get("message")) or "The error came without a message",
        None if data == NULL else data,
        source="upstream",
    )


def request(id: Id, method: str, params: Fields) -> bytes:
    return encode({"jsonrpc": "2.0", "id": id, "method": method, "params": params})


def notification(method: str, params: Fields | None = None) -> bytes:
    message = {"jsonrpc": "2.0", "method": method}
    return encode({**message, "params": params} if params else message)


def response(id: Any, result: Fields | Raw) -> bytes:
    return encode({"jsonrpc": "2.0", "id": id, "result": result})


def failure(id: Any, error: McpError) -> bytes:
    if id is None or id is UNSET:
        return encode({"jsonrpc": "2.0", "error": error.body()})
    return encode({"jsonrpc": "2.0", "id": id, "error": error.body()})
