"""From a client's own files, the gateway offers the tools that the client offers by itself."""

import json
import shlex
import sys

import pytest

from tests.clients.applications import CLAUDE_CODE, CODEX, COPILOT_CLI, GEMINI_CLI, OPENCODE

pytestmark = pytest.mark.clients

TOOLS = ["query", "drop_table", "drop.index"]
SERVER = {"type": "http", "url": "<url>"}
SERVERS = {"mcpServers": {"db": SERVER, "off": SERVER}}
REMOTE = {"type": "remote", "url": "<url>"}
POLICY = """
[[rule]]
mcpName = "db"
toolName = "*"
decision = "deny"
priority = 10

[[rule]]
mcpName = "db"
toolName = "query"
decision = "allow"
priority = 20
"""
CODEX_CONFIG = """
[mcp_servers.db]
url = "<url>"
required = true
env_http_headers = { X-Team = "NOT_SET" }
disabled_tools = ["drop_table", "drop.index"]

[mcp_servers.off]
url = "<url>"
enabled = false
"""

# The first file is the config. Each case leaves `query` of `db`, and nothing of `off`.
CASES = {
    "GeminiCLI-lists": (
        GEMINI_CLI,
        {
            "home/.gemini/settings.json": SERVERS
            | {"mcp": {"allowed": []}, "tools": {"exclude": ["mcp_db_drop_table", "drop.index"]}},
            "home/.gemini/mcp-server-enablement.json": {"off": {"enabled": False}},
        },
    ),
    "GeminiCLI-policy": (
        GEMINI_CLI,
        {
            "home/.gemini/settings.json": SERVERS | {"mcp": {"excluded": ["off"]}},
            "home/.gemini/policies/mine.toml": POLICY,
        },
    ),
    "GeminiCLI-core": (
        GEMINI_CLI,
        {"home/.gemini/settings.json": SERVERS | {"tools": {"core": ["mcp_db_query"]}}},
    ),
    "ClaudeCode-permissions": (
        CLAUDE_CODE,
        {
            "project/.mcp.json": SERVERS,
            "project/.claude/settings.json": {"permissions": {"deny": ["mcp__*__drop_t*"]}},
            "home/.claude/settings.json": {"permissions": {"deny": ["mcp__db__drop_index"]}},
            "project/.claude/settings.local.json": {"disabledMcpjsonServers": ["off"]},
        },
    ),
    "ClaudeCode-servers": (
        CLAUDE_CODE,
        {
            "project/.mcp.json": SERVERS,
            "home/.claude/settings.json": {
                "deniedMcpServers": [{"serverName": "off"}],
                "permissions": {"deny": ["mcp__db__drop*"]},
            },
        },
    ),
    "opencode": (
        OPENCODE,
        {
            "project/opencode.json": {
                "mcp": {"db": REMOTE, "off": REMOTE},
                "permission": {"db_*": "deny", "db_query": "allow"},
            },
            "home/.config/opencode/opencode.json": {"tools": {"off*": False}},
        },
    ),
    "Codex": (CODEX, {"home/.codex/config.toml": CODEX_CONFIG}),
    "CopilotCLI": (
        COPILOT_CLI,
        {
            "home/.copilot/mcp-config.json": {
                "mcpServers": {
                    "db": SERVER | {"tools": ["query"]},
                    "off": SERVER | {"tools": ["*"]},
                }
            },
            "home/.copilot/settings.json": {"disabledMcpServers": ["off"]},
        },
    ),
}


@pytest.mark.parametrize(("application", "files"), CASES.values(), ids=CASES)
async def test_the_same_tools_are_kept_off(person, upstream, files):
    # Gemini CLI sends no MCP-Protocol-Version, which later revisions ask for.
    server = await upstream("2025-03-26")
    for tool in TOOLS:
        server.tool(tool, "done")
    for name, content in files.items():
        path = person.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists():
            content = json.loads(path.read_text()) | content
        text = content if isinstance(content, str) else json.dumps(content)
        path.write_text(text.replace("<url>", server.url))
    person.env["MCP_CONNECTION_NONBLOCKING"] = "false"
    # Codex's usual command line names the gateway.
    gateway_off = f"-c mcp_servers.gw.url={server.url} -c mcp_servers.gw.enabled=false"
    run = await person.run(options=gateway_off if person.application is CODEX else "")
    direct = [tool for tool in run.turns[0].tools if "query" in tool or "drop" in tool]
    assert len(direct) == 1, direct
    assert "db" in direct[0]
    assert direct[0].endswith("query")

    config = str(person.folder / next(iter(files)))
    command = [sys.executable, "-m", "gateway", "list", "tools", "--json", "--config", config]
    code, output = await person.shell(f"{shlex.join(command)} 2>/dev/null")
    assert (code, [tool["name"] for tool in json.loads(output)["tools"]]) == (0, ["db__query"])
