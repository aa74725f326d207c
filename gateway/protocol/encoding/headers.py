"""The HTTP headers that mirror a stateless request's body."""

import base64
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any

from msgspec import Raw

from gateway.protocol.encoding import wire
from gateway.protocol.errors import HEADER_MISMATCH, McpError

VERSION = "mcp-protocol-version"
METHOD = "mcp-method"
NAME = "mcp-name"
SESSION = "mcp-session-id"
JSON = "application/json"
EVENTS = "text/event-stream"

Mirrors = tuple[tuple[str, tuple[str, ...]], ...]
"""Each header that a tool asks for, with the path to its argument."""

_OPEN, _CLOSE = "=?base64?", "?="
HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_ANNOTATION = "x-mcp-header"
_PRIMITIVE = ("string", "integer", "boolean")
_DATA_KEYWORDS = ("const", "default", "enum", "examples")
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")


def _wrapped(text: str) -> bool:
    return text.startswith(_OPEN) and text.endswith(_CLOSE)


def encode(text: str) -> str:
    plain = text.isascii() and text.isprintable() and text.strip() == text
    if plain and not ("=" in text and _wrapped(text)):
        return text
    return _OPEN + base64.b64encode(text.encode()).decode() + _CLOSE


def decode(header: str) -> str | None:
    """The text that a header carries, or None if it is malformed."""
    header = header.strip(" \t")
    if not ("=" in header and _wrapped(header)):
        return header if header.isascii() else None
    try:
        return base64.b64decode(header[len(_OPEN) : -len(_CLOSE)], validate=True).decode()
    except ValueError:
        return None


def mismatch(name: str, sent: str | None) -> McpError:
    problem = "is missing" if sent is None else "does not match the request's body"
    return McpError(HEADER_MISMATCH, f"Header mismatch: {name} {problem}")


def _annotated(schema: Any, path: tuple[str, ...] | None) -> Iterator[tuple[Any, Any]]:
    """Each annotated schema with its path, which is None unless only `properties` lead there."""
    if isinstance(schema, list):
        for member in schema:
            yield from _annotated(member, None)
    elif isinstance(schema, dict):
        if _ANNOTATION in schema:
            yield schema, path
        for keyword, content in schema.items():
            if keyword in _NAMED_SCHEMAS and isinstance(content, dict):
                for name, member in content.items():
                    direct = path is not None and keyword == "properties"
                    yield from _annotated(member, (*(path or ()), name) if direct else None)
            elif keyword not in _DATA_KEYWORDS:
                yield from _annotated(content, None)


def mirrors(input_schema: Any) -> Mirrors:
    """Raises ValueError for an annotation that the specification forbids."""
    if _ANNOTATION.encode() not in bytes(input_schema):
        return ()
    found: dict[str, tuple[str, ...]] = {}
    for schema, path in _annotated(wire.value(input_schema), ()):
        name, types = schema[_ANNOTATION], schema.get("type")
        types = [each for each in types if each != "null"] if isinstance(types, list) else [types]
        if not isinstance(name, str) or not HEADER_NAME.fullmatch(name):
            raise ValueError(f"its {_ANNOTATION} is not a header name")
        if not path or any(each not in _PRIMITIVE for each in types):
            raise ValueError(f"its {_ANNOTATION} is not on a string, integer or boolean property")
        if found.setdefault(f"mcp-param-{name.lower()}", path) != path:
            raise ValueError(f"it uses one {_ANNOTATION} twice")
    return tuple(found.items())


def _values(wanted: Mirrors, arguments: Any) -> Iterator[tuple[str, Any]]:
    """Each header's name, and its argument if that is a primitive. An object is decoded once."""
    objects: dict[tuple[str, ...], wire.Fields] = {}
    for name, path in wanted:
        raw = arguments
        for depth, step in enumerate(path):
            if path[:depth] not in objects:
                objects[path[:depth]] = wire.arguments(raw) or {}
            raw = objects[path[:depth]].get(step)
        found = None if type(raw) is Raw and memoryview(raw)[0] in b"[{" else wire.value(raw)
        yield name, None if isinstance(found, dict | list | Raw) else found


def _spelled(argument: Any) -> str:
    return str(argument).lower() if isinstance(argument, bool) else str(argument)


def build(wanted: Mirrors, arguments: Any) -> dict[str, str]:
    values = _values(wanted, arguments)
    return {name: encode(_spelled(found)) for name, found in values if found is not None}


def _agrees(header: str, argument: Any) -> bool:
    carried = decode(header)
    if carried is None or argument is None:
        return False
    if type(argument) not in (int, Decimal):
        return carried == _spelled(argument)
    try:
        return bool(Decimal(carried) == argument)
    except InvalidOperation:
        return False


def check(wanted: Mirrors, arguments: Any, sent: Mapping[str, str]) -> McpError | None:
    for name, argument in _values(wanted, arguments):
        header = sent.get(name)
        if not (argument is None if header is None else _agrees(header, argument)):
            return mismatch(name.title(), header)
    return None
