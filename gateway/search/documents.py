"""What search reads of a list's entry, be it a tool, a prompt, a skill or a resource."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

from msgspec import Raw

from gateway.protocol.encoding import wire
from gateway.search import words

_MOST_CHARACTERS = 2000
"""So much of each text is read. What an entry is for stands at its start."""
_MOST_ARGUMENTS = 50
_NAME_WEIGHT = 2.0
_ARGUMENT_WEIGHT = 0.25


def _text(fields: wire.Fields, key: str) -> str:
    return (wire.text(fields.get(key)) or "")[:_MOST_CHARACTERS]


def _arguments(entry: wire.Fields) -> str:
    schema = wire.fields(entry.get("inputSchema")) or {}
    members = (wire.fields(schema.get("properties")) or {}).items()
    listed = [*members, *(("", raw) for raw in wire.items(entry.get("arguments")) or ())]
    described = ((name, wire.fields(raw) or {}) for name, raw in listed[:_MOST_ARGUMENTS])
    texts = (f"{name or _text(of, 'name')} {_text(of, 'description')}" for name, of in described)
    return " ".join(texts)[:_MOST_CHARACTERS]


@dataclass(frozen=True, slots=True)
class SearchText:
    """The texts of one entry."""

    name: str
    title: str
    description: str
    arguments: str

    @classmethod
    def of(cls, definition: Raw) -> Self:
        entry = wire.fields(definition) or {}
        about = wire.fields(entry.get("frontmatter")) or entry
        title = _text(about, "title") or _text(wire.fields(entry.get("annotations")) or {}, "title")
        address = _text(entry, "uri") or _text(entry, "uriTemplate")
        return cls(
            _text(about, "name"),
            f"{title} {address}".strip(),
            _text(about, "description"),
            _arguments(entry),
        )

    def weights(self) -> dict[str, float]:
        """How often each term occurs, where one in the name counts most."""
        found: dict[str, float] = defaultdict(float)
        for text, weight in (
            (self.name, _NAME_WEIGHT),
            (self.title, 1),
            (self.description, 1),
            (self.arguments, _ARGUMENT_WEIGHT),
        ):
            for term in words.terms(text):
                found[term] += weight
        return found

    def summary(self) -> str:
        """The text that an embedding model is given."""
        return f"{words.spaced(self.name)}: {self.description or self.title}"
