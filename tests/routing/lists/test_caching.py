import asyncio

import pytest

from tests.support import (
    ANN,
    BOB,
    HANDSHAKE,
    TWO_CALLERS,
    Raw,
    RpcError,
    failure,
    form,
    messages,
    text,
    until,
)

MINUTE = {"ttlMs": 60_000, "cacheScope": "public"}


def counting(**hints):
    """A reply whose text is the number of times that it has been made."""

    def reply(call):
        count = str(call.upstream.count(call.method))
        contents = [{"uri": call.params.get("uri"), "text": count}]
        return {
            "prompts/get": messages(text(count)),
            "tools/call": {"content": [text(count)]},
            "resources/read": {"contents": contents},
        }[call.method] | hints

    return reply


def rename(docs, name):
    """Changes the list without a notice, so that a listing shows which fetch it came from."""
    docs.entries["prompts"] = [{"name": name}]


@pytest.fixture
async def docs(upstream):
    docs = await upstream(ttl_ms=60_000, scope="public")
    rename(docs, "old")
    return docs


async def watching(serve, docs, entry=None, **settings):
    gateway = await serve({"docs": entry or docs}, **settings)
    await docs.watched()
    return gateway


async def test_a_list_lives_for_its_ttl(docs, serve, clock):
    gateway = await watching(serve, docs)
    client = await gateway.connect()
    await client.list()
    rename(docs, "new")

    clock.advance(45)
    result = await client.list()
    assert result["prompts"] == [{"name": "docs__old"}]
    assert 5_000 < result["ttlMs"] <= 15_000
    assert await gateway.metric("mcp_gateway_cache_requests_total", result="hit") >= 1

    clock.advance(16)
    assert await client.names() == ["docs__new"]


@pytest.mark.parametrize("hint", [b',"ttlMs":0', b',"ttlMs":-5', b"", b',"ttlMs":"60000"'])
async def test_without_a_positive_ttl_nothing_is_reused(docs, serve, hint):
    page = b'{"resultType":"complete","cacheScope":"public","prompts":[{"name":"%s"}]%s}'
    docs.on("prompts/list", Raw(page % (b"old", hint)))
    client = await (await watching(serve, docs)).connect()

    assert (await client.list())["ttlMs"] == 0
    docs.on("prompts/list", Raw(page % (b"new", hint)))
    assert await client.names() == ["docs__new"]


async def test_a_list_lives_as_long_as_its_shortest_page(docs, serve):
    first = {"prompts": [], "nextCursor": "1", "ttlMs": 9_000}
    docs.on("prompts/list", lambda call: {"prompts": []} if "cursor" in call.params else first)
    client = await (await serve({"docs": docs})).connect()

    assert 0 < (await client.list())["ttlMs"] <= 9_000


async def test_a_merged_list_has_the_least_time_remaining(docs, upstream, serve, clock):
    brief = await upstream(ttl_ms=40_000, scope="public")
    client = await (await serve({"docs": docs, "brief": brief})).connect()
    await docs.watched()
    await brief.watched()

    assert 30_000 < (await client.list())["ttlMs"] <= 40_000
    clock.advance(45)
    assert 5_000 < (await client.list())["ttlMs"] <= 15_000


@pytest.mark.parametrize(
    ("scope", "auth", "merged"),
    [("public", {}, "public"), ("private", {}, "private"), ("public", TWO_CALLERS, "private")],
)
async def test_an_answer_is_public_only_if_all_parts_are_and_auth_is_off(
    docs, upstream, serve, scope, auth, merged
):
    other = await upstream(ttl_ms=60_000, scope=scope)
    other.resource("memo://a")
    gateway = await serve({"docs": docs, "other": other}, auth=auth)
    client = await gateway.connect(key=ANN if auth else None)

    assert (await client.list())["cacheScope"] == merged
    assert (await client.read("memo://other__a"))["cacheScope"] == merged


@pytest.mark.parametrize(("scope", "bob_sees"), [("public", "old"), ("private", "new")])
async def test_only_a_public_list_serves_another_caller(docs, serve, scope, bob_sees):
    docs.scope = scope
    gateway = await watching(serve, docs, auth=TWO_CALLERS)
    ann, bob = await gateway.connect(key=ANN), await gateway.connect(key=BOB)
    await ann.list()
    rename(docs, "new")

    assert await bob.names() == [f"docs__{bob_sees}"]
    assert await ann.names() == ["docs__old"]


@pytest.mark.parametrize(
    "other",
    [
        {"key": BOB},
        {"headers": {"X-Token": "two"}},
        {"capabilities": {"sampling": {}}},
    ],
    ids=["caller", "forwarded header", "capabilities"],
)
async def test_a_private_entry_is_keyed_by(docs, serve, other):
    docs.scope = "private"
    docs.resource("memo://mine", counting())
    entry = docs.entry(forward_headers={"X-Token": "X-Token"})
    gateway = await serve({"docs": entry}, auth=TWO_CALLERS, wait=False)
    usual = {"key": ANN, "headers": {"X-Token": "one"}}
    first, same = await gateway.connect(**usual), await gateway.connect(**usual)
    different = await gateway.connect(**usual | other)

    reads = [await each.resource_text("memo://docs__mine") for each in (first, different, same)]

    assert reads == ["1", "2", "1"]


async def test_a_handshake_list_is_reused_for_a_minute_while_watched(upstream, serve, clock):
    docs = await upstream(HANDSHAKE)
    rename(docs, "old")
    client = await (await watching(serve, docs)).connect()

    result = await client.list()
    assert (result["ttlMs"], result["cacheScope"]) == (0, "private")
    rename(docs, "new")
    clock.advance(45)
    result = await client.list()
    assert (result["prompts"], result["ttlMs"]) == ([{"name": "docs__old"}], 0)
    clock.advance(16)
    assert await client.names() == ["docs__new"]


@pytest.mark.parametrize("options", [{"offers_channel": False}, {"capabilities": {"prompts": {}}}])
async def test_an_unwatched_handshake_list_is_not_reused(upstream, serve, options):
    docs = await upstream(HANDSHAKE, **options)
    client = await (await serve({"docs": docs})).connect()
    await client.list()
    rename(docs, "new")

    assert await client.names() == ["docs__new"]


async def test_cache_ttl_supplies_a_missing_hint(upstream, serve, clock):
    docs = await upstream(HANDSHAKE, capabilities={"prompts": {}, "resources": {}})
    docs.resource("memo://a", counting())
    rename(docs, "old")
    client = await (await serve({"docs": docs.entry(cache_ttl=120)})).connect()
    # A list belongs to its session, so the client takes that over first.
    await failure(client.get("docs__other"))

    assert 100_000 < (await client.list())["ttlMs"] <= 120_000
    await client.read("memo://docs__a")
    rename(docs, "new")
    clock.advance(90)
    assert (await client.names(), await client.resource_text("memo://docs__a")) == (
        ["docs__old"],
        "1",
    )
    clock.advance(31)
    assert (await client.names(), await client.resource_text("memo://docs__a")) == (
        ["docs__new"],
        "2",
    )


async def test_cache_ttl_does_not_override_a_hint(docs, serve):
    docs.ttl_ms = 0
    client = await (await serve({"docs": docs.entry(cache_ttl=120)})).connect()
    await client.list()
    rename(docs, "new")

    assert await client.names() == ["docs__new"]


@pytest.mark.parametrize(
    ("hints", "settings", "expected"),
    [
        ({}, {}, "1234"),
        ({}, {"cache_ttl": 60}, "1234"),
        (MINUTE, {}, "1213"),
        ({}, {"prompt_ttl": 60}, "1213"),
    ],
)
async def test_a_prompt_is_cached_only_by_hints_or_prompt_ttl(
    docs, serve, clock, hints, settings, expected
):
    docs.prompt("p", counting(**hints))
    client = await (await watching(serve, docs, docs.entry(**settings))).connect()

    texts = [await client.text("docs__p", topic=topic) for topic in "aba"]
    clock.advance(61)
    texts.append(await client.text("docs__p", topic="a"))

    assert "".join(texts) == expected


async def test_a_change_notice_drops_cached_prompts(docs, serve):
    docs.prompt("p", counting(**MINUTE))
    gateway = await watching(serve, docs)
    client = await gateway.connect()
    assert await client.text("docs__p") == await client.text("docs__p") == "1"

    await gateway.takes_notice(docs)

    assert await client.text("docs__p") == "2"


async def test_a_read_is_cached_by_its_hints_until_the_resource_is_updated(docs, serve, clock):
    docs.resource("memo://a", counting())
    client = await (await watching(serve, docs)).connect()
    await client.listen("memo://docs__a")
    await until(lambda: docs.subscriptions)

    assert await client.resource_text("memo://docs__a") == "1"
    clock.advance(30)
    cached = await client.read("memo://docs__a")
    assert cached["contents"] == [{"uri": "memo://docs__a", "text": "1"}]
    assert 0 < cached["ttlMs"] <= 30_000

    docs.updated("memo://a")
    await client.hears("resources/updated")
    assert await client.resource_text("memo://docs__a") == "2"


async def test_a_cached_read_serves_each_endpoint_and_era_in_its_own_form(docs, serve):
    docs.resource("memo://a", counting())
    gateway = await watching(serve, docs)
    merged, own = await gateway.connect(), await gateway.connect(HANDSHAKE, "/servers/docs/mcp")

    assert (await merged.read("memo://docs__a"))["contents"][0]["uri"] == "memo://docs__a"
    assert (await own.read("memo://a"))["contents"][0]["uri"] == "memo://a"
    assert (await merged.read("memo://docs__a"))["contents"][0]["uri"] == "memo://docs__a"


async def test_tool_calls_and_errors_are_never_cached(docs, serve):
    docs.tool("t", counting(**MINUTE))
    docs.prompt("p", RpcError(-32000))
    client = await (await serve({"docs": docs.entry(prompt_ttl=60, cache_ttl=60)})).connect()

    assert [await client.tool_text("docs__t") for _ in range(2)] == ["1", "2"]
    await failure(client.get("docs__p"))
    docs.prompt("p", "Mended")
    assert await client.text("docs__p") == "Mended"


@pytest.mark.parametrize("method", ["prompts/get", "resources/read"])
async def test_questions_and_what_their_answers_gave_are_never_cached(docs, serve, method):
    async def asking(call):
        await call.ask(a=form("Sure?"))
        return counting(**MINUTE)(call)

    docs.everywhere("ask", asking)
    client = await (await serve({"docs": docs.entry(prompt_ttl=60)})).connect(answers={})

    assert [await client.use(method, "docs__ask") for _ in range(2)] == ["2", "4"]


@pytest.mark.parametrize(("scope", "expected"), [("public", "1111"), ("private", "1122")])
async def test_concurrent_misses_share_a_fetch_as_far_as_its_scope_allows(
    docs, serve, scope, expected
):
    docs.scope = scope
    docs.resource("memo://a", counting())
    gateway = await watching(serve, docs, auth=TWO_CALLERS)
    ann, bob = await gateway.connect(key=ANN), await gateway.connect(key=BOB)
    docs.hold("resources/read")

    reads = [ann.start(ann.resource_text("memo://docs__a"))]
    await docs.receives("resources/read")
    reads += [each.start(each.resource_text("memo://docs__a")) for each in (ann, bob, bob)]
    await gateway.status()
    docs.release()

    assert "".join(await asyncio.gather(*reads)) == expected


async def test_concurrent_lists_share_one_fetch(docs, serve, clock):
    client = await (await watching(serve, docs)).connect()
    await client.list()
    clock.advance(61)
    docs.received.clear()

    lists = await asyncio.gather(*(client.names() for _ in range(20)))

    assert lists == [["docs__old"]] * 20
    assert docs.count("prompts/list") == 1


async def test_a_shared_fetch_outlives_the_client_that_began_it(docs, serve):
    docs.resource("memo://a", "Kept")
    gateway = await watching(serve, docs)
    leaver, stayer = await gateway.connect(), await gateway.connect()
    docs.hold("resources/read")
    leaver.start(leaver.read("memo://docs__a"))
    await docs.receives("resources/read")
    read = stayer.start(stayer.resource_text("memo://docs__a"))
    await gateway.status()

    await leaver.close()
    await gateway.status()
    docs.release()

    assert await read == "Kept"


@pytest.mark.parametrize("then_fails", [False, True])
async def test_a_fetch_overtaken_by_a_notice_is_known_but_not_fresh(docs, serve, clock, then_fails):
    gateway = await watching(serve, docs)
    client = await gateway.connect()
    await client.list()
    clock.advance(61)
    rename(docs, "overtaken")
    docs.received.clear()
    docs.hold("prompts/list")
    listing = client.start(client.list())
    await docs.receives("prompts/list")

    rename(docs, "new")
    docs.on("prompts/list", RpcError(-32603) if then_fails else None)
    await gateway.takes_notice(docs)
    docs.release()
    await listing

    assert await client.names() == ["docs__overtaken" if then_fails else "docs__new"]


@pytest.mark.parametrize("status", [200, 500, None])
async def test_the_last_list_serves_for_five_minutes_of_failures(docs, serve, clock, status):
    docs.ttl_ms = 1000
    client = await (await serve({"docs": docs})).connect()
    await client.list()
    if status:
        docs.refuse(status, RpcError(-32603), method="prompts/list")
    else:
        await docs.stop()

    clock.advance(280)
    result = await client.list()
    assert (result["prompts"], result["ttlMs"]) == ([{"name": "docs__old"}], 0)
    clock.advance(330)
    assert (await failure(client.list())).code == -32603


@pytest.mark.parametrize("status", [401, 403])
async def test_the_last_list_does_not_serve_after_a_refusal(docs, serve, clock, status):
    client = await (await serve({"docs": docs})).connect()
    await client.list()
    docs.refuse(status, method="prompts/list")
    clock.advance(61)

    for _ in range(2):
        assert (await failure(client.list())).code == -32603


async def test_the_cache_is_bounded_in_bytes(docs, serve):
    docs.template("memo://{id}", "x" * 10_000)
    gateway = await serve({"docs": docs}, limits={"cache_bytes": 50_000})
    client = await gateway.connect()

    for index in range(20):
        await client.read(f"memo://docs__{index}")

    assert 10_000 < await gateway.metric("mcp_gateway_cache_bytes") <= 50_000


async def test_a_list_that_keeps_changing_leaves_no_old_merges_behind(upstream, serve):
    docs = await upstream()
    gateway = await serve({"docs": docs})
    client = await gateway.connect()
    sizes = []
    for version in range(100, 130):
        rename(docs, f"v{version}")
        assert await client.names() == [f"docs__v{version}"]
        sizes.append(await gateway.metric("mcp_gateway_cache_bytes"))

    assert sizes[-1] == sizes[5]
