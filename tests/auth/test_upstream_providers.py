"""Upstreams behind providers that bend the rules, imitated from their documentation."""

import pytest
from aiohttp import web
from pydantic import ValidationError

from gateway.auth import reach
from gateway.auth.errors import CredentialsError
from gateway.auth.outbound.login import login
from gateway.auth.outbound.token_requests import TokenRequests
from gateway.config.model import ServerConfig
from tests.auth.provider import browse
from tests.auth.replicas import vault

PUBLIC = "http://upstream.invalid/mcp"


@pytest.fixture
async def docs(upstream):
    return await upstream()


@pytest.fixture
def sign_in(docs, tmp_path):
    async def sign_in(url=None, **oauth):
        server = ServerConfig(url=url or docs.url, oauth=oauth)
        return await login(server, vault(tmp_path).store("docs", server), browse)

    return sign_in


async def test_google(sign_in, provider, docs):
    provider.guard(docs, authorization_servers=[provider.issuer + "/"])
    with pytest.raises(CredentialsError, match=r"set oauth\.issuer"):
        await sign_in()
    for issuer in (provider.issuer, provider.issuer + "/"):
        tokens = await sign_in(issuer=issuer, parameters={"access_type": "offline"})
        assert tokens.access_token in provider.live
    assert [asked["access_type"] for asked in provider.authorizations] == ["offline"] * 2


async def test_entra_id(sign_in, start_provider, docs):
    provider = await start_provider(path="/organizations/v2.0")
    provider.metadata = {
        "issuer": provider.origin + "/{tenantid}/v2.0",
        "code_challenge_methods_supported": None,
    }
    provider.callback = {"iss": provider.origin + "/72f988bf/v2.0"}
    provider.guard(docs, resource="api://docs")
    oauth = {"issuer": provider.issuer, "parameters": {"resource": ""}}
    tokens = await sign_in(**oauth)
    requests = TokenRequests(ServerConfig(url=docs.url, oauth=oauth))
    await requests.request(tokens, "refresh_token", refresh_token=tokens.refresh_token)
    assert provider.authorizations[0]["code_challenge_method"] == "S256"
    assert not any("resource" in sent for sent in provider.authorizations + provider.token_requests)

    provider.callback = {"iss": provider.origin + "/a/b/v2.0"}
    with pytest.raises(CredentialsError, match="expected issuer"):
        await sign_in(**oauth)


async def test_auth0(sign_in, provider, docs):
    provider.guard(docs)
    provider.clients["gateway"] = {"client_secret": "a secret"}
    parameters = {"audience": "https://docs.example"}
    await sign_in(parameters=parameters)
    machine = {"grant": "client_credentials", "client_id": "gateway", "client_secret": "a secret"}
    await sign_in(parameters=parameters, **machine)
    began = provider.authorizations + provider.grants("client_credentials")
    assert [asked["audience"] for asked in began] == ["https://docs.example"] * 2


async def test_no_setting_turns_pkce_off(sign_in, provider, docs):
    provider.guard(docs)
    provider.metadata = {"code_challenge_methods_supported": ["plain"]}
    with pytest.raises(CredentialsError, match="PKCE"):
        await sign_in(issuer=provider.issuer)
    with pytest.raises(ValidationError, match="set by the gateway"):
        await sign_in(parameters={"code_challenge_method": "plain"})


@pytest.fixture
def behind_a_proxy(docs, monkeypatch):
    """The fake upstream is its own proxy, so it has a public name that nobody looks up."""
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{docs.port}")
    monkeypatch.setenv("no_proxy", "none.invalid")


@pytest.mark.usefixtures("behind_a_proxy")
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
@pytest.mark.parametrize("what", ["issuer", "metadata"])
async def test_a_public_upstream_cannot_point_inside(what, host, sign_in, provider, docs):
    inside = provider.origin.replace("http://127.0.0.1", f"https://{host}")

    async def point(request, message):
        if request.method == "GET":
            return web.json_response({"resource": PUBLIC, "authorization_servers": [inside]})
        challenge = f'Bearer resource_metadata="{inside}"' if what == "metadata" else "Bearer"
        return web.Response(status=401, headers={"WWW-Authenticate": challenge})

    docs.intercept = point
    with pytest.raises(CredentialsError, match=rf"private address \({host}\).*oauth\.issuer"):
        await sign_in(PUBLIC)
    if what == "issuer":
        assert (await sign_in(PUBLIC, issuer=provider.issuer)).access_token in provider.live


async def test_an_upstream_cannot_become_private_by_changing_its_address(monkeypatch):
    answers = {"upstream.invalid": ["1.1.1.1"], "login.invalid": ["1.1.1.1", "10.0.0.1"]}

    async def look_up(url):
        return answers[url.host]

    monkeypatch.setattr(reach, "_look_up", look_up)
    within = reach.Reach(PUBLIC, [])
    assert await within.addresses("it", PUBLIC) == ["1.1.1.1"]
    answers["upstream.invalid"] = ["10.0.0.2"]
    with pytest.raises(CredentialsError, match="private address"):
        await within.addresses("it", "https://login.invalid")
    assert await reach.Reach(PUBLIC, []).addresses("it", "https://login.invalid")


def test_which_addresses_are_private():
    private = "0.0.0.0 10.1.2.3 100.64.0.1 169.254.1.1 192.168.0.1 ::1 fd00::1 ::ffff:10.0.0.1"
    assert not any(map(reach.is_public, [*private.split(), "fe80::1%eth0"]))
    assert all(map(reach.is_public, ["1.1.1.1", "2606:4700::1", "::ffff:1.1.1.1"]))
