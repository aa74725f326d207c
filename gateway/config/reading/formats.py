"""From a JSON, YAML or TOML file to plain data.

A number keeps its spelling where parsing could change it (`1.10`, YAML's `0755` and `no`), since
it may be an argument for a program. The model turns text into numbers where it wants them.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from gateway.config.errors import Invalid, Location
from gateway.config.reading.table import Table

Place = tuple[str, ...]
"""The keys that lead to a value."""

_PASTED = {
    "^```": "a Markdown fence; remove it",
    "\u00a0": "a no-break space; type a plain one",
    "[\u201c\u201d]": "curly quotes; type straight ones",
}


def read(path: Path) -> dict[str, Any]:
    parse = _PARSERS.get(path.suffix.lower())
    if parse is None:
        raise Invalid("the format is told by the suffix; name the file .json, .yaml or .toml")
    text = read_text(path)
    try:
        data = parse(text) if text.strip() else None
    except Invalid as error:
        raise Invalid(error.message + _pasting_advice(text)) from None
    if not isinstance(data, dict | None):
        raise Invalid("must hold a table of settings, with the servers under `mcpServers`")
    return data or {}


def _pasting_advice(text: str) -> str:
    """What a copy from a web page or a chat brings along, and an editor hardly shows."""
    for pattern, advice in _PASTED.items():
        if found := re.search(pattern, text, re.MULTILINE):
            line = text.count("\n", 0, found.start()) + 1
            return f". Line {line} has {advice}"
    return ""


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise Invalid(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Invalid("is not UTF-8 text; save it with the encoding UTF-8") from None


def refuse_repeats(table: dict[str, Any], keys: Iterable[str], at: Location = ()) -> None:
    """Raise if one of `keys` was given twice. A client's own settings are not our concern."""
    for key in keys:
        if key in getattr(table, "repeated", ()):
            raise Invalid("is given twice, and one would be lost; merge or rename them", *at, key)


def value_at(data: Any, place: Place) -> Any:
    """The value at a place, or None. A key on the way that was given twice is a fault."""
    for depth, key in enumerate(place):
        if not isinstance(data, dict):
            return None
        refuse_repeats(data, [key], place[:depth])
        data = data.get(key)
    return data


def tables(value: object, at: Location) -> Iterator[tuple[dict[str, Any], Location]]:
    """`value` and the tables within it."""
    if isinstance(value, dict):
        yield value, at
        for key, item in value.items():
            yield from tables(item, (*at, key))


_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*[\s\S]*?\*/")
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[\]}}])")


def _json(text: str) -> Any:
    # Comments become blanks, so that `json` reports true positions. JSON5 parsers would read
    # "C:\data" as "C:data", and the compiled ones drop a repeated key without a word.
    def blank(match: re.Match[str]) -> str:
        return match[1] or re.sub(r"[^\n]", " ", match[0])

    strict = _TRAILING_COMMA.sub(blank, _COMMENT.sub(blank, text))
    try:
        return json.loads(strict, object_pairs_hook=Table, parse_float=str, parse_constant=str)
    except json.JSONDecodeError as error:
        advice = "; write each backslash twice" if "escape" in error.msg else ""
        where = f"line {error.lineno}, column {error.colno}"
        raise Invalid(f"{where}: not valid JSON: {error.msg.removesuffix(' at')}{advice}") from None


def _toml(text: str) -> Any:
    import tomllib

    try:
        return tomllib.loads(text, parse_float=str)
    except tomllib.TOMLDecodeError as error:
        advice = (
            "; put a Windows path in single quotes" if re.search("hex|Unesc", str(error)) else ""
        )
        raise Invalid(f"not valid TOML: {error}{advice}") from None


def _yaml(text: str) -> Any:
    from gateway.config.reading.yaml_text import parse

    return parse(text)


_PARSERS: dict[str, Callable[[str], Any]] = {
    ".json": _json,
    ".jsonc": _json,
    ".yaml": _yaml,
    ".yml": _yaml,
    ".toml": _toml,
}
