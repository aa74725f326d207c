"""The keys that clients write, and the check that an unknown key is theirs and not a slip."""

import re
from typing import Any

from gateway.config.errors import Invalid, without_value
from gateway.config.model import Auth, Config, Limits, Listen, Server, Timeouts
from gateway.config.spelling import plain, suggestion

SERVER_TABLES = ("mcpServers", "servers", "mcp_servers", "mcp.servers")
ALLOWED_SERVERS = (("mcp", "allowed"), ("mcp.allowed",), ("allowMCPServers",))
EXCLUDED_SERVERS = (
    ("mcp", "excluded"),
    ("mcp.excluded",),
    ("excludeMCPServers",),
    ("disabledMcpServers",),
)
EXCLUDED_TOOLS = (("tools", "exclude"), ("excludeTools",))

SAME_AS = {
    "serverUrl": "url",
    "httpUrl": "url",
    "http_headers": "headers",
    "tool_timeout_sec": "call_timeout",
}
TOOL_LISTS = {
    "includeTools": "include_tools",
    "enabled_tools": "include_tools",
    "enabledTools": "include_tools",
    "allowedTools": "include_tools",
    "tools": "include_tools",
    "excludeTools": "exclude_tools",
    "disabledTools": "exclude_tools",
    "disabled_tools": "exclude_tools",
}
SWITCHES = ("disabled", "enabled", "isActive", "sandboxEnabled", "sandbox")
FROM_VARIABLES = ("envFile", "env_file", "env_vars", "env_http_headers", "bearer_token_env_var")
TRANSPORT_KEYS = ("type", "transportType", "transport")
TRANSPORTS = {
    "auto": "auto",
    "stdio": "stdio",
    "local": "stdio",
    "http": "http",
    "streamablehttp": "http",
    "streamable": "http",
    "remote": "http",
    "sse": "sse",
}
UNREACHABLE_TYPES = ("ws", "websocket", "sdk", "claudeaiproxy")
OAUTH_ALIASES = {"clientId": "client_id", "clientSecret": "client_secret", "tokenUrl": "token_url"}
CLIENT_OAUTH_KEYS = (
    *("enabled", "authorizationUrl", "redirectUri", "audiences", "tokenParamName"),
    *("callbackPort", "authServerMetadataUrl"),
)

_TOP_KEYS = (
    *Config.names(),
    *SERVER_TABLES,
    *(path[0] for path in (*ALLOWED_SERVERS, *EXCLUDED_SERVERS) if len(path) == 1),
)
_ENTRY_KEYS = (*Server.names(), *SAME_AS, *TOOL_LISTS, *SWITCHES, *FROM_VARIABLES, *TRANSPORT_KEYS)
# Clients' own keys that lie within a slip of one of ours.
_LOOK_ALIKES = ("timeout", "disabledMcpjsonServers", "enabledMcpjsonServers")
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


def check_top_key(key: str, value: Any) -> None:
    """Raise if an unknown key at the top of a file was meant for the gateway."""
    if key in _TOP_KEYS or key.startswith("x-"):
        return
    if key in _LOOK_ALIKES and not isinstance(value, dict):
        return
    if key != key.lstrip():
        # To YAML, a line that is indented with no-break spaces is not indented at all.
        raise Invalid(
            "starts with a no-break space or the like; indent with plain spaces", without_value(key)
        )
    if key in _HOMES:
        raise Invalid(f"belongs under `{_HOMES[key]}`; check the indentation", key)
    _refuse_misspelling(key, "auth" if _holds_auth(value) else suggestion(key, _TOP_KEYS))


def check_entry_key(key: str, value: Any) -> None:
    """Raise if an unknown key in a server's entry was meant for the gateway."""
    if key in _ENTRY_KEYS or key in _LOOK_ALIKES:
        return
    if key == "auth" and not _holds_auth(value):
        # Cursor and FastMCP keep their own sign-in under this key.
        if isinstance(value, str) or (isinstance(value, dict) and "CLIENT_ID" in value):
            return
    elif key in Config.names():
        raise Invalid("belongs at the top of the file (in TOML, before the first table)", key)
    _refuse_misspelling(key, suggestion(without_value(key), _ENTRY_KEYS))
    if _LIMITING.fullmatch(plain(key)) or suggestion(key, ("allow", "deny")):
        raise Invalid("unknown setting; to limit a server, use `include` or `exclude`", key)


def check_mcp_key(key: str) -> None:
    """Raise if a key under `mcp` is a slip that would expose a server."""
    if key not in (known := ("allowed", "excluded", "servers")):
        _refuse_misspelling(key, suggestion(key, known) or suggestion(f"{key}ed", known))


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
