"""Finding the servers in a file."""

from collections.abc import Iterator
from typing import Any

from gateway.config.clients import dialects
from gateway.config.clients.entry import ClientEntry
from gateway.config.clients.keys import GATEWAYS_SETTINGS
from gateway.config.errors import Invalid, Location, dotted
from gateway.config.model import Config
from gateway.config.reading.formats import Place, refuse_repeats, tables
from gateway.config.reading.table import Table
from gateway.config.restrictions.base import PROJECT, SettingsFile

_ADDRESSES = {"url", "command"}
_ADDRESSES |= {key for key, ours in dialects.RENAMED.items() if ours in _ADDRESSES}


def find(config: SettingsFile, in_place: bool) -> dict[str, ClientEntry]:
    """Each server's entry, by its name. `in_place` says that the file is a client's own."""
    entries: dict[str, ClientEntry] = {}
    for place in dialects.TABLES:
        for name, entry in _entries(config.value(*place), place, in_place):
            first = entries.setdefault(name, entry)
            if first.written != entry.written:
                raise Invalid(f"is also defined at {dotted(first.at)}; keep one", *entry.at)
    # As in Claude Code, the folder's own entry replaces a general one of the same name.
    place = config.place(("projects", PROJECT, "mcpServers"))
    entries |= _entries(config.value(*place), place, in_place)
    for place in dialects.SHARED_TABLES:
        if place or not entries:
            entries = (
                dict(_entries(_servers_in(config, place, in_place), place, in_place)) | entries
            )
    return entries


def _servers_in(config: SettingsFile, place: Place, in_place: bool) -> dict[str, Any]:
    """What a table that has other uses holds of servers: all of it, or nothing."""
    table = config.table(*place)
    if place:
        servers = any(_has(one, {"type", "enabled", *_ADDRESSES}) for one in table.values())
        return table if servers and "servers" not in table else {}
    refuse_repeats(table, () if in_place else table)
    # A server may be called `redis`. But in a file for the gateway, `auth: {url: ...}` is a slip.
    servers_names = {
        k for k, v in table.items() if _has(v, _ADDRESSES) and (in_place or k not in Config.guards)
    }
    settings = set(Config.names()) - servers_names
    rest = {k: v for k, v in table.items() if k not in settings and not k.startswith("$")}
    return rest if all(_has(one, _ADDRESSES) for one in rest.values()) else {}


def _has(value: object, keys: set[str]) -> bool:
    return isinstance(value, dict) and not keys.isdisjoint(value)


def _entries(table: object, at: Place, in_place: bool) -> Iterator[tuple[str, ClientEntry]]:
    if isinstance(table, list) and all(isinstance(one, dict) for one in table):
        for index, written in enumerate(table):
            name = written.get("name") or written.get("uses") or f"server-{index + 1}"
            yield str(name), _entry(written, (*at, index), in_place)
    elif isinstance(table, dict):
        repeated: list[str] = []
        if in_place and isinstance(table, Table):
            repeated, table.repeated = table.repeated, []
        refuse_repeats(table, table, at)
        for name, written in table.items():
            entry = _entry(written, (*at, name), in_place)
            if name in repeated:
                entry.repeats.append(entry.at)
            yield name, entry
    elif table is not None:
        raise Invalid("must be a table from each server's name to its settings", *at)


def _entry(written: object, at: Location, in_place: bool) -> ClientEntry:
    """A client takes a key's last value, so in its own file only the gateway's settings count."""
    entry = ClientEntry(at, written)
    for table, within in tables(written, ()):
        if in_place and isinstance(table, Table):
            entry.repeats += [(*at, *within, key) for key in table.repeated]
            table.repeated = [k for k in table.repeated if (*within, k)[0] in GATEWAYS_SETTINGS]
        refuse_repeats(table, table, (*at, *within))
    return entry
