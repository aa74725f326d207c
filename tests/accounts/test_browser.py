"""People connect their accounts in Chromium."""

import pytest

from tests.accounts.people import PER_CALLER
from tests.console.chromium import chromium
from tests.console.conftest import expect
from tests.support import HANDSHAKE, STATELESS
from tests.support.running import ANN, BOB, TWO_CALLERS

__all__ = ["expect"]
pytestmark = pytest.mark.browser


@pytest.fixture
async def browser(provider):
    """Opens a URL in a browser of its own, and signs in with a key if it is given one."""
    provider.asks_who, faults = ("ann", "bob"), []

    async def visit(url, key=None):
        page = await launched.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        await page.goto(url)
        if key:
            await page.get_by_label("Key or access token").fill(key)
            await page.keyboard.press("Enter")
        return page

    async with chromium() as launched:
        yield visit
    assert faults == []


async def connect(page, person):
    await page.get_by_role("button", name="Connect notes", exact=True).click()
    await page.get_by_role("link", name=person).click()


def news(page):
    return page.locator("#account-news")


async def two_people_act_as_themselves(gateway, browser, expect):
    clients = [await gateway.connect(HANDSHAKE, key=ANN), await gateway.connect(STATELESS, key=BOB)]
    for client in clients:
        await client.listen()
    # Ann sends her link on to Bob, and it connects nobody but him.
    link = (await clients[0].tool_text("notes__connect")).split()[-1]
    for client, key, person in ((clients[1], BOB, "bob"), (clients[0], ANN, "ann")):
        assert await client.names("tools") == ["notes__connect"]
        page = await browser(link, key)
        await connect(page, person)
        await expect(news(page)).to_contain_text("notes is connected")
        await expect(page.get_by_role("option", name=f"notes__of-{person}")).to_be_visible()
        assert "code=" not in page.url
        await client.hears("tools/list_changed")
    for _ in range(4):
        assert [await each.tool_text("notes__whoami") for each in clients] == ["ann", "bob"]

    await page.get_by_role("button", name="Disconnect notes").click()
    await expect(news(page)).to_contain_text("disconnected")
    for _ in range(4):
        assert await clients[0].names("tools") == ["notes__connect"]
        assert await clients[1].tool_text("notes__whoami") == "bob"


async def test_two_people_on_one_gateway(gateway, browser, expect):
    await two_people_act_as_themselves(gateway, browser, expect)


async def test_two_people_on_two_replicas(start_notes, replicate, browser, expect):
    servers = {"notes": (await start_notes(HANDSHAKE)).entry(oauth=PER_CALLER)}
    fleet = await replicate(servers, count=2, auth=TWO_CALLERS)
    await two_people_act_as_themselves(fleet, browser, expect)


async def test_a_forwarded_page_and_a_replayed_callback(gateway, browser, expect, provider):
    ann = await browser(f"{gateway.url}/connect/notes", ANN)
    await ann.get_by_role("button", name="Connect notes", exact=True).click()
    await expect(ann.get_by_role("link", name="bob")).to_be_visible()
    for key in (BOB, ANN):
        other = await browser(gateway.url, key)
        await expect(other.get_by_text("Not connected")).to_be_visible()
        await other.goto(ann.url)
        await other.get_by_role("link", name="bob").click()
        await expect(news(other)).to_contain_text("not begun by you in this browser")
    assert not provider.token_requests

    async with ann.expect_request(
        lambda request: "/connect/notes?code=" in request.url
    ) as callback:
        await ann.get_by_role("link", name="ann").click()
    await ann.get_by_role("button", name="Disconnect notes").click()
    await expect(news(ann)).to_contain_text("disconnected")
    await ann.goto((await callback.value).url)
    await expect(news(ann)).to_contain_text("not begun by you")
    assert len(provider.token_requests) == 1


async def test_a_member_signs_in_through_the_issuer(
    notes, serve, browser, expect, provider, unused_tcp_port
):
    url = f"http://127.0.0.1:{unused_tcp_port}"
    provider.clients["console"] = {"redirect_uris": [f"{url}/"]}
    auth = {"oauth": {"issuer": provider.issuer, "console_client_id": "console"}}
    listen = {"port": unused_tcp_port, "public_url": url}
    gateway = await serve({"notes": notes.entry(oauth=PER_CALLER)}, auth=auth, listen=listen)
    page = await browser(f"{url}/connect/notes")
    await page.get_by_role("button", name="Sign in with 127.0.0.1").click()
    await page.get_by_role("link", name="bob").click()
    await expect(news(page)).to_contain_text("Connect notes")
    await connect(page, "bob")
    await expect(page.get_by_role("option", name="notes__of-bob")).to_be_visible()
    await expect(page.locator("#snippet pre")).to_contain_text(f"{url}/mcp")
    await expect(page.get_by_role("heading", name="Upstreams")).to_be_hidden()

    token = provider.token(f"{url}/mcp", sub="bob")
    assert await (await gateway.connect(key=token)).text("notes__whoami") == "bob"
    assert (await gateway.get("/console/data", {"Authorization": f"Bearer {token}"}))[0] == 403


async def test_two_tabs_connect_two_upstreams_at_once(start_notes, serve, browser, expect):
    servers = {name: (await start_notes()).entry(oauth=PER_CALLER) for name in ("notes", "mail")}
    gateway = await serve(servers, auth=TWO_CALLERS)
    first = await browser(gateway.url, ANN)
    await expect(first.get_by_text("Not connected")).to_have_count(2)
    async with first.expect_popup() as opened:
        await first.evaluate("void open(location.href)")
    tabs = {"notes": first, "mail": await opened.value}
    for name, tab in tabs.items():
        await tab.get_by_role("button", name=f"Connect {name}", exact=True).click()
        await expect(tab.get_by_role("link", name="ann")).to_be_visible()
    for name, tab in tabs.items():
        await tab.get_by_role("link", name="ann").click()
        await expect(news(tab)).to_contain_text(f"{name} is connected")
