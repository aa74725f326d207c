"""What clients get of entries and results that bend a rule, and how names and URIs route back."""

import hashlib
import json

import pytest

from tests.bends import entries as bends
from tests.bends.entries import UNCOMPILABLE, schema
from tests.support import ANN, BOB, ERAS, HANDSHAKE, STATELESS, failure, messages, text

PAGE = "ui://clock/view.html"


@pytest.fixture
def listed(upstream, serve):
    """Gives the entries of a bent server, by their own names, as a client gets them."""

    async def listed(bend, kind="tools", era=HANDSHAKE):
        odd = await upstream(HANDSHAKE)
        bend(odd)
        client = await (await serve({"odd": odd})).connect(era)
        field = "uri" if kind == "resources" else "name"
        return {each[field].replace("odd__", ""): each for each in (await client.list(kind))[kind]}

    return listed


async def test_an_input_schema_keeps_what_every_client_accepts(listed):
    assert {n: tool["inputSchema"] for n, tool in (await listed(bends.input_schemas)).items()} == {
        "php": schema(properties={}),
        "php-property": schema(properties={"any": {}}),
        "shorthand": schema(properties={"city": {}}),
        "draft-3": schema(required=[]),
        "untyped": schema(),
    }


@pytest.mark.parametrize("era", ERAS)
async def test_an_output_schema_that_cannot_be_compiled_goes_and_its_tool_stays(listed, era):
    tools = await listed(bends.output_schemas, era=era)
    assert tools == {n: {"name": f"odd__{n}", "inputSchema": schema()} for n in UNCOMPILABLE}


async def test_a_sound_output_schema_stays(listed):
    assert (await listed(bends.sound_output_schema))["tree"]["outputSchema"] == bends.SOUND


async def test_an_output_schema_loses_the_id_that_another_server_may_use(listed):
    assert (await listed(bends.schema_id))["count"]["outputSchema"] == schema(required=["count"])


async def test_optional_fields_that_some_client_refuses_are_left_out(listed):
    assert "execution" not in (await listed(bends.optional_fields))["never"]
    resources = await listed(bends.optional_fields, "resources")
    assert {uri: each["annotations"] for uri, each in resources.items()} == {
        "note://naive": {"priority": 1},
        "note://february": {},
        "note://exact": {"lastModified": "2025-01-12T15:00:58.5+01:00"},
    }


async def test_required_as_text_is_read_as_the_python_client_reads_it(listed):
    prompt = (await listed(bends.required_as_text, "prompts"))["loose"]
    assert prompt["arguments"] == [{"name": "topic", "required": False}]


async def test_a_lock_file_from_before_a_repair_still_accepts_its_tool(upstream, serve, tmp_path):
    fields = {"inputSchema": schema(), "outputSchema": schema(properties=UNCOMPILABLE)}
    docs = await upstream(HANDSHAKE)
    docs.tool("old", **fields)
    docs.tool("changed", description="New", **fields)
    locked = {"docs": {"tools": [{"name": name, **fields} for name in ("old", "changed")]}}
    (tmp_path / "lock.json").write_text(json.dumps({"version": 1, "servers": locked}))

    client = await (await serve({"docs": docs}, lock_file=tmp_path / "lock.json")).connect()

    assert await client.names("tools") == ["docs__old"]


@pytest.mark.parametrize("prefix", ["garden", ""])
async def test_a_tool_name_that_model_apis_refuse_is_replaced(upstream, serve, prefix):
    head = prefix and "garden__"
    garden = await upstream(HANDSHAKE)
    own = ["Mower Status", "Mower/Status", "Mower_Status"]
    for name in own:
        garden.tool(name)
    gateway = await serve({"garden": garden.entry(prefix=prefix), "other": await upstream()})
    client = await gateway.connect()
    digests = [hashlib.sha256(f"{head}{name}".encode()).hexdigest()[:8] for name in own[:2]]
    exposed = [*(f"{head}Mower_Status_{digest}" for digest in digests), f"{head}Mower_Status"]

    # A client may remember a name from before a restart, so the calls come before any list.
    assert [await client.tool_text(name) for name in exposed] == own
    assert await client.names("tools") == exposed
    assert await client.tool_text(f"{head}Mower Status") == "Mower Status"
    assert await (await gateway.connect(path="/servers/garden/mcp")).names("tools") == own


async def test_a_rule_on_its_own_name_hides_a_renamed_tool(upstream, serve):
    garden = await upstream(HANDSHAKE)
    garden.tool("repo/commit")
    keys = {"ann": {"key": ANN, "admin": True}, "bob": {"key": BOB, "deny": ["*__repo/*"]}}
    gateway = await serve({"garden": garden}, auth={"keys": keys})
    (name,) = await (await gateway.connect(key=ANN)).names("tools")

    assert (await failure((await gateway.connect(key=BOB)).call(name))).code == -32602
    assert garden.count("tools/call") == 0


async def test_every_place_that_names_an_apps_page_has_the_prefix(upstream, serve):
    clock = await upstream(HANDSHAKE)
    bends.app(clock)
    client = await (await serve({"clock": clock})).connect(HANDSHAKE)
    page = "ui://clock__clock/view.html"
    meta = {"ui": {"resourceUri": page}, "ui/resourceUri": page, "openai/outputTemplate": page}

    assert (await client.list("tools"))["tools"][0]["_meta"] == meta
    assert (await client.call("clock__show"))["_meta"] == meta


async def test_a_read_by_the_own_uri_is_answered_under_that_uri(upstream, serve):
    clock = await upstream(HANDSHAKE)
    bends.app(clock)
    client = await (await serve({"clock": clock})).connect()

    assert (await client.read(PAGE))["contents"][0]["uri"] == PAGE


async def test_an_app_calls_its_servers_tools_by_their_bare_names(upstream, serve):
    clock, other = await upstream(STATELESS), await upstream(HANDSHAKE)
    bends.app(clock)
    clock.tool("unmarked")
    clock.tool("for-models", _meta={"ui": {"visibility": ["model"]}})
    for name in ("tick", "no-app"):
        other.tool(name, "other")
    client = await (await serve({"other": other, "clock": clock})).connect()

    for name in ("tick", "show", "unmarked"):
        assert await client.tool_text(name) == name
    for name in ("for-models", "no-app"):
        assert (await failure(client.call(name))).code == -32602


async def test_a_bare_name_is_never_a_guess_between_two_apps(upstream, serve):
    servers = {name: await upstream(STATELESS) for name in ("a", "b")}
    for name, server in servers.items():
        server.tool("tick", name, _meta={"ui": {"visibility": ["app"]}})
    keys = {"ann": {"key": ANN, "admin": True}, "bob": {"key": BOB, "allow": ["b__*"]}}
    gateway = await serve(servers, auth={"keys": keys})

    assert (await failure((await gateway.connect(key=ANN)).call("tick"))).code == -32602
    assert await (await gateway.connect(key=BOB)).tool_text("tick") == "b"


async def test_a_uri_that_is_no_url_stays_out_of_a_merged_list_without_a_prefix(upstream, serve):
    docs = await upstream(HANDSHAKE)
    for uri in ("readme", "note://my notes", "note://fine"):
        docs.resource(uri)
    client = await (await serve({"docs": docs.entry(prefix="")})).connect()

    assert await client.names("resources") == ["note://fine"]
    assert await client.resource_text("readme") == "readme"


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("method", ["prompts/get", "tools/call"])
async def test_a_request_has_arguments_and_no_task(upstream, serve, era, method):
    """The TypeScript SDK 1.25 refuses a request without `arguments`, even if all are optional."""
    docs = await upstream(HANDSHAKE)
    docs.everywhere("review", "Done")
    client = await (await serve({"docs": docs})).connect(era)

    await client.request(method, {"name": "docs__review", "task": {"ttl": 1000}})

    assert docs.calls(method)[0].params == {"name": "review", "arguments": {}}


@pytest.mark.parametrize(
    ("method", "result"),
    [
        ("prompts/get", {"messages": ["hi"]}),
        ("prompts/get", messages(text("fine"), "hi")),
        ("prompts/get", {"messages": [{"role": "user"}]}),
        ("tools/call", {"content": ["hi"]}),
        ("resources/read", {"contents": [None]}),
    ],
)
async def test_content_that_is_no_object_is_the_upstreams_fault(upstream, serve, method, result):
    docs = await upstream(HANDSHAKE)
    docs.everywhere("odd", result)
    client = await (await serve({"docs": docs.entry(prefix="")})).connect()

    error = await failure(client.use(method, "odd"))

    assert error.code == -32603
    assert "'docs'" in error.message


async def test_the_tool_for_prompts_says_that_a_prompt_is_empty(upstream, serve):
    docs = await upstream(HANDSHAKE)
    docs.prompt("empty", messages())
    client = await (await serve({"docs": docs}, prompts_as_tools=True)).connect()

    result = await client.call("get_prompt", name="docs__empty")

    assert result["isError"] is True
    assert "has no messages" in result["content"][0]["text"]


async def test_a_web_uri_is_read_in_its_normal_form_by_those_who_may_use_it(upstream, serve):
    docs = await upstream()
    docs.resource("https://Example.com")
    docs.on("resources/read", "The front page")
    keys = {"ann": {"key": ANN}, "bob": {"key": BOB, "deny": ["*Example.com"]}}
    gateway = await serve({"other": await upstream(), "docs": docs}, auth={"keys": keys})
    ann, bob = await gateway.connect(key=ANN), await gateway.connect(key=BOB)

    assert await ann.resource_text("https://example.com/") == "The front page"
    assert "not found" in (await failure(bob.read("https://example.com/"))).message
