"""Arguments that the operator has set: out of the definition, and into every call."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from msgspec import Raw

from gateway.config.bare import Bare
from gateway.protocol import errors
from gateway.protocol.encoding import headers, wire
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.errors import McpError

_BRANCHES = ("allOf", "anyOf", "oneOf")
_MOST_CHARACTERS = 16_384
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,3})?")


def _spelling(name: str) -> str:
    """Equal for names that some server takes for one: Go ignores case, and aliases are common."""
    if not name.isascii():
        # One by one, since to normalize a run of marks takes time by the square of its length.
        name = "".join([unicodedata.normalize("NFKD", character) for character in name])
    return "".join(filter(str.isalnum, name.upper().casefold()))


def _spellings(names: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each of a client's names, with its spelling."""
    if sum(map(len, names)) > _MOST_CHARACTERS:
        message = f"The names of the arguments have over {_MOST_CHARACTERS:,} characters in all"
        raise errors.invalid_params(message)
    return zip(names, map(_spelling, names), strict=True)


def _without(holder: Fields, key: str) -> Fields:
    return {name: holder[name] for name, spelled in _spellings(holder) if spelled != key}


class FixedArguments:
    """The fixed arguments of one tool or prompt."""

    def __init__(
        self,
        values: Fields,
        declared: Iterable[str],
        mirrors: headers.Mirrors = (),
        misfits: Iterable[str] = (),
    ) -> None:
        self.values = {name: Raw(wire.encode(value)) for name, value in values.items()}
        self.mirrors = mirrors
        """The upstream's wish for headers, which may be about a fixed argument."""
        declared = set(declared)
        self.undeclared = tuple(name for name in values if name not in declared)
        self.misfits = sorted(misfits)
        """Those that hold text where the schema takes none."""
        self._spellings = set(map(_spelling, values))
        # `-i` beside a fixed `i` is another argument, but not `repo` beside a mistyped `Repo`.
        mistyped = set(map(_spelling, self.undeclared))
        self._free = {name for name in declared - set(values) if _spelling(name) not in mistyped}

    def refusal(self, names: Collection[str]) -> McpError | None:
        for name, spelled in _spellings(names):
            if name not in self._free and spelled in self._spellings:
                message = f"The argument {errors.quoted(name)} is set by the gateway; leave it out"
                return errors.invalid_params(message)
        return None

    def added_to(self, holder: Fields) -> Fields:
        """`holder` with these among its `arguments`, and with no other spelling of that key."""
        given = wire.arguments(holder.get("arguments")) or {}
        others = _without(holder, "arguments")
        return {**others, "arguments": Raw(wire.encode({**given, **self.values}))}

    def completing(self, params: Fields) -> Fields:
        """A completion's params, in which these stand as arguments that are filled in already."""
        asked = wire.text((wire.fields(params["argument"]) or {})["name"]) or ""
        context = wire.fields(params.get("context")) or {}
        if error := self.refusal([asked, *(wire.arguments(context.get("arguments")) or ())]):
            raise error
        others = _without(params, "context")
        return {**others, "context": Raw(wire.encode(self.added_to(context)))}


def of_prompt(entry: Fields, values: Mapping[str, Any]) -> FixedArguments:
    """Takes the arguments out of `entry`. A prompt's values are all text."""
    listed = [(each["name"], each) for each in entry.get("arguments", ())]
    if listed:
        entry["arguments"] = [each for name, each in listed if name not in values]
    texts = {
        name: str(value) if isinstance(value, str) else wire.encode(_untyped(value)).decode()
        for name, value in values.items()
    }
    return FixedArguments(texts, (name for name, _ in listed))


def of_tool(entry: Fields, values: Mapping[str, Any], mirrors: headers.Mirrors) -> FixedArguments:
    """Takes the arguments out of `entry`."""
    schema = entry["inputSchema"]
    parts = list(_parts(schema, schema))
    declared = {name for part in parts for name in _properties(part)}
    misfits = set[str]()
    typed = {
        name: _typed(value, [_member(p, name) for p in parts], schema, partial(misfits.add, name))
        for name, value in values.items()
    }
    for part in parts:
        for name in values:
            _properties(part).pop(name, None)
        if isinstance(required := part.get("required"), list):
            part["required"] = [n for n in required if not (isinstance(n, str) and n in values)]
    return FixedArguments(typed, declared, mirrors, misfits)


def _properties(schema: Fields) -> Fields:
    found = schema.get("properties")
    return found if isinstance(found, dict) else {}


def _parts(schema: Any, root: Fields) -> Iterator[Fields]:
    """A schema, and those that describe the same value through a branch or a local `$ref`."""
    waiting, seen = [schema], set[int]()
    while waiting:
        part = waiting.pop()
        if not isinstance(part, dict) or id(part) in seen:
            continue
        seen.add(id(part))
        yield part
        for branches in map(part.get, _BRANCHES):
            waiting += branches if isinstance(branches, list) else ()
        if isinstance(reference := part.get("$ref"), str) and reference.startswith("#/"):
            target: Any = root
            for step in reference.split("/")[1:]:
                target = target.get(step) if isinstance(target, dict) else None
            waiting.append(target)


def _typed(value: Any, schemas: list[Any], root: Fields, misfit: Callable[[], object]) -> Any:
    """A config's YAML and its variables give only text, so the schema says what is a number."""
    parts = [part for schema in schemas for part in _parts(schema, root)]
    if isinstance(value, dict):
        return {
            name: _typed(member, [_member(part, name) for part in parts], root, misfit)
            for name, member in value.items()
        }
    if isinstance(value, list):
        items = [part.get("items") for part in parts]
        return [_typed(member, items, root, misfit) for member in value]
    if not isinstance(value, str):
        return value
    text, types = str(value), [each for part in parts for each in _listed(part.get("type"))]
    if any(text in (part.get("const"), *_listed(part.get("enum"))) for part in parts):
        return text
    may_be_text = not types or "string" in types
    if may_be_text and not isinstance(value, Bare):
        return text
    if (not types or "integer" in types or "number" in types) and _NUMBER.fullmatch(text):
        return Raw(text.encode())
    if (not types or "boolean" in types) and text.lower() in _TRUTHS:
        return _TRUTHS[text.lower()]
    if not may_be_text:
        misfit()
    return text


def _untyped(value: Any) -> Any:
    return _typed(value, [], {}, lambda: None)


def _member(schema: Fields, name: str) -> Any:
    return _properties(schema).get(name, schema.get("additionalProperties"))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
