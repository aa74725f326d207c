"""A tool's schemas, in a form that costs no client its whole list.

The TypeScript SDK 1.x checks the top of each `inputSchema`, and compiles each `outputSchema` with
Ajv, as it lists. If one fails, so does the list, with every other upstream's tools in it.
"""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any
from urllib.parse import unquote

from msgspec import Raw

from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields

_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_BOUNDS = {f"format{kind}{end}imum" for kind in ("", "Exclusive") for end in ("Min", "Max")}
_ORDERED_FORMATS = ("date", "time", "date-time")
_LONGEST_PATTERN = 2000
"""The parser's time grows with the square of a pattern's length."""


def _keywords(names: str, *types: type) -> dict[str, tuple[type, ...]]:
    return dict.fromkeys(names.split(), types)


_ONE = _keywords(
    "not if then else contains propertyNames additionalProperties additionalItems", dict, bool
)
_SEVERAL = _keywords("allOf anyOf oneOf", list) | _keywords("items", dict, bool, list)
_BY_NAME = _keywords("properties patternProperties dependencies", dict)
_VALUES = {
    **(_ONE | _SEVERAL | _BY_NAME),
    **_keywords("minimum maximum exclusiveMinimum exclusiveMaximum multipleOf", int, Decimal),
    **_keywords("minLength maxLength minItems maxItems minProperties maxProperties", int, Decimal),
    **_keywords("$ref $id pattern format", str),
    **_keywords("required enum", list),
    **_keywords("type", str, list),
    **dict.fromkeys(_BOUNDS, (str,)),
    **_keywords("uniqueItems nullable", bool),
    **_keywords("id $async"),
}
"""The types that Ajv takes as each keyword's value. It refuses the last two outright."""


def for_input(schema: Fields) -> Fields:
    """The Python SDK takes any object. What the TypeScript SDK refuses in one is left out."""
    repaired = {**schema, "type": "object"}
    if "properties" in schema:
        properties = wire.fields(schema["properties"]) or {}
        repaired["properties"] = {
            name: member if isinstance(wire.value(member), dict | bool) else {}
            for name, member in properties.items()
        }
    if "required" in schema:
        names = wire.items(schema["required"]) or ()
        repaired["required"] = [name for name in names if wire.text(name) is not None]
    return repaired


def for_output(raw: Raw) -> Raw | None:
    """None if Ajv could not compile the schema."""
    schema = wire.value(raw)
    if not isinstance(schema, dict) or not _compiles(schema):
        return None
    references = (each.get("$ref", "#") for each in _objects(schema))
    if "$id" in schema and all(not isinstance(r, str) or r.startswith("#") for r in references):
        # The SDK keeps one validator for each `$id`, whichever upstream's schema had it first.
        del schema["$id"]
        return Raw(wire.encode(schema))
    return raw


def _objects(value: Any) -> Iterator[Fields]:
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            yield value
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value


def _compiles(root: Fields) -> bool:
    """Like Ajv, this looks at a definition only if something refers to it."""
    names = [
        (mark + each[keyword].removesuffix("#"), each)
        for each in _objects(root)
        for keyword, mark in (("$id", ""), ("$anchor", "#"))
        if isinstance(each.get(keyword), str)
    ]
    named = dict(names)
    if len(named) < len(names):
        return False
    waiting: list[tuple[Any, Fields]] = [(root, root)]
    seen: set[int] = set()
    aliases: dict[int, int] = {}
    while waiting:
        schema, document = waiting.pop()
        if not isinstance(schema, dict) or id(schema) in seen:
            continue
        seen.add(id(schema))
        if not _sound(schema):
            return False
        document = document if schema.get("$id", "#").startswith("#") else schema
        waiting += ((member, document) for member in _members(schema))
        if "$ref" in schema:
            target, document = _resolved(schema["$ref"], document, named)
            if not isinstance(target, dict | bool):
                return False
            waiting.append((target, document))
            aliases[id(schema)] = id(target)
    return not _circular(aliases)


def _circular(aliases: dict[int, int]) -> bool:
    """Whether references lead back to their start with no schema in between."""
    while aliases:
        start, at = aliases.popitem()
        path = {start}
        while at in aliases:
            path.add(at)
            at = aliases.pop(at)
        if at in path:
            return True
    return False


def _sound(schema: Fields) -> bool:
    if any(type(schema[key]) not in _VALUES[key] for key in schema.keys() & _VALUES.keys()):
        return False
    if not _BOUNDS.isdisjoint(schema) and schema.get("format") not in _ORDERED_FORMATS:
        return False
    types = schema.get("type", [])
    types = types if isinstance(types, list) else [types]
    if "nullable" in schema and (not types or ("null" in types and not schema["nullable"])):
        return False
    patterns = [schema.get("pattern", ""), *schema.get("patternProperties", ())]
    return (
        all(each in _TYPES for each in types)
        and schema.get("enum") != []
        and None not in _members(schema)
        and all(map(_is_pattern, filter(None, patterns)))
    )


def _members(schema: Fields) -> list[Any]:
    members = []
    for key, given in schema.items():
        if key in _BY_NAME:
            members += given.values()
        elif key in _ONE or key in _SEVERAL:
            members += given if isinstance(given, list) else [given]
    return members


def _is_pattern(pattern: str) -> bool:
    """Whether JavaScript takes it, under the strict rules of its flag `u`."""
    import regress  # It takes a megabyte, and few schemas need it.

    try:
        return len(pattern) <= _LONGEST_PATTERN and bool(regress.Regex(pattern, "u"))
    except regress.RegressError:
        return False


def _resolved(reference: str, document: Fields, named: dict[str, Fields]) -> tuple[Any, Fields]:
    """What a reference points to, or None, and the document that holds it."""
    base, _, fragment = reference.partition("#")
    if base and base not in named:
        return None, document
    target: Any = named[base] if base else document
    document = target
    if fragment and not fragment.startswith("/"):
        return named.get(f"#{fragment}"), document
    for step in fragment.removesuffix("/").split("/")[1:]:
        step = unquote(step).replace("~1", "/").replace("~0", "~")
        if isinstance(target, list):
            held = step.isdecimal() and len(step) < 10 and int(step) < len(target)
            target = target[int(step)] if held else None
        else:
            target = target.get(step) if isinstance(target, dict) else None
    return target, document
