"""The official SDK client signs in to the gateway."""

import pytest
from mcp import Client
from mcp.client.oauth import BrowserAuth, RegisteredClient, ServerSettings

from tests.auth.provider import browse
from tests.support import ERAS, HANDSHAKE, failure, until


@pytest.fixture
async def servers(upstream):
    docs, db = await upstream(), await upstream("2025-06-18")
    docs.prompt("review")
    db.prompt("query")
    return {"docs": docs, "db": db}


async def prompts(url, auth, mode="auto"):
    async with Client(url, auth=auth, mode=mode) as client:
        names = [prompt.name for prompt in (await client.list_prompts()).prompts]
        return {name: (await client.get_prompt(name)).messages[0].content.text for name in names}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize(
    ("path", "name"), [("/mcp", "docs__review"), ("/servers/docs/mcp", "review")]
)
async def test_from_a_401_to_a_prompt(serve, servers, provider, unused_tcp_port, mode, path, name):
    url = f"http://127.0.0.1:{unused_tcp_port}"
    oauth = {"issuer": provider.issuer, "scopes": {"docs:read": {"allow": ["docs__*"]}}}
    await serve(servers, listen={"port": unused_tcp_port, "public_url": url}, auth={"oauth": oauth})
    assert await prompts(url + path, BrowserAuth("test", open_url=browse), mode) == {name: "review"}
    (asked,) = provider.authorizations
    assert (asked["resource"], asked["scope"]) == (url + path, "docs:read")
    sent = [str(request.headers) for each in servers.values() for request in each.http_requests]
    assert provider.issued[0] not in "".join(sent)


async def test_a_company_provider(serve, servers, start_provider, unused_tcp_port):
    """It has only OpenID discovery, no registration, its own audience, and roles."""
    redirect = f"http://127.0.0.1:{unused_tcp_port}/callback"
    provider = await start_provider(
        path="/tenant/v2.0",
        metadata_at="/tenant/v2.0/.well-known/openid-configuration",
        metadata={"registration_endpoint": None},
        clients={"editor": {"redirect_uris": [redirect]}},
        audience="api://gateway",
        claims={"sub": "ada", "roles": ["analysts"]},
    )
    oauth = {
        "issuer": provider.issuer,
        "audiences": ["api://gateway"],
        "advertised_scopes": ["api://gateway/use"],
        "group_claim": "roles",
        "groups": {"analysts": {"allow": ["db__*"]}},
    }
    url = (await serve(servers, auth={"oauth": oauth})).url + "/mcp"
    editor = RegisteredClient(issuer=provider.issuer, client_id="editor")
    known = ServerSettings(client=editor, redirect_uri=redirect, allow_fixed_redirect_uri=True)
    auth = BrowserAuth("test", server_settings={url: known}, open_url=browse)
    assert await prompts(url, auth) == {"db__query": "query"}
    assert provider.authorizations[0]["scope"] == "api://gateway/use"


@pytest.mark.parametrize("revision", ERAS)
async def test_a_stream_ends_with_its_token(serve, servers, provider, clock, revision):
    oauth = {"issuer": provider.issuer, "audiences": ["gateway"]}
    gateway = await serve(servers, auth={"oauth": oauth})
    client = await gateway.connect(revision, key=provider.token("gateway", exp=clock.wall() + 2))
    await until((await client.listen()).done)
    assert (await client.post(client.message("prompts/list"))).status == 401
    renewed = {"Authorization": f"Bearer {provider.token('gateway')}"}
    assert (await client.post(client.message("prompts/list"), renewed)).status == 200


async def test_a_client_is_told_not_to_reuse_the_connection_of_such_a_stream(
    serve, servers, provider, clock
):
    oauth = {"issuer": provider.issuer, "audiences": ["gateway"]}
    gateway = await serve(servers, auth={"oauth": oauth})
    client = await gateway.connect(HANDSHAKE, key=provider.token("gateway", exp=clock.wall() + 2))
    ended = await (await client.listen())
    assert ended.headers.get("Connection") == "close"


@pytest.mark.parametrize("path", ["/mcp", "/sse"])
async def test_a_renewed_token_has_its_own_scopes_in_an_old_session(serve, servers, provider, path):
    servers["db"].resource("memo://rows")
    scopes = {name: {"allow": [f"{name}__*"]} for name in servers}
    oauth = {"issuer": provider.issuer, "audiences": ["gateway"], "scopes": scopes}
    gateway = await serve(servers, auth={"oauth": oauth})
    client = await gateway.connect(HANDSHAKE, path, key=provider.token("gateway", scope="docs db"))
    await client.listen()
    assert await client.names() == ["docs__review", "db__query"]
    (uri,) = await client.names("resources")

    headers = client.link.http.headers if path == "/sse" else client.link.headers
    headers["Authorization"] = f"Bearer {provider.token('gateway', scope='docs')}"
    assert await client.names() == ["docs__review"]
    assert (await failure(client.get("db__query"))).code == -32602
    await failure(client.request("resources/subscribe", {"uri": uri}))
    assert not servers["db"].subscriptions
