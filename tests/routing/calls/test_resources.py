import pytest
from pydantic import AnyUrl

from tests.support import (
    ANN,
    BOB,
    ERAS,
    HANDSHAKE,
    META,
    STATELESS,
    TWO_CALLERS,
    RpcError,
    failure,
    messages,
    text,
    until,
)


@pytest.fixture(params=ERAS, ids=lambda era: f"upstream {era}")
async def docs(request, upstream):
    docs = await upstream(request.param)
    docs.resource("memo://insights", "From docs")
    return docs


@pytest.mark.parametrize(
    ("own", "exposed"),
    [
        ("memo://insights", "memo://docs__insights"),
        ("file:///etc/a%20b.txt?x=1#y", "file://docs__/etc/a%20b.txt?x=1#y"),
        ("urn:isbn:1", "urn:docs__isbn:1"),
        ("memo://docs__twice", "memo://docs__docs__twice"),
        ("git+ssh://host/é", "git+ssh://docs__host/é"),
        ("https://example.com/a", "https://example.com/a"),
        ("http://example.com/docs__a", "http://example.com/docs__a"),
    ],
)
async def test_a_uri_is_qualified_reversibly(upstream, serve, own, exposed):
    docs, other = await upstream(), await upstream()
    docs.resource(own, "Found")
    client = await (await serve({"other": other, "docs": docs})).connect()

    assert (await client.read(exposed))["contents"] == [{"uri": exposed, "text": "Found"}]
    assert await client.names("resources") == [exposed]
    assert [call.params["uri"] for call in docs.calls("resources/read")] == [own]
    assert other.count("resources/read") == 0


async def test_two_upstreams_may_use_one_uri(docs, upstream, serve):
    wiki = await upstream()
    wiki.resource("memo://insights", "From wiki")
    client = await (await serve({"docs": docs, "wiki": wiki})).connect()

    uris = await client.names("resources")

    assert [await client.resource_text(uri) for uri in uris] == ["From docs", "From wiki"]


async def test_an_unprefixed_upstreams_uris_are_left_alone(docs, serve):
    client = await (await serve({"docs": docs.entry(prefix="")})).connect()

    assert await client.names("resources") == ["memo://insights"]
    assert (await client.read("memo://insights"))["contents"][0]["uri"] == "memo://insights"


@pytest.mark.parametrize("era", ERAS)
async def test_links_and_embedded_resources_can_be_read_back(docs, serve, era):
    def blocks(uri):
        return [
            {"type": "resource_link", "uri": uri, "name": "memo://insights"},
            {"type": "resource", "resource": {"uri": uri, "text": "See memo://insights"}},
            {"type": "resource_link", "uri": "https://example.com/a", "name": "a"},
            text('"uri": "memo://insights"'),
        ]

    data = {"uri": "memo://insights"}
    docs.prompt("p", messages(*blocks("memo://insights")))
    docs.tool("t", {"content": blocks("memo://insights"), "structuredContent": data})
    client = await (await serve({"docs": docs})).connect(era)

    expected, called = blocks("memo://docs__insights"), await client.call("docs__t")
    assert (await client.get("docs__p"))["messages"] == messages(*expected)["messages"]
    assert (called["content"], called["structuredContent"]) == (expected, data)
    assert await client.resource_text(called["content"][0]["uri"]) == "From docs"


@pytest.mark.parametrize("link", ["https://example.com/", "https://Example.com"])
async def test_a_web_link_that_only_a_result_named_can_be_read_back(docs, upstream, serve, link):
    page = "https://example.com/"
    docs.tool("t", {"content": [{"type": "resource_link", "uri": link, "name": "report"}]})
    docs.on("resources/read", "The report")
    other = await upstream()
    client = await (await serve({"other": other, "docs": docs})).connect()

    await client.call("docs__t")

    assert await client.resource_text(page) == "The report"
    assert other.count("resources/read") == 0


@pytest.mark.parametrize("uri", ["memo://insights", "memo://notes/7", "https://example.com/a/7"])
async def test_a_bare_uri_is_read_from_the_one_that_lists_or_matches_it(docs, upstream, serve, uri):
    docs.template("memo://notes/{id}", "From docs")
    docs.template("https://example.com/a/{id}", "From docs")
    other = await upstream()
    other.template("memo://other/{id}")
    client = await (await serve({"other": other, "docs": docs})).connect()

    assert await client.resource_text(uri) == "From docs"
    assert other.count("resources/read") == 0


@pytest.mark.parametrize("uri", ["memo://unknown", "memo://insights"], ids=["none", "both"])
async def test_a_read_never_goes_to_all(docs, upstream, serve, uri):
    wiki = await upstream()
    wiki.resource("memo://insights")
    client = await (await serve({"docs": docs, "wiki": wiki})).connect()

    assert (await failure(client.read(uri))).code == -32602
    assert docs.count("resources/read") == wiki.count("resources/read") == 0


@pytest.mark.parametrize(("era", "code"), [(HANDSHAKE, -32002), (STATELESS, -32602)])
@pytest.mark.parametrize("uri", ["memo://docs__unknown", "memo://unknown"])
async def test_not_found_has_the_clients_own_code_and_uri(docs, upstream, serve, era, code, uri):
    client = await (await serve({"docs": docs, "other": await upstream()})).connect(era)

    error = await failure(client.read(uri))

    assert (error.code, error.data["uri"]) == (code, uri)


async def test_another_read_error_is_not_turned_into_not_found(docs, serve):
    docs.resource("memo://insights", RpcError(-32603, "Disk full"))
    client = await (await serve({"docs": docs})).connect(HANDSHAKE)

    assert (await failure(client.read("memo://docs__insights"))).args[:2] == (-32603, "Disk full")


@pytest.mark.parametrize("era", ERAS)
async def test_an_update_reaches_only_those_who_subscribed(docs, upstream, serve, era):
    docs.resource("memo://other")
    wiki = await upstream()
    wiki.resource("memo://insights")
    gateway = await serve({"docs": docs, "wiki": wiki})
    subscriber, other = await gateway.connect(era), await gateway.connect(era)
    await subscriber.listen("memo://docs__insights")
    await other.listen("memo://docs__other", "memo://wiki__insights")
    await until(lambda: len(docs.subscriptions) == 2 and docs.channels)

    docs.updated("memo://insights")
    assert (await subscriber.hears("resources/updated"))["uri"] == "memo://docs__insights"
    docs.updated("memo://other")
    assert (await other.hears("resources/updated"))["uri"] == "memo://docs__other"


@pytest.mark.parametrize("era", ERAS)
async def test_a_subscription_lasts_until_its_last_subscriber_leaves(docs, serve, era):
    async def leave(client, stream):
        if client.stateless:
            await client.cancel("listen", stream)
        else:
            await client.request("resources/unsubscribe", {"uri": "memo://docs__insights"})

    gateway = await serve({"docs": docs})
    first, second = await gateway.connect(era), await gateway.connect(era)
    streams = [await client.listen("memo://docs__insights") for client in (first, second)]

    await leave(first, streams[0])
    await second.list()
    await until(lambda: docs.subscriptions and docs.channels)
    docs.updated("memo://insights")
    await second.hears("resources/updated")
    await leave(second, streams[1])

    await until(lambda: not docs.subscriptions)
    assert first.heard("resources/updated") == []


async def test_an_update_in_one_callers_session_is_not_told_to_another(upstream, serve):
    docs = await upstream(HANDSHAKE)
    gateway = await serve({"docs": docs}, auth=TWO_CALLERS)
    ann, bob = [await gateway.connect(HANDSHAKE, key=key) for key in (ANN, BOB)]
    await ann.listen("memo://docs__inbox")
    await bob.listen("memo://docs__inbox", "memo://docs__other")
    anns, bobs, _ = (call.session for call in docs.calls("resources/subscribe"))
    await until(lambda: anns.channel and bobs.channel)

    anns.notify("notifications/resources/updated", {"uri": "memo://inbox"})
    await ann.hears("resources/updated")
    bobs.notify("notifications/resources/updated", {"uri": "memo://other"})

    assert (await bob.hears("resources/updated"))["uri"] == "memo://docs__other"


async def test_only_subscriptions_that_can_be_honoured_are_acknowledged(docs, upstream, serve):
    plain = await upstream(capabilities={"resources": {}})
    client = await (await serve({"docs": docs, "plain": plain})).connect()

    await client.listen("memo://docs__insights", "memo://plain__a", "memo://unknown", kinds=())

    [acknowledged] = client.heard("subscriptions/acknowledged")
    assert acknowledged["notifications"] == {"resourceSubscriptions": ["memo://docs__insights"]}


async def test_a_link_to_what_another_upstream_lists_does_not_take_it_over(docs, upstream, serve):
    page = "https://example.com/manual"
    docs.resource(page, "The manual")
    search = await upstream()
    search.tool("find", {"content": [{"type": "resource_link", "uri": page, "name": "manual"}]})
    client = await (await serve({"docs": docs, "search": search})).connect()

    await client.call("search__find")

    assert await client.resource_text(page) == "The manual"


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("file://{+a}", "/etc/hosts"),
        ("{+a}", "memo://x"),
        ("{+a}", "https://example.com/x"),
        ("db:{+a}", "//x"),
    ],
)
async def test_a_qualified_template_expands_to_a_qualified_uri(upstream, serve, template, value):
    docs = await upstream()
    docs.template(template, lambda call: call.params["uri"])
    client = await (await serve({"docs": docs, "other": await upstream()})).connect()

    [exposed] = await client.names("resourceTemplates")

    assert await client.resource_text(exposed.replace("{+a}", value)) == template.replace(
        "{+a}", value
    )


async def test_an_update_may_name_a_part_of_what_was_subscribed_to(docs, serve):
    client = await (await serve({"docs": docs})).connect()
    await client.listen("memo://docs__insights")
    await until(lambda: docs.subscriptions and docs.channels)
    part = {"uri": "memo://insights/today"}

    if docs.stateless:
        tag = {META + "subscriptionId": docs.listens[-1].id}
        docs.listens[-1].notify("notifications/resources/updated", {**part, "_meta": tag})
    else:
        docs.calls("resources/subscribe")[0].session.notify("notifications/resources/updated", part)

    assert (await client.hears("resources/updated"))["uri"] == "memo://docs__insights/today"


@pytest.mark.parametrize("own", ["file:///C:/notes.txt", "db://[::1]/a", "db://user@host:5432/a"])
async def test_a_qualified_uri_survives_a_clients_url_parser(upstream, serve, own):
    docs = await upstream()
    docs.resource(own, "Found")
    client = await (await serve({"Docs": docs, "other": await upstream()})).connect()

    [exposed] = await client.names("resources")

    assert await client.resource_text(str(AnyUrl(exposed))) == "Found"


@pytest.mark.parametrize(("uri", "code"), [("unknown", -32002), ("insights", -32603)])
async def test_error_code_zero_is_not_found_only_for_what_is_not_listed(upstream, serve, uri, code):
    docs = await upstream(HANDSHAKE)
    docs.resource("memo://insights")
    docs.template("memo://notes/{year}/{id}.txt")
    docs.on("resources/read", RpcError(0, "Failed"))
    client = await (await serve({"docs": docs})).connect(HANDSHAKE)

    assert (await failure(client.read(f"memo://docs__{uri}"))).code == code
    assert (await failure(client.read("memo://docs__notes/2026/7.txt"))).code == -32603


async def test_a_refused_subscription_is_an_error_for_a_handshake_client(upstream, serve):
    docs, plain = await upstream(HANDSHAKE), await upstream(capabilities={"resources": {}})
    docs.on("resources/subscribe", RpcError(-32002, "Not found"))
    client = await (await serve({"docs": docs, "plain": plain})).connect(HANDSHAKE)

    for uri, code in (("memo://docs__a", -32002), ("memo://plain__a", -32602)):
        assert (await failure(client.request("resources/subscribe", {"uri": uri}))).code == code


async def test_a_long_signed_link_can_be_read_back(upstream, serve):
    docs, other = await upstream(), await upstream()
    uri = "https://example.com/report?signature=" + "a" * 2100
    docs.tool("export", {"content": [{"type": "resource_link", "name": "report", "uri": uri}]})
    docs.on("resources/read", {"contents": [{"uri": uri, "text": "The report"}]})
    client = await (await serve({"other": other, "docs": docs})).connect()
    await client.call("docs__export")
    assert await client.resource_text(uri) == "The report"
