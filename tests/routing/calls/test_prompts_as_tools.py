import json

import pytest

from tests.support import ERAS, REVISIONS, STATELESS, failure, messages, text

IMAGE = {"type": "image", "data": "AAAA", "mimeType": "image/png"}


@pytest.fixture
async def docs(upstream):
    docs = await upstream()
    docs.prompt("review", "Review {code}", required=["code"], description="Finds Faults")
    docs.prompt("plan", messages(text("Look at this"), IMAGE))
    docs.tool("search")
    return docs


@pytest.fixture
async def gateway(serve, docs):
    return await serve({"docs": docs}, prompts_as_tools=True)


async def said(client, tool, /, **arguments):
    return json.dumps((await client.call(tool, **arguments))["content"])


async def test_the_tools_are_off_by_default(docs, serve):
    client = await (await serve({"docs": docs})).connect()

    assert await client.names("tools") == ["docs__search"]
    assert (await failure(client.call("list_prompts"))).code == -32602


@pytest.mark.parametrize("revision", REVISIONS)
async def test_a_client_without_prompt_support_reaches_them(gateway, revision):
    client = await gateway.connect(revision)

    assert set(await client.names("tools")) == {"docs__search", "list_prompts", "get_prompt"}
    listed = await said(client, "list_prompts")
    assert all(part in listed for part in ("docs__review", "Finds Faults", "code", "docs__plan"))
    assert "Review x" in await said(
        client, "get_prompt", name="docs__review", arguments={"code": "x"}
    )
    assert IMAGE in (await client.call("get_prompt", name="docs__plan"))["content"]


@pytest.mark.parametrize("search", ["REVIEW", "faults"])
async def test_the_search_looks_at_names_and_descriptions(gateway, search):
    client = await gateway.connect()

    listed = await said(client, "list_prompts", search=search)

    assert "docs__review" in listed
    assert "docs__plan" not in listed


@pytest.mark.parametrize(
    ("arguments", "named"),
    [({"name": "docs__review"}, "code"), ({"name": "docs__other"}, "other"), ({}, "name")],
)
async def test_a_mistake_is_a_result_that_a_model_can_read(gateway, arguments, named):
    result = await (await gateway.connect()).call("get_prompt", **arguments)

    assert result["isError"] is True
    assert named in result["content"][0]["text"]


async def test_the_same_access_rules_hold(docs, serve):
    key = "key-of-ci-0123456789abcdef"
    auth = {"keys": {"ci": {"key": key, "allow": ["docs__review"]}}}
    client = await (await serve({"docs": docs}, prompts_as_tools=True, auth=auth)).connect(key=key)

    assert set(await client.names("tools")) == {"list_prompts", "get_prompt"}
    listed = await said(client, "list_prompts")
    assert ("docs__review" in listed, "docs__plan" in listed) == (True, False)
    assert (await client.call("get_prompt", name="docs__plan"))["isError"] is True
    assert docs.count("prompts/get") == 0


async def test_a_narrowed_client_reaches_no_other_prompts(docs, upstream, serve):
    gateway = await serve({"docs": docs, "other": await upstream()}, prompts_as_tools=True)
    client = await gateway.connect(STATELESS, "/mcp?servers=other")

    assert "docs__plan" not in await said(client, "list_prompts")
    assert (await client.call("get_prompt", name="docs__plan"))["isError"] is True


async def test_the_tools_are_there_when_no_upstream_has_tools(docs, serve):
    docs.capabilities = {"prompts": {}}
    client = await (await serve({"docs": docs}, prompts_as_tools=True)).connect()

    assert set(await client.names("tools")) == {"list_prompts", "get_prompt"}


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("upstream_era", ERAS)
async def test_a_prompt_got_as_a_tool_can_still_ask(upstream, serve, upstream_era, era):
    bugs = await upstream(upstream_era)
    bugs.asks_once()
    gateway = await serve({"bugs": bugs}, prompts_as_tools=True)
    client = await gateway.connect(era, answers={"ticket": "BUG-1"})

    assert "Triage BUG-1" in await said(client, "get_prompt", name="bugs__triage")


async def test_the_roles_of_a_dialogue_are_not_lost(docs, gateway):
    turns = [("user", "Question"), ("assistant", "Example")]
    docs.prompt("chat", {"messages": [{"role": r, "content": text(t)} for r, t in turns]})

    got = await said(await gateway.connect(), "get_prompt", name="docs__chat")

    assert got.index("Question") < got.index("assistant") < got.index("Example")
