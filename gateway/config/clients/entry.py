"""From a server's entry, as any client writes it, to the gateway's own keys."""

import io
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from gateway.config.clients.dialects import (
    CLIENT_OAUTH_KEYS,
    OAUTH_ALIASES,
    SAME_AS,
    TOOL_LISTS,
    TRANSPORT_KEYS,
    TRANSPORTS,
    UNREACHABLE_TYPES,
)
from gateway.config.errors import Invalid, Location, Skip, without_value
from gateway.config.model import Server
from gateway.config.reading.formats import read_text
from gateway.config.reading.variables import NAME, Variables
from gateway.config.sections.base import resolve
from gateway.config.spelling import plain

_FLAG = TypeAdapter(bool)


@dataclass
class Entry:
    at: Location
    """Where it stands in the file."""
    written: dict[str, Any]
    spelled: dict[str, str] = field(default_factory=dict)
    """For an own key, the client's key that it came from, so that an error names that one."""
    used: dict[str, str] = field(default_factory=dict)
    """The variables in what is handed to the server."""

    def translate(self, variables: Variables, folder: Path) -> dict[str, Any]:
        """The settings for `Server`. Raises `Skip`, `Unset` or `Invalid`."""
        self._check_switches(variables)
        own = {key: value for key, value in self.written.items() if key in Server.names()}
        self._rename(own)
        self._choose_transport(own, variables)
        self._limit_tools(own)
        self._refer_to_variables(own)
        own["oauth"] = _oauth(own.get("oauth"), variables)
        for key, value in own.items():
            handed = key in ("url", "args", "env", "headers", "oauth")
            own[key] = variables.expand(value, self.used if handed else {}, (key,))
        if own.get("command"):
            self._read_env_file(own, variables, folder)
            _locate_command(own, folder)
        return own

    def _check_switches(self, variables: Variables) -> None:
        def switch(key: str, default: bool) -> bool:
            return _flag(self.written.get(key), default, variables, key)

        if switch("disabled", False) or not (switch("enabled", True) and switch("isActive", True)):
            raise Skip("disabled in its entry")
        sandbox = self.written.get("sandbox")
        if switch("sandboxEnabled", False) or isinstance(sandbox, dict) or switch("sandbox", False):
            raise Skip("it asks for a sandbox, which the gateway does not provide")

    def _rename(self, own: dict[str, Any]) -> None:
        for theirs, ours in SAME_AS.items():
            value = self.written.get(theirs)
            if value is None:
                continue
            if isinstance(value, dict) and isinstance(own.get(ours), dict):
                value = _merge(own[ours], value, theirs)
            # Gemini CLI lets `httpUrl` win over `url`.
            elif own.get(ours) not in (None, value) and theirs != "httpUrl":
                raise Invalid(f"means the same as `{ours}`; keep one", theirs)
            own[ours], self.spelled[ours] = value, theirs

    def _choose_transport(self, own: dict[str, Any], variables: Variables) -> None:
        own.pop("transport", None)
        for key in TRANSPORT_KEYS:
            if self.written.get(key) is None:
                continue
            kind = plain(str(variables.expand(self.written[key], {}, (key,))))
            if kind in UNREACHABLE_TYPES:
                raise Skip(f"the gateway has no `{kind}` transport")
            if kind not in TRANSPORTS:
                raise Invalid("must be stdio, http or sse, or be left out to be detected", key)
            transport = TRANSPORTS[kind]
            if own.get("url") and own.get("command") and transport != "auto":
                del own["url" if transport == "stdio" else "command"]
            # Clients say `type: http` of any URL and fall back to HTTP+SSE, as detection does.
            if transport == "sse" or (key, transport) == ("transport", "http"):
                own["transport"] = transport

    def _limit_tools(self, own: dict[str, Any]) -> None:
        for theirs, ours in TOOL_LISTS.items():
            names = self.written.get(theirs)
            # Codex has a table of approval modes under `tools`, and Copilot writes ["*"] for all.
            if names is None or (theirs == "tools" and (isinstance(names, dict) or names == ["*"])):
                continue
            if not isinstance(names, list) or not all(isinstance(n, str | int) for n in names):
                raise Invalid("must be a list of tool names", theirs)
            earlier = own.get(ours)
            if isinstance(earlier, list):
                both = [name for name in earlier if name in names]
                own[ours] = both if ours == "include_tools" else earlier + names
            elif earlier is None:
                own[ours], self.spelled[ours] = names, theirs

    def _refer_to_variables(self, own: dict[str, Any]) -> None:
        """Write the other ways of naming a variable as `${NAME}`."""
        added: dict[str, dict[str, str]] = {"headers": {}, "env": {}}
        if (name := self.written.get("bearer_token_env_var")) is not None:
            added["headers"]["Authorization"] = "Bearer " + _reference(name, "bearer_token_env_var")
        for header, name in self._shaped("env_http_headers", dict, "a table").items():
            added["headers"][header] = _reference(name, "env_http_headers", without_value(header))
        for index, item in enumerate(self._shaped("env_vars", list, "a list")):
            name = item.get("name") if isinstance(item, dict) else item
            added["env"][str(name)] = _reference(name, "env_vars", index)
        for key, more in added.items():
            table = {} if own.get(key) is None else own[key]
            if isinstance(table, dict):
                table = {name: _braced(value) for name, value in table.items()}
                own[key] = more | table if key == "env" else _merge(table, more, key)
        if isinstance(own["env"], dict):
            # VS Code writes null for "not set". A name with `=` is left for the model to refuse.
            own["env"] = {k: v for k, v in own["env"].items() if v is not None or "=" in k}

    def _shaped(self, key: str, kind: type, noun: str) -> Any:
        value = self.written.get(key)
        if not isinstance(value, kind | None):
            raise Invalid(f"must be {noun} of variables' names", key)
        return value or kind()

    def _read_env_file(self, own: dict[str, Any], variables: Variables, folder: Path) -> None:
        for key in ("envFile", "env_file"):
            name = variables.expand(self.written.get(key), {}, (key,))
            if not name or not isinstance(own["env"], dict):
                continue
            if not isinstance(name, str) or "\0" in name:
                raise Invalid("must be a path", key)
            from dotenv.parser import parse_stream

            path = resolve(name, folder)
            try:
                lines = list(parse_stream(io.StringIO(read_text(path))))
            except Invalid as error:
                raise Skip(f"{key}: {path} {error}") from None
            if bad := next((line for line in lines if line.error), None):
                raise Skip(f"{key}: {path}, near line {bad.original.line}, is not NAME=value")
            found = {line.key: line.value for line in lines if line.key and line.value is not None}
            self.used.update(found)
            own["env"] = found | own["env"]


def _flag(written: object, default: bool, variables: Variables, *at: str) -> bool:
    value = variables.expand(written, {}, at)
    try:
        return default if value is None else _FLAG.validate_python(value)
    except ValidationError:
        raise Invalid("must be true or false", *at) from None


def _merge(headers: dict[str, Any], more: dict[str, Any], key: str) -> dict[str, Any]:
    for name, value in more.items():
        if headers.get(name, value) != value:
            raise Invalid("is set in two ways; keep one", key, without_value(name))
    return headers | more


def _reference(name: object, *at: str | int) -> str:
    # A token pasted here would be shown as the name of a variable that is not set.
    like_token = r"(?=.*[a-z])(?=.*\d).{20,}"
    if not isinstance(name, str) or not re.fullmatch(NAME, name) or re.fullmatch(like_token, name):
        raise Invalid("must be the name of an environment variable, not its value", *at)
    return f"${{env:{name}}}"


def _braced(value: object) -> object:
    """Gemini CLI's `$NAME`, but only as a whole value: a password may hold a `$` too."""
    bare = re.fullmatch(r"(Bearer )?(\$?)\$([A-Z_][A-Z0-9_]*)", str(value))
    if not bare:
        return value
    return (bare[1] or "") + (f"${bare[3]}" if bare[2] else f"${{{bare[3]}}}")


def _oauth(written: object, variables: Variables) -> object:
    if isinstance(written, bool):
        return {} if written else None
    if not isinstance(written, dict):
        return written
    if not _flag(written.get("enabled"), True, variables, "oauth", "enabled"):
        return None
    own = {OAUTH_ALIASES.get(k, k): v for k, v in written.items() if k not in CLIENT_OAUTH_KEYS}
    if isinstance(own.get("scopes"), str):
        own["scopes"] = own["scopes"].split()
    return own


def _locate_command(own: dict[str, Any], folder: Path) -> None:
    """A relative path to a program means what it would in a shell in `cwd`."""
    command, cwd = own["command"], own.get("cwd")
    if isinstance(command, str) and os.path.dirname(command) and "\0" not in f"{command}{cwd}":
        start = resolve(cwd, folder) if isinstance(cwd, str) else Path.cwd()
        own["command"] = str(resolve(command.strip(), start))
