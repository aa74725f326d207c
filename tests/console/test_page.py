"""The page as a whole, in Chromium: upstream text, a proxy, and both themes."""

import aiohttp
import pytest
from aiohttp import web

from tests.console.steps import run
from tests.support import RpcError, messages, text

pytestmark = pytest.mark.browser

MARKUP = '<img src=x onerror="document.title=1"><b class="planted">x</b>'
PIXEL = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"


async def test_upstream_text_stays_text(upstream, serve, visit, expect):
    odd, link = await upstream(), "javascript:document.title=1"
    blocks = [
        text(MARKUP),
        {"type": "image", "mimeType": "image/gif", "data": PIXEL},
        {"type": "resource_link", "uri": link, "name": MARKUP},
        {"type": "resource", "resource": {"uri": "a://b", "mimeType": "text/html", "text": MARKUP}},
    ]
    described = {"description": MARKUP, "title": MARKUP, "icons": [{"src": "http://127.0.0.1:1/i"}]}
    odd.prompt(f"é {MARKUP}", messages(*blocks), optional=[MARKUP], **described)
    odd.prompt("breaks", RpcError(-32000, MARKUP))
    odd.on("completion/complete", {"completion": {"values": [MARKUP]}})
    gateway = await serve({"odd": odd, MARKUP: {"command": MARKUP, "prefix": "x"}})
    page = await visit(gateway.url)

    await expect(page.get_by_role("rowheader").first).to_contain_text(MARKUP)
    await page.get_by_role("combobox").click()
    await page.get_by_role("listbox", name="Suggestions").get_by_text(MARKUP).click()
    await run(page, "odd__é")
    await expect(page.locator(".message", has_text=MARKUP)).to_have_count(3)
    await expect(page.locator("main img")).to_have_js_property("naturalWidth", 1)
    await expect(page.locator("#catalog a, .planted")).to_have_count(0)
    await run(page, "odd__breaks")
    await expect(page.get_by_role("alert")).to_have_text(f"{MARKUP} (-32000)")
    assert await page.title() == "prompt-gateway"


async def test_it_works_behind_a_proxy_under_a_path(docs, serve, visit, expect, endings):
    gateway = await serve({"docs": docs})

    async def forward(request):
        url, body = f"{gateway.url}/{request.match_info['rest']}", await request.read()
        async with aiohttp.request(request.method, url, headers=request.headers, data=body) as got:
            return web.Response(status=got.status, headers=got.headers, body=await got.read())

    app = web.Application()
    app.router.add_route("*", "/team/gw/{rest:.*}", forward)
    proxy = web.AppRunner(app, shutdown_timeout=0.1)
    await proxy.setup()
    endings.clients.push_async_callback(proxy.cleanup)
    await web.TCPSite(proxy, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{proxy.addresses[0][1]}/team/gw/"

    page = await visit(url, permissions=["clipboard-read", "clipboard-write"])
    await run(page, "docs__summary")
    await expect(page.locator(".message")).to_contain_text("Sum up")
    await page.get_by_role("radio", name="Codex").check()
    await page.locator("#snippet").get_by_role("button", name="Copy").click()
    assert f'url = "{url}mcp"' in await page.evaluate("navigator.clipboard.readText()")


LOWEST_CONTRAST = """() => {
    const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
    const linear = (value) => (value <= 10 ? value / 3294 : (value / 269 + 0.0521) ** 2.4);
    const light = ([r, g, b]) =>
        0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
    const behind = (element) => {
        const colour = channels(getComputedStyle(element).backgroundColor);
        return colour[3] === 0 ? behind(element.parentElement) : colour;
    };
    const written = [...document.querySelectorAll("body *")].filter(
        (element) => element.checkVisibility() && element.firstChild?.nodeValue?.trim());
    return Math.min(...written.map((element) => {
        const ratio = light(channels(getComputedStyle(element).color)) / light(behind(element));
        return Math.max(ratio, 1 / ratio);
    }));
}"""


@pytest.mark.parametrize(("scheme", "other"), [("light", "dark"), ("dark", "light")])
async def test_both_themes_are_legible_and_fit_a_phone(docs, serve, visit, expect, scheme, other):
    backgrounds = {"light": "rgb(245, 246, 249)", "dark": "rgb(14, 16, 22)"}
    gateway = await serve({"docs": docs, "gone": {"command": "not-installed-anywhere"}})
    page = await visit(gateway.url, color_scheme=scheme, viewport={"width": 375, "height": 700})
    await run(page, "docs__summary")
    await expect(page.locator(".message")).to_be_visible()
    await expect(page.locator("body")).to_have_css("background-color", backgrounds[scheme])
    assert await page.evaluate(LOWEST_CONTRAST) >= 4.5
    assert await page.evaluate("document.documentElement.scrollWidth") == 375

    await page.get_by_role("button", name=f"{other} theme").click()
    await page.reload()
    await expect(page.locator("body")).to_have_css("background-color", backgrounds[other])
