"""JSON-RPC messages as bytes.

Only the envelope and one level below it are decoded. The rest stays `Raw`, which keeps every
value exact and costs no more than a copy.
"""

import re
from collections.abc import Callable
from decimal import Decimal
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import UNSET, Raw, UnsetType

from gateway.protocol import lenient
from gateway.protocol.bounds import deeper_than, longer_than
from gateway.protocol.errors import (
    INTERNAL_ERROR,
    INVALID_REQUEST,
    PARSE_ERROR,
    McpError,
    over_limit,
)

Id = int | str
Fields = dict[str, Any]
"""A JSON object whose values are plain or still `Raw`."""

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

    jsonrpc: Any = None
    id: Any = None
    method: Any = None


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
_ESCAPE = re.compile(
    rb"\\(?:ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(ud[89a-f][0-9a-f]{2})|\\)", re.IGNORECASE
)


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


def _mended(data: bytes | Raw) -> bytes:
    """JavaScript cuts text inside surrogate pairs, and strict decoders refuse the half."""
    return _ESCAPE.sub(lambda found: rb"\ufffd" if found[1] else found[0], data)


def parse(data: bytes | Raw) -> Message:
    try:
        try:
            return _decode_message(data)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            data = _mended(data)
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
    known = envelope.jsonrpc == "2.0" and type(envelope.id) in (int, str)
    message = f"Not a JSON-RPC message: {error}"
    return MalformedError(INVALID_REQUEST, message, envelope.id if known else None)


def split_batch(data: bytes, limit: int) -> list[Raw] | None:
    """The members of a batch, or None if this is not one."""
    if data[:1] == b"{" or not _BATCH.match(data):
        return None
    data = _mended(data)
    if longer_than(data, limit):
        raise over_limit("The batch's size", "limits.batch_size", limit, 400)
    try:
        return _decode_items(data)
    except (ValueError, RecursionError) as error:
        raise MalformedError(PARSE_ERROR, f"Not valid JSON: {error}") from None


def parse_from_server(data: bytes) -> list[Message]:
    if not data.isascii():
        # What stays Raw is never checked, and one bad byte would spoil a client's whole reply.
        data = data.decode("utf-8-sig", "replace").encode()
    try:
        batch = split_batch(data, _MAX_SERVER_BATCH)
    except McpError as error:
        raise MalformedError(error.code, error.message) from None
    return [_from_server(data)] if batch is None else [_from_server(member) for member in batch]


def _from_server(data: bytes | Raw) -> Message:
    try:
        message = parse(data)
    except MalformedError:
        message = parse(lenient.repaired(_mended(data)))
    if type(message.id) is str and message.method is None:
        message.id = lenient.own_id(message.id)
    return message


def check_from_client(data: bytes, max_depth: int) -> None:
    """Refuse what would pass through undecoded and could then bring down an upstream."""
    if not data.isascii():
        try:
            data.decode()
        except UnicodeDecodeError as error:
            raise MalformedError(PARSE_ERROR, f"Not valid UTF-8: {error}") from None
    if deeper_than(data, max_depth):
        raise over_limit("The request's nesting", "limits.nesting", max_depth, 400)


def parse_from_client(data: bytes | Raw) -> Message:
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
