import pytest

from tests.support import ERAS, HANDSHAKE, STATELESS, failure, text

MIRRORED = {
    "type": "object",
    "properties": {
        "region": {"type": "string", "x-mcp-header": "Region"},
        "dry": {"type": "boolean", "x-mcp-header": "Dry"},
        "page": {"type": "object", "properties": {"n": {"type": "integer", "x-mcp-header": "N"}}},
    },
}


@pytest.fixture(params=ERAS, ids=lambda era: f"upstream {era}")
async def db(request, upstream):
    db = await upstream(request.param, ttl_ms=60_000)
    db.tool("query", "Ran", inputSchema=MIRRORED)
    return db


@pytest.mark.parametrize("era", ERAS)
async def test_arguments_and_structured_results_pass_through(db, serve, era):
    shape = {"type": "object", "properties": {"rows": {"type": "array"}}}
    result = {"content": [text("1 row")], "structuredContent": {"rows": [[1, None]]}}
    db.tool("select", result, outputSchema=shape)
    client = await (await serve({"db": db})).connect(era)

    assert (await client.list("tools"))["tools"][1]["outputSchema"] == shape
    assert result.items() <= (await client.call("db__select", a=[1, {"b": None}])).items()
    assert db.calls("tools/call")[0].arguments == {"a": [1, {"b": None}]}


async def test_a_failed_tool_is_a_result_that_counts_as_an_error(db, serve):
    db.tool("fail", {"content": [text("No such table")], "isError": True})
    db.tool("fine", {"content": [text('"isError":true')], "isError": False})
    gateway = await serve({"db": db})
    client = await gateway.connect()

    assert (await client.call("db__fail"))["isError"] is True
    await client.call("db__fine")
    labels = {"source": "upstream", "upstream": "db", "mcp_method_name": "tools/call"}
    assert await gateway.metric("mcp_gateway_errors_total", **labels) == 1


@pytest.mark.parametrize("name", ["db__other", "other__query"])
async def test_an_unknown_tool_is_invalid_params(db, serve, name):
    assert (await failure((await (await serve({"db": db})).connect()).call(name))).code == -32602


@pytest.mark.parametrize(
    ("arguments", "headers"),
    [
        (
            {"region": "eu", "dry": False, "page": {"n": 42}},
            {"Region": "eu", "Dry": "false", "N": "42"},
        ),
        ({"region": "Hello, 世界"}, {"Region": "=?base64?SGVsbG8sIOS4lueVjA==?="}),
        ({"region": "line1\nline2"}, {"Region": "=?base64?bGluZTEKbGluZTI=?="}),
        ({"region": " padded "}, {"Region": "=?base64?IHBhZGRlZCA=?="}),
        ({"region": None}, {}),
    ],
)
@pytest.mark.parametrize("era", ERAS)
async def test_parameter_headers_are_built_for_a_stateless_upstream(
    upstream, serve, era, arguments, headers
):
    db = await upstream()
    db.tool("query", "Ran", inputSchema=MIRRORED)
    client = await (await serve({"db": db})).connect(era)
    headers = {f"mcp-param-{name.lower()}": value for name, value in headers.items()}

    call = {"name": "db__query", "arguments": arguments}
    await client.request("tools/call", call, headers=headers if client.stateless else None)

    [sent] = db.calls("tools/call")
    seen = {name.lower(): value for name, value in sent.headers.items()}
    assert {name: seen[name] for name in seen if name.startswith("mcp-param-")} == headers


@pytest.mark.parametrize(
    ("arguments", "headers"),
    [
        ({"region": "eu"}, {}),
        ({"region": "eu"}, {"Mcp-Param-Region": "us"}),
        ({"region": "eu"}, {"Mcp-Param-Region": "=?base64?!!?="}),
        ({}, {"Mcp-Param-Region": "eu"}),
        ({"page": {"n": 42}}, {"Mcp-Param-N": "43"}),
    ],
)
async def test_a_stateless_clients_parameter_headers_are_checked(db, serve, arguments, headers):
    client = await (await serve({"db": db})).connect()

    call = client.message("tools/call", {"name": "db__query", "arguments": arguments})
    reply = await client.post(call, headers)

    assert (reply.status, reply.code) == (400, -32020)
    assert db.count("tools/call") == 0


async def test_an_integer_header_is_compared_as_a_number(db, serve):
    client = await (await serve({"db": db})).connect()
    call = {"name": "db__query", "arguments": {"page": {"n": 42}}}

    result = await client.request("tools/call", call, headers={"Mcp-Param-N": "42.0"})

    assert result["content"] == [text("Ran")]


async def test_a_header_that_the_tool_has_gained_is_found_by_listing_again(upstream, serve, clock):
    db = await upstream(ttl_ms=60_000)
    db.tool("query", "Ran")
    client = await (await serve({"db": db})).connect(HANDSHAKE)
    await client.list("tools")
    db.tool("query", "Ran", inputSchema=MIRRORED)
    clock.advance(10)

    assert await client.tool_text("db__query", region="eu") == "Ran"


@pytest.mark.parametrize(
    "properties",
    [
        {"a": {"type": "string", "x-mcp-header": ""}},
        {"a": {"type": "string", "x-mcp-header": "A\r\nB: c"}},
        {"a": {"type": "number", "x-mcp-header": "A"}},
        {
            "a": {"type": "string", "x-mcp-header": "A"},
            "b": {"type": "string", "x-mcp-header": "a"},
        },
        {"a": {"type": "array", "items": {"type": "string", "x-mcp-header": "A"}}},
    ],
)
async def test_a_tool_with_an_invalid_header_annotation_is_left_out(upstream, serve, properties):
    db = await upstream(STATELESS)
    db.tool("invalid", inputSchema={"type": "object", "properties": properties})
    db.tool("valid", inputSchema=MIRRORED)

    assert await (await (await serve({"db": db})).connect()).names("tools") == ["db__valid"]
