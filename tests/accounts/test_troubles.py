"""A caller's trouble with an upstream or its issuer goes no further than it has to."""

import asyncio

import pytest
from aiohttp import web

from tests.accounts.people import PER_CALLER, Page
from tests.support import ERAS, failure, until
from tests.support.running import ANN, BOB, TWO_CALLERS


def with_one_lasting_token(provider, notes):
    """As GitHub does, the issuer gives no refresh token. It also gives the same token again."""
    token = provider.token(notes.url, sub="ann")

    async def issue(request):
        if request.path != "/token":
            return None
        provider.live[token] = {"resource": notes.url}
        return web.json_response({"access_token": token})

    provider.intercept = issue


async def test_a_forbidden_request_does_not_end_the_connection(gateway, notes, provider):
    with_one_lasting_token(provider, notes)
    await Page(gateway, ANN).connect("ann")
    client, guard = await gateway.connect(key=ANN), notes.intercept
    assert await client.tool_text("notes__whoami") == "ann"

    async def forbid(request, message):
        return web.Response(status=403)

    notes.intercept = forbid
    assert "HTTP 403" in (await failure(client.get("notes__whoami"))).message
    notes.intercept = guard
    assert await client.tool_text("notes__whoami") == "ann"


async def test_connecting_again_works_when_the_issuer_repeats_a_token(gateway, notes, provider):
    with_one_lasting_token(provider, notes)
    client, page = await gateway.connect(key=ANN), Page(gateway, ANN)
    await page.connect("ann")
    provider.live.clear()
    assert "/connect/notes" in await client.tool_text("notes__whoami")
    await page.connect("ann")
    assert await client.tool_text("notes__whoami") == "ann"


@pytest.mark.parametrize("era", ERAS)
async def test_a_refresh_that_hangs_holds_up_one_upstream_of_one_caller(
    era, start_notes, upstream, serve, provider, clock
):
    notes, docs = await start_notes(era), await upstream()
    docs.tool("find")
    servers = {"notes": notes.entry(oauth=PER_CALLER), "docs": docs}
    settings = {"auth": TWO_CALLERS, "timeouts": {"list_wait": 1}}
    gateway = await serve(servers, **settings)
    await Page(gateway, ANN).connect("ann")
    provider.lifetime *= 10
    await Page(gateway, BOB).connect("bob")
    await gateway.close()
    clock.advance(3601)
    released = asyncio.Event()

    async def hang(request):
        await released.wait()

    provider.intercept = hang
    gateway = await serve(servers, **settings)
    ann, bob = [await gateway.connect(era, key=key) for key in (ANN, BOB)]
    await ann.describe()
    await ann.listen()
    assert await ann.names("tools") == ["docs__find"]
    assert (await gateway.get("/console/me"))[0] == 200
    assert await bob.names("tools") == ["notes__whoami", "docs__find"]
    assert await bob.tool_text("notes__whoami") == "bob"
    assert (await gateway.status("notes"))["state"] == "up"

    released.set()
    await until(lambda: ann.heard("tools/list_changed"))
    assert await ann.tool_text("notes__whoami") == "ann"
    assert provider.hits["/token"] == 3


async def test_tools_come_back_with_a_notice_after_the_issuer_was_away(
    notes, upstream, serve, provider, clock
):
    servers = {"notes": notes.entry(oauth=PER_CALLER), "docs": await upstream()}
    gateway = await serve(servers, auth=TWO_CALLERS)
    await Page(gateway, ANN).connect("ann")
    clock.advance(3601)

    async def away(request):
        return web.Response(status=503)

    provider.intercept = away
    client = await gateway.connect(key=ANN)
    await client.listen()
    assert await client.names("tools") == []
    assert "HTTP 503" in (await failure(client.get("notes__whoami"))).message
    provider.intercept = None
    await client.hears("tools/list_changed")
    assert await client.tool_text("notes__whoami") == "ann"


@pytest.mark.parametrize("path", ["/mcp", "/servers/notes/mcp"])
@pytest.mark.parametrize("era", ERAS)
async def test_a_sign_in_that_ended_while_the_gateway_was_off(
    era, path, gateway, notes, serve, provider
):
    await Page(gateway, ANN).connect("ann")
    await gateway.close()
    provider.revoke(lambda grant: True)
    gateway = await serve({"notes": notes.entry(oauth=PER_CALLER)}, auth=TWO_CALLERS)
    client = await gateway.connect(era, path, key=ANN)
    assert await client.names("tools") in (["notes__connect"], ["connect"])
