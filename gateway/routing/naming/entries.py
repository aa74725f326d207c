"""One entry of a list: made valid for strict clients, with what a call needs to know of it."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import UNSET, Raw, UnsetType

from gateway.protocol import methods, older, skills
from gateway.protocol.encoding import bounds, headers, wire
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.methods import Kind
from gateway.routing.naming import schemas
from gateway.routing.naming.fixed_arguments import FixedArguments


class Belonging(NamedTuple):
    """What ties an entry to the rest of its skill, or to the name of its file."""

    origin: skills.PromptOrigin
    files: tuple[str, ...] = ()


class Definition(msgspec.Struct, gc=False):
    """One entry of a list, encoded, with what a call needs to know of it."""

    body: bytes
    """The entry under its own name, which is its first field."""
    name_ends: int = 0
    required: tuple[str, ...] = ()
    mirrors: headers.Mirrors = ()
    wraps_output: bool = False
    read_only: bool = False
    fixed: FixedArguments | None = None
    belonging: Belonging | None = None
    task_support: str = ""
    fingerprint: bytes = b""
    """Of the backend's own entry, if a guard may come to rely on this definition."""


class _SkillFile(msgspec.Struct):
    uri: str


class _FrontMatter(msgspec.Struct):
    name: str


class _Skill(msgspec.Struct):
    frontmatter: _FrontMatter
    resources: list[_SkillFile] | Literal["dynamic"]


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
    last_modified: str | UnsetType = UNSET


class _Execution(msgspec.Struct, rename="camel"):
    task_support: Literal["forbidden", "optional", "required"] | UnsetType = UNSET


class _Schema(msgspec.Struct):
    properties: dict[str, dict[str, Raw] | bool] = {}
    required: list[str] = []


_SHAPES: dict[str, Any] = {
    **dict.fromkeys(("name", "title", "description", "mimeType"), str),
    **dict.fromkeys(("inputSchema", "outputSchema"), _Schema),
    "arguments": list[_Argument],
    "icons": list[_Icon],
    "annotations": _Annotations,
    "execution": _Execution,
    "size": int,
    "_meta": dict[str, Raw],
}
_CHECKS = {field: msgspec.json.Decoder(shape).decode for field, shape in _SHAPES.items()}
_ESSENTIAL = ("inputSchema", "arguments")
"""Without these an entry would be used wrongly. Any other field that is malformed is left out."""
_MOMENT = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:[0-5]\d)", re.ASCII)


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


def _mended(field: str, raw: Raw) -> Raw:
    """What the Python SDK accepts and the TypeScript SDK does not, in a form that both do."""
    if field == "inputSchema" and (wire.fields(raw) is not None or wire.items(raw) == []):
        return Raw(wire.encode(schemas.for_input(wire.fields(raw) or {})))
    if field != "arguments":
        return raw
    read = msgspec.json.decode(raw, type=list[_Argument], strict=False)
    pairs = zip(wire.objects(raw), read, strict=True)
    return Raw(wire.encode([{**given, "required": each.required} for given, each in pairs]))


def _checked(field: str, entry: Fields) -> Any:
    """A field's value. The entry gets the least repair that makes it valid."""
    repairs: tuple[Callable[[str, Raw], Raw], ...] = (_pruned, _mended)
    for repair in repairs:
        try:
            return _CHECKS[field](entry[field])
        except msgspec.ValidationError:
            entry[field] = repair(field, entry[field])
    return _CHECKS[field](entry[field])


def _is_moment(text: str) -> bool:
    """The TypeScript SDK takes no other `lastModified`, and Python leaves out the time zone."""
    with suppress(ValueError):
        return bool(_MOMENT.fullmatch(text) and datetime.fromisoformat(text))
    return False


def read(kind: Kind, raw: Raw, max_depth: int) -> tuple[str, Definition]:
    """The own name and the definition. Raises ValueError, saying why, if it cannot be served."""
    data, entry = bytes(raw), wire.fields(raw) or {}
    if b"null" in data:
        entry = wire.without_nulls(entry)
    name = wire.text(entry.get(kind.name_field))
    if not name:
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
            checked[field] = _checked(field, entry)
        except msgspec.ValidationError as error:
            if field in _ESSENTIAL:
                raise ValueError(f"its {field} is malformed: {error}") from None
            del entry[field]
    modified = checked["annotations"].last_modified if "annotations" in checked else UNSET
    if modified is not UNSET and not _is_moment(modified):
        annotations = {**(wire.fields(entry["annotations"]) or {}), "lastModified": None}
        entry["annotations"] = wire.without_nulls(annotations)
    head = {kind.name_field: name}
    name_ends = len(wire.encode(head)) - 1
    if kind is methods.SKILLS:
        body = wire.encode({**head, **entry, **head})
        return Definition(body, name_ends, belonging=_skill(name, body, _origin(checked)))
    entry = {**head, "name": name, **entry, **head}
    if kind is not methods.TOOLS:
        required = tuple([each.name for each in checked.get("arguments", ()) if each.required])
        origin = _origin(checked) if kind is methods.PROMPTS and "_meta" in checked else None
        belonging = Belonging(origin) if origin and (origin.skill or origin.name) else None
        return Definition(wire.encode(entry), name_ends, required, belonging=belonging)
    schema = entry.get("inputSchema")
    mirrors = headers.mirrors(schema) if schema else ()
    if not older.is_object_schema(schema):
        entry["inputSchema"] = {**(wire.fields(schema) or {}), "type": "object"}
    if "outputSchema" in entry:
        entry["outputSchema"] = schemas.for_output(entry["outputSchema"])
        entry = wire.without_nulls(entry)
    wraps = "outputSchema" in entry and not older.is_object_schema(entry["outputSchema"])
    read_only = "annotations" in checked and checked["annotations"].read_only_hint
    support = checked["execution"].task_support or "" if "execution" in checked else ""
    body = wire.encode(entry)
    return Definition(body, name_ends, (), mirrors, wraps, read_only, task_support=support)


def _origin(checked: Fields) -> skills.PromptOrigin | None:
    try:
        return msgspec.json.decode(checked["_meta"][skills.ORIGIN], type=skills.PromptOrigin)
    except (KeyError, msgspec.ValidationError):
        return None


def _skill(uri: str, body: bytes, origin: skills.PromptOrigin | None) -> Belonging:
    if skills.root(uri) == uri or len(uri) > skills.LONGEST_URI:
        raise ValueError(f"its uri must end in /SKILL.md within {skills.LONGEST_URI} characters")
    try:
        skill = msgspec.json.decode(body, type=_Skill)
    except msgspec.ValidationError as error:
        raise ValueError(f"it is malformed: {error}") from None
    files = () if isinstance(skill.resources, str) else [each.uri for each in skill.resources]
    named = skills.PromptOrigin(origin.digest if origin else "", skill.frontmatter.name, skill=True)
    return Belonging(named, tuple(files))
