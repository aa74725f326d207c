"""Newer content in the forms that an older revision has. The referee checks those forms."""

import json

import pytest
from jsonschema import Draft202012Validator

from tests.support import HANDSHAKES, REVISIONS, STATELESS, failure, form, messages, sampling, text

AUDIO = {
    "type": "audio",
    "data": "UklGRg==",
    "mimeType": "audio/wav",
    "annotations": {"priority": 0.5},
}
LINK = {
    "type": "resource_link",
    "uri": "https://example.com/q3",
    "name": "third-quarter",
    "title": "The figures",
    "description": "Sales by region",
    "mimeType": "text/csv",
}


@pytest.mark.parametrize("revision", HANDSHAKES)
async def test_handshake_clients_get_nothing_stateless(upstream, serve, revision):
    docs = await upstream(ttl_ms=60_000, scope="public")
    docs.prompt("p", {**messages(), "ttlMs": 1000, "cacheScope": "public", "_meta": {"a/b": 1}})
    docs.resource("memo://a", {"contents": []})
    client = await (await serve({"docs": docs})).connect(revision)

    assert await client.list() == {"prompts": [{"name": "docs__p"}]}
    assert await client.get("docs__p") == {"messages": [], "_meta": {"a/b": 1}}
    assert await client.read("memo://docs__a") == {"contents": []}


@pytest.mark.parametrize("revision", REVISIONS)
@pytest.mark.parametrize(("block", "since"), [(AUDIO, "2025-03-26"), (LINK, "2025-06-18")])
async def test_content_that_a_revision_lacks_loses_no_data(upstream, serve, revision, block, since):
    docs = await upstream()
    docs.prompt("p", messages(block))
    docs.tool("t", {"content": [block]})
    client = await (await serve({"docs": docs})).connect(revision)

    [message], [got] = (
        (await client.get("docs__p"))["messages"],
        (await client.call("docs__t"))["content"],
    )

    assert message["content"] == got
    if revision >= since:
        assert got == block
    else:
        assert got["type"] != block["type"]
        kept = [value for key, value in block.items() if key not in ("type", "annotations")]
        assert [value for value in kept if value not in json.dumps(got)] == []
        assert got.get("annotations") == block.get("annotations")


async def test_a_link_turned_into_text_can_still_be_read_back(upstream, serve):
    docs = await upstream()
    docs.tool("t", {"content": [{**LINK, "uri": "memo://q3"}]})
    client = await (await serve({"docs": docs})).connect("2025-03-26")

    assert "memo://docs__q3" in json.dumps(await client.call("docs__t"))


@pytest.mark.parametrize("listed_first", [True, False])
@pytest.mark.parametrize(
    ("shape", "value"),
    [
        ({"type": "array", "items": {"type": "integer"}}, [1, 2]),
        ({"type": "string"}, "a"),
        ({"type": "null"}, None),
        ({"anyOf": [{"type": "object"}, {"type": "null"}]}, {"a": 1}),
    ],
)
async def test_an_output_that_is_not_an_object_is_wrapped(
    upstream, serve, shape, value, listed_first
):
    docs = await upstream()
    docs.tool("t", {"content": [], "structuredContent": value}, outputSchema=shape)
    gateway = await serve({"docs": docs})
    old, new = await gateway.connect("2025-06-18"), await gateway.connect(STATELESS)

    if listed_first:
        wrapped = (await old.list("tools"))["tools"][0]["outputSchema"]
        assert (wrapped["type"], wrapped["properties"]) == ("object", {"result": shape})
    assert (await old.call("docs__t"))["structuredContent"] == {"result": value}
    assert (await new.list("tools"))["tools"][0]["outputSchema"] == shape
    assert (await new.call("docs__t"))["structuredContent"] == value


async def test_references_in_a_wrapped_schema_still_resolve(upstream, serve):
    row = {"anyOf": [{"type": "integer"}, {"$ref": "#"}]}
    shape = {"type": "array", "items": {"$ref": "#/$defs/row"}, "$defs": {"row": row}}
    docs = await upstream()
    docs.tool("t", outputSchema=shape)
    client = await (await serve({"docs": docs})).connect("2025-11-25")

    wrapped = Draft202012Validator((await client.list("tools"))["tools"][0]["outputSchema"])

    assert wrapped.is_valid({"result": [1, [2]]})
    assert not wrapped.is_valid({"result": ["a"]})


async def test_structured_content_without_a_schema_is_wrapped_too(upstream, serve):
    docs = await upstream()
    docs.tool("t", {"content": [text("[1]")], "structuredContent": [1]})
    client = await (await serve({"docs": docs})).connect("2025-11-25")

    assert (await client.call("docs__t"))["structuredContent"] == {"result": [1]}


@pytest.mark.parametrize("revision", HANDSHAKES[:2])
async def test_a_revision_without_elicitation_is_not_asked_a_form(upstream, serve, revision):
    docs = await upstream()
    docs.tool("ask", lambda call: call.ask(it=form("Sure?")))
    client = await (await serve({"docs": docs})).connect(revision, answers={})

    assert "elicitation" in (await failure(client.call("docs__ask"))).message
    assert client.questions == []


async def test_audio_in_a_sampling_question_is_not_sent_to_a_revision_without_it(upstream, serve):
    question = sampling("")
    question["params"]["messages"][0]["content"] = AUDIO
    docs = await upstream()

    async def ask(call):
        await call.ask(it=question)
        return "Done"

    docs.tool("ask", ask)
    client = await (await serve({"docs": docs})).connect("2024-11-05", sample="Heard")

    await client.post(client.message("tools/call", {"name": "docs__ask"}))

    assert '"type": "audio"' not in json.dumps(client.questions)


async def test_titled_choices_get_their_older_form(upstream, serve):
    async def ask(call):
        question = form("Which?")
        question["params"] |= {"mode": "form"}
        choices = [{"const": "r", "title": "Red"}, {"const": "g", "title": "Green"}]
        question["params"]["requestedSchema"]["properties"]["answer"]["oneOf"] = choices
        return (await call.ask(it=question))["it"]["content"]["answer"]

    docs = await upstream()
    docs.tool("ask", ask)
    client = await (await serve({"docs": docs})).connect("2025-06-18", answers={"answer": "g"})

    assert await client.tool_text("docs__ask") == "g"
    field = client.questions[0]["params"]["requestedSchema"]["properties"]["answer"]
    assert field == {"type": "string", "enum": ["r", "g"], "enumNames": ["Red", "Green"]}


@pytest.mark.parametrize("revision", HANDSHAKES)
async def test_a_property_whose_schema_is_a_boolean_is_valid_for_older_clients(
    upstream, serve, revision
):
    docs = await upstream()
    docs.tool("t", inputSchema={"type": "object", "properties": {"any": True, "none": False}})
    client = await (await serve({"docs": docs})).connect(revision)

    schema = (await client.list("tools"))["tools"][0]["inputSchema"]

    assert schema["properties"] == {"any": {}, "none": {"not": {}}}


async def test_a_newer_clients_answer_is_valid_for_an_older_upstream(upstream, serve):
    async def ask(call):
        return (await call.ask(it=sampling("Go on")))["it"]["content"]["text"]

    docs = await upstream("2025-06-18")
    docs.tool("ask", ask)
    client = await (await serve({"docs": docs})).connect(STATELESS, sample="Yes")
    client.answer = lambda question: {"role": "assistant", "model": "m", "content": [text("Yes")]}

    assert await client.tool_text("docs__ask") == "Yes"


async def test_a_multiple_choice_is_a_clear_error_where_it_does_not_exist(upstream, serve):
    question = form("Which?")
    choices = {"type": "array", "items": {"type": "string", "enum": ["a", "b"]}}
    question["params"]["requestedSchema"]["properties"]["answer"] = choices
    docs = await upstream()
    docs.tool("ask", lambda call: call.ask(it=question))
    client = await (await serve({"docs": docs})).connect("2025-06-18", answers={})

    assert "2025-06-18" in (await failure(client.call("docs__ask"))).message
    assert client.questions == []


@pytest.mark.parametrize("revision", ["2025-03-26", "2025-11-25"])
async def test_structured_content_on_a_prompt_is_only_an_unknown_field(revision, upstream, serve):
    docs = await upstream()
    docs.prompt("review", {"messages": [], "structuredContent": 7})
    client = await (await serve({"docs": docs})).connect(revision)
    assert await client.get("docs__review") == {"messages": [], "structuredContent": 7}


async def test_a_prompt_got_as_a_tool_has_no_audio_before_its_revision(upstream, serve):
    docs = await upstream()
    docs.prompt("hum", messages({"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}))
    client = await (await serve({"docs": docs}, prompts_as_tools=True)).connect("2024-11-05")
    result = await client.call("get_prompt", name="docs__hum")
    assert result["content"][-1]["resource"]["blob"] == "AAAA"
