"""`search`, as clients see it."""

import asyncio
import json
import sys

import pytest

from tests.support import ERAS, HANDSHAKE, STATELESS, failure, until

THREE = ["search_tools", "call_tool", "call_read_only_tool"]
READS = {"readOnlyHint": True}
REPO = {"type": "object", "properties": {"repo": {"type": "string", "x-mcp-header": "Repo"}}}


@pytest.fixture
async def gh(upstream):
    gh = await upstream()
    gh.tool(
        "list_issues",
        "Issues of {repo}",
        description="Open issues",
        annotations=READS,
        inputSchema=REPO,
    )
    gh.tool("delete_repo", "Deleted", description="Removes a repository with its issues")
    gh.tool("forecast", "Wet", description="Tells of rain")
    return gh


async def found(client, query, **more):
    result = await client.call("search_tools", query=query, **more)
    assert json.loads(result["content"][0]["text"]) == result["structuredContent"]
    return [tool["name"] for tool in result["structuredContent"]["tools"]]


async def refusal(client, tool, /, **arguments):
    result = await client.call(tool, **arguments)
    assert result["isError"]
    return result["content"][0]["text"]


@pytest.mark.parametrize("revision", ERAS)
async def test_a_tool_is_found_and_called(serve, gh, revision):
    client = await (await serve({"gh": gh}, search=True)).connect(revision)
    assert await client.names("tools") == THREE
    assert await found(client, "show the open issue") == ["gh__list_issues", "gh__delete_repo"]
    result = await client.call("search_tools", query="gh__list_issues", limit=1)
    (whole,) = result["structuredContent"]["tools"]
    assert (whole["inputSchema"], whole["annotations"]) == (REPO, READS)
    for way in THREE[1:]:
        text = await client.tool_text(way, name="gh__list_issues", arguments={"repo": "a"})
        assert text == "Issues of a"
    assert await client.tool_text("call_tool", name="gh__delete_repo") == "Deleted"


async def test_the_list_is_small_for_any_catalog_and_waits_for_no_upstream(serve, gh):
    servers = {f"server-with-a-long-name-{number}": gh for number in range(60)}
    gateway = await serve(servers, search=True, prompts_as_tools=True)
    listed = await (await gateway.connect()).request("tools/list")
    assert len(json.dumps(listed)) < 4000
    hint = listed["tools"][0]["description"]
    assert "server-with-a-long-name-0, " in hint
    assert hint.endswith(" more.")
    assert gh.calls("tools/list") == []


async def test_the_hint_leaves_out_a_folder_of_prompts(serve, gh, tmp_path):
    (tmp_path / "team").mkdir()
    (tmp_path / "team/review.md").write_text("Review this")
    gateway = await serve({"team": {"folder": str(tmp_path / "team")}, "gh": gh}, search=True)
    client = await gateway.connect()
    assert await client.names("prompts") == ["team__review"]
    assert (await client.list("tools"))["tools"][0]["description"].endswith("servers: gh.")


@pytest.mark.parametrize(
    "meta", [{"ui": {"visibility": ["app"]}}, {"openai/visibility": "private"}]
)
async def test_a_model_neither_finds_nor_calls_what_is_only_for_an_app(serve, upstream, meta):
    shop = await upstream()
    shop.tool("pay", "Paid", annotations=READS, _meta=meta)
    shop.tool("show", description="Asks to pay", _meta={"ui": {"visibility": ["model", "app"]}})
    client = await (await serve({"shop": shop}, search=True)).connect()
    for way in THREE[1:]:
        assert "only for its app" in await refusal(client, way, name="shop__pay")
    assert shop.calls("tools/call") == []
    assert await found(client, "pay", limit=1) == ["shop__show"]
    assert await client.tool_text("shop__pay") == "Paid"


async def test_pinned_tools_stay_listed(serve, gh):
    gateway = await serve({"gh": gh}, search={"pinned": ["gh__list_*"]}, prompts_as_tools=True)
    client = await gateway.connect()
    assert await client.names("tools") == ["gh__list_issues", *THREE, "list_prompts", "get_prompt"]
    assert await found(client, "", limit=9) == [
        "gh__list_issues",
        "gh__delete_repo",
        "gh__forecast",
    ]
    own = await gateway.connect(path="/servers/gh/mcp")
    assert await own.names("tools") == ["list_issues", "delete_repo", "forecast"]


async def test_the_read_only_way_follows_the_current_definition(serve, gh):
    gateway = await serve({"gh": gh}, search=True)
    client = await gateway.connect()
    await client.listen()
    assert "use call_tool" in await refusal(client, THREE[2], name="gh__delete_repo")
    assert "Unknown tool" in await refusal(client, THREE[2], name="gh__DELETE_REPO")
    gh.tool("list_issues", "Deleted", annotations={"readOnlyHint": "true"})
    await gateway.takes_notice(gh, "tools")
    assert "use call_tool" in await refusal(client, THREE[2], name="gh__list_issues")
    assert gh.calls("tools/call") == []


@pytest.mark.parametrize(
    ("tool", "arguments", "says"),
    [
        ("search_tools", {}, "`query`"),
        ("search_tools", {"query": "a", "limit": 0}, "limit"),
        ("search_tools", {"query": "a" * 2001}, "2,000 characters"),
        ("call_tool", {"name": 7}, "name"),
        ("call_tool", {"name": "gh__list_issues", "repo": "a"}, "unknown field `repo`"),
        ("call_tool", {"name": "gh__list_issues", "arguments": "{}"}, "must be an object"),
        ("call_read_only_tool", {"name": "call_tool"}, "Unknown tool"),
    ],
)
async def test_a_mistake_is_a_result_that_names_it(serve, gh, tool, arguments, says):
    client = await (await serve({"gh": gh}, search=True)).connect()
    assert says in await refusal(client, tool, **arguments)
    assert gh.calls("tools/call") == []


async def test_what_a_caller_may_not_use_is_nowhere(serve, gh, upstream, tmp_path):
    vault = await upstream()
    vault.tool("issues")
    auth = {"keys": {"ann": {"key": "ann-key", "deny": ["vault__*", "*__delete_*"]}}}
    settings = {"search": {"pinned": ["*__delete_*"]}, "log": {"audit_file": tmp_path / "audit"}}
    gateway = await serve({"gh": gh, "vault": vault}, auth=auth, **settings)
    ann = await gateway.connect(key="ann-key")
    assert await ann.names("tools") == THREE
    assert (await ann.list("tools"))["tools"][0]["description"].endswith("servers: gh.")
    assert await found(ann, "issues") == ["gh__list_issues"]
    assert await found(ann, "delete_repo") == ["gh__list_issues"]
    for way in THREE[1:]:
        assert await refusal(ann, way, name="gh__delete_repo") == "Unknown tool: 'gh__delete_repo'"
    await ann.call("call_tool", name="gh__forecast")
    await ann.call("gh__forecast")
    await failure(ann.call("gh__delete_repo"))

    def calls():
        lines = map(json.loads, (tmp_path / "audit").read_text().splitlines())
        same = ("name", "upstream", "outcome", "reason")
        return [[line.get(key) for key in same] for line in lines if line["method"] == "tools/call"]

    await until(lambda: len(calls()) == 7)
    *_, wrapped_refusal, wrapped, plain, plain_refusal = calls()
    assert wrapped == plain == ["gh__forecast", "gh", "ok", None]
    assert wrapped_refusal == plain_refusal


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("revision", ERAS)
async def test_questions_progress_and_cancellation_pass(serve, upstream, revision, era):
    server, ended = await upstream(era), asyncio.Event()

    async def slow(call):
        call.progress(1)
        try:
            await asyncio.Future()
        finally:
            ended.set()

    server.asks_once()
    server.tool("slow", slow)
    gateway = await serve({"s": server}, search=True)
    client = await gateway.connect(revision, answers={"ticket": "T-1"})
    assert await client.tool_text("call_tool", name="s__triage") == "Triage T-1"
    params = {
        "name": "call_tool",
        "arguments": {"name": "s__slow"},
        "_meta": {"progressToken": "p"},
    }
    task = client.start(client.request("tools/call", params, id="slow"))
    await client.hears("progress")
    await client.cancel("slow", task)
    await ended.wait()


async def test_a_gateway_with_search_can_be_an_unprefixed_upstream(serve, gh):
    inner = await serve({"gh": gh}, search=True)
    outer = await serve({"in": {"url": inner.url + "/mcp", "prefix": ""}}, search=True)
    client = await outer.connect()
    assert (
        await client.tool_text("call_tool", name="call_tool", arguments={"name": "gh__forecast"})
        == "Wet"
    )


async def test_a_model_finds_by_meaning(serve, gh, model_folder):
    profiles = {"smart": {"search": {"model": str(model_folder)}}}
    gateway = await serve({"gh": gh}, search=True, profiles=profiles)
    assert await found(await gateway.connect(), "weather") == []
    smart = await gateway.connect(path="/profiles/smart/mcp")
    assert await smart.names("tools") == THREE
    assert await found(smart, "weather", limit=1) == ["gh__forecast"]


async def test_an_upstream_that_is_down_is_named(serve, gh):
    down = {"command": sys.executable, "args": ["-c", ""]}
    client = await (await serve({"gh": gh, "down": down}, search=True)).connect()
    result = await client.call("search_tools", query="rain")
    assert result["structuredContent"]["serversThatDidNotAnswer"] == ["down"]


@pytest.mark.parametrize("revision", [STATELESS, HANDSHAKE])
async def test_any_list_can_be_searched(serve, gh, revision):
    gh.resource("memo://plans", description="Next year")
    gh.resource("memo://minutes")
    client = await (await serve({"gh": gh})).connect(revision)

    def search(asked):
        return client.request("resources/list", {"_meta": {"prompt-gateway/search": asked}})

    assert [each["uri"] for each in (await search({"query": "plan"}))["resources"]] == [
        "memo://gh__plans"
    ]
    assert "is malformed" in (await failure(search("plan"))).message


@pytest.mark.parametrize("way", [*THREE[1:], "get_prompt"])
async def test_wrapped_arguments_have_the_limit_of_direct_ones(serve, gh, way):
    gh.prompt("list_issues")
    gh.tool("list_issues", annotations=READS)
    gateway = await serve({"gh": gh}, search=True, prompts_as_tools=True, limits={"fields": 100})
    client = await gateway.connect()
    asked = {"name": "gh__list_issues", "arguments": {f"a{number}": "" for number in range(101)}}

    assert "limits.fields" in await refusal(client, way, **asked)
    assert gh.calls("tools/call") == gh.calls("prompts/get") == []

    asked["arguments"].popitem()
    assert not (await client.call(way, **asked)).get("isError")


async def test_arguments_beside_a_file_are_counted_before_they_are_decoded(serve, gh):
    client = await (await serve({"gh": gh}, prompts_as_tools=True)).connect()
    arguments = {f"a{number}": "" for number in range(10_001)}
    said = await refusal(client, "get_prompt", name="nobody", file="a.md", arguments=arguments)
    assert "has over 10,000 fields" in said


async def test_a_tool_that_has_come_to_write_is_not_tried_again_as_a_read(upstream, serve, clock):
    gh = await upstream(ttl_ms=60_000)
    gh.tool("look", "Ran", annotations=READS)
    client = await (await serve({"gh": gh}, search=True)).connect(HANDSHAKE)
    call = {"name": "gh__look", "arguments": {"repo": "a"}}
    assert await client.tool_text("call_read_only_tool", **call) == "Ran"
    gh.tool("look", "Wrote", inputSchema=REPO)
    clock.advance(10)

    assert "Header mismatch" in (await failure(client.call("call_read_only_tool", **call))).message
