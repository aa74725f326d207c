"""The YAML block at the top of a Markdown file.

There are two readings. Hosts of the skills extension read strict YAML 1.2, and refuse a skill
whose block differs from its entry. Clients read their own commands leniently, and a third of the
public commands need that, mostly for `argument-hint: [a] [b]`.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from gateway.library import limits
from gateway.library.problems import FileError

HINT = "argument-hint"

_OPENING = re.compile(r"\s*+(?<![^\n])---[ \t]*\n")
_CLOSING = re.compile(r"^---[ \t]*$\n?", re.MULTILINE)
_KEY = re.compile(r"^([A-Za-z_][\w-]*+)[ \t]*+:", re.MULTILINE)
_PARSER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<whole>[-+]?[0-9]+)|(?P<based>0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|(?P<real>[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)"
)
_LONGEST_NUMBER = 200
"""The most digits in a number. Hosts hold it as a double, which ends at 308."""
_UNCLEAR_BREAK = re.compile("[\x85\u2028\u2029\ufeff]")


@dataclass(slots=True)
class FrontMatter:
    """A file's fields, and the text that follows them."""

    body: str
    line: int = 0
    """The line of the opening `---`, if there is one."""
    fields: dict[str, Any] = field(default_factory=dict)
    written: dict[str, str] = field(default_factory=dict)
    """Each field's value as it stands in the file."""
    lines: dict[str, int] = field(default_factory=dict)
    flaws: dict[str, FileError] = field(default_factory=dict)
    """Why a strict reader would refuse the block, by the field at fault or else under ""."""

    def text(self, key: str) -> str:
        """A field that is meant as text, even if YAML sees a list in `[file]` or a number."""
        value = self.fields.get(key)
        if value is None:
            return ""
        return (value if isinstance(value, str) else self.written.get(key, "")).strip()


def read(text: str) -> FrontMatter:
    """`text` has no byte-order mark, and its lines end in a line feed."""
    opening = _OPENING.match(text)
    if not opening:
        return FrontMatter(text)
    first = text.count("\n", 0, opening.end()) + 1
    closing = _CLOSING.search(text, opening.end())
    if not closing:
        if _KEY.match(text, opening.end()):
            raise FileError("the front matter has no closing `---` line", first - 1)
        return FrontMatter(text)
    block = text[opening.end() : closing.start()]
    keys = list(_KEY.finditer(block))
    if not keys and re.search(r"^[^\s#\"'{]", block, re.MULTILINE):
        return FrontMatter(text)  # Prose between two horizontal rules.
    if len(block) > limits.FRONT_MATTER_CHARACTERS:
        most = limits.FRONT_MATTER_CHARACTERS
        raise FileError(f"the front matter is longer than {most:,} characters", first)
    found = FrontMatter(text[closing.end() :].lstrip("\n"), first - 1)
    _read_block(found, block, keys, first)
    if unclear := _UNCLEAR_BREAK.search(block):
        line = first + block.count("\n", 0, unclear.start())
        found.flaws.setdefault("", FileError(f"the front matter holds {unclear[0]!a}", line))
    return found


def _read_block(found: FrontMatter, block: str, keys: list[re.Match[str]], first: int) -> None:
    chunks, line, at = {}, first, 0
    for key, end in zip(keys, [*(key.start() for key in keys[1:]), None], strict=False):
        line, at = line + block.count("\n", at, key.start()), key.start()
        chunks[key[1]] = block[at:end]
        found.written[key[1]], found.lines[key[1]] = block[key.end() : end].strip(), line
    try:
        found.fields = _mapping(block, first)
    except FileError as whole:
        for name, chunk in chunks.items():
            try:
                found.fields |= _mapping(chunk, found.lines[name])
            except FileError as error:
                found.fields[name], found.flaws[name] = _without_quotes(found.written[name]), error
        found.flaws = found.flaws or {"": whole}


def _without_quotes(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _mapping(block: str, first: int) -> dict[str, Any]:
    last = first + block.rstrip("\n").count("\n")
    events = yaml.parse(block, _PARSER)
    try:
        documents = list(_values(events, 0))
    except yaml.MarkedYAMLError as error:
        line = min(first + error.problem_mark.line, last) if error.problem_mark else first
        reason = f"the front matter is not valid YAML ({error.problem})"
        raise FileError(f"{reason}; quote the value, and indent with spaces", line) from None
    except FileError as error:
        raise FileError(f"the front matter {error}", first + (error.line or 0)) from None
    except (yaml.YAMLError, ValueError):
        reason = "the front matter holds a control character"
        raise FileError(reason, first) from None
    if not documents:
        return {}
    if len(documents) > 1 or not isinstance(documents[0], dict):
        cause = "; a no-break space follows a colon" if ":\xa0" in block else ""
        raise FileError(f"the front matter must be lines of `key: value`{cause}", first)
    return documents[0]


def _values(events: Iterator[Any], depth: int, in_mapping: bool = False) -> Iterator[Any]:
    """The members of the open collection. PyYAML's own loaders type values as YAML 1.1 does."""
    keys: set[str] = set()
    is_key = in_mapping
    for event in events:
        if isinstance(event, yaml.CollectionEndEvent):
            return
        if not isinstance(event, yaml.NodeEvent):
            continue
        line = event.start_mark.line if event.start_mark else 0
        if isinstance(event, yaml.AliasEvent) or getattr(event, "tag", None):
            raise FileError("has an alias or a tag; quote a value that starts with * or !", line)
        if not is_key:
            yield _value(event, events, depth, line)
        elif isinstance(event, yaml.ScalarEvent) and event.value not in keys:
            keys.add(event.value)
            yield event.value
        else:
            raise FileError("has a key that is repeated or is not text", line)
        is_key = in_mapping and not is_key


def _value(event: yaml.NodeEvent, events: Iterator[Any], depth: int, line: int) -> Any:
    if isinstance(event, yaml.ScalarEvent):
        return event.value if event.style else _plain(event.value, line)
    if depth >= limits.FRONT_MATTER_DEPTH:
        raise FileError(f"is nested deeper than {limits.FRONT_MATTER_DEPTH}", line)
    if isinstance(event, yaml.SequenceStartEvent):
        return list(_values(events, depth + 1))
    members = _values(events, depth + 1, in_mapping=True)
    return dict(zip(members, members, strict=True))


def _plain(text: str, line: int) -> Any:
    """An unquoted value, by the core schema of YAML 1.2: a date, or `yes`, is text."""
    number = _NUMBER.fullmatch(text)
    if not number:
        return _WORDS.get(text, text)
    if (number["whole"] or number["based"]) and len(text) <= _LONGEST_NUMBER:
        return int(text, 10 if number["whole"] else 0)
    if number["real"] and math.isfinite(float(text)):
        return float(text)
    raise FileError("has a number that JSON cannot hold; quote it", line)
