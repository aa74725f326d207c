"""Codex's lists of tools in its other files, and an administrator's list of allowed servers."""

import re
from collections.abc import Iterator
from typing import Any

from gateway.config.errors import Skip, SkipKind
from gateway.config.model import ServerConfig
from gateway.config.restrictions.base import Documents, Restriction, last_with, spelled
from gateway.config.sections.base import located_command
from gateway.config.sections.tool_rules import ToolRule


class MergedToolLists(Restriction):
    """Codex merges a server's entries from all its files, where the last list of a kind counts."""

    def narrow(self, documents: Documents, name: str, server: ServerConfig) -> Iterator[ToolRule]:
        own_name = spelled(["{tool}"], name)
        for key, permits in (("enabled_tools", True), ("disabled_tools", False)):
            place = ("mcp_servers", name, key)
            # The config's own lists are read with its entry.
            if (document := last_with(documents, *place)) and not document.is_config:
                source = document.describe(*place)
                if permits:
                    yield ToolRule("*", own_name, False, source)
                for tool in document.names(*place):
                    yield ToolRule(tool, own_name, permits, source)


class Requirements(Restriction):
    """`mcp_servers` in `requirements.toml`, where a server needs both its name and its identity."""

    def narrow(self, documents: Documents, name: str, server: ServerConfig) -> Iterator[ToolRule]:
        for document in documents:
            is_requirements = document.path.name == "requirements.toml" and not document.is_config
            if not is_requirements or document.value("mcp_servers") is None:
                continue
            place = ("mcp_servers", name, "identity")
            try:
                allowed = _identifies(document.table(*place), server)
            except (LookupError, TypeError, re.error):
                raise document.fault("is not an identity that Codex takes", *place) from None
            if not allowed:
                raise Skip(SkipKind.DISABLED, f"not listed in {document.describe('mcp_servers')}")
        return iter(())


def _identifies(identity: dict[str, Any], server: ServerConfig) -> bool:
    if server.url:
        return "url" in identity and _matches(identity["url"], server.url)
    command = identity.get("command")
    if isinstance(command, dict):
        wanted, command = command["args"], command["executable"]
        if len(wanted) != len(server.args) or not all(map(_matches, wanted, server.args)):
            return False
    return isinstance(command, str) and located_command(command, server.cwd) == server.command


def _matches(matcher: Any, text: str) -> bool:
    if isinstance(matcher, str):
        return text == matcher
    if matcher["match"] == "regex":
        return re.fullmatch(matcher["expression"], text) is not None
    value: str = matcher["value"]
    return text.startswith(value) if matcher["match"] == "prefix" else text == value
