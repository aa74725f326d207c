"""What passes through keeps its value."""

import json

import pytest

from tests.support import ERAS, HANDSHAKE, STATELESS, Raw, RpcError, failure, messages, sampling
from tests.support.wire import mirrored_headers

BIG = 2**70 + 1
VALUES = {"big": BIG, "negative": -BIG, "tiny": 5e-324, "text": "\u2028\x85\0é😀", "none": None}
UPSTREAMS = [
    (STATELESS, "http"),
    (STATELESS, "stdio"),
    (HANDSHAKE, "http-stream"),
    (HANDSHAKE, "sse"),
]


@pytest.fixture(params=UPSTREAMS, ids=" ".join)
async def echo(request, upstream):
    echo = await upstream(*request.param)
    echo.tool("echo", lambda call: {"content": [], "structuredContent": call.arguments})
    return echo


@pytest.fixture(params=ERAS, ids=lambda era: f"client {era}")
async def client(request, serve, echo):
    return await (await serve({"echo": echo})).connect(request.param, sample="")


async def test_values_survive_in_both_directions(echo, client):
    link = {"type": "resource_link", "uri": "memo://a", "name": "a", "x-new": VALUES}
    extras = {"structuredContent": VALUES, "x-new": VALUES}
    echo.tool("rich", {"content": [link], "_meta": {"a/b": VALUES}, **extras})
    call = {"name": "echo__rich", "arguments": VALUES, "_meta": {"a/b": VALUES}, "x-new": VALUES}

    result = await client.request("tools/call", call, id=BIG)

    [sent] = echo.calls("tools/call")
    assert sent.arguments == sent.meta["a/b"] == sent.params["x-new"] == VALUES
    assert extras.items() <= result.items()
    assert result["_meta"]["a/b"] == result["content"][0]["x-new"] == VALUES


async def test_a_number_keeps_digits_that_a_float_would_lose(echo, client):
    numbers = b"[0.10000000000000000000001,1e400]"
    echo.tool("pi", Raw(b'{"content":[],"structuredContent":{"n":%s}}' % numbers))

    reply = await client.post(client.message("tools/call", {"name": "echo__pi"}))

    assert numbers in reply.body


async def test_values_survive_in_questions_and_answers(echo, client):
    async def ask(call):
        question = sampling("Go on")
        question["params"]["metadata"] = {"big": BIG}
        return {"content": [], "structuredContent": (await call.ask(it=question))["it"]["_meta"]}

    echo.tool("ask", ask)
    usual = client.answer
    client.answer = lambda question: usual(question) | {"_meta": question["params"]["metadata"]}

    assert (await client.call("echo__ask"))["structuredContent"] == {"big": BIG}


@pytest.mark.parametrize("line_break", ["\n", "\r", "\r\n"])
async def test_line_breaks_in_a_request_cannot_carry_a_second_message(echo, client, line_break):
    inner = {"jsonrpc": "2.0", "id": 99, "method": "tools/call", "params": {"name": "other"}}
    call = client.message("tools/call", {"name": "echo__echo", "arguments": {"a": "HERE"}})
    body = json.dumps(call).replace('"HERE"', line_break + json.dumps(inner) + line_break)

    reply = await client.post(body.encode(), mirrored_headers(call) if client.stateless else None)

    assert reply.result["structuredContent"] == {"a": inner}
    assert echo.count("tools/call") == 1


@pytest.mark.parametrize("line_break", [b"\n\n", b"\r\r", b"\r\n"])
async def test_line_breaks_in_a_result_do_not_split_an_event(upstream, serve, line_break):
    echo = await upstream(HANDSHAKE)
    echo.tool("pretty", Raw(b'{"content":[],"structuredContent":{%s"a":1}}' % line_break))
    client = await (await serve({"echo": echo})).connect("2025-06-18", "/sse")

    assert (await client.call("echo__pretty"))["structuredContent"] == {"a": 1}


async def test_half_a_surrogate_pair_is_replaced_and_the_rest_is_kept(echo, client):
    cut, mended = "😀 cut \ud83d", "😀 cut \ufffd"
    echo.prompt("cut", lambda call: cut, description=cut)
    echo.tool("fail", RpcError(1, cut))

    texts = [
        (await client.list())["prompts"][0]["description"],
        await client.text("echo__cut"),
        (await failure(client.call("echo__fail"))).message,
    ]
    echoed = (await client.call("echo__echo", a=cut, n=BIG))["structuredContent"]

    # Compared as ASCII, since a failure report cannot hold half a pair either.
    got, expected = json.dumps([texts, echoed]), json.dumps([[mended] * 3, {"a": mended, "n": BIG}])
    assert got == expected


async def test_half_a_surrogate_pair_does_not_spoil_a_batch(upstream, serve):
    docs = await upstream()
    docs.prompt("p")
    client = await (await serve({"docs": docs})).connect("2025-03-26")
    get = client.message("prompts/get", {"name": "docs__p", "arguments": {"a": "\ud83d"}})

    assert "messages" in (await client.post([get])).result


async def test_a_repeated_name_cannot_reach_what_the_first_one_hides(upstream, serve):
    docs = await upstream()
    docs.tool("open")
    docs.tool("secret")
    client = await (await serve({"docs": docs.entry(exclude=["secret"])})).connect(HANDSHAKE)
    call = json.dumps(client.message("tools/call", {"name": "docs__%s", "again": "docs__%s"}))
    call = call.replace("again", "name")

    for names in (("open", "secret"), ("secret", "open")):
        await client.post((call % names).encode())

    assert [b"secret" in sent.raw for sent in docs.calls("tools/call")] == [False]


@pytest.mark.parametrize("era", ERAS)
async def test_null_optional_fields_are_left_out_of_results(upstream, serve, era):
    docs, block = await upstream(HANDSHAKE), {"type": "text", "text": "a"}
    nulls = {"annotations": None, "_meta": None}
    docs.prompt("p", {**messages(block | nulls), "description": None, "_meta": None})
    docs.tool("t", {"content": [block | nulls], "structuredContent": None, "isError": None})
    client = await (await serve({"docs": docs})).connect(era)

    results = [await client.get("docs__p"), await client.call("docs__t")]

    assert "null" not in json.dumps(results)
    assert results[0]["messages"][0]["content"] == results[1]["content"][0] == block
