import pytest

from tests.console.chromium import chromium


@pytest.fixture
def expect():
    # Imported here so that `make test` can collect this file without Playwright.
    from playwright.async_api import expect

    expect.set_options(timeout=15_000)
    return expect


@pytest.fixture
async def visit(endings):
    """Opens a URL. The test fails on a script error, a policy violation or a foreign request."""
    faults = []

    def on_console(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    async def visit(url, **options):
        page, own = await browser.new_page(**options), (url.partition("#")[0], "data:")
        page.on("pageerror", faults.append)
        page.on("console", on_console)
        page.on("request", lambda got: got.url.startswith(own) or faults.append(got.url))
        page.set_default_timeout(15_000)
        await page.goto(url)
        return page

    async with chromium() as browser:
        yield visit
    assert faults == []


@pytest.fixture
async def docs(upstream):
    def complete(call):
        typed = call.params["argument"]["value"]
        return {"completion": {"values": [x for x in ("perl", "php", "python") if typed in x]}}

    docs = await upstream()
    docs.prompt("summary", "Sum up", description="Shorten a text")
    docs.prompt("review", "Review {code} as {language}", required=["code", "language"])
    docs.tool("find", description="Review the index")
    docs.on("completion/complete", complete)
    return docs
