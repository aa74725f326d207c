"""Gemini CLI's policy engine: the rules from its settings and its policy files, by priority."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gateway.config.model import ServerConfig
from gateway.config.restrictions.base import Documents, Restriction, SettingsFile, spelled
from gateway.config.restrictions.lists import DeniedTools
from gateway.config.sections.base import resolve
from gateway.config.sections.tool_rules import ToolRule

SPELLINGS = ("mcp_{server}_{tool}", "{server}__{tool}", "{tool}")
"""The current name of a tool, and those that earlier releases gave it."""

# A policy file's priority, from 0 to 999, counts within its tier.
_USER_TIER, _ADMIN_TIER = 4000, 5000
_ALLOWED, _CORE, _NOT_CORE, _TRUSTED, _ALLOWED_SERVER = 4300, 4250, 4240, 4200, 4100
_CONDITIONS = ("argsPattern", "toolAnnotations")
_OTHER_TARGETS = ("subagent", "commandPrefix", "commandRegex")

_Ranked = tuple[int, ToolRule]


class ExcludedTools(DeniedTools):
    """`tools.exclude`, which no policy overrides."""

    def pattern(self, written: str) -> str:
        return _pattern(written)


class Policies(Restriction):
    """`tools.core`, which denies all that it does not list, and the rules in policy files."""

    def more_files(self, documents: Documents) -> Iterator[Path]:
        for key in ("policyPaths", "adminPolicyPaths"):
            for path in _named(documents, key):
                yield from (path, *sorted(path.glob("*.toml")))

    def narrow(self, documents: Documents, name: str, server: ServerConfig) -> Iterator[ToolRule]:
        ranked: list[_Ranked] = []
        users = _named(documents, "policyPaths")
        for document in documents:
            path = document.path
            if path.suffix != ".toml" or document.is_config:
                ranked += _of_settings(document, name)
            elif path in users or path.parent in users:
                ranked += _of_policy(document, name, _USER_TIER)
            elif not path.match(".gemini/policies/*"):
                ranked += _of_policy(document, name, _ADMIN_TIER)
            # `policyPaths` replaces the user's own folder.
            elif not users:
                ranked += _of_policy(document, name, _USER_TIER)
        ranked.sort(key=lambda pair: (pair[0], not pair[1].permits))
        return (rule for _, rule in ranked)


def _named(documents: Documents, key: str) -> list[Path]:
    return [resolve(path, Path.cwd()) for document in documents for path in document.names(key)]


def _pattern(written: str) -> str:
    # The middle of a name that is too long is cut out.
    return re.sub(r"(?<=^.{30})\.\.\.(?=.{30}$)", "*", written)


def _rule(written: str, server: str, permits: bool, source: str) -> ToolRule:
    return ToolRule(_pattern(written), spelled(SPELLINGS, server), permits, source)


def _of_settings(document: SettingsFile, server: str) -> Iterator[_Ranked]:
    for key, priority in (("allowed", _ALLOWED), ("core", _CORE)):
        for tool in document.names("tools", key):
            if tool.startswith(("mcp_", "*")):
                yield priority, _rule(tool, server, True, document.describe("tools", key))
    if isinstance(document.value("tools", "core"), list):
        yield _NOT_CORE, _rule("*", server, False, document.describe("tools", "core"))
    if document.value("mcpServers", server, "trust") is True:
        yield _TRUSTED, _rule("*", server, True, document.describe("mcpServers", server, "trust"))
    if server in document.names("mcp", "allowed"):
        yield _ALLOWED_SERVER, _rule("*", server, True, document.describe("mcp", "allowed"))


def _of_policy(document: SettingsFile, server: str, tier: int) -> Iterator[_Ranked]:
    rules = document.value("rule") or []
    if not isinstance(rules, list) or not all(isinstance(rule, dict) for rule in rules):
        raise document.fault("must be a list of tables, each under [[rule]]", "rule")
    for rule in rules:
        priority = rule.get("priority", 0)
        if not isinstance(priority, int):
            raise document.fault("has a `priority` that is not a whole number", "rule")
        for tool in _tools(rule, server):
            permits = rule.get("decision") != "deny"
            yield tier + priority, _rule(tool, server, permits, document.describe())


def _tools(rule: dict[str, Any], server: str) -> list[str]:
    """The patterns by which a policy's rule applies to this server in an ordinary session."""
    if rule.get("mcpName", "*") not in ("*", server) or any(map(rule.get, _OTHER_TARGETS)):
        return []
    if "default" not in _listed(rule.get("modes") or "default"):
        return []
    tools = _listed(rule.get("toolName", "*"))
    if "mcpName" not in rule:
        tools = [tool for tool in tools if tool.startswith("mcp_") or tool == "*"]
    # The gateway cannot test a condition: it takes it to hold for a denial, and not otherwise.
    doubtful = any(map(rule.get, _CONDITIONS)) or "interactive" in rule
    return [] if doubtful and rule.get("decision") != "deny" else tools


def _listed(value: object) -> list[str]:
    return [str(one) for one in (value if isinstance(value, list) else [value])]
