"""What is exported, before it takes any client's form."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gateway.library.files.template import Template


class FileContent(NamedTuple):
    """The bytes of one file."""

    data: bytes
    executable: bool = False


@dataclass(frozen=True, slots=True)
class Item:
    """One prompt or skill. All its text may come from an upstream."""

    name: str
    description: str
    template: Template
    skill: bool = False
    fields: dict[str, Any] = field(default_factory=dict)
    """Its front matter."""
    files: dict[str, FileContent] = field(default_factory=dict)
    """A skill's other files, by their paths within it."""
    trusted: bool = False
    """Whether it keeps what makes a client run commands, open files or grant tools."""
