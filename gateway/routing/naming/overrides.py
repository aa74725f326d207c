"""The names, descriptions and fixed arguments that the operator gives one backend's entries.

They apply as a list is read, after the filters and the lock. From there on, routing takes a new
name for the backend's own. Only access rules and the request that is sent go back to the original.
"""

from collections.abc import Mapping

from msgspec import Raw

from gateway.config.model import Override
from gateway.protocol import methods
from gateway.protocol.encoding import wire
from gateway.protocol.methods import Kind
from gateway.routing.naming import entries, fixed_arguments
from gateway.routing.naming.entries import Definition


class Overrides:
    """One backend's overrides, which concern its tools and its prompts."""

    def __init__(self, table: Mapping[str, Override]) -> None:
        self._table = table
        self._new = {own: each.name for own, each in table.items() if each.name}
        self._originals = {new: own for own, new in self._new.items()}
        self.renames = bool(self._new)
        self.fixes = any(each.arguments for each in table.values())

    def concerns(self, kind: Kind, original: str) -> bool:
        return original in self._table and not kind.by_uri

    def shown(self, kind: Kind, original: str) -> str | None:
        """An entry's name from here on, or None if another entry has been given that name."""
        if kind.by_uri:
            return original
        return self._new.get(original) or (None if original in self._originals else original)

    def original(self, kind: Kind, name: str) -> str | None:
        """The backend's name for it, or None for the old name of a renamed entry."""
        if kind.by_uri:
            return name
        return self._originals.get(name) or (None if name in self._new else name)

    def apply(self, kind: Kind, original: str, definition: Definition) -> Definition:
        override = self._table[original]
        entry = wire.fields(Raw(definition.body)) or {}
        if override.description:
            entry["description"] = override.description
        fixed = None
        if override.arguments and kind is methods.TOOLS:
            entry["inputSchema"] = wire.value(entry["inputSchema"])
            fixed = fixed_arguments.of_tool(entry, override.arguments, definition.mirrors)
        elif override.arguments:
            if "arguments" in entry:
                entry["arguments"] = wire.value(entry["arguments"])
            fixed = fixed_arguments.of_prompt(entry, override.arguments)
        encoded = wire.fields(Raw(wire.encode({**entry, "name": override.name or original}))) or {}
        changed = entries.define(kind, override.name or original, encoded)
        changed.fixed, changed.fingerprint = fixed, definition.fingerprint
        return changed
