import re

import pytest
from pydantic import ValidationError

from tests.support import ERAS, HANDSHAKE, STATELESS, failure


async def test_names_come_in_config_order_with_each_upstreams_order_kept(upstream, serve):
    zoo, ark = await upstream(HANDSHAKE), await upstream()
    for server in (zoo, ark):
        server.prompt("zebra")
        server.prompt("ant")
    client = await (await serve({"zoo": zoo, "ark": ark})).connect()

    assert await client.names() == ["zoo__zebra", "zoo__ant", "ark__zebra", "ark__ant"]


@pytest.mark.parametrize("era", ERAS)
async def test_an_upstreams_own_name_is_never_altered(upstream, serve, era):
    docs = await upstream(era)
    own = [
        "a__b",
        "_a",
        "__a",
        "a_",
        "a b",
        " a",
        "a.b",
        "a-b",
        "A-b",
        "résumé 世界",
        "=?base64?x?=",
    ]
    for name in own:
        docs.prompt(name)
    client = await (await serve({"docs": docs})).connect()

    assert await client.names() == [f"docs__{name}" for name in own]
    assert [await client.text(f"docs__{name}") for name in own] == own


async def test_the_prefix_and_the_separator_are_settings(upstream, serve):
    sqlite = await upstream()
    sqlite.everywhere("a.b", "found")
    client = await (await serve({"sqlite": sqlite.entry(prefix="db")}, separator=".")).connect()

    assert await client.names() == await client.names("tools") == ["db.a.b"]
    assert await client.text("db.a.b") == await client.tool_text("db.a.b") == "found"
    assert await client.resource_text((await client.names("resources"))[0]) == "found"
    assert (await failure(client.get("sqlite.a.b"))).code == -32602


@pytest.mark.parametrize(
    ("key", "prefix"),
    [
        ("My Server", "My[_-]?Server"),
        ("a__b", "a_b"),
        ("_edge_", "edge"),
        ("github.com/owner/name", "name"),
        ("@scope/server-memory", "server-memory"),
    ],
)
async def test_a_prefix_is_made_from_the_key(upstream, serve, key, prefix):
    docs = await upstream()
    docs.prompt("review")
    client = await (await serve({key: docs})).connect()

    [name] = await client.names()
    assert re.fullmatch(f"{prefix}__review", name)
    assert await client.text(name) == "review"


async def test_two_equal_prefixes_are_a_config_error(upstream, serve):
    docs = await upstream()
    with pytest.raises(ValidationError, match="prefix"):
        await serve({"docs": docs, "other": docs.entry(prefix="docs")})


@pytest.fixture
async def rivals(upstream, serve):
    first, second = await upstream(), await upstream()
    first.prompt("review", "first")
    second.prompt("review", "second")
    second.prompt("plan")
    gateway = await serve({"first": first.entry(prefix=""), "second": second.entry(prefix="")})
    return first, second, gateway, await gateway.connect()


async def test_the_first_unprefixed_upstream_wins_a_clash(rivals):
    _, second, gateway, client = rivals

    assert await client.names() == ["review", "plan"]
    assert (await client.text("review"), await client.text("plan")) == ("first", "plan")
    assert second.count("prompts/get") == 1
    [clash] = (await gateway.status())["clashes"]
    assert (clash["name"], clash["winner"], clash["loser"]) == ("review", "first", "second")


async def test_an_unprefixed_name_routes_before_the_client_has_listed(rivals):
    first, _, _, client = rivals

    assert await client.text("plan") == "plan"
    assert first.count("prompts/get") == 0


async def test_a_name_stays_with_its_owner_while_that_owner_is_down(rivals, clock):
    first, second, _, client = rivals
    await client.list()
    await first.stop()
    clock.advance(3600)

    assert "plan" in await client.names()
    assert (await failure(client.get("review"))).code == -32603
    assert second.count("prompts/get") == 0


async def test_an_unprefixed_upstream_may_use_the_separator(upstream, serve):
    docs, inner = await upstream(), await upstream()
    docs.prompt("review", "from docs")
    inner.prompt("team__plan", "from inner")
    client = await (await serve({"docs": docs, "inner": inner.entry(prefix="")})).connect()

    assert await client.text("team__plan") == "from inner"
    assert await client.text("docs__review") == "from docs"


async def test_an_unprefixed_upstream_cannot_pose_as_a_prefixed_one(upstream, serve):
    bare, docs = await upstream(), await upstream()
    bare.prompt("docs__review", description="bare", reply="bare")
    docs.prompt("review", description="docs", reply="docs")
    client = await (await serve({"bare": bare.entry(prefix=""), "docs": docs})).connect()

    [listed] = (await client.list())["prompts"]
    assert listed["description"] == await client.text("docs__review") == "docs"


async def test_a_long_tool_name_ends_in_a_digest_and_still_routes(upstream, serve):
    docs = await upstream()
    fits, *long = own = ["x" * 49, "x" * 50, "x" * 70 + "a", "x" * 70 + "b"]
    for name in own:
        docs.tool(name)
    docs.prompt(long[-1])
    client = await (await serve({"docs": docs})).connect()

    names = await client.names("tools")
    assert names[0] == f"docs__{fits}"
    assert len(set(names)) == 4
    assert all(re.fullmatch(r"docs__x[\w-]{1,48}", name) for name in names)
    assert await client.names("prompts") == [f"docs__{long[-1]}"]

    never_listed = await (await serve({"docs": docs})).connect()
    assert [await never_listed.tool_text(name) for name in names] == own


async def test_the_length_of_tool_names_is_a_setting_and_spares_own_names(upstream, serve):
    docs, bare = await upstream(), await upstream()
    docs.tool("x" * 40)
    bare.tool("y" * 60)
    gateway = await serve({"docs": docs, "bare": bare.entry(prefix="")}, max_tool_name=30)

    shortened, kept = await (await gateway.connect()).names("tools")
    assert (len(shortened), kept) == (30, "y" * 60)
    assert await (await gateway.connect(STATELESS, "/servers/docs/mcp")).names("tools") == [
        "x" * 40
    ]


@pytest.mark.parametrize("path", ["/mcp", "/servers/docs/mcp"])
@pytest.mark.parametrize("prefix", ["docs", ""])
async def test_access_rules_see_the_prefix_and_the_own_name(upstream, serve, path, prefix):
    docs, key = await upstream(), "key-of-ci-0123456789abcdef"
    docs.tool("x" * 70 + "_read", "allowed")
    docs.tool("x" * 70 + "_write", "secret")
    docs.resource("memo://open", "allowed")
    docs.resource("memo://closed", "secret")
    rules = {"ci": {"key": key, "allow": ["docs__*_read", "docs__memo://open"]}}
    gateway = await serve({"docs": docs.entry(prefix=prefix)}, auth={"keys": rules})
    client = await gateway.connect(STATELESS, path, key=key)

    [tool], [uri] = await client.names("tools"), await client.names("resources")
    assert await client.tool_text(tool) == await client.resource_text(uri) == "allowed"
    assert (await failure(client.read(uri.replace("open", "closed")))).code == -32602
    assert (await failure(client.read("memo://closed"))).code == -32602
    assert docs.count("resources/read") == 1


async def test_a_name_stays_with_its_down_owner_for_a_new_client_too(rivals):
    first, second, gateway, client = rivals
    await client.list()
    await first.stop()

    newcomer = await gateway.connect(sample="other capabilities")

    assert (await failure(newcomer.get("review"))).code == -32603
    assert second.count("prompts/get") == 0


async def test_the_loser_of_a_clash_is_not_listed_while_the_winner_is_down(rivals, clock):
    first, _, _, client = rivals
    await client.list()
    await first.stop()
    await client.list()
    clock.advance(3600)

    assert await client.names() == ["plan"]


@pytest.mark.parametrize(
    ("keys", "separator"), [(("Docs", "docs"), "__"), (("a", "a_b"), "_"), (("a", "a-b"), "-")]
)
async def test_prefixes_that_could_be_confused_route_rightly_or_are_refused(
    upstream, serve, keys, separator
):
    servers = {key: await upstream() for key in keys}
    for key, server in servers.items():
        server.everywhere("x", key)
    try:
        client = await (await serve(servers, separator=separator)).connect()
    except ValidationError as error:
        assert "prefix" in str(error)
        return

    assert tuple([await client.text(name) for name in await client.names()]) == keys
    assert tuple([await client.resource_text(u) for u in await client.names("resources")]) == keys
