"""A prompt's text as literal parts and slots, whichever client's syntax it was written in."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice

import msgspec

from gateway.library import limits
from gateway.protocol.errors import quoted

FREE_TEXT = "arguments"
"""The argument that every prompt has, for whatever a person types after its name."""

_WORD = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")
_WORDS = 101
"""A slot can name one of the first hundred words. One more shows that some are left over."""


class Argument(msgspec.Struct, frozen=True, omit_defaults=True):
    """One value that a prompt takes."""

    name: str
    description: str = ""
    required: bool = False
    default: str = ""
    choices: tuple[str, ...] = ()


class Slot(msgspec.Struct, frozen=True, omit_defaults=True):
    """The place of an argument, or of one word of the free text."""

    name: str = FREE_TEXT
    word: int | None = None
    absent: str = ""
    """What stands here if the free text has no such word."""


Part = str | Slot


class Template(msgspec.Struct, frozen=True):
    """A text with slots. The free text is the last of its arguments."""

    parts: tuple[Part, ...]
    arguments: tuple[Argument, ...]

    @property
    def slots(self) -> list[Slot]:
        return [part for part in self.parts if isinstance(part, Slot)]

    def filled(self, given: Mapping[str, str]) -> "Template":
        """The template that is left once these arguments have their values. Raises ValueError."""
        fixed = {each.name: given[each.name] for each in self.arguments if given.get(each.name)}
        if not fixed:
            return self
        placed = {slot.name for slot in self.slots if slot.word is None}
        parts = [
            fixed.get(part.name, part) if isinstance(part, Slot) and part.word is None else part
            for part in self.parts
        ]
        parts += [f"\n\n{name}: {value}" for name, value in fixed.items() if name not in placed]
        _check_length(parts)
        rest = (each for each in self.arguments if each.name not in fixed)
        return Template(tuple(parts), tuple(rest))

    def render(self, given: Mapping[str, str]) -> str:
        """Values are inserted once, and one without a place is appended. Raises ValueError."""
        values = {each.name: given.get(each.name) or each.default for each in self.arguments}
        if unknown := next((name for name in given if name not in values and given[name]), None):
            raise ValueError(f"Unknown argument {quoted(unknown)}; use {', '.join(values)}")
        words: list[str] | None = None
        placed: set[str | int] = set()
        pieces = []
        for part in self.parts:
            if isinstance(part, str):
                pieces.append(part)
            elif part.word is None:
                pieces.append(values[part.name])
                placed.add(part.name)
            else:
                words = _words(values[FREE_TEXT]) if words is None else words
                pieces.append(words[part.word] if part.word < len(words) else part.absent)
                placed.add(part.word)
        if words is not None and placed.issuperset(range(len(words))):
            placed.add(FREE_TEXT)
        _check_length(pieces)
        text = "".join(pieces)
        rest = [
            value if name == FREE_TEXT else f"{name}: {value}"
            for name, value in values.items()
            if value and name not in placed
        ]
        return "\n\n".join([text.rstrip("\n"), *rest]) if rest else text


def _check_length(parts: Iterable[Part]) -> None:
    most = limits.RENDERED_CHARACTERS
    if sum(len(part) for part in parts if isinstance(part, str)) > most:
        raise ValueError(f"The prompt would be longer than {most:,} characters")


def _words(text: str) -> list[str]:
    """Quotes group words, as in a shell, but a lone apostrophe is just a letter."""
    return ["".join(found.groups("")) for found in islice(_WORD.finditer(text), _WORDS)]


def split(
    text: str, pattern: re.Pattern[str], part_for: Callable[[re.Match[str]], Part]
) -> tuple[Part, ...]:
    """`text` with each match of `pattern` replaced by a slot, or by other text."""

    def parts() -> Iterator[Part]:
        at = 0
        for match in pattern.finditer(text):
            yield text[at : match.start()]
            yield part_for(match)
            at = match.end()
        yield text[at:]

    return tuple(part for part in parts() if part != "")
