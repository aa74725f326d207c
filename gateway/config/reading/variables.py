"""Replacing `${NAME}` and its relatives in a config's values."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date, time
from enum import Enum
from pathlib import Path
from typing import Any

from gateway.config.bare import Bare
from gateway.config.errors import Invalid, Location
from gateway.config.reading.formats import read_text
from gateway.config.sections.base import resolve

NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_COMMON = rf"""
      (?P<escaped>\$\$\{{)
    | \$\{{ (?:
          input:(?P<input>[^{{}}]+)
        | (?P<editor>config|command|file|workspaceFolder):(?!-)[^{{}}]+
        | (?P<name>(?<=\{{)/|env:[^{{}}:=]+|{NAME}) (?::-(?P<default>(?:[^{{}}]|\{{[^{{}}]*\}})*))?
      ) \}}
"""
# A password may hold a `$` too, so this form needs the whole value.
_WHOLE_VALUE = re.compile(r"(Bearer )?(\$?)\$([A-Z_][A-Z0-9_]*)")


class Syntax(Enum):
    """The references that a file's entries may hold: the common ones, and those of one client."""

    COMMON = ""
    BARE = rf"| (?<!\$)\$(?P<bare>{NAME})"
    GEMINI_ENV = rf"| \\\$(?P<quoted>{NAME}) | (?<!\$)\$(?P<optional>{NAME})"
    OPENCODE = r"| \{env:(?P<optional>[^}]+)\} | \{file:(?P<file>[^}]+)\}"
    CONTINUE = r"| \$\{\{ \s* (?:secrets|inputs) \. (?P<secret>[^}\s]+) \s* \}\}"


class Unset(Invalid):
    """A reference has no value. That stops the start, or only the server whose entry it is in."""


@dataclass(frozen=True)
class Variables:
    """Fills in the references of one file."""

    folder: Path
    """The folder that the file is in."""
    workspace: Path
    inputs: object = None
    """VS Code's list of values that it would ask for."""
    syntax: Syntax = Syntax.COMMON
    local: Mapping[str, str] = field(default_factory=dict)
    """Values that come before the environment's."""
    fallback: Mapping[str, str] = field(default_factory=dict)
    """Values that come after the environment's."""
    passed_on: Collection[str] = ()
    """The names for which a plain `${NAME}` stays as it is written."""

    def expand(self, value: Any, used: dict[str, str], at: Location = ()) -> Any:
        """A copy of `value` with references replaced. `used` gets the variables that were read."""
        if isinstance(value, Mapping):
            return {key: self.expand(item, used, (*at, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.expand(item, used, (*at, index)) for index, item in enumerate(value)]
        if isinstance(value, date | time):
            # TOML reads a bare revision, such as 2025-06-18, as a date.
            return value.isoformat()
        if isinstance(value, str) and not isinstance(value, Bare):
            return self._text(value, used, at)
        return value

    def _text(self, text: str, used: dict[str, str], at: Location) -> str:
        if at[:1] in (("env",), ("headers",)) and (whole := _WHOLE_VALUE.fullmatch(text)):
            scheme, escaped, name = whole.groups("")
            return scheme + (f"${name}" if escaped else self._variable(name, None, used, at))
        reference = re.compile(_COMMON + self.syntax.value, re.VERBOSE)
        # In `args`, other forms may be meant for a shell.
        if at[:1] in (("url",), ("headers",)) and "${" in reference.sub("", text):
            advice = "write ${NAME} or ${NAME:-default}, or $${ for the text itself"
            raise Unset(f"its {at[0]} has a ${{...}} of an unknown form; {advice}", *at)
        return reference.sub(lambda match: self._replace(match, used, at), text)

    def _replace(self, match: re.Match[str], used: dict[str, str], at: Location) -> str:
        kind = match.lastgroup or ""
        name = match[kind]
        match kind:
            case "escaped":
                return "${"
            case "editor":
                raise Unset(
                    f"only an editor can fill in ${{{name}:...}}; use ${{NAME}} instead", *at
                )
            case "input":
                variable = "MCP_INPUT_" + re.sub(r"[^A-Z0-9]+", "_", name.upper())
                return self._required(variable, self._default_of_input(name), used, at)
            case "bare":
                return self._optional(name, match[0], used)
            case "quoted":
                # Gemini CLI fills in those that are set before it looks at the backslash.
                return match[0][1:] if self.unset([name]) else "\\" + self._optional(name, "", used)
            case "optional":
                return self._optional(name, "", used)
            case "secret":
                return self._required(name.rpartition("/")[2], None, used, at)
            case "file":
                return self._content(name, used, at)
        name, default = match["name"], match["default"]
        if built_in := self._built_in(name):
            return built_in
        if name in self.passed_on and default is None:
            return match[0]
        return self._variable(name.removeprefix("env:"), default, used, at)

    def unset(self, names: Iterable[str]) -> set[str]:
        return {name for name in names if self._value(name) is None}

    def _built_in(self, name: str) -> str | None:
        of_editors = {
            "workspaceFolder": self.workspace,
            "workspaceRoot": self.workspace,
            "workspacePath": self.workspace,
            "workspaceFolderBasename": self.workspace.name,
            "extensionPath": self.folder,
            "userHome": os.path.expanduser("~"),
            "pathSeparator": os.sep,
            "/": os.sep,
        }
        plugin = self.folder.parent if self.folder.name == ".claude-plugin" else self.folder
        of_claude_code = {"CLAUDE_PLUGIN_ROOT": plugin, "CLAUDE_PROJECT_DIR": self.workspace}
        known = of_editors if name in os.environ else of_editors | of_claude_code
        return str(known[name]) if name in known else None

    def _default_of_input(self, name: str) -> object:
        listed = self.inputs if isinstance(self.inputs, list) else []
        inputs = {str(one.get("id")): one for one in listed if isinstance(one, dict)}
        return inputs.get(name, {}).get("default")

    def _value(self, name: str) -> str | None:
        return self.local.get(name, os.environ.get(name, self.fallback.get(name)))

    def _optional(self, name: str, otherwise: str, used: dict[str, str]) -> str:
        if (value := self._value(name)) is None:
            return otherwise
        used[name] = value
        return value

    def _variable(self, name: str, default: str | None, used: dict[str, str], at: Location) -> str:
        if default is None and self.syntax is Syntax.GEMINI_ENV:
            default = ""
        return self._required(name, default, used, at)

    def _required(self, name: str, default: object, used: dict[str, str], at: Location) -> str:
        value = self._value(name)
        if not value and default is not None:
            return str(self.expand(default, used, at))
        if value is None:
            raise Unset(f"the variable {name} is not set; set it and start again", *at)
        used[name] = value
        return value

    def _content(self, name: str, used: dict[str, str], at: Location) -> str:
        if "\0" in name:
            raise Unset("a {file:...} must hold a path", *at)
        path = resolve(name, self.folder)
        try:
            content = read_text(path).strip()
        except Invalid as error:
            raise Unset(f"{path} {error}", *at) from None
        # People keep a value in a file of its own because it is a secret.
        used[f"secret in {path}."] = content
        return content
