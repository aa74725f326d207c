"""opencode's `permission`, its older `tools`, and the `permissions` of its second version."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from gateway.config.errors import Invalid
from gateway.config.model import ServerConfig
from gateway.config.reading.formats import read_text
from gateway.config.restrictions.base import Documents, Restriction, last_value, spelled
from gateway.config.sections.tool_rules import ToolRule

_SPELLINGS = ("{server}_{tool}",)
_FRONT_MATTER = re.compile(r"---.*\n((?s:.*?))(?:^---|\Z)", re.MULTILINE)
# opencode takes text that is not YAML there, such as a description with a colon.
_OTHER_FIELD = re.compile(
    r"^(?!(?:name|tools|permissions?) *:)\w+ *:.*(?:\n(?:[ \t].*|$))*", re.MULTILINE
)


class Permissions(Restriction):
    """Tables from a pattern to `allow`, `ask` or `deny`. The last pattern that matches decides.

    Those of the agent that opencode starts with come after the general ones.
    """

    def narrow(self, documents: Documents, name: str, server: ServerConfig) -> Iterator[ToolRule]:
        agent = _default_agent(documents)
        for document in documents:
            if isinstance(fault := document.value("unreadable", agent), Invalid):
                raise document.fault(fault.message)
        for place in ((), ("agent", agent), ("mode", agent)):
            yield from _rules(documents, name, *place)


class PermissionLists(Restriction):
    """Lists of `{action, resource, effect}`, in which the last rule that matches decides."""

    def narrow(self, documents: Documents, name: str, server: ServerConfig) -> Iterator[ToolRule]:
        spellings = spelled(_SPELLINGS, name)
        for place in (("permissions",), ("agents", _default_agent(documents), "permissions")):
            for document in documents:
                rules = document.value(*place)
                for rule in filter(_fits_mcp_tools, rules if isinstance(rules, list) else ()):
                    permits = rule.get("effect") in ("allow", "ask")
                    yield ToolRule(
                        str(rule["action"]), spellings, permits, document.describe(*place)
                    )


def _fits_mcp_tools(rule: object) -> bool:
    """An MCP tool is asked about with the resource `*`."""
    return (
        isinstance(rule, dict)
        and "action" in rule
        and fnmatchcase("*", str(rule.get("resource", "*")))
    )


def read_agent(path: Path) -> dict[str, Any]:
    """An agent's Markdown file, as `opencode.json` would say it.

    A fault is kept under `unreadable`, since it matters only in the default agent's file.
    """
    from gateway.config.reading.yaml_text import parse

    name = re.sub(r".*/(?:agent|mode)s?/", "", path.with_suffix("").as_posix())
    try:
        block = _FRONT_MATTER.match(read_text(path))
        # Blank lines keep the positions in a message true.
        fields = block and parse(
            "\n" + _OTHER_FIELD.sub(lambda field: "\n" * field[0].count("\n"), block[1])
        )
    except Invalid as fault:
        return {"unreadable": {name: fault}}
    if not isinstance(fields, dict):
        return {}
    agent = {str(fields.get("name") or name): fields}
    return {"agent": agent, "agents": agent}


def _default_agent(documents: Documents) -> str:
    return str(last_value(documents, "default_agent") or "build")


def _rules(documents: Documents, server: str, *place: str) -> Iterator[ToolRule]:
    spellings = spelled(_SPELLINGS, server)
    # opencode merges its files key by key, so a pattern keeps the position it first had.
    rules: dict[str, ToolRule] = {}
    settings = [(document, key) for document in documents for key in ("tools", "permission")]
    if not place:
        # An agent's `tools` join its `permission` file by file, the general ones only at the end.
        settings.sort(key=lambda setting: setting[1] == "permission")
    for document, key in settings:
        written = document.value(*place, key)
        table = {"*": written} if isinstance(written, str) else document.table(*place, key)
        for pattern, action in table.items():
            # An MCP tool is asked about with the argument `*`.
            action = action.get("*") if isinstance(action, dict) else action
            if isinstance(action, bool | str):
                permits = action not in (False, "deny")
                source = document.describe(*place, key)
                rules[pattern] = ToolRule(pattern, spellings, permits, source)
    return iter(rules.values())
