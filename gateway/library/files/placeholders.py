"""Each client's placeholders, and the arguments that front matter declares."""

import re
from typing import Any

from gateway.library import limits
from gateway.library.files.front_matter import HINT, FrontMatter
from gateway.library.files.template import FREE_TEXT, Argument, Part, Slot, Template, split
from gateway.library.problems import FileError

_NAME = r"[^\W\d][\w-]{0,63}"
_ARGUMENT_KEYS = ("name", "description", "required", "default", "choices")
_INPUT = re.compile(r"\$\{input:([\w-]{1,64})(?:([:|])([^}\n]{0,1000}))?\}")
_GEMINI = re.compile(r"\{\{args\}\}")
_HINTED = re.compile(r"\[[^\[\]]*\]|<[^<>]*>|[^\s|]+")


def dollars(front: FrontMatter, first_number: int = 0) -> Template:
    """`$ARGUMENTS`, `$name` and `$N`, as Claude Code and opencode write them.

    Prices and shell scripts hold `$1` too. It is a placeholder only in a file that says that it
    takes arguments, or in one of opencode's, which has no way to say so.
    """
    declared, hint = _declared(front), front.text(HINT)
    names = [argument.name for argument in declared if argument.name != FREE_TEXT]
    expected = 10 if first_number else max(len(_HINTED.findall(hint)), len(names))
    tokens = [r"ARGUMENTS(?:\[(?P<index>[0-9]{1,2})\]|\b)"]
    if names:
        longest_first = sorted(names, key=len, reverse=True)
        tokens.append(rf"(?P<name>{'|'.join(map(re.escape, longest_first))})\b")
    if expected:
        tokens.append(rf"(?P<number>[{first_number}-9])(?!\w|[.,][0-9])")

    def part_for(match: re.Match[str]) -> Part:
        found = match.groupdict()
        if found["escape"]:
            return match[0][1:]
        if found.get("name"):
            return Slot(found["name"])
        if not (found["index"] or found.get("number")):
            return Slot()
        position = int(found["index"] or int(found["number"]) - first_number)
        if position < len(names):
            return Slot(names[position])
        meant = found["index"] or position < expected
        return Slot(word=position - len(names), absent="" if meant else match[0])

    pattern = re.compile(rf"(?P<escape>(?<!\\)\\)?\$(?:{'|'.join(tokens)})")
    parts = split(front.body, pattern, part_for) if "$" in front.body else (front.body,)
    return _template(parts, declared, hint)


def inputs(front: FrontMatter) -> Template:
    """Copilot's `${input:name}` and `${input:name:hint}`, and also `${input:name|default}`."""
    declared = {argument.name: argument for argument in _declared(front)}
    found: dict[str, Argument] = {}

    def part_for(match: re.Match[str]) -> Part:
        name, mark, text = match.groups("")
        earlier = found.get(name, Argument(name))
        default = earlier.default or (text if mark == "|" else "")
        description = earlier.description or (text if mark == ":" else "")
        found[name] = Argument(name, description, not default and name != FREE_TEXT, default)
        return Slot(name)

    parts = split(front.body, _INPUT, part_for)
    others = [argument for name, argument in found.items() if name not in declared]
    return _template(parts, [*declared.values(), *others], front.text(HINT))


def braces(text: str) -> Template:
    """Gemini CLI's `{{args}}`."""
    return _template(split(text, _GEMINI, lambda _: Slot()), [], "")


def _template(parts: tuple[Part, ...], arguments: list[Argument], hint: str) -> Template:
    if len(arguments) > limits.ARGUMENTS:
        raise FileError(f"has more than {limits.ARGUMENTS} arguments")
    free = next((each for each in arguments if each.name == FREE_TEXT), Argument(FREE_TEXT, hint))
    return Template(parts, (*(each for each in arguments if each is not free), free))


def _declared(front: FrontMatter) -> list[Argument]:
    written, line = front.fields.get("arguments"), front.lines.get("arguments")
    if "arguments" in front.flaws:
        raise front.flaws["arguments"]
    if written is None:
        return []
    if isinstance(written, str):
        written = written.replace(",", " ").split()
    if not isinstance(written, list):
        raise FileError("`arguments` must be a list of names, or of tables with a `name`", line)
    try:
        declared = [_argument(item) for item in written]
    except ValueError as error:
        raise FileError(f"in `arguments`, {error}", line) from None
    if len({argument.name for argument in declared}) < len(declared):
        raise FileError("in `arguments`, a name is repeated", line)
    return declared


def _argument(item: Any) -> Argument:
    table = item if isinstance(item, dict) else {"name": item}
    name, choices = table.get("name"), table.get("choices") or []
    if not isinstance(name, str) or not re.fullmatch(_NAME, name):
        raise ValueError("each needs a name of letters, digits, `_` and `-`, with a letter first")
    if unknown := table.keys() - set(_ARGUMENT_KEYS):
        raise ValueError(f"{name} has `{min(unknown)}`; use {', '.join(_ARGUMENT_KEYS)}")
    required = table.get("required") or False
    if not isinstance(required, bool):
        raise ValueError(f"`required` of {name} must be true or false")
    if not isinstance(choices, list):
        raise ValueError(f"`choices` of {name} must be a list")
    default = _text(table.get("default"), name)
    return Argument(
        name,
        _text(table.get("description"), name),
        required and not default,
        default,
        tuple(_text(choice, name) for choice in choices),
    )


def _text(value: Any, name: str) -> str:
    if isinstance(value, list | dict | float):
        # 3.10 has become 3.1 by now.
        raise ValueError(f"{name} has a list, a table or a fraction in place of text; quote it")
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
