"""`grant: token_exchange`."""

import asyncio

import pytest
from aiohttp import web

from gateway.config.model import Config
from tests.auth.provider import EXCHANGE, oauth_error
from tests.cluster.fleet import counting
from tests.support import ERAS, HANDSHAKE, failure
from tests.support.running import ANN, TWO_CALLERS

CLIENT = {"client_id": "gateway", "client_secret": "the client's secret"}


@pytest.fixture
def exchanging(provider):
    """The arguments of `serve` for an upstream."""
    provider.clients["gateway"] = CLIENT
    oauth = {"grant": "token_exchange", "token_url": f"{provider.origin}/token", **CLIENT}
    auth = TWO_CALLERS | {"oauth": {"issuer": provider.issuer, "audiences": ["gateway"]}}
    return lambda notes: {"servers": {"notes": notes.entry(oauth=oauth)}, "auth": auth}


@pytest.mark.parametrize("era", ERAS)
async def test_each_caller_acts_as_themselves(era, start_notes, exchanging, serve, provider):
    notes = await start_notes(era, ttl_ms=60_000, scope="public")
    gateway = await serve(**exchanging(notes))
    tokens = {name: provider.token("gateway", sub=name) for name in ("ada", "eve")}
    for name, token in tokens.items():
        client = await gateway.connect(key=token)
        texts = await asyncio.gather(*(client.text("notes__whoami") for _ in range(5)))
        assert texts == [name] * 5
        assert await client.names() == ["notes__whoami", f"notes__of-{name}"]
    assert [asked["subject_token"] for asked in provider.grants(EXCHANGE)] == [*tokens.values()]
    assert provider.grants(EXCHANGE)[0]["resource"] == notes.url
    sent = str([request.headers for request in notes.http_requests])
    assert not [token for token in tokens.values() if token in sent]
    assert not list(gateway.folder.glob("state/tokens/*"))

    with_a_key = await gateway.connect(key=ANN)
    assert "through OAuth" in (await failure(with_a_key.get("notes__whoami"))).message


async def test_a_renewed_token_keeps_its_session_and_a_narrower_one_shares_nothing(
    start_notes, exchanging, serve, provider, clock
):
    gateway = await serve(**exchanging(counting(await start_notes(HANDSHAKE))))

    async def count(scope):
        token = provider.token("gateway", scope=scope, exp=int(clock.wall()) + 60)
        return await (await gateway.connect(key=token)).tool_text("notes__count")

    assert await count("read write") == "1"
    clock.advance(61)
    assert await count("read write") == "2"
    assert await count("read") == "1"
    assert len(provider.grants(EXCHANGE)) == 3


@pytest.mark.parametrize("fault", ["refuses", "echoes"])
async def test_a_failed_exchange_concerns_one_caller(
    fault, notes, exchanging, serve, provider, caplog
):
    gateway = await serve(**exchanging(notes))
    token = provider.token("gateway", sub="eve")

    async def answer(request):
        if request.path == "/token" and (await request.post())["subject_token"] == token:
            if fault == "echoes":
                return web.json_response({"access_token": token})
            return oauth_error("invalid_grant", error_description=f"Not {token}")
        return None

    provider.intercept = answer
    message = (await failure((await gateway.connect(key=token)).get("notes__whoami"))).message
    assert "has no token for this caller" in message
    assert token[-20:] not in message + caplog.text + str([r.headers for r in notes.http_requests])
    assert "Not ey" not in message + caplog.text
    ada = await gateway.connect(key=provider.token("gateway"))
    assert await ada.text("notes__whoami") == "ada"
    assert (await gateway.status("notes"))["state"] == "up"


@pytest.mark.parametrize(("code", "failing"), [("invalid_client", True), ("invalid_grant", False)])
async def test_refusing_the_gateway_makes_it_failing_and_refusing_callers_does_not(
    code, failing, notes, exchanging, serve, provider
):
    gateway = await serve(**exchanging(notes))

    async def refuse(request):
        return oauth_error(code) if request.path == "/token" else None

    provider.intercept = refuse
    for key in (ANN, provider.token("gateway", sub="ada"), provider.token("gateway", sub="eve")):
        client = await gateway.connect(key=key)
        for _ in range(3):
            await failure(client.get("notes__whoami"))
    status = await gateway.status("notes")
    assert (status["failing"], code in (status["last_error"] or "")) == (failing, failing)


@pytest.mark.parametrize("missing", ["token_url", "client_secret", "auth.oauth"])
def test_what_an_exchange_needs_is_named(missing):
    oauth = {"grant": "token_exchange", "token_url": "https://login.invalid/token", **CLIENT}
    oauth.pop(missing, None)
    with pytest.raises(ValueError, match=missing):
        Config(servers={"notes": {"url": "https://notes.invalid/mcp", "oauth": oauth}})


@pytest.mark.replicas
async def test_replicas_exchange_once_and_the_sessions_holder_can_again(
    start_notes, exchanging, replicate, provider
):
    fleet = await replicate(**exchanging(counting(await start_notes(HANDSHAKE))), count=2)
    client = await fleet.connect(key=provider.token("gateway"))
    assert [await fleet.pin(client, at).tool_text("notes__count") for at in (0, 1)] == ["1", "2"]
    assert len(provider.grants(EXCHANGE)) == 1
    provider.revoke(lambda grant: True)
    assert await fleet.pin(client, 1).tool_text("notes__count") == "3"
