import asyncio
import json
import os
import stat

import pytest
from aiohttp import web
from yarl import URL

from gateway.auth.errors import CredentialsError
from gateway.auth.issuers import checked_url
from gateway.auth.outbound.discovery import bearer_challenge
from gateway.auth.outbound.login import login
from gateway.config.model import ServerConfig
from tests.auth.provider import browse
from tests.auth.replicas import vault


@pytest.fixture
async def docs(upstream, provider):
    docs = await upstream()
    provider.guard(docs)
    return docs


@pytest.fixture
def sign_in(docs, tmp_path):
    async def sign_in(show=browse, oauth=None, **options):
        server = ServerConfig(url=docs.url, oauth=oauth or {})
        return await login(server, vault(tmp_path).store("docs", server), show, **options)

    return sign_in


async def test_login_registers_proves_its_code_and_stores_privately(
    sign_in, provider, docs, tmp_path
):
    tokens = await sign_in()
    assert provider.live[tokens.access_token]["resource"] == docs.url
    assert [client["application_type"] for client in provider.clients.values()] == ["native"]
    (path,) = (tmp_path / "tokens").glob("*.json")
    assert json.loads(path.read_text()).keys() == {"version", "sealed"}
    assert tokens.refresh_token not in path.read_text()
    if os.name == "posix":
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700


@pytest.mark.parametrize(
    "place",
    [
        "/.well-known/oauth-authorization-server/tenant",
        "/.well-known/openid-configuration/tenant",
        "/tenant/.well-known/openid-configuration",
    ],
)
async def test_metadata_is_found_in_each_of_its_places(sign_in, start_provider, docs, place):
    provider = await start_provider(path="/tenant", metadata_at=place)
    provider.guard(docs)
    assert (await sign_in()).access_token in provider.live


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
async def test_a_registered_client_may_get_a_secret(sign_in, provider, method):
    provider.metadata = {"token_endpoint_auth_methods_supported": [method]}
    assert (await sign_in()).access_token in provider.live
    assert ("client_secret" in provider.token_requests[0]) == (method == "client_secret_post")


@pytest.mark.parametrize(
    ("challenged", "listed", "configured", "asked"),
    [
        ("read", ["all"], [], "read offline_access"),
        (None, ["a", "b"], [], "a b offline_access"),
        (None, [], [], None),
        ("read", ["all"], ["mine"], "mine"),
    ],
)
async def test_which_scopes_are_asked_for(
    sign_in, provider, docs, challenged, listed, configured, asked
):
    provider.metadata = {"scopes_supported": ["offline_access"]}
    provider.guard(docs, challenged, scopes_supported=listed)
    await sign_in(oauth={"scopes": configured})
    assert provider.authorizations[0].get("scope") == asked


@pytest.mark.parametrize(
    ("metadata", "callback", "told"),
    [
        ({"issuer": "https://other.example"}, {}, "is for the issuer 'https://other.example'"),
        ({"code_challenge_methods_supported": None}, {}, "PKCE"),
        ({"code_challenge_methods_supported": ["plain"]}, {}, "PKCE"),
        ({"authorization_endpoint": "file:///page"}, {}, "not a URL"),
        ({"token_endpoint": 7}, {}, "malformed"),
        ({"registration_endpoint": None}, {}, "oauth.client_id"),
        ({}, {"iss": None}, "expected issuer"),
        ({}, {"iss": "https://other.example", "error": "believe_me"}, "expected issuer"),
        ({"authorization_response_iss_parameter_supported": None}, {"iss": "x"}, "expected issuer"),
        ({}, {"code": None, "error": "access_denied"}, "refused: access_denied"),
    ],
)
async def test_no_code_is_redeemed_when_something_is_wrong(
    sign_in, provider, tmp_path, metadata, callback, told
):
    provider.metadata, provider.callback = metadata, callback
    with pytest.raises(CredentialsError, match=told):
        await sign_in()
    assert not provider.token_requests
    assert not list(tmp_path.rglob("*.json"))


@pytest.mark.parametrize("change", [("127.0.0.1", "other.example"), ("/mcp", "/mc")])
async def test_an_upstream_cannot_ask_for_the_token_of_another(sign_in, provider, docs, change):
    provider.guard(docs, resource=docs.url.replace(*change))
    with pytest.raises(CredentialsError, match="another resource"):
        await sign_in()
    assert not provider.hits


async def test_a_visit_with_another_state_does_not_end_the_login(sign_in, provider):
    async def show(url):
        back = URL(url).query["redirect_uri"]
        assert await browse(f"{back}?code=planted&state=guess") == 400
        assert await browse(url) == 200

    assert (await sign_in(show)).access_token in provider.live


async def test_a_code_follows_no_redirect_to_another_origin(sign_in, provider, start_provider):
    other = await start_provider()

    async def redirect(request):
        if request.path == "/token":
            return web.Response(status=307, headers={"Location": f"{other.origin}/token"})
        return None

    provider.intercept = redirect
    with pytest.raises(CredentialsError, match="another origin"):
        await sign_in()
    assert not other.hits


async def test_a_configured_client_stays_with_its_issuer(
    sign_in, provider, start_provider, docs, unused_tcp_port, tmp_path
):
    client = {"client_id": "gateway", "client_secret": "a+b:c %secret"}
    registered = {**client, "redirect_uris": [f"http://127.0.0.1:{unused_tcp_port}/callback"]}
    provider.clients["gateway"] = registered
    await sign_in(oauth=client, port=unused_tcp_port)
    assert "%secret" not in next(tmp_path.rglob("*.json")).read_text()

    other = await start_provider(clients={"gateway": registered})
    other.guard(docs)
    with pytest.raises(CredentialsError, match="--new-issuer"):
        await sign_in(oauth=client, port=unused_tcp_port)
    assert not other.authorizations
    moved = await sign_in(oauth=client, port=unused_tcp_port, new_issuer=True)
    assert moved.access_token in other.live


async def test_a_busy_port_is_named(sign_in):
    async with await asyncio.start_server(print, "127.0.0.1") as busy:
        port = busy.sockets[0].getsockname()[1]
        with pytest.raises(CredentialsError, match=f"port {port} cannot be listened on"):
            await sign_in(port=port)


@pytest.mark.parametrize(
    ("named", "configured"),
    [
        ("http://auth.example/token", "https://mcp.example"),
        ("http://mcp.example/token", "https://mcp.example"),
        ("http://127.0.0.1/token", "http://mcp.example"),
        ("javascript://mcp.example/", "http://mcp.example"),
    ],
)
def test_a_server_cannot_point_to_something_less_safe_than_itself(named, configured):
    with pytest.raises(CredentialsError, match="must be an https URL"):
        checked_url("it", named, configured)


@pytest.mark.parametrize(
    ("header", "fields"),
    [
        (None, {}),
        ("Bearer", {}),
        ('bearer Scope = "a b",error=x', {"scope": "a b", "error": "x"}),
        ('Basic realm="a, b", Bearer scope="s", DPoP scope="t"', {"scope": "s"}),
        (
            r'Bearer realm="say \"scope=no\", ok", scope=""',
            {"realm": 'say "scope=no", ok', "scope": ""},
        ),
        (
            'Negotiate, Bearer resource_metadata="https://a/?b=c"',
            {"resource_metadata": "https://a/?b=c"},
        ),
    ],
)
def test_reading_a_challenge(header, fields):
    assert bearer_challenge(header) == fields


async def test_an_upstream_on_http_sse_is_discovered(upstream, provider, tmp_path):
    old = await upstream("2024-11-05", "sse")
    provider.guard(old, "read")
    guard = old.intercept

    async def only_get(request, message):
        return await guard(request, message) if request.method == "GET" else None

    old.intercept = only_get
    server = ServerConfig(url=old.url, oauth={})
    assert (await login(server, vault(tmp_path).store("old", server), browse)).scopes == ("read",)


async def test_a_silent_or_absent_server_is_named(sign_in, provider, monkeypatch):
    async def hang(request):
        await asyncio.Event().wait()

    provider.intercept = hang
    with monkeypatch.context() as patch:
        patch.setattr("gateway.auth.web.TIMEOUT", 1)
        with pytest.raises(CredentialsError, match="server's metadata did not answer within 1 s"):
            await sign_in()
    await provider.stop()
    with pytest.raises(CredentialsError, match="metadata cannot be reached: connection refused"):
        await sign_in()
