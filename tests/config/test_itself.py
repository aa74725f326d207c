import pytest

DOCS = {"url": "https://docs.example.com/mcp"}
OPEN = {"listen": {"host": "0.0.0.0"}, "auth": {"single_caller": True}}
PROXIED = {"listen": {"public_url": "https://example.com/gw/mcp/"}}
FILE = "${workspaceFolder}/my files/../mcp.json"


def command(program, *args, **more):
    return {"command": program, "args": args, **more}


@pytest.mark.parametrize(
    ("entry", "settings"),
    [
        ({"url": "http://127.0.0.1:8808/mcp"}, {}),
        ({"serverUrl": "http://LOCALHOST:8808/mcp/?servers=docs"}, {}),
        ({"url": "http://127.0.0.1:8808/sse"}, OPEN),
        ({"url": "https://example.com:443/gw/servers/docs/mcp"}, PROXIED),
        (command("npx", "mcp-remote", "http://localhost:8808/mcp"), {}),
        (command("prompt-gateway", "stdio", "--config", FILE), {}),
        (command("/bin/prompt-gateway.exe", "stdio", "--config=mcp.json"), {}),
        (command("uvx", "--from", "mcp-prompt-gateway", "prompt-gateway", "stdio", "-c", FILE), {}),
        (command("python", "-m", "gateway", "stdio", "--config", FILE), {}),
        (command("sh", "-c", f"exec prompt-gateway stdio --config '{FILE}'"), {}),
        (command("prompt-gateway", "stdio", env={"PROMPT_GATEWAY_CONFIG": FILE}), {}),
    ],
)
def test_the_gateway_itself_is_skipped(read, entry, settings):
    config = read({"mcpServers": {"gw": entry, "docs": DOCS}, **settings})
    assert config.skipped == {"gw": "it is this gateway itself"}
    assert list(config.servers) == ["docs"]


@pytest.mark.parametrize(
    ("entry", "settings"),
    [
        ({"url": "http://127.0.0.1:8809/mcp"}, {}),
        ({"url": "http://127.0.0.2:8808/mcp"}, {}),
        ({"url": "http://other.example.com:8808/mcp"}, OPEN),
        ({"url": "https://example.com/other/mcp"}, PROXIED),
        (command("prompt-gateway", "stdio", "--config", "other.json"), {}),
        (command("sh", "-c", "prompt-gateway stdio --config other.json"), {}),
        (command("/src/prompt-gateway/.venv/bin/python", "server.py", "stdio"), {}),
        (command("/src/prompt-gateway/server", "stdio"), {}),
        (command("lint-server", "--config", FILE), {}),
    ],
)
def test_anything_else_is_an_upstream(read, entry, settings):
    assert list(read({"mcpServers": {"a": entry}, **settings}).servers) == ["a"]


def test_the_port_from_the_command_line_counts(read):
    servers = {"a": {"url": "http://localhost:9000/mcp"}, "b": {"url": "http://localhost:8808/mcp"}}
    config = read({"mcpServers": servers}, port=9000)
    assert (config.listen.port, list(config.servers)) == (9000, ["b"])


def test_a_file_with_only_the_gateway_has_no_servers(refusal):
    assert "no servers but" in refusal({"mcpServers": {"gw": {"url": "http://localhost:8808/mcp"}}})


def test_no_url_is_the_own_of_a_gateway_that_opens_no_port(read):
    servers = {"a": {"url": "http://127.0.0.1:8808/mcp"}}
    servers["b"] = command("prompt-gateway", "stdio", "--config", FILE)
    config = read({"mcpServers": servers}, listening=False)
    assert (list(config.servers), config.skip_kinds) == (["a"], {"b": "itself"})
