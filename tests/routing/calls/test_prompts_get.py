"""The answers of `prompts/get`, case by case."""

import asyncio

import pytest

from tests.support import ERAS, HANDSHAKE, STATELESS, RpcError, failure, messages, text


@pytest.fixture(params=ERAS)
async def docs(request, upstream):
    docs = await upstream(request.param, ttl_ms=60_000)
    docs.prompt("review", "Review {code}", required=["code"], optional=["style"])
    return docs


@pytest.fixture
async def gateway(serve, docs):
    return await serve({"docs": docs})


@pytest.fixture
async def client(gateway):
    return await gateway.connect()


async def test_the_request_and_the_result_pass_through(docs, client):
    result = {**messages(text("a"), text("b")), "description": "Two", "x-new": [1]}
    docs.prompt("two", {**result, "_meta": {"com.example/a": 1}})
    asked = {"name": "docs__two", "arguments": {"extra": ""}, "_meta": {"com.example/b": 2}}

    got = await client.request("prompts/get", asked)

    assert result.items() <= got.items()
    assert got["_meta"]["com.example/a"] == 1
    [call] = docs.calls("prompts/get")
    assert (call.params["name"], call.arguments) == ("two", {"extra": ""})
    assert call.meta["com.example/b"] == 2


@pytest.mark.parametrize("name", ["other__review", "review", "docs__other", "docs__", "__", ""])
async def test_an_unknown_name_is_invalid_params(client, name):
    assert (await failure(client.get(name, code="x"))).code == -32602


@pytest.mark.parametrize("params", [{}, {"name": 7}, {"name": "docs__review", "arguments": ["x"]}])
async def test_malformed_params_are_invalid_params(docs, gateway, params):
    client = await gateway.connect(HANDSHAKE)

    assert (await failure(client.request("prompts/get", params))).code == -32602
    assert docs.count("prompts/get") == 0


async def test_a_forbidden_name_is_answered_as_an_unknown_one(docs, serve):
    key = "key-of-ci-0123456789abcdef"
    gateway = await serve({"docs": docs}, auth={"keys": {"ci": {"key": key, "allow": ["x__*"]}}})
    client = await gateway.connect(key=key)

    forbidden = await failure(client.get("docs__review"))
    unknown = await failure(client.get("misc__review"))

    assert forbidden.code == unknown.code == -32602
    assert forbidden.message == unknown.message.replace("misc", "docs")
    assert docs.count("prompts/get") == 0


async def test_an_upstream_without_prompts_is_never_sent_one(docs, serve):
    docs.capabilities = {"tools": {}}
    gateway = await serve({"docs": docs})
    merged, own = await gateway.connect(), await gateway.connect(STATELESS, "/servers/docs/mcp")

    assert (await failure(merged.get("docs__review", code="x"))).code == -32602
    assert (await failure(own.get("review", code="x"))).code == -32601
    assert docs.count("prompts/get") == 0


@pytest.mark.parametrize("value", [7, True, None, ["a"], {"a": "b"}])
async def test_an_argument_that_is_not_a_string_is_named(docs, client, value):
    error = await failure(client.get("docs__review", code="x", style=value))

    assert error.code == -32602
    assert "style" in error.message
    assert docs.count("prompts/get") == 0


async def test_a_missing_argument_is_named_and_nothing_is_rendered(docs, client):
    error = await failure(client.get("docs__review", style="short"))

    assert error.code == -32602
    assert "code" in error.message
    assert docs.count("prompts/get") == 0


async def test_an_empty_argument_is_not_missing(client):
    assert await client.text("docs__review", code="") == "Review "


async def test_the_list_is_read_again_before_refusing(docs, client, clock):
    await client.list()
    docs.prompt("review", "Needs nothing now")
    clock.advance(10)

    assert await client.text("docs__review") == "Needs nothing now"


async def test_without_a_definition_the_request_is_forwarded(docs, serve):
    docs.on("prompts/list", RpcError(-32603, "Out of order"))
    client = await (await serve({"docs": docs})).connect()

    assert await client.text("docs__review", code="x") == "Review x"


async def test_a_known_definition_is_not_listed_again_for_each_get(docs, serve):
    docs.ttl_ms, docs.capabilities = 0, {"prompts": {}}
    client = await (await serve({"docs": docs})).connect()
    await client.get("docs__review", code="x")
    lists = docs.count("prompts/list")

    for _ in range(3):
        await client.get("docs__review", code="x")

    assert docs.count("prompts/list") == lists


async def test_a_name_that_is_not_in_the_last_list_is_still_forwarded(docs, client):
    await client.list()
    docs.prompt("new")

    assert await client.text("docs__new") == "new"


@pytest.mark.parametrize("code", [0, -32603, -32000])
async def test_any_error_for_a_name_that_has_gone_is_invalid_params(docs, client, clock, code):
    await client.list()
    docs.remove("prompts", "review")
    docs.on("prompts/get", RpcError(code, "Unknown prompt"))
    clock.advance(10)

    assert (await failure(client.get("docs__review", code="x"))).code == -32602


async def test_lists_made_because_of_errors_are_shared_and_limited(docs, client):
    await client.list()
    docs.on("prompts/get", RpcError(0, "Unknown prompt"))
    docs.received.clear()

    errors = await asyncio.gather(*(failure(client.get(f"docs__{n}")) for n in range(20)))
    errors += [await failure(client.get(f"docs__{n}")) for n in range(10)]

    assert {error.code for error in errors} == {-32602}
    assert docs.count("prompts/list") <= 3


@pytest.mark.parametrize(("refusals", "succeeds"), [(1, True), (9, False)])
async def test_a_get_refused_during_a_change_is_retried_once(
    docs, gateway, client, refusals, succeeds
):
    async def reloading(call):
        if docs.count("prompts/get") > refusals:
            return "Reloaded"
        await gateway.takes_notice(docs)
        return RpcError(-32602, "Unknown prompt")

    await client.get("docs__review", code="x")
    await docs.watched()
    docs.on("prompts/get", reloading)
    docs.received.clear()

    get = client.text("docs__review", code="x")
    assert await get == "Reloaded" if succeeds else (await failure(get)).code == -32602
    assert docs.count("prompts/get") == 2


async def test_invalid_params_without_a_change_is_not_retried(docs, client):
    docs.on("prompts/get", RpcError(-32602, "Not a language that I know"))

    error = await failure(client.get("docs__review", code="x"))

    assert (error.code, error.message) == (-32602, "Not a language that I know")
    assert docs.count("prompts/get") == 1


@pytest.mark.parametrize("result", [{}, {"messages": None}, {"messages": "a"}, {"messages": {}}])
async def test_a_result_without_messages_is_the_upstreams_fault(docs, client, result):
    docs.prompt("broken", result)

    error = await failure(client.get("docs__broken"))

    assert error.code == -32603
    assert "docs" in error.message


async def test_empty_messages_are_passed_on_and_counted(docs, gateway, client):
    docs.prompt("empty", {"messages": []})

    assert (await client.get("docs__empty"))["messages"] == []
    assert await gateway.metric("mcp_gateway_empty_prompts_total", upstream="docs") == 1


async def test_an_unreachable_upstream_is_named_without_its_url(docs, serve):
    entry = {"url": f"{docs.url}?token=hunter2", "headers": {"X-Key": "hunter2"}}
    client = await (await serve({"docs": entry})).connect()
    await client.list()
    await docs.stop()

    error = await failure(client.get("docs__review", code="x"))

    assert error.code == -32603
    assert "docs" in error.message
    assert not any(part in str(error) for part in ("hunter2", "127.0.0.1", str(docs.port)))


async def test_a_slow_upstream_is_named(docs, serve):
    client = await (await serve({"docs": docs.entry(call_timeout=0.3)})).connect()
    docs.hold("prompts/get")

    error = await failure(client.get("docs__review", code="x"))

    assert error.code == -32603
    assert "docs" in error.message


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("code", [-32603, -32000, 42])
async def test_another_error_keeps_its_code_message_and_data(docs, gateway, era, code):
    docs.on("prompts/get", RpcError(code, "Quota used up", {"limit": 2**70}))

    error = await failure((await gateway.connect(era)).get("docs__review", code="x"))

    assert error.args == (code, "Quota used up", {"limit": 2**70})


@pytest.mark.parametrize("code", [0, -32601, -32020, -32022])
async def test_an_error_about_the_gateways_hop_is_internal(docs, client, code):
    docs.on("prompts/get", RpcError(code, "Refused", {"supported": [STATELESS], "requested": ""}))

    assert (await failure(client.get("docs__review", code="x"))).code == -32603


@pytest.mark.parametrize("code", [-32002, -32042])
async def test_a_stateless_client_never_gets_a_retired_code(docs, client, code):
    docs.on("prompts/get", RpcError(code))

    assert (await failure(client.get("docs__review", code="x"))).code not in (-32002, -32042)


@pytest.mark.parametrize("era", ERAS)
async def test_an_unknown_method_is_method_not_found(gateway, era):
    client = await gateway.connect(era)

    assert (await failure(client.request("prompts/delete"))).code == -32601
