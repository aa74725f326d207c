"""The limits on the length of what a client names, and on the shape of its request."""

import asyncio
import gc
import json
import sys
import time
from pathlib import Path

import pytest

from gateway.downstream.handshake_sessions import sessions
from tests.support import ERAS, HANDSHAKE, STATELESS, failure, library
from tests.support.wire import META, encode, mirrored_headers

MIB = 1 << 20
LONG = "x" * 1025


@pytest.fixture
async def docs(upstream):
    fake = await upstream()
    fake.template("memo://{id}", "read")
    fake.prompt(LONG[:1018], "got")
    return fake


def complaint(reply):
    return reply.messages[-1]["error"]["message"]


@pytest.mark.parametrize("era", ERAS)
async def test_what_is_just_within_the_limits_is_served(era, docs, serve):
    client = await (await serve({"docs": docs})).connect(era)
    params = {"name": f"docs__{LONG[:1018]}", "_meta": {"progressToken": "é" * 1024}}
    assert (await client.request("prompts/get", params, id="🙂" * 1024))["messages"]
    assert await client.resource_text("memo://docs__".ljust(8192, "x")) == "read"


@pytest.mark.parametrize(
    ("method", "params", "named"),
    [
        (LONG, {}, "limits.name_length"),
        ("tools/call", {"name": LONG}, "limits.name_length"),
        ("tools/list", {"_meta": {"progressToken": LONG}}, "limits.name_length"),
        ("completion/complete", {"ref": {"name": LONG}}, "limits.name_length"),
        ("resources/read", {"uri": "x" * 8193}, "limits.uri_length"),
        ("resources/subscribe", {"uri": "x" * 8193}, "limits.uri_length"),
        ("tools/list", {"cursor": [0] * 8193}, "limits.uri_length"),
        ("initialize", {"capabilities": {"experimental": LONG * 64}}, "capabilities"),
        ("tools/list", {"_meta": {f"{META}clientCapabilities": [LONG] * 64}}, "clientCapabilities"),
        ("tools/list", {"_meta": {str(n): n for n in range(257)}}, "256 fields"),
        ("tools/list", {str(n): n for n in range(257)}, "256 fields"),
        ("tools/call", {"inputResponses": {"a": {str(n): n for n in range(257)}}}, "256 fields"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
async def test_what_is_longer_is_refused_by_name(method, params, named, docs, serve):
    client = await (await serve({"docs": docs})).connect(HANDSHAKE)
    reply = await client.post(encode(client.message(method, params, id=7)))
    assert (reply.status, reply.code, reply.messages[-1]["id"]) == (400, -32600, 7)
    assert named in complaint(reply) and len(reply.body) < 300


async def test_a_long_id_is_not_sent_back(docs, serve):
    client = await (await serve({"docs": docs})).connect(HANDSHAKE)
    reply = await client.post(encode(client.message("ping", id=LONG)))
    assert "limits.name_length" in complaint(reply) and len(reply.body) < 300


async def test_a_member_of_a_batch_is_checked_too(docs, serve):
    client = await (await serve({"docs": docs})).connect("2025-03-26")
    reply = await client.post([client.message("tools/call", {"name": LONG})])
    assert "limits.name_length" in complaint(reply)


async def test_a_name_among_a_tools_arguments_is_checked_too(docs, serve):
    client = await (await serve({"docs": docs}, prompts_as_tools=True)).connect()
    result = await client.call("get_prompt", name=f"docs__{LONG}")
    assert "limits.name_length" in result["content"][0]["text"]


async def test_only_the_fields_of_the_outer_levels_count(docs, serve):
    docs.tool("work")
    client = await (await serve({"docs": docs}, limits={"fields": 100})).connect(HANDSHAKE)
    wide = {str(number): ":" for number in range(95)}
    await client.call("docs__work", rows=[wide] * 10, table=wide)
    reply = await client.post(client.message("tools/call", {"name": "a", "arguments": wide}))
    assert reply.status == 400 and "limits.fields" in complaint(reply)


@pytest.mark.parametrize(
    ("size", "count", "named"), [(8193, 1, "uri_length"), (8000, 33, "262,144")]
)
async def test_the_uris_of_one_listen(size, count, named, docs, serve):
    client = await (await serve({"docs": docs})).connect(STATELESS)
    uris = [f"memo://docs__{number}".ljust(size, "x") for number in range(count)]
    listen = client.request(
        "subscriptions/listen", {"notifications": {"resourceSubscriptions": uris}}
    )
    assert named in (await failure(listen)).message


async def test_the_uris_of_one_session(docs, serve):
    client = await (await serve({"docs": docs})).connect(HANDSHAKE)
    *uris, last = (f"memo://docs__{number}".ljust(8000, "x") for number in range(33))
    await client.listen(*uris)
    assert (
        "262,144" in (await failure(client.request("resources/subscribe", {"uri": last}))).message
    )


async def test_headers(docs, serve):
    client = await (await serve({"docs": docs})).connect()
    reply = await client.post(client.message("tools/list"), dict.fromkeys("abc", "x" * 30000))
    assert reply.status == 431 and "headers" in complaint(reply)


async def test_idle_sessions_take_bounded_memory_and_stay_valid(docs, serve, monkeypatch):
    monkeypatch.setattr(sessions, "_IDLE_BYTES", 50_000)
    gateway = await serve({"docs": docs})
    large = {"experimental": {"a": {"b": "x" * 4000}}}
    clients = [await gateway.connect(HANDSHAKE, capabilities=large) for _ in range(12)]
    assert len(gateway.app.front.sessions.known) < 5
    for client in clients:
        assert await client.request("ping") == {}


# Requests that are within the limits, or are refused, without holding the event loop.

SIZE = 4 * MIB
FILL = "<fill>"
CALL = {"name": "s0__tools_0", "arguments": {"topic": "a", "rest": FILL}}


def array(unit):
    return b"[%b0]" % ((unit + b",") * (SIZE // (len(unit) + 1)))


def text(unit, size=SIZE):
    return b'"%b"' % (unit * (size // len(unit)))


def wide(size=SIZE):
    return b'{%b"":0}' % b"".join(b'"%x":"",' % number for number in range(size // 11))


def uris(unit, count):
    return [f"notes://s0__{number}/".ljust(8000, unit) for number in range(count)]


COSTLY = {
    "arrays": ("tools/call", CALL, lambda: array(b"[]")),
    "towers": ("tools/call", CALL, lambda: array(b"[" * 120 + b"]" * 120)),
    "objects": ("tools/call", CALL, lambda: array(b'{"":0}')),
    "fractions": ("tools/call", CALL, lambda: array(b"1.5")),
    "brackets in strings": ("tools/call", CALL, lambda: array(b'"["')),
    "half pairs": ("tools/call", CALL, lambda: text(rb"\ud800")),
    "backslashes": ("tools/call", CALL, lambda: text(rb"\\")[:-1] + rb'\ud800"'),
    "wide arguments": ("prompts/get", {"name": "s0__prompts_0", "arguments": FILL}, wide),
    "wide inner arguments": (
        "tools/call",
        {"name": "get_prompt", "arguments": {"name": "s0__prompts_0", "arguments": FILL}},
        wide,
    ),
    "long inner name": (
        "tools/call",
        {"name": "get_prompt", "arguments": {"name": FILL}},
        lambda: b'"s0__' + text(b"%:")[1:],
    ),
    "long search": (
        "tools/call",
        {"name": "list_prompts", "arguments": {"search": FILL}},
        lambda: text(b"a "),
    ),
    "marks in an argument's name": (
        "tools/call",
        {"name": "s0__tools_1", "arguments": {FILL: 1}},
        lambda: text("\u0301\u0316".encode(), 32_000),
    ),
    "long argument's name": (
        "tools/call",
        {"name": "s0__tools_1", "arguments": {FILL: 1}},
        lambda: text(b"a"),
    ),
    "wide answer": ("tools/call", {**CALL, "inputResponses": {"topic": FILL}}, wide),
    "many words": (
        "prompts/get",
        {"name": "team__words", "arguments": {"arguments": FILL}},
        lambda: text(b"a "),
    ),
    "many places": (
        "prompts/get",
        {"name": "team__places", "arguments": {"arguments": FILL, "prompt-gateway/source": "1"}},
        lambda: text(b"a"),
    ),
    "long completion": (
        "completion/complete",
        {
            "ref": {"type": "ref/prompt", "name": "team__words"},
            "argument": {"name": "arguments", "value": FILL},
        },
        lambda: text("ß".encode()),
    ),
    "deep skill": ("resources/read", {"uri": "skill://team" + "/a" * 4000}, bytes),
    "long state": ("tools/call", {**CALL, "requestState": FILL}, lambda: text(b"AAAA")),
    "dense meta": ("tools/list", {"_meta": {"a": FILL}}, lambda: wide(MIB // 2)),
    "dense capabilities": ("initialize", {"capabilities": FILL}, lambda: array(b"[]")),
    "dense name": ("tools/call", {"name": FILL}, lambda: array(b"1.5")),
    "dense method": (FILL, {}, lambda: array(b"1.5")),
    "marks": ("resources/read", {"uri": "notes://s0__" + "\u0301\u0316" * 4000}, bytes),
    "listen": (
        "subscriptions/listen",
        {"notifications": {"resourceSubscriptions": [uri[:-2] + ".." for uri in uris("%", 32)]}},
        bytes,
    ),
}


@pytest.fixture
async def costly(serve, tmp_path):
    """A gateway with rules, whose upstream asks questions and works in a process of its own."""
    spec = json.dumps({"count": 1, "transport": "stdio", "asks": True})
    entry = {"command": sys.executable, "args": ["-m", "bench.upstream", spec, "s0"]}
    entry |= {"cwd": str(Path(__file__).parents[2]), "exclude": ["*secret*"]}
    entry["overrides"] = {"tools_1": {"arguments": {"topic": "a"}}}
    files = {"words.md": "$ARGUMENTS[0]", "places.md": "$ARGUMENTS " * 100}
    team = library.entry(tmp_path / "team", files, exclude=["*secret*"])
    return await serve({"s0": entry, "team": team}, prompts_as_tools=True)


async def check_longest_hold(client, body, headers):
    """By the CPU time of this thread, which the load of the machine does not add to."""

    async def post():
        async with client.link.http.post(client.link.url, data=body, headers=headers) as response:
            return response.status

    gc.disable()
    try:
        posting, longest, before = asyncio.ensure_future(post()), 0, time.thread_time()
        while not posting.done():
            await asyncio.sleep(0)
            longest, before = max(longest, (now := time.thread_time()) - before), now
    finally:
        gc.enable()
    assert posting.result() < 500
    assert longest < 0.05 + 0.02 * len(body) / MIB


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("case", COSTLY)
async def test_no_request_holds_the_event_loop_for_long(case, costly):
    method, params, fill = COSTLY[case]
    client = await costly.connect(answers={})
    await asyncio.gather(client.names("tools"), client.names("prompts"))
    message = client.message(method, params)
    body = encode(message).replace(encode(FILL), fill(), 1)
    await check_longest_hold(client, body, mirrored_headers(message))


async def test_nor_does_a_batch(costly):
    client = await costly.connect("2025-03-26")
    batch = [client.message("resources/read", {"uri": uri}) for uri in uris("%", 100)]
    await check_longest_hold(client, encode(batch), client.link._headers(batch, None))
