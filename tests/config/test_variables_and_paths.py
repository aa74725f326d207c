import pytest

DOCS = {"url": "https://docs.example.com/mcp"}


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("${SET}/${env:SET}", "value/value"),
        ("${SET:-other}", "value"),
        ("${NOT_SET:-a:-b}", "a:-b"),
        ("${NOT_SET:-}", ""),
        ("${NOT_SET:-${SET}}", "value"),
        ("${EMPTY:-other}", "other"),
        ("${EMPTY}", ""),
        ("${NESTED}", "${SET}"),
        ("$${SET}", "${SET}"),
        ("echo $SET ${1} ${SET%x} $$", "echo $SET ${1} ${SET%x} $$"),
    ],
)
def test_references(server, monkeypatch, written, expected):
    for name, value in {"SET": "value", "EMPTY": "", "NESTED": "${SET}"}.items():
        monkeypatch.setenv(name, value)
    assert server(command="x", args=[written]).args == (expected,)


@pytest.mark.parametrize(
    ("name", "own", "gateways", "expected"),
    [
        (".mcp.json", "Bearer hunter2", None, "${AUTH}"),
        ("gateway.json", "Bearer ${KEY}", None, "${AUTH}"),
        (".mcp.json", "Bearer hunter2", "other", "other"),
        ("claude_desktop_config.json", "Bearer hunter2", "other", "${AUTH}"),
        ("claude_desktop_config.json", "${AUTH}", "other", "other"),
    ],
)
def test_a_program_fills_in_an_argument_from_its_own_env(
    read, monkeypatch, name, own, gateways, expected
):
    monkeypatch.setenv("KEY", "hunter2")
    monkeypatch.delenv("AUTH", raising=False)
    if gateways:
        monkeypatch.setenv("AUTH", gateways)
    entry = {"command": "mcp-remote", "args": ["Authorization:${AUTH}"], "env": {"AUTH": own}}
    assert read({"mcpServers": {"a": entry}}, name).servers["a"].args == (
        f"Authorization:{expected}",
    )


def test_numbers_and_switches_may_come_from_variables(read, monkeypatch):
    monkeypatch.setenv("PORT", "9001")
    monkeypatch.setenv("OFF", "1")
    servers = {"a": DOCS | {"disabled": "${OFF}"}, "b": DOCS | {"transport": "${KIND:-sse}"}}
    config = read({"mcpServers": servers, "listen": {"port": "${PORT}"}})
    assert (config.listen.port, list(config.skipped)) == (9001, ["a"])
    assert config.servers["b"].transport == "sse"


@pytest.mark.parametrize(
    ("entry", "named"),
    [
        (DOCS | {"headers": {"A": "${NOT_SET}"}}, "NOT_SET"),
        (DOCS | {"bearer_token_env_var": "NOT_SET"}, "NOT_SET"),
        ({"cmd": "x", "env_keys": ["NOT_SET"]}, "NOT_SET"),
        ({"command": "x", "args": ["${input:my.token}"]}, "MCP_INPUT_MY_TOKEN"),
        ({"command": "x", "args": ["${env:NOT_SET}"], "env": {"NOT_SET": "a"}}, "NOT_SET"),
        ({"command": "${config:python.path}"}, "${config:...}"),
        ({"command": "x", "envFile": "gone.env"}, "gone.env"),
    ],
)
def test_what_is_missing_in_an_entry_disables_only_that_server(read, entry, named):
    config = read({"mcpServers": {"a": entry, "b": DOCS}})
    assert list(config.servers) == ["b"]
    assert named in config.skipped["a"]
    assert config.skip_kinds == {"a": "missing_value"}


def test_a_bad_line_in_an_env_file_is_not_dropped_or_shown(read, tmp_path):
    (tmp_path / ".env").write_text("A=1\nTOKEN: hunter2\n")
    reason = read({"mcpServers": {"a": {"command": "x", "envFile": ".env"}}}).skipped["a"]
    assert reason == f"envFile: {tmp_path / '.env'}, near line 2, is not NAME=value"


def test_an_unset_variable_elsewhere_stops_the_start(refusal):
    message = refusal({"mcpServers": {"a": DOCS}, "auth": {"keys": {"ci": {"key": "${NOT_SET}"}}}})
    assert "auth.keys.ci.key: the variable NOT_SET is not set" in message


def test_paths_start_at_the_files_folder(read, tmp_path):
    servers = {"a": {"command": "bin/run", "cwd": "../srv"}, "b": DOCS | {"ca_file": "~/ca.pem"}}
    tls = {"cert_file": "c.pem", "key_file": "k.pem"}
    config = read({"mcpServers": servers, "lock_file": "l", "listen": {"tls": tls}}, "etc/a.json")
    assert config.servers["a"].cwd == tmp_path / "srv"
    assert config.servers["a"].command == str(tmp_path / "srv/bin/run")
    assert config.servers["b"].ca_file == tmp_path / "home/ca.pem"
    assert config.lock_file == tmp_path / "etc/l"
    assert config.listen.tls.key_file == tmp_path / "etc/k.pem"


@pytest.mark.parametrize(
    ("name", "workspace", "cwd"),
    [
        ("project/.cursor/mcp.json", "project", "project"),
        ("project/.mcp.json", "project", "project"),
        ("project/.continue/mcpServers/a.json", "project", "project"),
        ("project/.opencode/opencode.json", "project", "project"),
        ("home/.config/opencode/opencode.json", "current", None),
        ("etc/gateway.json", "etc", None),
        ("home/.cursor/mcp.json", "current", None),
        ("home/.claude.json", "current", None),
    ],
)
def test_where_a_program_runs(read, tmp_path, name, workspace, cwd):
    entry = {"command": "./run", "args": ["${workspaceFolder}"]}
    server = read({"mcpServers": {"a": entry}}, name).servers["a"]
    assert server.args == (str(tmp_path / workspace),)
    assert server.cwd == (cwd and tmp_path / cwd)
    assert server.command == str(tmp_path / (cwd or "current") / "run")


@pytest.mark.parametrize("reference", ["${TOKEN:?needed}", "${TOKEN-x}", "${ TOKEN }"])
def test_a_reference_of_an_unknown_form_is_not_sent_to_a_server(read, reference):
    web = {"url": "https://docs.example.com/mcp", "headers": {"X-Key": reference}}
    config = read({"mcpServers": {"web": web, "sh": {"command": "sh", "args": [reference]}}})
    assert "unknown form" in config.skipped["web"]
    assert config.servers["sh"].args == (reference,)
