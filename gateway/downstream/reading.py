"""A client's bytes become a message here, once they are within every limit of shape and length.

Later steps decode parts of a request, match names against rules and keep ids and URIs. The limits
make all of that cheap. Only what passes through undecoded, such as arguments, may be large.
"""

import asyncio
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from msgspec import UNSET, Raw

from gateway.config.model import Limits
from gateway.protocol import errors, revisions
from gateway.protocol.encoding import bounds, wire
from gateway.protocol.encoding.wire import MalformedError, Message
from gateway.protocol.errors import McpError
from gateway.protocol.reasons import Reason
from gateway.telemetry.redact import excerpt

_SUBSCRIBED = 1 << 18
"""All the URIs to which one stream or session subscribes, together."""

_DECODED_LEVELS = 3
"""The message, its params, and objects in those such as `arguments` and `_meta`."""
_MOST_MEMBERS = 256
_ESCAPED = 12
"""The most bytes that JSON takes for one character."""
_CLIENT_NAME = 64
_SHORT = 1024
"""A message of no more bytes cannot be over one of the fixed limits."""
_BACKSLASH = ord("\\")
_UNMARKED = bytes(byte for byte in range(128) if byte not in b"{[\\")

_Setting = Literal["name_length", "uri_length"]


class _Object(NamedTuple):
    """An object that is decoded: its most bytes, and the limits on its members."""

    size: int
    members: Mapping[str, "_Object | _Setting"] = {}


_CAPABILITIES = _Object(1 << 16)
_WITH_ICONS = 1 << 20
_CLIENT = _Object(_WITH_ICONS, {"name": "name_length", "version": "name_length"})
_META: Mapping[str, _Object | _Setting] = {
    revisions.CLIENT_CAPABILITIES: _CAPABILITIES,
    revisions.CLIENT_INFO: _CLIENT,
    **dict.fromkeys(("progressToken", revisions.VERSION, revisions.LOG_LEVEL), "name_length"),
    **dict.fromkeys(("traceparent", "tracestate", "baggage"), "uri_length"),
}
_PARAMS: Mapping[str, _Object | _Setting] = {
    **dict.fromkeys(("name", "requestId", "level", "protocolVersion"), "name_length"),
    **dict.fromkeys(("uri", "cursor", "taskId"), "uri_length"),
    "ref": _Object(1 << 18, {"name": "name_length", "uri": "uri_length"}),
    "notifications": _Object(_SUBSCRIBED),
    "capabilities": _CAPABILITIES,
    "clientInfo": _CLIENT,
    "_meta": _Object(_WITH_ICONS, _META),
}
_ERROR: Mapping[str, _Object | _Setting] = {"code": "name_length"}


def read(data: bytes, limits: Limits) -> Message | list[Raw]:
    """A message, or the members of a batch, each of which is for `message`."""
    if _is_simple(data, limits):
        return message(data, limits)
    for step in _checked(data, limits):
        data = step
    return _decoded(data, limits)


async def read_in_steps(data: bytes, limits: Limits) -> Message | list[Raw]:
    """The same as `read`, for a large body: other clients are served between the steps."""
    for step in _checked(data, limits):
        data = step
        await asyncio.sleep(0)
    return _decoded(data, limits)


def _is_simple(data: bytes, limits: Limits) -> bool:
    """Whether it is one message in which `_checked` could find nothing, as most are."""
    if not (len(data) <= _SHORT <= limits.fields and data[:1] == b"{" and data.isascii()):
        return False
    marks = data.translate(None, _UNMARKED)
    return len(marks) <= limits.nesting and (_BACKSLASH not in marks or b"\\u" not in data)


def _checked(data: bytes, limits: Limits) -> Iterator[bytes]:
    """Gives the text, as far as it is mended, after each step of work."""
    if not data.isascii():
        wire.check_encoding(data)
        yield data
    batch = wire.is_batch(data)
    if (
        batch
        or bounds.occurs_more(data, b"[{", limits.nesting)
        or (len(data) > limits.fields and bounds.occurs_more(data, b":", limits.fields))
    ):
        for seen in bounds.survey(data, _DECODED_LEVELS + batch, batch):
            _check_shape(seen, limits)
            yield data
    if wire.may_need_mending(data):
        pieces = []
        for piece in wire.mending(data):
            pieces.append(piece)
            yield data
        yield b"".join(pieces)


def _check_shape(seen: bounds.Shape, limits: Limits) -> None:
    if seen.depth > limits.nesting:
        raise errors.over_limit("The request's nesting", "limits.nesting", limits.nesting, 400)
    if seen.commas >= limits.batch_size:
        raise errors.over_limit("The batch's size", "limits.batch_size", limits.batch_size, 400)
    if seen.fields > limits.fields:
        what = "The number of fields in the request's outer three levels"
        raise errors.over_limit(what, "limits.fields", limits.fields, 400)


def _decoded(data: bytes, limits: Limits) -> Message | list[Raw]:
    if not wire.is_batch(data):
        return message(data, limits)
    if members := wire.split_batch(data):
        return members
    raise MalformedError(errors.INVALID_REQUEST, "The batch is empty")


def message(data: bytes | Raw, limits: Limits) -> Message:
    """One message whose shape has been checked."""
    found = wire.parse_from_client(data)
    size = len(data)
    if size > _SHORT or size > limits.name_length or size > limits.uri_length:
        problem = _too_long("id", found.id, "name_length", limits)
        answerable = found.method and not problem and found.id is not UNSET
        problem = (
            problem
            or _too_long("method", found.method, "name_length", limits)
            or _in_object("params", found.params or {}, _PARAMS, limits)
            or _in_answers(found.params or {})
            or _in_object("result", found.result or {}, {}, limits)
            or _in_object("error", found.error or {}, _ERROR, limits)
        )
        if problem:
            id: Any = found.id if answerable else None
            error = MalformedError(errors.INVALID_REQUEST, f"The request's {problem}", id)
            error.reason = Reason.OVER_LIMIT
            raise error
    return found


def check_subscriptions(uris: Collection[str], limits: Limits) -> None:
    """For all the URIs that one stream or session would be subscribed to."""
    if len(uris) > limits.subscriptions:
        raise errors.too_many_subscriptions(limits.subscriptions)
    problem = _too_long("URI", max(uris, key=len, default=""), "uri_length", limits)
    if sum(map(len, uris)) > _SUBSCRIBED:
        problem = f"URIs together are over the limit of {_SUBSCRIBED:,} characters"
    if problem:
        raise McpError(errors.INVALID_PARAMS, f"The subscribed {problem}", reason=Reason.OVER_LIMIT)


def _in_object(
    name: str, members: wire.Fields, rules: Mapping[str, _Object | _Setting], limits: Limits
) -> str | None:
    if len(members) > _MOST_MEMBERS:
        return f"{name} has more than {_MOST_MEMBERS} fields"
    for key in members.keys() & rules.keys():
        raw, rule = members[key], rules[key]
        if isinstance(rule, str):
            problem = _too_long(key, raw, rule, limits)
        elif len(raw) > rule.size:
            problem = f"{key} is over the limit of {rule.size:,} bytes"
        elif len(raw) > min(_SHORT, limits.name_length, limits.uri_length):
            problem = _in_object(key, wire.fields(raw) or {}, rule.members, limits)
        else:
            continue
        if problem:
            return problem
    return None


def _in_answers(params: wire.Fields) -> str | None:
    """A stateless client's answers lie deeper than results do, and have the same limit."""
    answers = wire.fields(params.get("inputResponses")) or {}
    if any(bounds.wider_than(answer, _MOST_MEMBERS) for answer in answers.values()):
        return f"inputResponses has an answer with more than {_MOST_MEMBERS} fields"
    return None


def _too_long(name: str, value: object, setting: _Setting, limits: Limits) -> str | None:
    limit = getattr(limits, setting)
    if not isinstance(value, str | Raw) or len(value) <= limit:
        return None
    text = wire.text(value) if len(value) <= _ESCAPED * limit + 2 else None
    if text is not None and len(text) <= limit:
        return None
    return f"{name} is over the limit of {limit:,} characters (limits.{setting})"


def client_name(info: Any) -> str:
    """The application's name in a `clientInfo`, short enough to travel in a session's id."""
    return excerpt(wire.text((wire.fields(info) or {}).get("name")) or "", _CLIENT_NAME)
