"""From a file to a checked config."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from gateway.config.clients import dialects, roster
from gateway.config.clients.entry import Entry
from gateway.config.clients.own_entry import is_this_gateway
from gateway.config.errors import ConfigError, Invalid, Skip
from gateway.config.model import Config, Listen, Server
from gateway.config.problems import problems
from gateway.config.reading import formats
from gateway.config.reading.variables import Unset, Variables
from gateway.config.secrets import variable_could_be_secret
from gateway.config.sections.base import FromFile

T = TypeVar("T")

ITSELF = "it is this gateway itself"
MOST_FAULTS = 20
# A file in one of these folders speaks of the project around it.
_CLIENT_FOLDERS = (".vscode", ".cursor", ".gemini", ".codex", ".roo")


def load(path: Path, *, host: str | None = None, port: int | None = None) -> Config:
    """Read and check a config file. `host` and `port` override those under `listen`."""
    faults: list[Invalid] = []
    try:
        if config := _Reading(Path(os.path.abspath(path)), faults).config(host, port):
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
        self._path = path
        self._faults = faults
        self._data = formats.read(path)
        in_client_folder = path.parent.name in _CLIENT_FOLDERS
        self._folder = path.parent.parent if in_client_folder else path.parent
        self._context = FromFile(self._folder)
        # A client's settings in the home folder serve whichever project is open.
        personal = self._folder == Path(os.path.expanduser("~"))
        workspace = Path.cwd() if personal else self._folder
        self._variables = Variables(workspace, self._inputs())
        of_project = (in_client_folder or path.name == ".mcp.json") and not personal
        self._default_cwd = str(workspace) if of_project else None

    def config(self, host: str | None, port: int | None) -> Config | None:
        for key, value in self._data.items():
            self._attempt(dialects.check_top_key, key, value)
        found = roster.find(self._data, self._variables)
        settings = self._settings(host, port)
        listen = self._attempt(self._listen, settings.get("listen") or {})
        servers, skipped, prefixes, secrets = {}, {}, {}, set()
        for name, entry in found.entries.items():
            try:
                if server := self._attempt(self._server, name, found):
                    if listen and is_this_gateway(server, listen, self._path):
                        raise Skip(ITSELF)
                    servers[name] = server
            except Skip as reason:
                skipped[name] = str(reason)
                with suppress(Unset):
                    prefixes[name] = str(
                        self._variables.expand(entry.written.get("prefix"), {}) or ""
                    )
            secrets |= {v for k, v in entry.used.items() if variable_could_be_secret(k, v)}
        if list(skipped.values()).count(ITSELF) == len(found.entries):
            raise Invalid("has no servers but this gateway itself; add those that it should serve")
        settings |= {"mcpServers": servers, "skipped": skipped, "secrets": secrets}
        settings["skipped_prefixes"] = prefixes
        if listen is None:
            del settings["listen"]
        try:
            config = Config.model_validate(settings, context=self._context)
        except ValidationError as error:
            for fault in problems(error):
                if fault.at[:1] == ("mcpServers",) and fault.at[1] in found.entries:
                    fault = Invalid(fault.message, *found.entries[fault.at[1]].at, *fault.at[2:])
                self._faults.append(fault)
            return None
        _check_auth_is_meant(config)
        return None if self._faults else config

    def _attempt(self, step: Callable[..., T], *arguments: Any) -> T | None:
        try:
            return step(*arguments)
        except Invalid as fault:
            self._faults.append(fault)
            return None

    def _inputs(self) -> object:
        nested = self._data.get("mcp")
        return self._data.get("inputs") or (isinstance(nested, dict) and nested.get("inputs"))

    def _settings(self, host: str | None, port: int | None) -> dict[str, Any]:
        """The gateway's own top-level settings, but for the servers."""
        own = {k: v for k, v in self._data.items() if k in Config.names() and k != "mcpServers"}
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

    def _server(self, name: str, found: roster.Roster) -> Server | None:
        entry = found.entries[name]
        try:
            for key, value in entry.written.items():
                dialects.check_entry_key(key, value)
            found.admit(name)
            if self._default_cwd and entry.written.get("command"):
                entry.written.setdefault("cwd", self._default_cwd)
            own = entry.translate(self._variables, self._folder)
            server = Server.model_validate(own, context=self._context)
        except Unset as unset:
            raise Skip(unset.message) from None
        except Invalid as fault:
            raise fault.under(*entry.at) from None
        except ValidationError as error:
            self._faults += (_as_written(fault, entry) for fault in problems(error))
            return None
        hidden = (*server.exclude_tools, *found.excluded_tools)
        return server.model_copy(update={"exclude_tools": hidden})


def _as_written(fault: Invalid, entry: Entry) -> Invalid:
    keys = (entry.spelled.get(str(key), key) for key in fault.at[:1])
    return Invalid(fault.message, *entry.at, *keys, *fault.at[1:])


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
