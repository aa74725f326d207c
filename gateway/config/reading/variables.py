"""Replacing `${NAME}` and its relatives in a config's values."""

import os
import re
from collections.abc import Mapping
from datetime import date, time
from pathlib import Path
from typing import Any

from gateway.config.errors import Invalid, Location

NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_REFERENCE = re.compile(
    rf"""
      (?P<escaped>\$\$\{{)
    | \$\{{ (?:
          input:(?P<input>[^{{}}]+)
        | (?P<editor>config|command|file|workspaceFolder):(?!-)[^{{}}]+
        | (?P<name>(?<=\{{)/|env:[^{{}}:=]+|{NAME}) (?::-(?P<default>(?:[^{{}}]|\{{[^{{}}]*\}})*))?
      ) \}}
    """,
    re.VERBOSE,
)


class Unset(Invalid):
    """A reference has no value. That stops the start, or only the server whose entry it is in."""


class Variables:
    def __init__(self, workspace: Path, inputs: object) -> None:
        self._builtin = {
            "workspaceFolder": str(workspace),
            "workspaceRoot": str(workspace),
            "workspaceFolderBasename": workspace.name,
            "userHome": os.path.expanduser("~"),
            "pathSeparator": os.sep,
            "/": os.sep,
        }
        listed = inputs if isinstance(inputs, list) else []
        self._inputs = {str(one.get("id")): one for one in listed if isinstance(one, dict)}

    def expand(self, value: Any, used: dict[str, str], at: Location = ()) -> Any:
        """A copy of `value` with references replaced. `used` gets the variables that were read."""
        if isinstance(value, Mapping):
            return {key: self.expand(item, used, (*at, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.expand(item, used, (*at, index)) for index, item in enumerate(value)]
        if isinstance(value, date | time):
            # TOML reads a bare revision, such as 2025-06-18, as a date.
            return value.isoformat()
        if isinstance(value, str):
            # In `args`, other forms may be meant for a shell.
            if at[:1] in (("url",), ("headers",)) and "${" in _REFERENCE.sub("", value):
                advice = "write ${NAME} or ${NAME:-default}, or $${ for the text itself"
                raise Unset(f"its {at[0]} has a ${{...}} of an unknown form; {advice}", *at)
            return _REFERENCE.sub(lambda match: self._replace(match, used, at), value)
        return value

    def _replace(self, match: re.Match[str], used: dict[str, str], at: Location) -> str:
        if match["escaped"]:
            return "${"
        if match["editor"]:
            reference = f"${{{match['editor']}:...}}"
            raise Unset(f"only an editor can fill in {reference}; use ${{NAME}} instead", *at)
        if match["name"] in self._builtin:
            return self._builtin[match["name"]]
        if match["input"]:
            name = "MCP_INPUT_" + re.sub(r"[^A-Z0-9]+", "_", match["input"].upper())
            default = self._inputs.get(match["input"], {}).get("default")
        else:
            name, default = match["name"].removeprefix("env:"), match["default"]
        value = os.environ.get(name)
        if not value and default is not None:
            return str(self.expand(default, used, at))
        if value is None:
            raise Unset(f"the variable {name} is not set; set it and start again", *at)
        used[name] = value
        return value
