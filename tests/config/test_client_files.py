"""Each client's own file gives what a clean file gives."""

import json
import os

import pytest

from gateway.config.model import ServerConfig

URL = "https://docs.example.com/mcp"
DOCS = {"url": URL}


def clean(**servers):
    return {name: ServerConfig.model_validate(entry) for name, entry in servers.items()}


def dumped(servers):
    return [(name, server.model_dump()) for name, server in servers.items()]


def assert_serves(config, **servers):
    assert dumped(config.servers) == dumped(clean(**servers))


def test_client_settings_are_ignored(read):
    entry = DOCS | {"autoApprove": ["a"], "alwaysAllow": [], "trust": True, "timeout": 60000}
    entry |= {"description": "${NOT_SET}", "dev": {"watch": "*.py"}}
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
            "tools": {"sandbox": False},
            "mcpServers": {"docs": docs, "both": DOCS, "other": DOCS},
        }
    )
    expected = {"include_tools": ["a", "b"], "exclude_tools": ["b"]}
    expected |= {"headers": {"Authorization": "Bearer t-123456"}}
    expected |= {"env": {"T": "t-123456", "P": "pa$SWORD", "L": "$MY_TOKEN"}}
    assert_serves(config, docs=DOCS | expected)
    assert config.skipped == {
        "both": "listed in mcp.excluded",
        "other": "not listed in mcp.allowed",
    }


def test_gemini_cli_fills_in_a_bare_variable_inside_any_value(read, monkeypatch):
    monkeypatch.setenv("TEAM", "blue")
    entry = {"command": "x", "args": ["--team=$TEAM", "$NOT_SET"], "env": {"A": "$TEAM/a"}}
    file = {"mcpServers": {"a": entry}}
    server = read(file, "home/.gemini/settings.json").servers["a"]
    assert (server.args, server.env) == (("--team=blue", "$NOT_SET"), {"A": "blue/a"})
    assert read(file, "gateway.json").servers["a"].args == ("--team=$TEAM", "$NOT_SET")


def test_gemini_cli_leaves_nothing_of_an_unset_variable_under_env(read, monkeypatch):
    monkeypatch.setenv("TEAM", "blue")
    written = ["$NOT_SET", "a$NOT_SET", "a${NOT_SET}", r"a\$NOT_SET", r"a\$TEAM"]
    entry = {"command": "x", "env": dict(zip("ABCDE", written, strict=True))}
    env = read({"mcpServers": {"a": entry}}, "project/.gemini/settings.json").servers["a"].env
    assert list(env.values()) == ["", "a", "a", "a$NOT_SET", r"a\blue"]


USES_DB = {"mcpServers": {"a": {"command": "x", "args": ["--db=$DOT_DB"]}}}


@pytest.mark.parametrize(
    ("files", "settings"),
    [
        (["up/project/.gemini/.env", "up/project/.env"], {}),
        (["up/project/.env", "up/.gemini/.env"], {}),
        (["up/.env", "home/.gemini/.env"], {}),
        (["home/.env", "current/.env"], {}),
        (["home/.env", "up/project/.env"], {"advanced": {"ignoreLocalEnv": True}}),
    ],
)
def test_gemini_cli_reads_the_nearest_env_file(read, write, tmp_path, monkeypatch, files, settings):
    write(files[0], "not a variable\nDOT_DB=the-nearest\n")
    write(files[1], "DOT_DB=another\n")
    config = read(USES_DB | settings, "up/project/.gemini/settings.json")
    assert config.servers["a"].args == ("--db=the-nearest",)
    assert "the-nearest" in config.secrets
    assert tmp_path / files[0] in config.companions
    monkeypatch.setenv("DOT_DB", "set")
    assert read(USES_DB, "up/project/.gemini/settings.json").servers["a"].args == ("--db=set",)


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ({}, "home"),
        ({"current": "TRUST_FOLDER"}, "current"),
        ({"other": "TRUST_PARENT"}, "current"),
        ({"": "TRUST_FOLDER", "current": "DO_NOT_TRUST"}, "home"),
    ],
)
def test_only_a_folder_that_gemini_cli_trusts_fills_in_the_users_servers(
    read, write, tmp_path, levels, expected
):
    for folder in ("home", "current"):
        write(f"{folder}/.gemini/.env", f"DOT_DB={folder}")
    write("current/.gemini/settings.json", {"security": {"folderTrust": {"enabled": False}}})
    write("home/.gemini/trustedFolders.json", {str(tmp_path / k): v for k, v in levels.items()})
    assert read(USES_DB, "home/.gemini/settings.json").servers["a"].args == (f"--db={expected}",)


def test_an_empty_allowed_list_restricts_nothing(read):
    assert_serves(read({"mcp": {"allowed": []}, "mcpServers": {"a": DOCS}}), a=DOCS)


def test_vs_code_finds_the_home_folder_in_arguments_and_adds_to_the_path(read, tmp_path):
    entry = {"command": "x", "args": ["~/a", "~", "~b", "a/~"], "env": {"PATH": "/opt/bin"}}
    server = read({"servers": {"a": entry}}).servers["a"]
    assert server.args == (f"{tmp_path / 'home'}/a", str(tmp_path / "home"), "~b", "a/~")
    assert server.env["PATH"] == os.environ["PATH"] + os.pathsep + "/opt/bin"
    assert_serves(read({"mcpServers": {"a": entry}}), a=entry)


def test_opencode(read, tmp_path, monkeypatch):
    monkeypatch.setenv("REGION", "eu")
    (tmp_path / "token").write_text("t-123456\n")
    local = {"type": "local", "command": ["npx", "-y", "{env:REGION}"], "timeout": 5000}
    local["environment"] = {"OPTIONAL": "{env:NOT_SET}"}
    docs = DOCS | {"type": "remote", "headers": {"X-Key": "{file:./token}"}, "oauth": False}
    signed = DOCS | {"type": "remote", "oauth": {"clientId": "me", "scope": "a b"}}
    servers = {"local": local, "docs": docs, "signed": signed, "off": {"enabled": False}}
    config = read({"$schema": "x", "server": {"port": 1}, "mcp": servers}, "copy.jsonc")
    assert_serves(
        config,
        local={"command": "npx", "args": ["-y", "eu"], "env": {"OPTIONAL": ""}},
        docs=DOCS | {"headers": {"X-Key": "t-123456"}},
        signed=DOCS | {"oauth": {"client_id": "me", "scopes": ["a", "b"]}},
    )
    assert (config.skip_kinds, config.warnings) == ({"off": "disabled"}, ())


def test_what_opencode_reads_from_a_file_is_a_secret(read, tmp_path):
    (tmp_path / "a.txt").write_text("hunter2")
    servers = {"a": {"type": "local", "command": ["x", "{file:a.txt}"]}}
    assert "hunter2" in read({"mcp": servers}).secrets


def test_goose(read, monkeypatch):
    monkeypatch.setenv("DOCS_TOKEN", "t-123456")
    config = read(
        """
        GOOSE_MODEL: some
        extensions:
          developer: {type: builtin, name: developer, enabled: true, bundled: true}
          local: {type: stdio, cmd: uvx, args: [$TEAM], envs: {TEAM: blue}, available_tools: [a]}
          docs:
            type: streamable_http
            uri: https://docs.example.com/mcp
            envs: {TEAM: blue}
            env_keys: [DOCS_TOKEN]
            headers: {X-Who: "$TEAM:${DOCS_TOKEN}"}
            available_tools: []
          off: {type: stdio, cmd: uvx, args: [], enabled: false}
        """
    )
    local = {"command": "uvx", "args": ["$TEAM"], "env": {"TEAM": "blue"}, "include_tools": ["a"]}
    docs = DOCS | {"headers": {"X-Who": "blue:t-123456"}}
    docs["env"] = {"DOCS_TOKEN": "t-123456", "TEAM": "blue"}
    assert_serves(config, local=local, docs=docs)
    assert (config.skip_kinds, config.warnings) == (
        {"developer": "built_in", "off": "disabled"},
        (),
    )


def test_zed(read):
    servers = {
        "new": {"source": "custom", "command": "x", "args": ["a"], "env": None},
        "old": {"command": {"path": "x", "args": ["a"]}, "settings": {}},
        "docs": DOCS,
        "extension": {"enabled": True, "settings": {"token": "t"}},
    }
    zeds = {"profiles": {"Big": {"ui_font_size": 20}}, "search": {"regex": True}, "vim_mode": True}
    config = read({"context_servers": servers, **zeds})
    program = {"command": "x", "args": ["a"]}
    assert_serves(config, new=program, old=program, docs=DOCS)
    assert (config.skip_kinds, config.warnings) == ({"extension": "unsupported"}, ())


def test_continue(read, monkeypatch):
    monkeypatch.setenv("DOCS_KEY", "k-123456")
    config = read(
        """
        name: Mine
        version: 0.0.1
        schema: v1
        mcpServers:
          - {name: My Server, command: npx, args: [a]}
          - name: docs
            type: streamable-http
            url: https://docs.example.com/mcp
            apiKey: ${{ secrets.DOCS_KEY }}
            requestOptions: {headers: {X-Team: blue}}
          - uses: owner/block
        """
    )
    docs = DOCS | {"headers": {"X-Team": "blue", "Authorization": "Bearer k-123456"}}
    assert_serves(config, **{"My Server": {"command": "npx", "args": ["a"]}}, docs=docs)
    assert (config.skip_kinds, config.warnings) == ({"owner/block": "unsupported"}, ())


def test_a_plugins_file_has_no_wrapper(read, tmp_path):
    local = {"command": "${CLAUDE_PLUGIN_ROOT}/run", "env": []}
    config = read({"local": local, "docs": DOCS}, "plugin/.mcp.json")
    local = {"command": str(tmp_path / "plugin/run"), "cwd": tmp_path / "plugin"}
    assert_serves(config, local=local, docs=DOCS)


@pytest.mark.parametrize("name", ["redis", "search", "auth", "listen"])
def test_a_server_without_a_wrapper_may_have_the_name_of_a_setting(read, name):
    config = read({name: DOCS, "lazy": True}, "plugin/.mcp.json")
    assert_serves(config, **{name: DOCS})
    assert config.lazy


def test_a_slip_under_auth_is_no_server(refusal):
    assert "auth.url: unknown setting" in refusal({"docs": DOCS, "auth": DOCS}, "gateway.json")


@pytest.mark.parametrize(
    "servers",
    [
        '{"a": {"command": "x", "env": {"A": "first", "A": "last"}}}',
        '{"a": {"command": "y"}, "a": {"command": "x", "env": {"A": "last"}}}',
    ],
)
def test_in_a_clients_own_file_a_repeated_key_has_its_last_value(read, refusal, servers):
    text = f'{{"mcpServers": {servers}}}'
    assert read(text, ".cursor/mcp.json").servers["a"].env == {"A": "last"}
    assert read(servers, ".mcp.json").servers["a"].env == {"A": "last"}
    assert "is given twice" in refusal(text, "gateway.json")
    [warning] = read(text, ".cursor/mcp.json").warnings
    assert "mcpServers.a" in str(warning) and "is given twice" in str(warning)


def test_a_setting_of_the_gateway_may_not_be_repeated_there_either(refusal):
    text = '{"mcpServers": {"a": {"command": "x", "exclude": ["rm"], "exclude": []}}}'
    assert "mcpServers.a.exclude: is given twice" in refusal(text, ".cursor/mcp.json")


def test_a_plugins_root_is_above_its_manifest(read, tmp_path):
    servers = {"a": {"command": "${CLAUDE_PLUGIN_ROOT}/run"}}
    config = read({"name": "x", "mcpServers": servers}, "plugin/.claude-plugin/plugin.json")
    assert_serves(config, a={"command": str(tmp_path / "plugin/run")})


def test_a_command_among_other_settings_is_no_server(refusal):
    assert "has no servers" in refusal({"statusLine": {"command": "x"}, "model": "some"})


def test_clines_nested_transport_and_its_notes_on_signing_in(read):
    nested = {"transport": DOCS | {"type": "streamableHttp"}}
    signed_in = nested | {"oauth": {"tokens": {"access_token": "t"}, "lastAuthenticatedAt": 1}}
    config = read({"mcpServers": {"a": nested | {"oauth": {"lastError": "x"}}, "b": signed_in}})
    assert_serves(config, a=DOCS, b=DOCS | {"oauth": {}})


@pytest.mark.parametrize(
    ("entry", "kind", "reason"),
    [
        (DOCS | {"headersHelper": "get-token"}, "unsupported", "`headersHelper`"),
        (DOCS | {"http_headers_helper": "get-token"}, "unsupported", "`http_headers_helper`"),
        (DOCS | {"authProviderType": "google_credentials"}, "unsupported", "Google"),
        ({"tcp": "localhost:1"}, "unsupported", "WebSocket"),
        ({"url": "unix:///run/a.sock#/mcp"}, "unsupported", "no `unix` transport"),
        (DOCS | {"auth": {"type": "bearer", "token": "hunter2"}}, "invalid", "auth: "),
        (DOCS | {"oauth": {"strange": "hunter2"}}, "invalid", "oauth.strange: "),
        (DOCS | {"disabeld": True}, "invalid", "did you mean `disabled`?"),
        (DOCS | {"blockedTools": ["rm"]}, "invalid", "use `include` or `exclude`"),
        (DOCS | {"disabledTools": "rm"}, "invalid", "disabledTools: must be a list"),
        ({"serverUrl": "YOUR_URL/hunter2"}, "invalid", "serverUrl: must be a URL"),
        ({"command": "x", "args": "hunter2"}, "invalid", "args: must be a list"),
        ({}, "invalid", "needs `url`"),
        ("a note", "invalid", "must be a table"),
    ],
)
def test_an_entry_that_cannot_be_served_stops_no_other(read, entry, kind, reason):
    config = read({"mcpServers": {"odd": entry, "docs": DOCS}, "listen": {"port": 0}})
    assert_serves(config, docs=DOCS)
    assert config.skip_kinds == {"odd": kind}
    assert reason in config.skipped["odd"]
    assert "hunter2" not in config.skipped["odd"]


@pytest.mark.parametrize(
    "keys", [{"isolation": "none"}, {"exlude": ["a"]}, {"deny": ["a"]}, {"lock_file": "a"}]
)
def test_a_fault_in_a_setting_of_the_gateway_still_stops_the_start(refusal, keys):
    message = refusal({"mcpServers": {"odd": DOCS | keys, "docs": DOCS}})
    assert f"mcpServers.odd.{next(iter(keys))}: " in message


def test_in_a_clients_own_file_neither_a_clash_of_keys_nor_of_prefixes_stops_the_start(read):
    servers = {"a/mcp": DOCS, "b/mcp": DOCS, "odd": DOCS | {"protocol": "stdio"}}
    config = read({"mcpServers": servers}, "cline_mcp_settings.json")
    assert list(config.servers) == ["a/mcp"]
    assert config.skip_kinds == {"b/mcp": "invalid", "odd": "invalid"}


@pytest.mark.parametrize(
    ("file", "named"),
    [
        ({"prompts": {"a": "b"}, "x-base": 1, "_comment": ""}, ["prompts"]),
        (
            {"mcpServers": {"a": DOCS | {"colour": False, "autoApprove": []}}},
            ["mcpServers.a.colour"],
        ),
        ({"mcp": {"serverCommand": "x", "excluded": ["a"]}}, ["mcp.serverCommand"]),
        ({"mcp": {"excluded": ["aa"]}}, ["mcp.excluded"]),
        ({"token=hunter2": 1}, ['"token=..."']),
    ],
)
@pytest.mark.parametrize("name", ["gateway.json", ".gemini/settings.json", ".mcp.json"])
def test_what_has_no_effect_is_named(read, file, named, name):
    config = read({"mcpServers": {"a": DOCS}} | file, name)
    assert [warning.where for warning in config.warnings] == named


def test_no_clients_key_is_expected_in_the_gateways_yaml(read):
    config = read("{mcpServers: {a: {command: x}}, tools: [a], prompts: ./prompts}")
    assert [warning.where for warning in config.warnings] == ["tools", "prompts"]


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
        profiles.fast.model = "other"
        [projects."/somewhere"]
        trust_level = "trusted"

        [mcp_servers.docs]
        url = "https://docs.example.com/mcp"
        bearer_token_env_var = "DOCS_TOKEN"
        http_headers = { X-Region = "eu" }
        env_http_headers = { X-Team = "TEAM", X-Left-Out = "NOT_SET" }
        enabled_tools = ["a", "b"]
        disabled_tools = ["b"]
        startup_timeout_sec = 20
        tool_timeout_sec = 90.0
        tools.a.approval_mode = "approve"

        [mcp_servers.local]
        command = "node"
        env_vars = ["PASSED", "NOT_SET"]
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
    assert server(url=URL, disabledTools=["a"], excludeTools=["b"]).exclude_tools == ("a", "b")
    assert server(url=URL, enabled_tools=[]).include_tools == ()
    assert server(url=URL, tools=["a"]).include_tools == ("a",)
    assert server(url=URL, includeTools=["a(x)"]).include_tools == ("a",)
    assert server(url=URL, tools=["*"]).include_tools is None


def test_a_clients_oauth_section(server):
    oauth = server(url=URL, oauth={"clientId": "me", "callbackPort": 1, "scopes": "a b"}).oauth
    assert (oauth.grant, oauth.client_id, oauth.scopes) == ("login", "me", ("a", "b"))
    assert server(url=URL, oauth={"enabled": False, "clientId": "me"}).oauth is None
    gemini = {"enabled": True, "issuer": URL, "authorizationUrl": f"{URL}/authorize"}
    assert server(httpUrl=URL, oauth=gemini).oauth.issuer == URL
    assert server(url=URL, oauth=True).oauth.grant == "login"
    assert server(url=URL, auth={"CLIENT_ID": "me"}).oauth.client_id == "me"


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
