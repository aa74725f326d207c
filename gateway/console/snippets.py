"""How each common client connects to the gateway, for the console, `demo` and the docs."""

import json
import shlex
from typing import NamedTuple

from gateway.protocol import revisions

SERVER = "gw"
"""Short, because clients put it before each tool's name and a name has only 64 characters."""
KEY_VARIABLE = "GATEWAY_KEY"
STARTUP_SECONDS = 60
"""Longer than a first list may wait for servers that are starting."""


class Snippet(NamedTuple):
    client: str
    where: str
    """The file that it goes in, or "Run in a shell"."""
    language: str
    text: str


def snippets(url: str, auth: bool = False) -> list[Snippet]:
    """`url` ends in `/mcp`. With `auth`, each client reads its key from `KEY_VARIABLE`."""

    def entry(field: str, variable: str, **more: object) -> dict[str, object]:
        headers = {"headers": {"Authorization": f"Bearer {variable}"}} if auth else {}
        return {SERVER: {**more, field: url, **headers}}

    def as_json(client: str, where: str, **document: object) -> Snippet:
        return Snippet(client, where, "json", json.dumps(document, indent=2))

    env = f"${{env:{KEY_VARIABLE}}}"
    prompt = {"id": "gateway-key", "type": "promptString", "password": True}
    return [
        Snippet("Claude Code", "Run in a shell", "sh", _claude_code(url, auth)),
        as_json(
            "VS Code",
            ".vscode/mcp.json",
            **({"inputs": [{**prompt, "description": "Your gateway key"}]} if auth else {}),
            servers=entry("url", "${input:gateway-key}", type="http"),
        ),
        as_json("Cursor", "~/.cursor/mcp.json", mcpServers=entry("url", env)),
        Snippet("Codex", "~/.codex/config.toml", "toml", _codex(url, auth)),
        as_json(
            "Gemini CLI", "~/.gemini/settings.json", mcpServers=entry("httpUrl", f"${KEY_VARIABLE}")
        ),
        as_json(
            "Windsurf", "~/.codeium/windsurf/mcp_config.json", mcpServers=entry("serverUrl", env)
        ),
        as_json(
            "Cline",
            "cline_mcp_settings.json",
            mcpServers=entry("url", env, type="streamableHttp", timeout=STARTUP_SECONDS),
        ),
        Snippet("curl", "Run in a shell", "sh", curl(url, auth)),
    ]


_AUTHORIZATION = f'"Authorization: Bearer ${KEY_VARIABLE}"'


def _claude_code(url: str, auth: bool) -> str:
    command = f"claude mcp add --transport http {SERVER} {shlex.quote(url)}"
    return f"{command} --header {_AUTHORIZATION}" if auth else command


def _codex(url: str, auth: bool) -> str:
    lines = [
        f"[mcp_servers.{SERVER}]",
        f"url = {json.dumps(url)}",
        f"startup_timeout_sec = {STARTUP_SECONDS}",
    ]
    if auth:
        lines.append(f'bearer_token_env_var = "{KEY_VARIABLE}"')
    return "\n".join(lines)


def curl(
    url: str,
    auth: bool = False,
    method: str = "prompts/list",
    params: dict[str, object] | None = None,
) -> str:
    """A command that makes one stateless request. A name in `params` must be plain ASCII."""
    revision, params = revisions.STATELESS, params or {}
    meta = revisions.stateless_meta({})
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {**params, "_meta": meta}}
    name = [f"-H {shlex.quote('Mcp-Name: ' + str(params['name']))}"] if "name" in params else []
    return " \\\n  ".join(
        [
            f"curl -s {shlex.quote(url)}",
            *([f"-H {_AUTHORIZATION}"] if auth else []),
            "-H 'Content-Type: application/json'",
            f"-H 'MCP-Protocol-Version: {revision}' -H 'Mcp-Method: {method}'",
            *name,
            f"-d {shlex.quote(json.dumps(body, separators=(',', ':')))}",
        ]
    )
