"""Only the caller who began a sign-in can finish it: in that browser, in time, and once."""

import aiohttp
import pytest

from tests.accounts.people import PER_CALLER, Page, agree
from tests.support.running import ANN, BOB, TWO_CALLERS


async def connected(gateway, key):
    return await (await gateway.connect(key=key)).names("tools") != ["notes__connect"]


async def test_the_link_alone_does_nothing(gateway, provider):
    async with aiohttp.request("GET", f"{gateway.url}/connect/notes") as response:
        assert str(response.url) == f"{gateway.url}/?connect=notes"
    assert (await Page(gateway).send("connect/begin"))[0] == 401
    assert not provider.hits


async def test_a_providers_page_sent_to_a_colleague_binds_nothing(gateway, provider):
    ann, bob = Page(gateway, ANN), Page(gateway, BOB)
    response = await agree(await ann.begin(), "bob")
    assert (await bob.finish(response))[0] == 400
    await bob.begin()
    assert (await bob.finish(response))[0] == 400
    bob.proof = ann.proof
    assert (await bob.finish(response))[0] == 400
    assert not provider.token_requests
    assert not await connected(gateway, ANN)
    assert not await connected(gateway, BOB)


async def test_a_callback_counts_in_no_other_browser_and_only_once(gateway, provider):
    page = Page(gateway, ANN)
    response = await agree(await page.begin(), "ann")
    status, answer = await Page(gateway, ANN).finish(response)
    assert (status, "in this browser" in answer["error"]["message"]) == (400, True)
    assert (await page.finish(response))[0] == 200
    await page.disconnect()
    status, answer = await page.finish(response)
    assert (status, "used already" in answer["error"]["message"]) == (400, True)
    assert len(provider.token_requests) == 1
    assert not await connected(gateway, ANN)


async def test_a_late_callback_is_refused(gateway, clock):
    page = Page(gateway, ANN)
    response = await agree(await page.begin(), "ann")
    clock.advance(601)
    assert (await page.finish(response))[0] == 400


@pytest.mark.parametrize(
    ("callback", "told"),
    [({"iss": "https://other.invalid"}, "iss"), ({"error": "access_denied"}, "access_denied")],
)
async def test_a_providers_refusal_is_shown(callback, told, gateway, provider):
    provider.callback, page = callback, Page(gateway, ANN)
    _, answer = await page.finish(await agree(await page.begin(), "ann"))
    assert told in answer["error"]["message"]
    assert not provider.token_requests


async def test_a_sign_in_is_for_one_upstream(notes, serve):
    entry = notes.entry(oauth=PER_CALLER)
    gateway = await serve({"notes": entry, "other": entry}, auth=TWO_CALLERS)
    page = Page(gateway, ANN)
    response = await agree(await page.begin(), "ann")
    page.name = "other"
    assert (await page.finish(response))[0] == 400


async def test_a_client_cannot_choose_where_the_browser_returns(gateway):
    page = Page(gateway, ANN)
    page.headers["Host"] = "elsewhere.invalid"
    status, answer = await page.send("connect/begin")
    assert (status, "public_url" in answer["error"]["message"]) == (400, True)


async def test_a_clients_secret_goes_to_no_second_issuer(notes, serve, start_provider):
    oauth = PER_CALLER | {"client_id": "gateway", "client_secret": "the client's secret"}
    gateway = await serve({"notes": notes.entry(oauth=oauth)}, auth=TWO_CALLERS)
    await Page(gateway, ANN).begin()
    (await start_provider()).guard(notes)
    _, answer = await Page(gateway, BOB).send("connect/begin")
    assert "now names the issuer" in answer["error"]["message"]


async def test_a_large_request_is_refused_unread(gateway):
    assert (await Page(gateway).send("sign-in/finish", proof="x" * 70_000))[0] == 413


@pytest.mark.parametrize("body", [{"name": 7}, {"response": []}, {"proof": "\ud800"}])
async def test_a_malformed_request_is_refused(body, gateway):
    sent = {"proof": "x", "response": {"state": "é"}} | body
    assert (await Page(gateway, ANN).send("connect/finish", **sent))[0] == 400
