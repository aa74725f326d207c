"""What all of the clients' restrictions share."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateway.config.errors import Invalid, dotted
from gateway.config.model import ServerConfig
from gateway.config.reading.formats import Place, value_at
from gateway.config.reading.variables import Variables
from gateway.config.sections.tool_rules import ToolRule

PROJECT = "<project>"
"""In a place, the key under `projects` that Claude Code uses for the folder it works in."""


@dataclass(frozen=True)
class SettingsFile:
    """One of a client's files: the config itself, or another that the client reads with it."""

    path: Path
    data: dict[str, Any]
    variables: Variables
    project: str | None
    """What `PROJECT` stands for here."""
    is_config: bool

    def place(self, place: Place) -> Place:
        return tuple((self.project or key) if key == PROJECT else key for key in place)

    def value(self, *place: str) -> Any:
        return value_at(self.data, self.place(place))

    def table(self, *place: str) -> dict[str, Any]:
        found = self.value(*place)
        return found if isinstance(found, dict) else {}

    def names(self, *place: str) -> list[str]:
        """The list at a place. One that cannot be read is a fault, since it might restrict."""
        names = self.value(*place)
        if names is None:
            return []
        if not isinstance(names, list) or not all(isinstance(name, str | int) for name in names):
            raise self.fault("must be a list of names", *place)
        return [str(name) for name in self.variables.expand(names, {}, self.place(place))]

    def describe(self, *place: str) -> str:
        where = dotted(self.place(place))
        if self.is_config:
            return where
        return f"{where} of {self.path}" if where else str(self.path)

    def fault(self, message: str, *place: str) -> Invalid:
        return Invalid(f"{self.describe(*place)}: {message}")


Documents = Sequence[SettingsFile]
"""In the client's order: a later one overrides an earlier one."""


def last_with(documents: Documents, *place: str) -> SettingsFile | None:
    """The file whose value at this place counts."""
    return next((one for one in reversed(documents) if one.value(*place) is not None), None)


def last_value(documents: Documents, *place: str) -> Any:
    document = last_with(documents, *place)
    return document.value(*place) if document else None


class Restriction:
    """One way to keep servers or tools off. A subclass overrides the steps that it needs."""

    def more_files(self, documents: Documents) -> Iterator[Path]:
        """Other files with restrictions that these name, and the folders that hold them."""
        return iter(())

    def admit(self, documents: Documents, name: str) -> None:
        """Raise `Skip` if the server of this name is off. Its entry has not been read yet."""

    def narrow(self, documents: Documents, name: str, server: ServerConfig) -> Iterator[ToolRule]:
        """The rules on this server's tools, in rising precedence. It may also raise `Skip`."""
        return iter(())

    def named_servers(self, config: SettingsFile) -> Iterator[tuple[str, str]]:
        """Each setting with a server that it names, so that a misspelled one can be reported."""
        return iter(())


def spelled(templates: Iterable[str], server: str) -> tuple[tuple[str, str], ...]:
    """A `ToolRule`'s spellings, from templates such as `mcp__{server}__{tool}`."""
    parts = (template.partition("{tool}") for template in templates)
    return tuple((head.replace("{server}", server), tail) for head, _, tail in parts)
