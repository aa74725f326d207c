"""One entry of a list: made valid for strict clients, with what a call needs to know of it."""

import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Raw

from gateway.protocol import bounds, headers, methods, older, wire
from gateway.protocol.methods import Kind
from gateway.protocol.wire import Fields
from gateway.routing.naming.fixed_arguments import FixedArguments


class Definition(msgspec.Struct, gc=False):
    body: bytes
    """The entry under its own name, which is its first field."""
    name_ends: int = 0
    required: tuple[str, ...] = ()
    mirrors: headers.Mirrors = ()
    wraps_output: bool = False
    read_only: bool = False
    fixed: FixedArguments | None = None


class _Argument(msgspec.Struct):
    name: str
    title: str = ""
    description: str = ""
    required: bool = False


class _Icon(msgspec.Struct, rename="camel"):
    src: str
    mime_type: str = ""
    sizes: list[str] = []
    theme: Literal["light", "dark"] = "light"


class _Annotations(msgspec.Struct, rename="camel"):
    title: str = ""
    read_only_hint: bool = False
    destructive_hint: bool = False
    idempotent_hint: bool = False
    open_world_hint: bool = False
    audience: list[Literal["user", "assistant"]] = []
    priority: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0
    last_modified: str = ""


class _Schema(msgspec.Struct):
    properties: dict[str, dict[str, Raw] | bool] = {}
    required: list[str] = []


_SHAPES: dict[str, Any] = {
    **dict.fromkeys(("name", "title", "description", "mimeType"), str),
    **dict.fromkeys(("inputSchema", "outputSchema"), _Schema),
    "arguments": list[_Argument],
    "icons": list[_Icon],
    "annotations": _Annotations,
    "size": int,
    "_meta": dict[str, Raw],
}
_CHECKS = {field: msgspec.json.Decoder(shape).decode for field, shape in _SHAPES.items()}
_ESSENTIAL = ("inputSchema", "arguments")
"""Without these an entry would be used wrongly. Any other field that is malformed is left out."""
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")


def _pruned(field: str, raw: Raw) -> Raw:
    """Without null optional fields. In a schema, only the keywords that cannot be null go."""
    if (members := wire.items(raw)) is not None:
        return Raw(wire.encode([_pruned(field, member) for member in members]))
    if (entry := wire.fields(raw)) is None or field == "_meta":
        return raw
    kept = wire.without_nulls(entry)
    if _SHAPES[field] is _Schema:
        kept = {k: v for k, v in entry.items() if k in kept or k not in ("properties", "required")}
    return Raw(wire.encode(kept))


def read(kind: Kind, raw: Raw, max_depth: int) -> tuple[str, Definition]:
    """The own name and the definition. Raises ValueError, saying why, if it cannot be served."""
    data, entry = bytes(raw), wire.fields(raw) or {}
    if b"null" in data:
        entry = wire.without_nulls(entry)
    name = wire.text(entry.get(kind.name_field))
    if not name or (kind is methods.RESOURCES and not _SCHEME.match(name)):
        raise ValueError(f"an entry has no usable {kind.name_field}")
    try:
        if bounds.deeper_than(data, max_depth):
            raise ValueError(f"it is nested deeper than {max_depth} (limits.nesting)")
        return name, define(kind, name, entry)
    except ValueError as error:
        raise ValueError(f"{name[:100]!r}: {error}") from None


def define(kind: Kind, name: str, entry: Fields) -> Definition:
    checked = {}
    for field in entry.keys() & _CHECKS.keys():
        try:
            try:
                checked[field] = _CHECKS[field](entry[field])
            except msgspec.ValidationError:
                entry[field] = _pruned(field, entry[field])
                checked[field] = _CHECKS[field](entry[field])
        except msgspec.ValidationError as error:
            if field in _ESSENTIAL:
                raise ValueError(f"its {field} is malformed: {error}") from None
            del entry[field]
    head = {kind.name_field: name}
    name_ends = len(wire.encode(head)) - 1
    entry = {**head, "name": name, **entry, **head}
    if kind is not methods.TOOLS:
        required = tuple([each.name for each in checked.get("arguments", ()) if each.required])
        return Definition(wire.encode(entry), name_ends, required)
    schema = entry.get("inputSchema")
    mirrors = headers.mirrors(schema) if schema else ()
    if not older.is_object_schema(schema):
        entry["inputSchema"] = {**(wire.fields(schema) or {}), "type": "object"}
    wraps = "outputSchema" in entry and not older.is_object_schema(entry["outputSchema"])
    read_only = "annotations" in checked and checked["annotations"].read_only_hint
    return Definition(wire.encode(entry), name_ends, (), mirrors, wraps, read_only)
