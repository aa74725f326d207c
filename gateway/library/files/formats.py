"""The kinds of prompt file, and how the bytes of each become a document."""

import re
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from gateway.library.files import front_matter, placeholders
from gateway.library.files.front_matter import HINT, FrontMatter
from gateway.library.files.template import Template
from gateway.library.problems import FileError, Level

_SUMMARY = 200
_FENCED = re.compile(r"(`{3,})prompt\n(?P<text>.*\n)\1\n?", re.DOTALL)
"""Copilot shows a prompt file in such a fence, and people save it as it is shown."""
_UNCLOSED = re.compile(r"""\[[^]]*|\{[^}]*|"[^"]*|'[^']*""")
_FIRST_LINE = re.compile(r"[^\W_].*")


class Format(IntEnum):
    """A kind of prompt file. Of equal copies, the one whose kind comes first here is served."""

    SKILL = 1
    COPILOT = 2
    COMMAND = 3
    OPENCODE = 4
    GEMINI = 5


@dataclass(frozen=True, slots=True)
class Document:
    """What one prompt file says."""

    template: Template
    description: str
    name: str = ""
    """The `name` field, which names a skill and is the title of any other prompt."""
    fields: dict[str, Any] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    flaws: tuple[tuple[Level, FileError], ...] = ()
    """Where the front matter is not strict YAML. The prompt is served all the same."""


_TEMPLATES: dict[Format, Callable[[FrontMatter], Template]] = {
    Format.SKILL: placeholders.dollars,
    Format.COMMAND: placeholders.dollars,
    Format.OPENCODE: lambda front: placeholders.dollars(front, first_number=1),
    Format.COPILOT: placeholders.inputs,
}


def parse(form: Format, data: bytes) -> Document:
    """Raises FileError."""
    text = _decoded(data)
    if form is Format.GEMINI:
        return _gemini(text)
    if form is Format.COPILOT and (fenced := _FENCED.fullmatch(text)):
        text = "\n" + fenced["text"]
    front = front_matter.read(text)
    if not front.body.strip():
        raise FileError("has no text for the model", text.rstrip("\n").count("\n") + 1)
    return Document(
        _TEMPLATES[form](front),
        front.text("description") or _summary(front.body),
        front.text("name").partition("\n")[0],
        front.fields,
        front.lines,
        tuple(_flaws(form, front)),
    )


def _flaws(form: Format, front: FrontMatter) -> Iterator[tuple[Level, FileError]]:
    for key, flaw in front.flaws.items():
        written = front.written.get(key, "")
        if form is Format.SKILL:
            # Claude Code's own manual writes hints that are not YAML.
            yield "warning" if key == HINT else "error", flaw
        elif "\n" in written or _UNCLOSED.fullmatch(written):
            yield "error", flaw
        elif key != HINT:
            yield "warning", flaw
    if form is Format.SKILL and front.line > 1:
        yield "error", FileError("the front matter does not start in line 1", 1)


def _decoded(data: bytes) -> str:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise FileError("is not UTF-8; save it as UTF-8", line) from None
    if "\0" in text:
        raise FileError("holds a NUL; save it as UTF-8", text.count("\n", 0, text.index("\0")) + 1)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _gemini(text: str) -> Document:
    try:
        fields = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        line = re.search(r"at line (\d+)", str(error))
        last = text.rstrip("\n").count("\n") + 1
        raise FileError(f"is not valid TOML: {error}", int(line[1]) if line else last) from None
    prompt, description = fields.get("prompt"), fields.get("description")
    if not isinstance(prompt, str) or not prompt.strip():
        raise FileError('has no text for the model; add prompt = "..."', 1)
    described = description.strip() if isinstance(description, str) else ""
    return Document(placeholders.braces(prompt), described or _summary(prompt))


def _summary(body: str) -> str:
    """Without a description, clients show the first line."""
    line = _FIRST_LINE.search(body)
    text = line[0].strip() if line else ""
    return text if len(text) <= _SUMMARY else text[: _SUMMARY - 1] + "…"
