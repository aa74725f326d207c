"""Profiles: granted to keys, scopes and groups."""

import pytest

from gateway.config.model import Config
from tests.support import failure

PUBLIC = "https://gateway.example.com"
PROFILES = {
    "review": {"allow": ["docs__*"], "deny": ["*__drop"]},
    "data": {"allow": ["db__*"]},
    "all": {},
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
