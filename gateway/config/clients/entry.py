"""From a server's entry, as any client writes it, to the gateway's own keys."""

import os
import re
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from gateway.config.clients import credentials, dialects
from gateway.config.clients.origin import Origin
from gateway.config.errors import Invalid, Location, Skip, SkipKind, dotted, without_value
from gateway.config.model import ServerConfig
from gateway.config.reading.variables import Syntax, Variables
from gateway.config.sections.base import located_command, resolve
from gateway.config.sections.tool_rules import ToolRule
from gateway.config.spelling import plain

_SWITCHES = ("disabled", "enabled", "isActive", "sandboxEnabled", "sandbox")
_ENV_FILES = ("envFile", "env_file")
_TYPE_KEYS = ("type", "transportType", "transport")
KEYS = (*_SWITCHES, *_ENV_FILES, *_TYPE_KEYS, *credentials.KEYS)
"""The keys that have code of their own here, rather than a row in `dialects.py`."""

_TRANSPORTS = {
    "auto": "auto",
    **dict.fromkeys(("stdio", "local"), "stdio"),
    **dict.fromkeys(("http", "streamablehttp", "streamable", "remote"), "http"),
    "sse": "sse",
}
_UNREACHABLE = ("ws", "wss", "websocket", "unix", "pipe")
"""Values of `type`, and schemes of a URL."""
_HANDED = ("url", "args", "env", "headers", "oauth")
_MAY_BE_EMPTY = ("url", "command", "args", "env", "headers", "cwd")
_FLAG = TypeAdapter(bool)


@dataclass
class ClientEntry:
    """One server's entry in a file, and what is learned while it is translated."""

    at: Location
    """Where it stands in the file."""
    written: Any
    spelled: dict[str, str] = field(default_factory=dict)
    """For an own key, the client's key that it came from, so that an error names that one."""
    used: dict[str, str] = field(default_factory=dict)
    """The variables in what is handed to the server."""
    tool_rules: list[ToolRule] = field(default_factory=list)
    """Patterns from its list of tools to hide, where `exclude_tools` takes only names."""
    repeats: list[Location] = field(default_factory=list)
    """Where its name or one of its keys is given twice, so that only the last counts."""

    def flatten(self) -> None:
        """Lift the keys that a client nests, and drop those that it leaves empty."""
        if not isinstance(self.written, dict):
            raise Invalid(
                "must be a table with `url` or `command`; check that it is under a server's name"
            )
        written = dict(self.written)
        for key, renamed in dialects.NESTED.items():
            if isinstance(written.get(key), dict):
                written |= {renamed.get(k, k): v for k, v in written.pop(key).items()}
        if isinstance(words := written.get("command"), list) and words and not written.get("args"):
            written["command"], *written["args"] = words
        self.written = {
            key: value
            for key, value in written.items()
            if dialects.RENAMED.get(key, key) not in _MAY_BE_EMPTY or value not in ("", [], {})
        }

    def check_switches(self, variables: Variables) -> None:
        """Raise `Skip` if the entry says that it is off."""

        def switch(key: str, default: bool) -> bool:
            return _flag(self.written.get(key), default, variables, key)

        if switch("disabled", False) or not (switch("enabled", True) and switch("isActive", True)):
            raise Skip(SkipKind.DISABLED, "disabled in its entry")
        sandbox = self.written.get("sandbox")
        if switch("sandboxEnabled", False) or isinstance(sandbox, dict) or switch("sandbox", False):
            reason = "it asks for a sandbox, which the gateway does not provide"
            raise Skip(SkipKind.UNSUPPORTED, reason)

    def translate(self, variables: Variables, origin: Origin) -> dict[str, Any]:
        """The settings for `ServerConfig`. Raises `Skip`, `Unset` or `Invalid`."""
        own = {key: value for key, value in self.written.items() if key in ServerConfig.names()}
        self._rename(own)
        self._choose_transport(own, variables)
        self._check_support(own)
        self._limit_tools(own)
        self._add_credentials(own, variables)
        self._fill_in(own, variables, origin)
        if (scheme := str(own.get("url")).partition("://")[0].lower()) in _UNREACHABLE:
            raise _no_transport(scheme)
        if own.get("command"):
            self._read_env_files(own, variables, origin)
            _prepare_program(own, origin)
        return own

    def _rename(self, own: dict[str, Any]) -> None:
        for theirs, ours in dialects.RENAMED.items():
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
        for key in _TYPE_KEYS:
            if self.written.get(key) is None:
                continue
            kind = plain(str(variables.expand(self.written[key], {}, (key,))))
            if kind in dialects.BUILT_IN_TYPES:
                raise Skip(SkipKind.BUILT_IN, "it is a part of the client, not a server")
            if kind in _UNREACHABLE:
                raise _no_transport(kind)
            if kind not in _TRANSPORTS:
                raise Invalid("must be stdio, http or sse, or be left out to be detected", key)
            transport = _TRANSPORTS[kind]
            if own.get("url") and own.get("command") and transport != "auto":
                del own["url" if transport == "stdio" else "command"]
            # Clients say `type: http` of any URL and fall back to HTTP+SSE, as detection does.
            if transport == "sse" or (key, transport) == ("transport", "http"):
                own["transport"] = transport

    def _check_support(self, own: dict[str, Any]) -> None:
        for key, job in dialects.UNSUPPORTED.items():
            if self.written.get(key):
                raise Skip(SkipKind.UNSUPPORTED, f"the gateway cannot use `{key}`, {job}")
        for key, what in dialects.INSTEAD_OF_SERVER.items():
            if key in self.written and not (own.get("url") or own.get("command")):
                raise Skip(SkipKind.UNSUPPORTED, f"it is {what}; give its `url` or `command`")

    def _limit_tools(self, own: dict[str, Any]) -> None:
        for theirs, ours in dialects.TOOL_LISTS.items():
            names = self._tool_list(theirs, ours)
            if names is None:
                continue
            earlier = own.get(ours)
            if isinstance(earlier, list):
                both = [name for name in earlier if name in names]
                own[ours] = both if ours == "include_tools" else earlier + names
            elif ours not in own or (earlier is None and ours == "exclude_tools"):
                own[ours], self.spelled[ours] = names, theirs

    def _tool_list(self, key: str, setting: str) -> list[str] | None:
        """The names in a client's list, or None if it restricts nothing."""
        written = self.written.get(key)
        # Codex has a table of approval modes under `tools`. To Goose, an empty list is all tools.
        if written is None or (key == "tools" and isinstance(written, dict)):
            return None
        if written == "*":
            written = ["*"]
        if not isinstance(written, list) or not all(isinstance(n, str | int) for n in written):
            raise Invalid("must be a list of tool names", key)
        # Gemini CLI takes `name(anything)` for `name`.
        names = [re.sub(r"\(.*", "", str(name)) for name in written]
        if setting == "include_tools":
            return None if "*" in names or (key == "available_tools" and not names) else names
        source = dotted((*self.at, key))
        self.tool_rules += (ToolRule(n, (("", ""),), False, source) for n in names if "*" in n)
        return [name for name in names if "*" not in name]

    def _add_credentials(self, own: dict[str, Any], variables: Variables) -> None:
        headers, env = own.get("headers") or {}, own.get("env") or {}
        if isinstance(headers, dict):
            own["headers"] = _merge(headers, credentials.headers(self.written), "headers")
        if isinstance(env, dict):
            # VS Code writes null for "not set". A name with `=` is left for the model to refuse.
            env = credentials.variables(self.written) | env
            own["env"] = {k: v for k, v in env.items() if v is not None or "=" in k}
        oauth = self.written.get("oauth")
        enabled = oauth.get("enabled") if isinstance(oauth, dict) else None
        signs_in = _flag(enabled, True, variables, "oauth", "enabled")
        own["oauth"] = credentials.oauth(self.written) if signs_in else None

    def _fill_in(self, own: dict[str, Any], variables: Variables, origin: Origin) -> None:
        fillers = {
            "args": replace(variables, passed_on=_left_to_program(own["env"], variables, origin))
        }
        syntax = (origin.in_place and origin.dialect.env_syntax) or variables.syntax
        env = own["env"] = replace(variables, syntax=syntax).expand(own["env"], self.used, ("env",))
        if origin.dialect.fills_from_env and isinstance(env, dict):
            local = {name: str(value) for name, value in env.items()}
            fillers["url"] = fillers["headers"] = replace(
                variables, syntax=Syntax.BARE, local=local
            )
        for key in [key for key in own if key != "env"]:
            filler = fillers.get(key, variables)
            own[key] = filler.expand(own[key], self.used if key in _HANDED else {}, (key,))

    def _read_env_files(self, own: dict[str, Any], variables: Variables, origin: Origin) -> None:
        for key in _ENV_FILES:
            name = variables.expand(self.written.get(key), {}, (key,))
            if not name or not isinstance(own["env"], dict):
                continue
            if not isinstance(name, str) or "\0" in name:
                raise Invalid("must be a path", key)
            found = credentials.read_env_file(resolve(name, origin.folder), key)
            self.used.update(found)
            own["env"] = found | own["env"]


def _left_to_program(env: object, variables: Variables, origin: Origin) -> set[str]:
    """The names in `args` that a program such as mcp-remote fills in from its own `env`."""
    if not isinstance(env, dict):
        return set()
    fixed = {name for name, value in env.items() if "$" not in str(value)}
    return variables.unset(env) | (fixed if origin.dialect.prefers_own_env else set())


def _no_transport(kind: str) -> Skip:
    return Skip(SkipKind.UNSUPPORTED, f"the gateway has no `{kind}` transport")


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


def _prepare_program(own: dict[str, Any], origin: Origin) -> None:
    if origin.of_project:
        own["cwd"] = own.get("cwd") or str(origin.workspace)
    command, cwd, args, env = (own.get(key) for key in ("command", "cwd", "args", "env"))
    if isinstance(command, str) and "\0" not in f"{command}{cwd}":
        start = resolve(cwd, origin.folder) if isinstance(cwd, str) else None
        own["command"] = located_command(command, start)
    if origin.dialect.expands_home and isinstance(args, list):
        own["args"] = [_from_home(arg) if isinstance(arg, str) else arg for arg in args]
    if origin.dialect.extends_path and isinstance(env, dict) and "PATH" in env:
        env["PATH"] = os.pathsep.join(filter(None, (os.environ.get("PATH"), str(env["PATH"]))))


def _from_home(text: str) -> str:
    return re.sub(r"^~(?=$|[/\\])", lambda _: os.path.expanduser("~"), text)
