"""From the entries of a file to the servers that are started, and the reasons for the others."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from pydantic import ValidationError

from gateway.config.clients import keys
from gateway.config.clients.dialects import DIALECTS
from gateway.config.clients.entry import ClientEntry
from gateway.config.clients.origin import Origin
from gateway.config.errors import Invalid, Location, Skip, SkipKind, quoted
from gateway.config.model import ServerConfig
from gateway.config.problems import problems
from gateway.config.reading.variables import Unset, Variables
from gateway.config.restrictions.base import Documents
from gateway.config.sections.base import FromFile
from gateway.config.sections.prefixes import prefix_from


class _FaultyEntry(Exception):
    """Faults at keys of one entry."""

    def __init__(self, *faults: Invalid) -> None:
        self.faults = faults


@dataclass
class Servers:
    """Collects the outcome of each entry. One that cannot be served does not stop the others."""

    origin: Origin
    documents: Documents
    variables: Variables

    served: dict[str, ServerConfig] = field(default_factory=dict)
    skipped: dict[str, Skip] = field(default_factory=dict)
    unknown_keys: list[Location] = field(default_factory=list)
    faults: list[Invalid] = field(default_factory=list)
    """Those of all the entries."""
    refused: bool = False
    """Whether one of them is in a setting of the gateway, and so stops the start."""

    def __post_init__(self) -> None:
        config = [document for document in self.documents if document.is_config]
        self._restrictions = [
            (restriction, self.documents if dialect is self.origin.dialect else config)
            for dialect in DIALECTS
            for restriction in dialect.restrictions
        ]

    def add(self, name: str, entry: ClientEntry) -> None:
        try:
            self.served[name] = self._server(name, entry)
        except Skip as skip:
            self.skipped[name] = skip
        except _FaultyEntry as found:
            faults = [_as_written(fault, entry) for fault in found.faults]
            self.skipped[name] = Skip(SkipKind.INVALID, "; ".join(map(str, faults)))
            self.faults += (fault.under(*entry.at) for fault in faults)
            self.refused |= any(
                keys.stops_the_start(key, entry.written, self.origin)
                for fault in faults
                for key in fault.at[:1]
            )

    def skip(self, name: str, skip: Skip) -> None:
        del self.served[name]
        self.skipped[name] = skip

    def skip_clashing_prefixes(self) -> None:
        """A client's file may name servers in ways that give one prefix. The first keeps it."""
        owners: dict[str, str] = {}
        for name, server in list(self.served.items()):
            prefix = prefix_from(name)
            if server.prefix is None and (first := owners.setdefault(prefix.lower(), name)) != name:
                reason = f"{quoted(first)} already goes by the prefix `{prefix}`; set a `prefix`"
                self.skip(name, Skip(SkipKind.INVALID, reason))

    def _server(self, name: str, entry: ClientEntry) -> ServerConfig:
        """A restriction that cannot be read is not the entry's fault, and stops the start."""
        with _blaming_the_entry():
            entry.flatten()
            unknown = [k for k, v in entry.written.items() if not keys.knows_entry_key(k, v)]
            entry.check_switches(self.variables)
        for restriction, documents in self._restrictions:
            restriction.admit(documents, name)
        with _blaming_the_entry():
            own = entry.translate(self.variables, self.origin)
            server = ServerConfig.model_validate(own, context=FromFile(self.origin.folder))
        layers = [tuple(entry.tool_rules)]
        for restriction, documents in self._restrictions:
            rules = restriction.narrow(documents, name, server)
            layers.append(tuple(rule for rule in rules if rule.may_match))
        self.unknown_keys += ((*entry.at, key) for key in unknown)
        denying = (rules for rules in layers if not all(rule.permits for rule in rules))
        return server.model_copy(update={"tool_rules": tuple(denying)})


@contextmanager
def _blaming_the_entry() -> Iterator[None]:
    try:
        yield
    except Unset as unset:
        raise Skip(SkipKind.MISSING_VALUE, unset.message) from None
    except Invalid as fault:
        raise _FaultyEntry(fault) from None
    except ValidationError as error:
        raise _FaultyEntry(*problems(error)) from None


def _as_written(fault: Invalid, entry: ClientEntry) -> Invalid:
    first = (entry.spelled.get(str(key), key) for key in fault.at[:1])
    return Invalid(fault.message, *first, *fault.at[1:])
