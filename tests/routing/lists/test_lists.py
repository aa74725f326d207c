import asyncio

import pytest

from tests.support import ERAS, HANDSHAKE, STATELESS, RpcError, failure, until

KINDS = ("prompts", "tools", "resources", "resourceTemplates")


def pages(by_cursor):
    """A `prompts/list` handler: each cursor gives an error, or names and the next cursor."""

    def page(call):
        found = by_cursor[call.params.get("cursor")]
        if isinstance(found, RpcError):
            return found
        names, cursor = found
        return {"prompts": [{"name": name} for name in names], "nextCursor": cursor}

    return page


async def test_all_upstreams_are_asked_at_once(upstream, serve):
    servers = {name: await upstream() for name in "abc"}
    client = await (await serve(servers)).connect()
    for server in servers.values():
        server.prompt("p")
        server.hold("prompts/list")
        server.received.clear()

    listing = client.start(client.names())
    await until(lambda: all(server.count("prompts/list") for server in servers.values()), 3)
    for server in reversed(servers.values()):
        server.release()

    assert await listing == ["a__p", "b__p", "c__p"]


@pytest.mark.parametrize("era", ERAS)
async def test_only_upstreams_that_declare_the_capability_are_asked(upstream, serve, era):
    docs = await upstream(era, capabilities={"prompts": {}})
    tools = await upstream(era, capabilities={"tools": {}})
    docs.prompt("review")
    tools.prompt("hidden")
    client = await (await serve({"docs": docs, "tools": tools})).connect()

    assert await client.names() == ["docs__review"]
    assert await client.names("resources") == await client.names("resourceTemplates") == []
    assert tools.count("prompts/list") == docs.count("resources/list") == 0


@pytest.mark.parametrize("era", ERAS)
async def test_method_not_found_is_an_empty_list_and_no_failure(upstream, serve, era):
    sqlite = await upstream(era)
    sqlite.on("resources/templates/list", RpcError(-32601, "Method not found"))
    gateway = await serve({"sqlite": sqlite})

    result = await (await gateway.connect()).list("resourceTemplates")

    assert result["resourceTemplates"] == []
    assert "sqlite" not in str(result)
    assert (await gateway.status("sqlite"))["state"] == "up"


@pytest.mark.parametrize("kind", KINDS)
async def test_every_page_is_read_and_answered_in_one(upstream, serve, kind):
    docs = await upstream(page_size=2)
    for index in range(5):
        docs.everywhere(f"n{index}", "text")
        docs.template(f"memo://n{index}/{{id}}")
    client = await (await serve({"docs": docs})).connect()

    result = await client.list(kind)

    assert len(result[kind]) == 5
    assert "nextCursor" not in result


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize(
    "by_cursor",
    [
        pytest.param({None: ("a", ""), "": ("b", None)}, id="an empty cursor is a cursor"),
        pytest.param({None: ("ab", ""), "": RpcError(-32602)}, id="an error on it ends the list"),
        pytest.param({None: ("ab", ""), "": ("ab", "")}, id="it starts over"),
        pytest.param({None: ("a", "1"), "1": ("b", "2"), "2": ("", "1")}, id="a cursor repeats"),
        pytest.param({None: ("aa", "1"), "1": ("ab", None)}, id="names repeat"),
        pytest.param({None: ("", "1"), "1": ("ab", None)}, id="a page is empty"),
    ],
)
async def test_odd_pages_give_every_entry_once(upstream, serve, era, by_cursor):
    docs = await upstream(era)
    docs.on("prompts/list", pages(by_cursor))
    client = await (await serve({"docs": docs})).connect()

    assert await client.names() == ["docs__a", "docs__b"]


async def test_a_cursor_that_is_a_number_goes_back_as_it_came(upstream, serve, referee):
    docs = await upstream()
    docs.on("prompts/list", pages({None: ("a", 1), 1: ("b", None)}))
    client = await (await serve({"docs": docs})).connect()

    assert await client.names() == ["docs__a", "docs__b"]
    referee.forgive()


async def test_an_error_on_a_later_page_is_not_passed_off_as_the_whole_list(upstream, serve):
    docs = await upstream()
    docs.on("prompts/list", pages({None: ("a", "1"), "1": RpcError(-32603)}))
    client = await (await serve({"docs": docs})).connect()

    assert (await failure(client.list())).code == -32603


@pytest.mark.parametrize("era", ERAS)
async def test_an_entry_passes_unchanged_but_for_its_name(upstream, serve, era):
    docs = await upstream(era)
    fields = {"title": "Review", "_meta": {"a/b": [None, 2**70]}, "x-new": {"deep": None}}
    docs.prompt("review", required=["code"], **fields)
    schema = {"type": "object", "properties": {"a": {"default": None}}}
    docs.tool("run", inputSchema=schema, annotations={"readOnlyHint": True}, **fields)
    client = await (await serve({"docs": docs})).connect(era)

    for kind, name in (("prompts", "docs__review"), ("tools", "docs__run")):
        assert (await client.list(kind))[kind] == [{**docs.entries[kind][0], "name": name}]


async def test_null_optional_fields_are_left_out(upstream, serve):
    docs = await upstream(HANDSHAKE)
    docs.prompt("a", description=None, arguments=None)
    docs.prompt("b", arguments=[{"name": "code", "description": None, "required": None}])
    docs.tool("c", outputSchema=None, annotations={"title": None, "readOnlyHint": True})
    docs.resource("memo://d", mimeType=None, size=None)
    client = await (await serve({"docs": docs})).connect()

    assert (await client.list())["prompts"] == [
        {"name": "docs__a"},
        {"name": "docs__b", "arguments": [{"name": "code"}]},
    ]
    assert (await client.list("tools"))["tools"] == [
        {
            "name": "docs__c",
            "inputSchema": {"type": "object"},
            "annotations": {"readOnlyHint": True},
        }
    ]
    assert (await client.list("resources"))["resources"] == [
        {"uri": "memo://docs__d", "name": "resource"}
    ]


async def test_an_entry_without_a_usable_name_is_dropped_and_counted(upstream, serve):
    docs = await upstream(ttl_ms=60_000, scope="public")
    unusable = [{}, {"name": None}, {"name": 7}, {"name": ""}, "text", None]
    docs.entries["prompts"] = [{"name": "a"}, *unusable, {"name": "b"}]
    gateway = await serve({"docs": docs})

    assert await (await gateway.connect()).names() == ["docs__a", "docs__b"]
    dropped = await gateway.metric("mcp_gateway_dropped_entries_total", upstream="docs")
    assert dropped == len(unusable) * docs.count("prompts/list")


async def test_a_partial_list_says_so(upstream, serve):
    docs, broken = await upstream(ttl_ms=60_000), await upstream()
    docs.prompt("review")
    broken.on("prompts/list", RpcError(-32603, "Out of order"))
    client = await (await serve({"docs": docs, "tickets": broken})).connect()

    result = await client.list()

    assert result["prompts"] == [{"name": "docs__review"}]
    assert result["ttlMs"] == 0
    assert "tickets" in str(result["_meta"])
    assert "docs" not in str(result["_meta"])


@pytest.mark.parametrize("era", ERAS)
async def test_if_every_upstream_fails_the_list_fails(upstream, serve, era):
    dead, broken = await upstream(), await upstream()
    await dead.stop()
    broken.on("prompts/list", lambda call: {"prompts": "none"})
    client = await (await serve({"dead": dead, "broken": broken})).connect(era)

    assert (await failure(client.list())).code == -32603


async def test_a_slow_upstream_is_waited_for_once_and_then_announced(upstream, serve):
    docs, slow = await upstream(), await upstream()
    docs.prompt("review")
    slow.prompt("late")
    slow.hold("prompts/list")
    gateway = await serve({"docs": docs, "slow": slow}, timeouts={"list_wait": 0.3})
    client = await gateway.connect()
    await client.listen()

    assert await client.names() == ["docs__review"]
    assert (await gateway.status("slow"))["slow"]
    # Twenty more waits would take six seconds.
    async with asyncio.timeout(4):
        for _ in range(20):
            assert await client.names() == ["docs__review"]
    slow.release()

    await client.hears("prompts/list_changed")
    assert await client.names() == ["docs__review", "slow__late"]


async def test_a_starting_stdio_server_gets_longer_than_a_running_one(upstream, serve):
    starting, hung = await upstream(HANDSHAKE, "stdio"), await upstream()
    starting.prompt("review")
    starting.hold("initialize")
    hung.hold("prompts/list")
    servers = {"starting": starting, "hung": hung}
    gateway = await serve(servers, wait=False, timeouts={"list_wait": 0.2})
    client = await gateway.connect()

    listing = client.start(client.names())
    await gateway.reaches("hung", slow=True)
    assert not listing.done()
    starting.release()

    assert await listing == ["starting__review"]


async def test_a_stdio_server_that_never_starts_holds_a_list_only_so_long(upstream, serve):
    docs, stuck = await upstream(), await upstream(HANDSHAKE, "stdio")
    docs.prompt("review")
    stuck.hold()
    timeouts = {"list_wait": 0.3, "start_wait": 0.4}
    gateway = await serve({"docs": docs, "stuck": stuck}, wait=False, timeouts=timeouts)

    assert await (await gateway.connect()).names() == ["docs__review"]


async def test_upstreams_start_with_the_gateway(upstream, serve):
    docs = await upstream(HANDSHAKE, "stdio")
    await serve({"docs": docs}, wait=False)

    assert await docs.receives("notifications/initialized")


@pytest.mark.parametrize("era", ERAS)
async def test_a_late_upstream_is_usable_by_a_client_that_came_first(upstream, serve, era):
    late = await upstream()
    late.prompt("review")
    await late.stop()
    gateway = await serve({"late": late}, timeouts={"retry_max": 0.05})
    client = await gateway.connect(era)

    declared = (await client.describe())["capabilities"]
    assert declared["prompts"] == declared["tools"] == {"listChanged": True}
    assert declared["resources"] == {"listChanged": True, "subscribe": True}
    assert {"completions", "logging"} <= declared.keys()

    await client.listen()
    await failure(client.list())
    await late.start()
    await client.hears("prompts/list_changed")
    assert await client.text("late__review") == "review"


@pytest.mark.parametrize("era", ERAS)
async def test_instructions_are_joined_under_their_prefixes(upstream, serve, era):
    servers = {
        "wordy": await upstream(STATELESS, instructions="x" * 5000),
        "brief": await upstream(HANDSHAKE, instructions="Search before you read."),
        "quiet": await upstream(),
    }
    client = await (await serve(servers)).connect(era)

    joined = (await client.describe())["instructions"]

    assert joined.index("wordy") < joined.index("xxx") < joined.index("brief")
    assert "Search before you read." in joined
    assert "quiet" not in joined
    assert 1500 < len(joined) < 2200


async def test_the_list_fails_if_all_that_have_the_capability_fail(upstream, serve):
    docs, tools = await upstream(), await upstream(capabilities={"tools": {}})
    docs.on("prompts/list", RpcError(-32603, "Out of order"))
    client = await (await serve({"docs": docs, "tools": tools})).connect()

    assert (await failure(client.list())).code == -32603


async def test_a_malformed_field_costs_no_more_than_it_must(upstream, serve):
    docs = await upstream(HANDSHAKE)
    docs.entries["tools"] = [
        {"name": "no_schema"},
        {"name": "untyped", "inputSchema": {"properties": None}},
        {"name": "odd_title", "inputSchema": {"type": "object"}, "title": 7},
        {"name": "unusable", "inputSchema": "text"},
    ]
    client = await (await serve({"docs": docs})).connect("2025-06-18")

    assert (await client.list("tools"))["tools"] == [
        {"name": f"docs__{name}", "inputSchema": {"type": "object"}}
        for name in ("no_schema", "untyped", "odd_title")
    ]


async def test_each_version_of_a_changing_list_is_judged_whole(upstream, serve):
    docs, by_cursor = await upstream(), {None: ([], None)}
    docs.on("prompts/list", pages(by_cursor))
    entry = {"exclude": ["secret"], "overrides": {"old": {"name": "new"}}}
    client = await (await serve({"docs": docs.entry(**entry)})).connect()

    for listed, shown in [
        ("a secret old", "a new"),
        ("a secret old b", "a new b"),
        ("b b secret old a", "b new a"),
        ("old b secret", "new b"),
    ]:
        by_cursor[None] = listed.split(), None
        assert await client.names() == [f"docs__{name}" for name in shown.split()]
