"""Each client's own file gives what a clean file gives."""

import json

import pytest

from gateway.config.model import Server

URL = "https://docs.example.com/mcp"
DOCS = {"url": URL}


def clean(**servers):
    return {name: Server.model_validate(entry) for name, entry in servers.items()}


def dumped(servers):
    return [(name, server.model_dump()) for name, server in servers.items()]


def assert_serves(config, **servers):
    assert dumped(config.servers) == dumped(clean(**servers))


def test_client_settings_are_ignored(read):
    entry = DOCS | {"autoApprove": ["a"], "alwaysAllow": [], "trust": True, "timeout": 60000}
    entry |= {"description": "${NOT_SET}", "dev": {"watch": "*.py"}, "auth": {"CLIENT_ID": "x"}}
    others = {"globalShortcut": "", "theme": "${NOT_SET}", "timeout": 5, "author": "", "path": ""}
    config = read({"$schema": "x", "mcpServers": {"docs": entry}, "oauthAccount": {}, **others})
    assert_serves(config, docs=DOCS)


def test_vs_code(read, tmp_path, monkeypatch):
    monkeypatch.setenv("REGION", "eu")
    monkeypatch.setenv("MCP_INPUT_API_KEY", "k-123456")
    (tmp_path / ".env").write_bytes(
        b"\xef\xbb\xbfA=1\r\n# note\r\nexport B='$x ${y}'\r\nC=file\r\n"
    )
    config = read(
        """{
          // Asked for on the first start.
          "inputs": [{"id": "api-key", "password": true}, {"id": "mode", "default": "fast"},],
          "servers": {
            "local": { /* ours */
              "type": "stdio",
              "command": "node",
              "args": ["${workspaceFolder}${/}a.js", "${input:mode}", "// /* ,] */",],
              "envFile": "${workspaceFolder}/.env",
              "env": {"C": "${env:REGION}", "KEY": "${input:api-key}", "GONE": null},
            },
            "docs": {"type": "http", "url": "https://docs.example.com/mcp"},
            "boxed": {"command": "node", "sandboxEnabled": true},
          },
        }""",
        ".vscode/mcp.json",
    )
    local = {
        "command": "node",
        "args": [str(tmp_path / "a.js"), "fast", "// /* ,] */"],
        "env": {"A": "1", "B": "$x ${y}", "C": "eu", "KEY": "k-123456"},
        "cwd": tmp_path,
    }
    assert_serves(config, local=local, docs=DOCS)
    assert config.skipped == {"boxed": "it asks for a sandbox, which the gateway does not provide"}


@pytest.mark.parametrize("file", [{"mcp": {"servers": {"a": DOCS}}}, {"mcp.servers": {"a": DOCS}}])
def test_vs_code_settings(read, file):
    assert_serves(read(file | {"editor.tabSize": 2}), a=DOCS)


def test_gemini_cli(read, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "t-123456")
    docs = {"httpUrl": URL, "url": "https://docs.example.com/sse", "includeTools": ["a", "b"]}
    docs |= {"excludeTools": ["b"], "headers": {"Authorization": "Bearer $MY_TOKEN"}}
    docs |= {"env": {"T": "$MY_TOKEN", "P": "pa$SWORD", "L": "$$MY_TOKEN"}}
    config = read(
        {
            "mcp": {"allowed": ["docs", "both"], "excluded": ["both"]},
            "tools": {"exclude": ["c"], "sandbox": False},
            "mcpServers": {"docs": docs, "both": DOCS, "other": DOCS},
        }
    )
    expected = {"include_tools": ["a", "b"], "exclude_tools": ["b", "c"]}
    expected |= {"headers": {"Authorization": "Bearer t-123456"}}
    expected |= {"env": {"T": "t-123456", "P": "pa$SWORD", "L": "$MY_TOKEN"}}
    assert_serves(config, docs=DOCS | expected)
    assert config.skipped == {
        "both": "listed in mcp.excluded",
        "other": "not listed in mcp.allowed",
    }


def test_an_empty_allowed_list_allows_no_server(read):
    assert read({"mcp": {"allowed": []}, "mcpServers": {"a": DOCS}}).servers == {}


def test_windsurf(read):
    config = read({"mcpServers": {"docs": {"serverUrl": URL, "disabledTools": ["rm"]}}})
    assert_serves(config, docs=DOCS | {"exclude_tools": ["rm"]})


def test_cline(read):
    on = DOCS | {"type": "streamableHttp", "disabled": False}
    off = {"url": "${NOT_SET}", "disabled": True}
    config = read({"mcpServers": {"github.com/owner/name": on, "off": off}})
    assert_serves(config, **{"github.com/owner/name": DOCS})
    assert config.prefix("github.com/owner/name") == "name"
    assert config.skipped == {"off": "disabled in its entry"}


def test_claude_code_takes_the_current_folders_servers(read, tmp_path):
    here = {"mcpServers": {"a": DOCS, "c": DOCS}, "disabledMcpServers": ["b"], "allowedTools": []}
    general = {"a": {"command": "old"}, "b": DOCS}
    projects = {str(tmp_path / "current"): here, str(tmp_path): {"mcpServers": {"d": DOCS}}}
    config = read({"numStartups": 3, "mcpServers": general, "projects": projects})
    assert_serves(config, a=DOCS, c=DOCS)
    assert config.skipped["b"].endswith(".disabledMcpServers")


def test_claude_code_project_is_found_from_inside_its_work_tree(read, tmp_path):
    (tmp_path / ".git").mkdir()
    assert_serves(read({"projects": {str(tmp_path): {"mcpServers": {"a": DOCS}}}}), a=DOCS)


def test_codex(read, monkeypatch):
    for name in ("DOCS_TOKEN", "TEAM", "PASSED"):
        monkeypatch.setenv(name, name.lower())
    config = read(
        """
        model = "some"
        [projects."/somewhere"]
        trust_level = "trusted"

        [mcp_servers.docs]
        url = "https://docs.example.com/mcp"
        bearer_token_env_var = "DOCS_TOKEN"
        http_headers = { X-Region = "eu" }
        env_http_headers = { X-Team = "TEAM" }
        enabled_tools = ["a", "b"]
        disabled_tools = ["b"]
        startup_timeout_sec = 20
        tool_timeout_sec = 90.0
        tools.a.approval_mode = "approve"

        [mcp_servers.local]
        command = "node"
        env_vars = ["PASSED"]
        env = { N = 1.10 }

        [mcp_servers.off]
        command = "node"
        enabled = false
        """,
        "config.toml",
    )
    headers = {"X-Region": "eu", "X-Team": "team", "Authorization": "Bearer docs_token"}
    docs = DOCS | {"headers": headers, "include_tools": ["a", "b"], "exclude_tools": ["b"]}
    local = {"command": "node", "env": {"PASSED": "passed", "N": "1.10"}}
    assert_serves(config, docs=docs | {"call_timeout": 90}, local=local)
    assert list(config.skipped) == ["off"]


@pytest.mark.parametrize(
    ("keys", "transport"),
    [
        ({"type": "sse"}, "sse"),
        ({"transportType": "sse"}, "sse"),
        ({"type": "http"}, "auto"),
        ({"type": "streamable-http"}, "auto"),
        ({"transport": "http"}, "http"),
        ({"transport": "streamable_http"}, "http"),
    ],
)
def test_transport(server, keys, transport):
    assert server(url=URL, **keys).transport == transport


def test_type_decides_between_url_and_command(server):
    assert server(url=URL, command="x", type="stdio").url is None
    assert server(url=URL, command="x", type="http").command is None


def test_a_transport_that_the_gateway_lacks_costs_only_that_server(read):
    config = read({"mcpServers": {"a": DOCS, "b": {"type": "ws", "url": "wss://b.example.com"}}})
    assert config.skipped == {"b": "the gateway has no `ws` transport"}


def test_tool_lists_only_ever_narrow(server):
    both = server(url=URL, includeTools=["a", "b"], include_tools=["b", "c"])
    assert both.include_tools == ("b",)
    assert server(url=URL, disabledTools=["a"], excludeTools=["b"]).exclude_tools == ("b", "a")
    assert server(url=URL, enabled_tools=[]).include_tools == ()
    assert server(url=URL, tools=["a"]).include_tools == ("a",)
    assert server(url=URL, tools=["*"]).include_tools is None


def test_a_clients_oauth_section(server):
    oauth = server(url=URL, oauth={"clientId": "me", "callbackPort": 1, "scopes": "a b"}).oauth
    assert (oauth.grant, oauth.client_id, oauth.scopes) == ("login", "me", ("a", "b"))
    assert server(url=URL, oauth={"enabled": False, "clientId": "me"}).oauth is None
    assert server(url=URL, oauth=True).oauth.grant == "login"


def test_headers_that_must_fit_each_request_are_dropped(server):
    headers = {"Accept": "application/json", "MCP-Protocol-Version": "2025-06-18", "X-N": 1}
    assert server(url=URL, headers=headers).headers == {"X-N": "1"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.json",
            json.dumps({"mcpServers": {"a": {"command": "é"}}}, ensure_ascii=False, indent=1),
        ),
        ("a.YML", "mcpServers:\n  a:\n    command: é\n"),
        ("a.toml", '[mcpServers.a]\ncommand = "é"\n'),
    ],
)
def test_byte_order_mark_and_crlf(read, name, text):
    assert_serves(read(text.replace("\n", "\r\n").encode("utf-8-sig"), name), a={"command": "é"})


def test_bare_yaml_values_reach_a_program_as_written(read):
    words = ["8080", "1.10", "0755", "1e3", "no", "True", "true", "12:30", "2025-06-18", "1_000"]
    config = read(
        f"mcpServers: {{a: {{command: x, args: [{', '.join(words)}], env: {{ON: off}}}}}}"
    )
    assert list(config.servers["a"].args) == words
    assert config.servers["a"].env == {"ON": "off"}


def test_json_numbers_reach_a_program_as_written(read):
    config = read('{"mcpServers": {"a": {"command": "x", "args": [80, 1.10, false]}}}', "a.json")
    assert config.servers["a"].args == ("80", "1.10", "false")


def test_a_bare_revision_is_not_a_date(read):
    toml = read(f'[mcpServers.a]\nurl = "{URL}"\nprotocol = 2025-06-18', "a.toml")
    yaml = read(f"mcpServers: {{a: {{url: {URL}, protocol: 2025-06-18}}}}")
    assert toml.servers["a"].protocol == yaml.servers["a"].protocol == "2025-06-18"


def test_yaml_anchors_and_blank_sections(read):
    config = read(
        """
        x-base: &base {command: x, isolation: shared}
        mcpServers:
          a: {<<: *base, command: y, args: , env: }
        limits:
        """
    )
    assert_serves(config, a={"command": "y", "isolation": "shared"})


def test_oauth_is_switched_off_by_any_word_for_no(read):
    config = read("mcpServers: {docs: {url: 'https://docs.example.com', oauth: {enabled: no}}}")
    assert config.servers["docs"].oauth is None
