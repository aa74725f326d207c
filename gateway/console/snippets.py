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

_SHELL = "Run in a shell"
_CLAUDE_WAIT = (
    "claude -p waits only 2 s for a server, unless "
    f"CLAUDE_CODE_MCP_STARTUP_WAIT_MS={STARTUP_SECONDS * 1000} is set."
)


class Snippet(NamedTuple):
    """The command or the settings that add the gateway to one client."""

    client: str
    where: str
    """The file that it goes in, or "Run in a shell"."""
    language: str
    text: str
    note: str = ""
    """What else the client needs, in a sentence."""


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
        Snippet(
            "Claude Code", _SHELL, "sh", _add("claude", url, auth, "--scope user"), _CLAUDE_WAIT
        ),
        as_json(
            "VS Code",
            ".vscode/mcp.json",
            **({"inputs": [{**prompt, "description": "Your gateway key"}]} if auth else {}),
            servers=entry("url", "${input:gateway-key}", type="http"),
        ),
        as_json("Cursor", "~/.cursor/mcp.json", mcpServers=entry("url", env)),
        Snippet("Codex", "~/.codex/config.toml", "toml", _codex(url, auth)),
        as_json(
            "Gemini CLI",
            "~/.gemini/settings.json",
            mcpServers=entry("url", f"${KEY_VARIABLE}", type="http"),
        ),
        as_json(
            "opencode",
            "~/.config/opencode/opencode.json",
            mcp=entry("url", f"{{env:{KEY_VARIABLE}}}", type="remote"),
        ),
        Snippet("Copilot CLI", _SHELL, "sh", _add("copilot", url, auth)),
        as_json(
            "Windsurf", "~/.codeium/windsurf/mcp_config.json", mcpServers=entry("serverUrl", env)
        ),
        as_json(
            "Cline",
            "cline_mcp_settings.json",
            mcpServers=entry("url", env, type="streamableHttp", timeout=STARTUP_SECONDS),
        ),
        Snippet("curl", _SHELL, "sh", curl(url, auth)),
    ]


def _add(program: str, url: str, auth: bool, *options: str) -> str:
    words = [program, "mcp add", *options, "--transport http", SERVER, shlex.quote(url)]
    if auth:
        # The single quotes keep the shell from putting the key itself into the client's file.
        words.append(f"--header 'Authorization: Bearer ${{{KEY_VARIABLE}}}'")
    return " ".join(words)


def _codex(url: str, auth: bool) -> str:
    lines = [
        f"[mcp_servers.{SERVER}]",
        f"url = {json.dumps(url)}",
        f"startup_timeout_sec = {STARTUP_SECONDS}",
        "required = true",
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
            *([f'-H "Authorization: Bearer ${KEY_VARIABLE}"'] if auth else []),
            "-H 'Content-Type: application/json'",
            f"-H 'MCP-Protocol-Version: {revision}' -H 'Mcp-Method: {method}'",
            *name,
            f"-d {shlex.quote(json.dumps(body, separators=(',', ':')))}",
        ]
    )
