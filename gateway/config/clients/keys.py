"""Telling the gateway's keys, the clients' keys, slips of the fingers and unknown keys apart."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

from gateway.config.clients import dialects, entry
from gateway.config.clients.origin import Origin
from gateway.config.errors import Invalid, without_value
from gateway.config.model import Auth, Config, Limits, Listen, ServerConfig, Timeouts
from gateway.config.reading.formats import tables
from gateway.config.spelling import plain, suggestion

_TABLE_KEYS = tuple(place[0] for place in dialects.TABLES if len(place) == 1)
_SERVER_LISTS = ("mcp.allowed", "mcp.excluded", "allowMCPServers", "excludeMCPServers")
_TOP_KEYS = (*Config.names(), *_TABLE_KEYS, *_SERVER_LISTS, "disabledMcpServers")
_MCP_KEYS = ("allowed", "excluded", "servers")
_CLIENTS_SETTINGS = ("url", "command", "args", "env", "cwd", "headers", "oauth", "transport")
GATEWAYS_SETTINGS = tuple(key for key in ServerConfig.names() if key not in _CLIENTS_SETTINGS)
ENTRY_KEYS = (*ServerConfig.names(), *dialects.RENAMED, *dialects.TOOL_LISTS, *entry.KEYS)
"""The keys of an entry that have an effect."""
_OTHER_ENTRY_KEYS = (*dialects.IGNORED, *dialects.UNSUPPORTED, *dialects.INSTEAD_OF_SERVER)
# Clients' own keys that lie within a slip of one of ours.
_LOOK_ALIKES = ("timeout", "disabledMcpjsonServers", "enabledMcpjsonServers")
_COMMENT = re.compile(r"x-|[_$#]|//|comments?$")
_LIMITING = re.compile(
    r"(allow|deny|denied|block|disallow|enable|disable|include|exclude|hidden|white|black)"
    r"(e?d)?(list)?(tools|prompts|resources)?|tool(filter|allowlist|denylist)s?"
)
_HOMES = {
    # One plain word, such as `session`, could be any program's.
    **{key: "timeouts" for key in Timeouts.names() if "_" in key},
    **{key: "limits" for key in Limits.names() if "_" in key},
    **dict.fromkeys(Listen.names(), "listen"),
    **dict.fromkeys(Auth.names(), "auth"),
    **dict.fromkeys(("allow", "deny"), "auth.keys.<name>"),
    **dict.fromkeys(("include", "exclude", "include_tools", "exclude_tools"), "mcpServers.<name>"),
}


def is_setting(key: str, value: Any, origin: Origin) -> bool:
    """Whether a key at the top of a file is one of the gateway's settings."""
    if key in origin.dialect.clashing_keys:
        return any({"allow", "deny"} & table.keys() for table, _ in tables(value, ()))
    return key in Config.names() and key != "mcpServers"


def knows_top_key(key: str, value: Any, origin: Origin) -> bool:
    """Whether it is the gateway's or a client's. Raises if it is a slip for one of the first."""
    if key in _TOP_KEYS or key.startswith("x-"):
        return True
    if _holds_auth(value):
        _refuse_misspelling(key, "auth")
    if _among(key, origin.dialect.top_keys):
        return True
    if key != key.lstrip():
        # To YAML, a line that is indented with no-break spaces is not indented at all.
        raise Invalid(
            "starts with a no-break space or the like; indent with plain spaces", without_value(key)
        )
    if any(map(origin.path.match, origin.dialect.open_files)):
        _refuse_misspelling(key, suggestion(key, Config.guards))
        return True
    if key in _LOOK_ALIKES and not isinstance(value, dict):
        return key != "timeout"
    if key in _HOMES:
        raise Invalid(f"belongs under `{_HOMES[key]}`; check the indentation", key)
    _refuse_misspelling(key, suggestion(key, _TOP_KEYS))
    return bool(_COMMENT.match(key)) or _among(key, _any_clients_keys(origin))


def _any_clients_keys(origin: Origin) -> Iterable[str]:
    """JSON that bears no client's mark may still be a client's file, and restrict as it does."""
    if origin.path.suffix.lower() not in dialects.COMMON.suffixes:
        return ()
    clients = (one for one in dialects.DIALECTS if one.suffixes == dialects.COMMON.suffixes)
    return (glob for client in clients for glob in client.top_keys)


def knows_mcp_key(key: str) -> bool:
    """The same for a key under `mcp`, where a slip would expose a server."""
    if key not in _MCP_KEYS:
        _refuse_misspelling(key, suggestion(key, _MCP_KEYS) or suggestion(f"{key}ed", _MCP_KEYS))
    return key in (*_MCP_KEYS, "inputs", "discovery")


def knows_entry_key(key: str, value: Any) -> bool:
    """The same for a key in a server's entry."""
    if key == "auth" and _holds_auth(value):
        raise Invalid("belongs at the top of the file (in TOML, before the first table)", key)
    if key in ENTRY_KEYS or key in _OTHER_ENTRY_KEYS:
        return True
    if key in Config.names():
        raise Invalid("belongs at the top of the file (in TOML, before the first table)", key)
    is_comment = bool(_COMMENT.match(key))
    if not is_comment:
        _refuse_misspelling(key, suggestion(without_value(key), ENTRY_KEYS))
        if _LIMITING.fullmatch(plain(key)) or suggestion(key, ("allow", "deny")):
            raise Invalid("unknown setting; to limit a server, use `include` or `exclude`", key)
    return is_comment


def stops_the_start(key: object, written: dict[str, Any], origin: Origin) -> bool:
    """Whether a fault at this key of an entry concerns the gateway's settings, not just the entry.

    Whoever wrote those wrote for the gateway, and is better served by a refusal, which leaves a
    running gateway as it is.
    """
    if key == "auth":
        return _holds_auth(written.get("auth"))
    if not isinstance(key, str) or (origin.in_place and key not in Config.guards):
        return False
    meant = key if key in ENTRY_KEYS else suggestion(key, ENTRY_KEYS)
    return key in Config.names() or meant in GATEWAYS_SETTINGS or key in ("allow", "deny")


def _among(key: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(key, glob) for glob in globs)


def _holds_auth(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    keys, oauth = value.get("keys"), value.get("oauth")
    entries = keys.values() if isinstance(keys, dict) else ()
    return (
        "single_caller" in value
        or (isinstance(oauth, dict) and "issuer" in oauth)
        or any(isinstance(one, dict) and {"key", "key_hash"} & one.keys() for one in entries)
    )


def _refuse_misspelling(key: str, meant: str | None) -> None:
    if meant:
        raise Invalid(f"unknown setting; did you mean `{meant}`?", without_value(key))
