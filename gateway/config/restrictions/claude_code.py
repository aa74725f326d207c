"""Claude Code's permission rules, and its lists of servers by name, URL or command."""

import re
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from gateway.config.errors import Skip, SkipKind
from gateway.config.model import ServerConfig
from gateway.config.reading.variables import Unset
from gateway.config.restrictions.base import Documents, Restriction, SettingsFile
from gateway.config.restrictions.lists import DeniedTools
from gateway.config.sections.base import located_command
from gateway.config.sections.tool_rules import ToolRule


class DeniedPermissions(DeniedTools):
    """`permissions.deny`, where `mcp__db` stands for all tools of the server `db`."""

    def pattern(self, written: str) -> str:
        # The gateway's rules do not see arguments, so a rule on some of them hides the tool.
        tool = written.partition("(")[0].strip()
        whole_server = tool.startswith("mcp__") and tool.count("__") == 1 and "*" not in tool
        return f"{tool}__*" if whole_server else tool


class ServerPolicy(Restriction):
    """`deniedMcpServers` and `allowedMcpServers`."""

    def narrow(self, documents: Documents, name: str, server: ServerConfig) -> Iterator[ToolRule]:
        for document in documents:
            if any(
                _fits(one, name, server) for one in _entries(document, "deniedMcpServers", server)
            ):
                raise Skip(SkipKind.DISABLED, f"listed in {document.describe('deniedMcpServers')}")
        allowing = [one for one in documents if one.value("allowedMcpServers") is not None]
        allowing = [one for one in allowing if one.value("allowManagedMcpServersOnly")] or allowing
        entries = [
            entry for one in allowing for entry in _entries(one, "allowedMcpServers", server)
        ]
        # A name counts only while no entry describes a server of this kind more exactly.
        exact = [one for one in entries if ("serverUrl" if server.url else "serverCommand") in one]
        if allowing and not any(_fits(one, name, server) for one in exact or entries):
            where = allowing[-1].describe("allowedMcpServers")
            raise Skip(SkipKind.DISABLED, f"not listed in {where}")
        return iter(())


def _entries(document: SettingsFile, key: str, server: ServerConfig) -> Iterator[dict[str, Any]]:
    listed = document.value(key) or []
    if not isinstance(listed, list) or not all(isinstance(one, dict) for one in listed):
        raise document.fault("must be a list of tables, such as {serverName: db}", key)
    variables = replace(document.variables, passed_on=document.variables.unset(server.env))
    for entry in listed:
        try:
            yield variables.expand(entry, {})
        except Unset:
            # A server that is started holds no other unset variable, so this entry does not fit.
            yield dict.fromkeys(entry)


def _fits(entry: dict[str, Any], name: str, server: ServerConfig) -> bool:
    url, command = entry.get("serverUrl"), entry.get("serverCommand")
    if isinstance(url, str) and server.url:
        origin, path = _split(url)
        own_origin, own_path = _split(server.url)
        return _like(own_origin, origin) and _like(own_path or "/", path or "*")
    if isinstance(command, list) and command and server.command:
        program, *args = map(str, command)
        return (located_command(program, server.cwd), *args) == (server.command, *server.args)
    return entry.get("serverName") == name


def _split(url: str) -> tuple[str, str]:
    origin, slash, path = url.replace("://", "\0", 1).partition("/")
    return re.sub(r"\.(?=:|$)", "", origin.lower()), slash + path


def _like(text: str, pattern: str) -> bool:
    """Only `*` is special."""
    return fnmatchcase(text, re.sub(r"[?\[]", r"[\g<0>]", pattern))
