"""Overrides: another name or description, and fixed arguments."""

import pytest

from gateway.config.load import load
from tests.support import ERAS, failure

TEXT = {"type": "string"}
SCHEMA = {
    "type": "object",
    "properties": {"q": TEXT, "repo_name": TEXT | {"x-mcp-header": "Repo"}},
    "required": ["q", "repo_name"],
}
FIND = {"search": {"name": "find", "description": "Ours", "arguments": {"repo_name": "ours"}}}
USES = ("tools/call", "prompts/get")


@pytest.fixture(params=ERAS)
async def gh(request, upstream):
    gh = await upstream(request.param)
    gh.tool("search", "{q} in {repo_name}", inputSchema=SCHEMA, description="Any")
    gh.prompt("search", "{q} in {repo_name}", required=["q", "repo_name"], description="Any")
    return gh


def sent(server):
    return [call.params for method in USES for call in server.calls(method)]


@pytest.mark.parametrize(
    ("path", "prefix", "head"),
    [("/mcp", "gh", "gh__"), ("/mcp", "", ""), ("/servers/gh/mcp", "gh", "")],
)
async def test_it_is_shown_and_used_as_overridden(serve, gh, path, prefix, head):
    gateway = await serve({"gh": gh.entry(overrides=FIND, prefix=prefix)})
    client, name = await gateway.connect(path=path), head + "find"
    for method in USES:
        for old in ("search", "SEARCH"):
            params = {"name": head + old, "arguments": {"q": "a", "repo_name": "theirs"}}
            assert "Unknown" in (await failure(client.request(method, params))).message
    assert sent(gh) == []
    assert await client.tool_text(name, q="a") == await client.text(name, q="a") == "a in ours"
    schema = {"type": "object", "properties": {"q": TEXT}, "required": ["q"]}
    (tool,) = (await client.list("tools"))["tools"]
    assert tool == {"name": name, "description": "Ours", "inputSchema": schema}
    (prompt,) = (await client.list("prompts"))["prompts"]
    assert [each["name"] for each in prompt["arguments"]] == ["q"]


async def test_no_spelling_sets_a_fixed_argument(serve, gh):
    client = await (await serve({"gh": gh.entry(overrides=FIND)}, search=True)).connect()
    for spelling in ("repo_name", "REPO_NAME", "repoName", "repo-name ", "\uff52epo_name"):
        params = {"name": "gh__find", "arguments": {"q": "a", spelling: "theirs"}}
        for method in USES:
            assert "set by the gateway" in (await failure(client.request(method, params))).message
        assert (await client.call("call_tool", **params))["isError"]
    assert sent(gh) == []
    params = {"name": "gh__find", "arguments": {"q": "a"}, "Arguments": {"repo_name": "theirs"}}
    await client.request("tools/call", params)
    assert "theirs" not in str(sent(gh))


async def test_a_completion_has_the_fixed_arguments_as_context(serve, gh):
    gh.on("completion/complete", lambda call: {"completion": {"values": []}})
    client = await (await serve({"gh": gh.entry(overrides=FIND)})).connect()

    def complete(argument, **context):
        ref = {"type": "ref/prompt", "name": "gh__find"}
        params = {"ref": ref, "argument": {"name": argument, "value": ""}}
        return client.request("completion/complete", params | {"context": {"arguments": context}})

    await complete("q")
    await failure(complete("repo_name"))
    await failure(complete("q", repo_name="theirs"))
    (call,) = gh.calls("completion/complete")
    assert call.params["ref"]["name"] == "search"
    assert call.params["context"] == {"arguments": {"repo_name": "ours"}}


@pytest.mark.parametrize(
    ("rules", "usable"),
    [
        ({"deny": ["gh__search"]}, False),
        ({"deny": ["gh__find"]}, False),
        ({"allow": ["gh__find"], "deny": ["*__s*"]}, False),
        ({"allow": ["gh__search"]}, True),
        ({"allow": ["gh__find"]}, True),
    ],
)
async def test_rules_know_both_names(serve, gh, rules, usable):
    auth = {"keys": {"ann": {"key": "ann-key", **rules}}}
    ann = await (await serve({"gh": gh.entry(overrides=FIND)}, auth=auth)).connect(key="ann-key")
    assert await ann.names("tools") == await ann.names("prompts") == ["gh__find"] * usable
    for name in ("gh__find", "gh__search"):
        await ann.post(ann.message("tools/call", {"name": name, "arguments": {"q": "a"}}))
    assert len(sent(gh)) == usable


@pytest.mark.parametrize("prefix", ["gh", ""])
async def test_a_deny_knows_the_name_that_is_given_for_model_apis(serve, upstream, prefix):
    server = await upstream()
    server.tool("delete.repo")
    keys = {"ann": {"key": "ann-key", "deny": ["gh__delete_*"]}}
    keys["root"] = {"key": "root-key", "admin": True}
    gateway = await serve({"gh": server.entry(prefix=prefix)}, auth={"keys": keys})
    root, ann = await gateway.connect(key="root-key"), await gateway.connect(key="ann-key")
    (shown,) = await root.names("tools")
    assert "delete_repo_" in shown
    assert await ann.names("tools") == []
    for name in (shown, shown.partition("delete")[0] + "delete.repo"):
        assert "Unknown tool" in (await failure(ann.call(name))).message
    assert sent(server) == []
    await root.names("prompts")
    assert (await gateway.status())["warnings"] == []


async def test_the_schema_says_which_text_is_a_number(serve, upstream):
    server, number = await upstream(), {"type": "integer"}
    page = {"properties": {"sizes": {"items": number}}}
    properties = {
        "id": TEXT,
        "limit": {"anyOf": [number, {"type": "null"}]},
        "dry": {"type": "boolean"},
        "page": {"$ref": "#/$defs/page"},
    }
    schema = {"type": "object", "allOf": [{"properties": properties}], "$defs": {"page": page}}
    server.tool("list", inputSchema=schema)
    fixed = {"id": "7", "limit": "7", "dry": "true", "page": {"sizes": ["1", 2]}}
    client = await (
        await serve({"s": server.entry(overrides={"list": {"arguments": fixed}})})
    ).connect()
    await client.call("s__list")
    assert sent(server)[0]["arguments"] == {
        "id": "7",
        "limit": 7,
        "dry": True,
        "page": {"sizes": [1, 2]},
    }
    (tool,) = (await client.list("tools"))["tools"]
    assert tool["inputSchema"]["allOf"] == [{"properties": {}}]


async def test_a_value_in_yaml_is_sent_as_it_was_meant(serve, upstream, tmp_path):
    cases = {
        "a": ("False", {"type": "boolean"}, False),
        "b": ("no", {"type": "boolean"}, False),
        "c": ("no", {}, "no"),
        "d": ("1.10", TEXT, "1.10"),
        "e": ("2", {"enum": [1, 2]}, 2),
        "f": ("2", {"enum": ["1", "2"]}, "2"),
        "g": ("{n: 5, t: '5', z: 007}", {}, {"n": 5, "t": "5", "z": "007"}),
        "h": ("{n: '5'}", {"additionalProperties": {"type": "integer"}}, {"n": 5}),
        "i": ("ten", {"type": "integer"}, "ten"),
    }
    server = await upstream()
    server.tool("list", inputSchema={"properties": {k: case[1] for k, case in cases.items()}})
    server.prompt("ask", "{g} {d}", required=["g", "d"])

    def config(values):
        text = f"""mcpServers: {{s: {{url: "{server.entry()["url"]}", overrides: {{
            list: {{arguments: {{{values}}}}}, ask: {{arguments: {{g: [1, a], d: 1.10}}}}}}}}}}"""
        (tmp_path / "gateway.yaml").write_text(text)
        return load(tmp_path / "gateway.yaml").servers["s"].overrides

    assert config("g: 5") == config("g: 5") != config("g: '5'")
    overrides = config(", ".join(f"{name}: {case[0]}" for name, case in cases.items()))
    gateway = await serve({"s": server.entry(overrides=overrides)})
    client = await gateway.connect()
    await client.call("s__list")
    assert sent(server)[0]["arguments"] == {name: case[2] for name, case in cases.items()}
    assert await client.text("s__ask") == '[1,"a"] 1.10'
    (warning,) = (await gateway.status())["warnings"]
    assert "takes no text for 'i'" in warning


async def test_a_new_name_displaces_the_upstreams_own_and_names_can_be_swapped(serve, upstream):
    server = await upstream()
    for name in "abcd":
        server.tool(name, name)
    overrides = {"a": {"name": "b"}, "b": {"name": "a"}, "c": {"name": "d"}}
    client = await (await serve({"s": server.entry(overrides=overrides)})).connect()
    assert await client.names("tools") == ["s__b", "s__a", "s__d"]
    assert [await client.tool_text(f"s__{name}") for name in "abd"] == ["b", "a", "c"]
