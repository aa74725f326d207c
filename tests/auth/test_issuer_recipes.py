"""The manual's settings for each provider, against tokens shaped as its documentation shows."""

import json
import re
from pathlib import Path

import aiohttp
import pytest
import yaml
from yarl import URL

from tests.support import failure

PUBLIC = "https://mcp.example.com"
MANUAL = (Path(__file__).parents[2] / "docs/security.md").read_text()
TOKENS = {
    "Entra ID": {"aud": "API_CLIENT_ID", "scp": "use", "roles": ["analysts"], "ver": "2.0"},
    "Keycloak": {"aud": [f"{PUBLIC}/mcp", "account"], "realm_access": {"roles": ["analysts"]}},
    "Auth0": {
        "aud": [f"{PUBLIC}/mcp", "https://t.auth0.com/userinfo"],
        "permissions": ["analysts"],
    },
    "Okta": {"aud": f"{PUBLIC}/mcp", "scp": ["mcp"], "groups": ["Everyone", "analysts"]},
}


@pytest.fixture
async def servers(upstream):
    docs, db = await upstream(), await upstream()
    docs.prompt("review")
    db.prompt("query")
    return {"docs": docs, "db": db}


@pytest.mark.parametrize("name", TOKENS)
async def test_a_recipe_lets_its_providers_tokens_in(name, serve, servers, start_provider):
    recipe = yaml.safe_load(re.search(rf"^\| {name} \| `(.+?)` \|", MANUAL, re.MULTILINE)[1])
    path = re.sub(r"^https://[^/]+", "", recipe["issuer"])
    place = f"{path.rstrip('/')}/.well-known/openid-configuration"
    provider = await start_provider(path=path, metadata_at=place)
    oauth = recipe | {"issuer": provider.issuer, "groups": {"analysts": {"allow": ["db__*"]}}}
    gateway = await serve(servers, listen={"public_url": PUBLIC}, auth={"oauth": oauth})
    client = await gateway.connect(key=provider.token(None, **TOKENS[name]))
    assert await client.names() == ["db__query"]

    id_token = provider.token(None, **TOKENS[name] | {"aud": "an editor's client id"})
    headers = {"Authorization": f"Bearer {id_token}"}
    assert (await client.post(client.message("prompts/list"), headers)).status == 401


@pytest.mark.parametrize(
    ("path", "reaches_docs"),
    [
        ("/mcp", True),
        ("/mcp/", True),
        ("/sse", True),
        ("/mcp?client=editor", True),
        ("/mcp?servers=db", False),
        ("/sse/?servers=db%2Cdocs", True),
        ("/servers/db/mcp/", False),
        ("/servers/db/sse", False),
    ],
)
async def test_each_endpoint_has_a_sign_in_of_its_own(path, reaches_docs, serve, servers, provider):
    """VS Code refuses metadata whose `resource` is not the very URL that it was given."""
    auth = {"oauth": {"issuer": provider.issuer}}
    gateway = await serve(servers, listen={"public_url": PUBLIC}, auth=auth)
    async with aiohttp.ClientSession() as http:
        refused = await http.get(URL(gateway.url + path, encoded=True))
        place = re.search(r'resource_metadata="(.+?)"', refused.headers["WWW-Authenticate"])[1]
        described = await http.get(URL(place.replace(PUBLIC, gateway.url), encoded=True))
        resource = json.loads(await described.read())["resource"]
    assert resource == PUBLIC + path

    client = await gateway.connect(key=provider.token(resource))
    assert await client.text("db__query") == "query"
    if reaches_docs:
        assert await client.text("docs__review") == "review"
    else:
        assert (await failure(client.get("docs__review"))).code == -32602
