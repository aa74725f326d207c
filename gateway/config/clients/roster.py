"""Finding the servers in a file, and the lists elsewhere in it that switch some off."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateway.config.clients import dialects
from gateway.config.clients.entry import Entry
from gateway.config.errors import Invalid, Location, Skip, dotted
from gateway.config.reading.formats import refuse_repeats, tables
from gateway.config.reading.variables import Variables


@dataclass
class Roster:
    entries: dict[str, Entry]
    allowed: dict[Location, list[str]]
    excluded: dict[Location, list[str]]
    excluded_tools: list[str]

    def admit(self, name: str) -> None:
        """Raise `Skip` if a list in the file keeps this server off."""
        for at, names in self.allowed.items():
            if name not in names:
                raise Skip(f"not listed in {dotted(at)}")
        for at, names in self.excluded.items():
            if name in names:
                raise Skip(f"listed in {dotted(at)}")


def find(data: dict[str, Any], variables: Variables) -> Roster:
    if isinstance(data.get("mcp"), dict):
        for key in data["mcp"]:
            try:
                dialects.check_mcp_key(key)
            except Invalid as error:
                raise error.under("mcp") from None
    entries: dict[str, Entry] = {}
    for at in (*((key,) for key in dialects.SERVER_TABLES), ("mcp", "servers")):
        for name, entry in _entries(data, at).items():
            first = entries.setdefault(name, entry)
            if first.written != entry.written:
                raise Invalid(f"is also defined at {dotted(first.at)}; keep one", *entry.at)
    excluded: list[tuple[str, ...]] = list(dialects.EXCLUDED_SERVERS)
    if project := _current_project(data.get("projects")):
        # As in Claude Code, the folder's own entry replaces a general one of the same name.
        entries |= _entries(data, ("projects", project, "mcpServers"))
        excluded.append(("projects", project, "disabledMcpServers"))
    if not entries:
        raise Invalid(
            "has no servers; add one under `mcpServers`, with a `url` or a `command`"
            + (", or run in a folder that `projects` gives some" if "projects" in data else "")
        )
    tools = _lists(data, variables, *dialects.EXCLUDED_TOOLS).values()
    return Roster(
        entries,
        _lists(data, variables, *dialects.ALLOWED_SERVERS),
        _lists(data, variables, *excluded),
        [name for names in tools for name in names],
    )


def _at(data: Any, at: tuple[str, ...]) -> Any:
    for depth, key in enumerate(at):
        if not isinstance(data, dict):
            return None
        refuse_repeats(data, [key], at[:depth])
        data = data.get(key)
    return data


def _entries(data: dict[str, Any], at: tuple[str, ...]) -> dict[str, Entry]:
    table = _at(data, at)
    if not isinstance(table, dict | None):
        raise Invalid("must be a table from each server's name to its settings", *at)
    for inner, where in tables(table, at):
        refuse_repeats(inner, inner, where)
    entries = {}
    for name, written in (table or {}).items():
        if not isinstance(written, dict):
            advice = (
                "must be a table with `url` or `command`; check that it is under a server's name"
            )
            raise Invalid(advice, *at, name)
        entries[name] = Entry((*at, name), written)
    return entries


def _lists(
    data: dict[str, Any], variables: Variables, *places: tuple[str, ...]
) -> dict[Location, list[str]]:
    found: dict[Location, list[str]] = {}
    for at in places:
        if (names := _at(data, at)) is None:
            continue
        if not isinstance(names, list) or not all(isinstance(name, str | int) for name in names):
            raise Invalid("must be a list of names", *at)
        found[at] = [str(name) for name in variables.expand(names, {}, at)]
    return found


def _current_project(projects: object) -> str | None:
    """The key for the current folder, or else for the git work tree that it is in."""
    if not isinstance(projects, dict):
        return None
    here = Path.cwd()
    root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    keys = {_canonical(key): key for key in projects if os.path.isabs(key) and "\0" not in key}
    return keys.get(_canonical(here)) or keys.get(_canonical(root))


def _canonical(path: str | Path) -> str:
    return os.path.normcase(os.path.realpath(path))
