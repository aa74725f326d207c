"""One backend's list of one kind."""

from dataclasses import dataclass, field

from gateway.protocol import tasks
from gateway.routing.naming.entries import Belonging, Definition

_ENTRY_OVERHEAD = 250


@dataclass(slots=True, eq=False, weakref_slot=True)
class Listing:
    """The entries that passed the filters and the lock. It does not change once it is cached."""

    entries: dict[str, Definition] = field(default_factory=dict)
    """By own name, in the upstream's order."""
    digest: bytes = b""
    size: int = 0
    own_names: set[str] = field(default_factory=set)
    """The names of all entries that the backend listed, hidden or not."""
    withheld: dict[str, str] = field(default_factory=dict)
    """The difference from the lock file, by own name."""
    overridden: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The own names that an override met, each with the fixed arguments that it does not have."""
    displaced: list[str] = field(default_factory=list)
    """The own names that an override has given to another entry."""
    origins: dict[str, Belonging] = field(default_factory=dict)
    """By own name, also of the entries that were left out: hiding one hides its whole skill."""
    provisional: bool = False
    """Whether an entry passed the filters only because its skill may pass them."""
    judged: bool = False
    """Whether it has been narrowed to what one caller may use."""
    placeholder: str = ""
    """If it only stands in for the real list: what the caller must do to get that."""
    task_only: bool = False
    """Whether a tool runs only as a task."""
    shortened: dict[str, str] = field(default_factory=dict)
    respelled: dict[str, str] = field(default_factory=dict)
    """The own URIs that URL parsers change, by the form in which a client then sends them."""
    unaltered: dict[bytes, tuple[str, Definition]] = field(default_factory=dict)
    """If it has replaced another list: the entries that were only checked and added, by digest.
    The next version takes them from here."""
    source: bytes = b""
    """The entries as they came, while other replicas may want them."""

    def add(self, name: str, definition: Definition) -> None:
        self.entries[name] = definition
        self.task_only |= definition.task_support == tasks.REQUIRED
        self.size += len(definition.body) + _ENTRY_OVERHEAD

    def reserved(self) -> "Listing":
        """The same names with nothing to show, so that no other upstream is listed under them."""
        return Listing(dict.fromkeys(self.entries, Definition(b"")), self.digest + b"reserved")


EMPTY = Listing()
UNDECLARED = Listing()
"""Stands for the list of a backend that lacks the capability."""
