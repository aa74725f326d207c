"""Lists and switches of the kinds that several clients have."""

from collections.abc import Iterator
from dataclasses import dataclass

from gateway.config.errors import Skip, SkipKind
from gateway.config.model import ServerConfig
from gateway.config.reading.formats import Place
from gateway.config.restrictions.base import Documents, Restriction, SettingsFile, spelled
from gateway.config.sections.tool_rules import ToolRule


@dataclass(frozen=True)
class _ServerList(Restriction):
    place: Place

    def named_servers(self, config: SettingsFile) -> Iterator[tuple[str, str]]:
        names = config.names(*self.place)
        return ((config.describe(*self.place), name) for name in names if name != "*")


class OnlyServers(_ServerList):
    """A list of the servers that may start. An empty one restricts nothing."""

    def admit(self, documents: Documents, name: str) -> None:
        for document in documents:
            if (names := document.names(*self.place)) and name not in names:
                raise Skip(SkipKind.DISABLED, f"not listed in {document.describe(*self.place)}")


@dataclass(frozen=True)
class ExceptServers(_ServerList):
    """A list of the servers that may not start."""

    only_configured: bool = True
    """False if it may also name servers that the client has from elsewhere."""

    def admit(self, documents: Documents, name: str) -> None:
        for document in documents:
            if {_folded(name), "*"} & set(map(_folded, document.names(*self.place))):
                raise Skip(SkipKind.DISABLED, f"listed in {document.describe(*self.place)}")

    def named_servers(self, config: SettingsFile) -> Iterator[tuple[str, str]]:
        return super().named_servers(config) if self.only_configured else iter(())


@dataclass(frozen=True)
class ServerSwitches(Restriction):
    """A table from servers' names to `{enabled: false}`. The last file that says so decides."""

    place: Place
    file: str = "*"

    def admit(self, documents: Documents, name: str) -> None:
        said = [
            (document, entry["enabled"])
            for document in documents
            if document.path.match(self.file)
            for key, entry in document.table(*self.place).items()
            if _folded(key) == _folded(name) and isinstance(entry, dict) and "enabled" in entry
        ]
        # The config's own switch is read with its entry.
        if said and said[-1][1] is False and not said[-1][0].is_config:
            raise Skip(SkipKind.DISABLED, f"disabled in {said[-1][0].describe()}")


@dataclass(frozen=True)
class AllServersOff(Restriction):
    """A setting whose value `off` keeps every server off."""

    place: Place
    off: object
    last_decides: bool = False
    """Whether a later file can switch them on again."""

    def admit(self, documents: Documents, name: str) -> None:
        saying = [one for one in documents if one.value(*self.place) is not None]
        for document in saying[-1:] if self.last_decides else saying:
            if document.value(*self.place) == self.off:
                raise Skip(SkipKind.DISABLED, f"disabled by {document.describe(*self.place)}")


@dataclass(frozen=True)
class DeniedTools(Restriction):
    """A list of patterns for the tools that may not be used."""

    place: Place
    spellings: tuple[str, ...]
    file: str = "*"

    def narrow(self, documents: Documents, name: str, server: ServerConfig) -> Iterator[ToolRule]:
        spellings = spelled(self.spellings, name)
        for document in documents:
            for written in document.names(*self.place) if document.path.match(self.file) else ():
                source = document.describe(*self.place)
                yield ToolRule(self.pattern(written), spellings, False, source)

    def pattern(self, written: str) -> str:
        return written


def _folded(name: str) -> str:
    return name.strip().casefold()
