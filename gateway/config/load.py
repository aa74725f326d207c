"""From a file to a checked config."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from gateway.config.clients import credentials, keys, origin, roster
from gateway.config.clients.dialects import DIALECTS
from gateway.config.clients.own_entry import is_this_gateway
from gateway.config.clients.servers import Servers
from gateway.config.errors import (
    ConfigError,
    ConfigWarning,
    Invalid,
    Location,
    Skip,
    SkipKind,
    dotted,
    without_value,
)
from gateway.config.model import Config, Listen
from gateway.config.problems import problems
from gateway.config.reading import formats
from gateway.config.reading.variables import Unset, Variables
from gateway.config.secrets import variable_could_be_secret
from gateway.config.sections.base import FromFile
from gateway.config.spelling import nearest

MOST_FAULTS = 20


def load(
    path: Path, *, host: str | None = None, port: int | None = None, listening: bool = True
) -> Config:
    """Read and check a config file. `host` and `port` override those under `listen`.

    For a gateway that is not `listening`, no URL is its own.
    """
    faults: list[Invalid] = []
    try:
        reading = _Reading(Path(os.path.abspath(path)), faults)
        if config := reading.config(host, port, listening):
            return config
    except Invalid as fault:
        faults.append(fault)
    except RecursionError:
        faults.append(Invalid("is nested too deeply to be a config"))
    lines = [f"{path}: {fault}" for fault in faults[:MOST_FAULTS]]
    if len(faults) > MOST_FAULTS:
        lines.append(f"{path}: and {len(faults) - MOST_FAULTS} more")
    # Raised out here, so that no traceback leads back to an error that holds the file's text.
    raise ConfigError("\n".join(lines))


class _Reading:
    """One pass over a file. It goes on after a fault where it can, to report several at once."""

    def __init__(self, path: Path, faults: list[Invalid]) -> None:
        self._faults = faults
        self._data = data = formats.read(path)
        self._origin = origin.origin_of(path, data)
        self._context = FromFile(self._origin.folder)
        inputs = data.get("inputs") or formats.value_at(data, ("mcp", "inputs"))
        self._variables = Variables(path.parent, self._origin.workspace, inputs)
        self._companions = origin.companions(self._origin)
        self._documents = origin.documents(self._origin, data, self._companions)
        restrictions = self._origin.dialect.restrictions
        if more := [path for one in restrictions for path in one.more_files(self._documents)]:
            self._companions += more
            self._documents = origin.documents(self._origin, data, self._companions)
        self._env_files = origin.env_files(self._origin, self._documents)
        self._companions += self._env_files
        self._file = next(document for document in self._documents if document.is_config)
        self._entries = roster.find(self._file, self._origin.in_place)

    def config(self, host: str | None, port: int | None, listening: bool) -> Config | None:
        unknown = list(self._unknown_keys())
        if not self._entries:
            raise Invalid(
                "has no servers; add one under `mcpServers`, with a `url` or a `command`"
                + (", or run in a folder that `projects` gives some" * ("projects" in self._data))
            )
        settings = self._settings(host, port)
        listen = self._listen(settings.get("listen") or {})
        if listen is None:
            del settings["listen"]
        servers = self._servers(listen if listening else None)
        warnings = (*map(_ignored, (*unknown, *servers.unknown_keys)), *self._unknown_servers())
        warnings += tuple(_repeated(at) for one in self._entries.values() for at in one.repeats)
        settings |= self._learned(servers) | {"warnings": warnings}
        try:
            config = Config.model_validate(settings, context=self._context)
        except ValidationError as error:
            self._faults += map(self._as_written, problems(error))
            return None
        _check_auth_is_meant(config)
        return None if self._faults else config

    def _unknown_keys(self) -> Iterator[Location]:
        """Those at the top of the file and under `mcp`."""
        servers = [entry.at for entry in self._entries.values()]
        for key, value in self._data.items():
            if (key,) not in servers and not self._knows(
                (), keys.knows_top_key, key, value, self._origin
            ):
                yield (key,)
        for key in self._file.table("mcp"):
            if ("mcp", key) not in servers and not self._knows(("mcp",), keys.knows_mcp_key, key):
                yield ("mcp", key)

    def _knows(self, at: Location, check: Callable[..., bool], *arguments: Any) -> bool:
        try:
            return check(*arguments)
        except Invalid as fault:
            self._faults.append(fault.under(*at))
            return True

    def _unknown_servers(self) -> Iterator[ConfigWarning]:
        """The names in a client's lists of servers that no entry has."""
        known = {name.casefold() for name in self._entries}
        for restriction in (one for dialect in DIALECTS for one in dialect.restrictions):
            for where, name in restriction.named_servers(self._file):
                if name.casefold() not in known:
                    message = f"{name!r} is not a server in this file"
                    yield ConfigWarning(where, message, nearest(name, self._entries))

    def _settings(self, host: str | None, port: int | None) -> dict[str, Any]:
        """The gateway's own top-level settings, but for the servers."""
        servers = [entry.at for entry in self._entries.values()]
        own = {
            k: v
            for k, v in self._data.items()
            if (k,) not in servers and keys.is_setting(k, v, self._origin)
        }
        formats.refuse_repeats(self._data, own)
        for table, at in formats.tables(own, ()):
            formats.refuse_repeats(table, table, at)
        given = {k: v for k, v in {"host": host, "port": port}.items() if v is not None}
        if isinstance(listen := own.get("listen"), dict | None):
            own["listen"] = (listen or {}) | given
        return dict(self._variables.expand(own, {}))

    def _listen(self, written: object) -> Listen | None:
        try:
            return Listen.model_validate(written, context=self._context)
        except ValidationError as error:
            self._faults += (fault.under("listen") for fault in problems(error))
            return None

    def _servers(self, listen: Listen | None) -> Servers:
        variables = replace(
            self._variables, syntax=self._origin.dialect.syntax, fallback=self._clients_variables()
        )
        servers = Servers(self._origin, self._documents, variables)
        for name, entry in self._entries.items():
            servers.add(name, entry)
        itself = [
            name
            for name, server in servers.served.items()
            if is_this_gateway(server, listen, self._origin.path)
        ]
        if len(itself) == len(self._entries):
            raise Invalid("has no servers but this gateway itself; add those that it should serve")
        for name in itself:
            servers.skip(name, Skip(SkipKind.ITSELF, "it is this gateway itself"))
        if self._origin.in_place:
            servers.skip_clashing_prefixes()
        if servers.refused or self._faults or not servers.served:
            self._faults += servers.faults
        return servers

    def _clients_variables(self) -> dict[str, str]:
        """Those of the client's own `.env`. Like the client, it passes over what it cannot read."""
        if self._env_files:
            with suppress(Skip):
                return credentials.read_env_file(self._env_files[-1], ".env", strict=False)
        return {}

    def _learned(self, servers: Servers) -> dict[str, Any]:
        """The servers, and the fields of `Config` that no file sets."""
        skipped = {name: servers.skipped[name] for name in self._entries if name in servers.skipped}
        prefixes = {}
        for name in skipped:
            with suppress(Unset):
                written = formats.value_at(self._entries[name].written, ("prefix",))
                prefixes[name] = str(self._variables.expand(written, {}) or "")
        used = (pair for entry in self._entries.values() for pair in entry.used.items())
        return {
            "mcpServers": servers.served,
            "skipped": {name: str(skip) for name, skip in skipped.items()},
            "skip_kinds": {name: skip.kind for name, skip in skipped.items()},
            "skipped_prefixes": prefixes,
            "secrets": {value for name, value in used if variable_could_be_secret(name, value)},
            "companions": [path for path in self._companions if path != self._origin.path],
        }

    def _as_written(self, fault: Invalid) -> Invalid:
        if fault.at[:1] == ("mcpServers",) and (entry := self._entries.get(str(fault.at[1]))):
            return Invalid(fault.message, *entry.at, *fault.at[2:])
        return fault


def _repeated(at: Location) -> ConfigWarning:
    where = dotted((*at[:-1], without_value(str(at[-1]))))
    return ConfigWarning(where, "is given twice, and only the last counts; merge or rename them")


def _ignored(at: Location) -> ConfigWarning:
    where = dotted((*at[:-1], without_value(str(at[-1]))))
    return ConfigWarning(
        where, "is ignored: it is not a setting of the gateway or of a known client"
    )


def _check_auth_is_meant(config: Config) -> None:
    auth = config.auth
    only_limits = auth.rate_limit and "keys" not in auth.model_fields_set
    if "auth" in config.model_fields_set and not (
        auth.enabled or auth.single_caller or only_limits
    ):
        raise Invalid(
            "has no keys and no `oauth`, so everyone would be let in; add a key, or remove `auth` "
            "to serve without authentication",
            "auth",
        )
