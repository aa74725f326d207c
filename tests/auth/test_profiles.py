"""Profiles: granted to keys, scopes and groups, and served at their own endpoints."""

import pytest

from gateway.config.model import Config
from tests.support import ERAS, failure

PUBLIC = "https://gateway.example.com"
PROFILES = {
    "review": {"allow": ["docs__*"], "deny": ["*__drop"]},
    "data": {"allow": ["db__*"]},
    "all": {},
    "safe": {"deny": ["*__drop"]},
}


@pytest.fixture
async def servers(upstream):
    servers = {"docs": await upstream(), "db": await upstream()}
    for server in servers.values():
        for name in ("read", "drop"):
            server.everywhere(name, name)
    return servers


@pytest.mark.parametrize(
    ("grant", "names"),
    [
        ({"profiles": ["review"]}, ["docs__read"]),
        ({"profiles": ["review", "data"]}, ["docs__read", "db__read"]),
        (
            {"profiles": ["data"], "allow": ["docs__drop"], "deny": ["db__d*"]},
            ["docs__drop", "db__read"],
        ),
        ({"profiles": ["all"], "deny": ["*__read"]}, ["docs__drop", "db__drop"]),
        ({"profiles": []}, []),
        ({"profiles": ["safe"]}, ["docs__read", "db__read"]),
        ({"profiles": ["safe"], "allow": ["docs__*"]}, ["docs__read"]),
        ({"profiles": ["safe", "data"]}, ["db__read"]),
        ({"profiles": ["all"], "allow": []}, []),
    ],
)
async def test_allows_add_up_and_any_deny_wins(serve, servers, grant, names):
    auth = {"keys": {"ann": {"key": "ann-key", **grant}}}
    gateway = await serve(servers, profiles=PROFILES, auth=auth)
    assert await (await gateway.connect(key="ann-key")).names("tools") == names


async def test_granting_a_profile_shuts_out_tokens_that_are_given_nothing(serve, servers, provider):
    oauth = {
        "issuer": provider.issuer,
        "audiences": ["gw"],
        "groups": {"reviewers": {"profiles": ["review"]}},
        "scopes": {"data": {"profiles": ["data"]}},
    }
    gateway = await serve(servers, profiles=PROFILES, auth={"oauth": oauth})
    reviewer = await gateway.connect(key=provider.token("gw", groups=["reviewers"]))
    assert await reviewer.names("tools") == ["docs__read"]
    analyst = await gateway.connect(key=provider.token("gw", scope="data", groups=[]))
    assert await analyst.names("tools") == ["db__read", "db__drop"]
    nobody = await gateway.connect(key=provider.token("gw"))
    assert (await nobody.post(nobody.message("tools/list"))).status == 403


async def test_a_profile_without_allow_does_not_widen_a_group(serve, servers, provider):
    groups = {"writers": {"allow": ["docs__*"], "profiles": ["safe"]}}
    oauth = {"issuer": provider.issuer, "audiences": ["gw"], "groups": groups}
    gateway = await serve(servers, profiles=PROFILES, auth={"oauth": oauth})
    writer = await gateway.connect(key=provider.token("gw", groups=["writers"]))
    assert await writer.names("tools") == ["docs__read"]


async def test_a_token_for_a_profile_opens_only_that_profile(serve, servers, provider):
    oauth = {"issuer": provider.issuer, "groups": {"ops": {"admin": True}}}
    settings = {"listen": {"public_url": PUBLIC}, "auth": {"oauth": oauth}}
    gateway = await serve(servers, profiles=PROFILES, **settings)

    def token(*paths):
        return provider.token([PUBLIC + path for path in paths], groups=["ops"])

    client = await gateway.connect(key=token("/profiles/review/mcp"))
    assert await client.names("tools") == ["docs__read"]
    assert (await failure(client.call("db__read"))).code == -32602
    client = await gateway.connect(key=token("/profiles/review/mcp", "/servers/db/mcp"))
    assert await client.names("tools") == ["docs__read", "db__read", "db__drop"]
    for path, status in (("/mcp", 200), ("/profiles/all/mcp", 403), ("/profiles/x/mcp", 401)):
        got, _ = await gateway.get("/status", {"Authorization": f"Bearer {token(path)}"})
        assert got == status


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"auth": {"keys": {"a": {"key": "k", "profiles": ["reviw"]}}}}, "which has review, data"),
        ({"profiles": {"a/b": {}}}, "may hold only letters"),
        ({"profiles": {"a": {"deny": ["docs"]}}}, "would deny nothing"),
    ],
)
def test_a_mistake_is_a_config_error(settings, says):
    with pytest.raises(ValueError, match=says):
        Config.model_validate({"mcpServers": {}, "profiles": PROFILES, **settings})


@pytest.mark.parametrize("revision", ERAS)
async def test_a_profiles_endpoint_narrows_and_never_widens(serve, servers, revision):
    auth = {"keys": {"ann": {"key": "ann-key", "allow": ["*__drop", "docs__*"]}}}
    gateway = await serve(servers, profiles=PROFILES, auth=auth)
    for profile, names in (("review", ["docs__read"]), ("data", ["db__drop"])):
        client = await gateway.connect(revision, f"/profiles/{profile}/mcp", key="ann-key")
        assert await client.names("tools") == await client.names("prompts") == names
        assert await client.tool_text(names[0])
        for other in ("docs__drop", "db__read"):
            assert (await failure(client.call(other))).code == -32602
        await failure(client.read("memo://db__read"))
    headers = {"Authorization": "Bearer ann-key"}
    assert (await gateway.get("/profiles/nope/mcp", headers))[0] == 404
    assert (await gateway.get("/profiles/nope/mcp"))[0] == 401


async def test_a_profile_has_options_of_its_own(serve, servers):
    profiles = {
        "plain": {"search": False, "prompts_as_tools": True, "allow": ["db__r*"]},
        "same": {},
    }
    gateway = await serve(servers, profiles=profiles, search={"pinned": ["docs__read"]})
    plain = await gateway.connect(path="/profiles/plain/mcp")
    assert await plain.names("tools") == ["db__read", "list_prompts", "get_prompt"]
    listed = (await plain.call("list_prompts"))["structuredContent"]["prompts"]
    assert [prompt["name"] for prompt in listed] == ["db__read"]
    same = await gateway.connect(path="/profiles/same/mcp?servers=docs")
    assert (await same.names("tools"))[:2] == ["docs__read", "search_tools"]


@pytest.mark.parametrize("revision", ERAS)
@pytest.mark.parametrize("change", [{"allow": ["docs__*"]}, {"search": True}])
async def test_a_changed_profile_is_announced(serve, servers, revision, change):
    gateway = await serve(servers, profiles=PROFILES)
    client = await gateway.connect(revision, "/profiles/data/mcp")
    await client.listen()
    before = await client.names("tools")
    await gateway.apply(servers, profiles={"data": PROFILES["data"] | change})
    await client.hears("tools/list_changed")
    assert await client.names("tools") != before
