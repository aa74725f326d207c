"""What the browser tests do on the page, and look for."""

PHONE = {"width": 375, "height": 667}
LAPTOP = {"width": 1366, "height": 650}


def row(page, name):
    return page.locator("#upstreams tbody", has=page.get_by_role("rowheader", name=name))


def entry(page, name):
    return page.get_by_role("listbox", name="Entries").get_by_role("option", name=name)


def suggestions(page):
    return page.get_by_role("listbox", name="Suggestions").get_by_role("option")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def run(page, name):
    await entry(page, name).click()
    await button(page, "Run prompt").click()


async def next_poll(page):
    """Waits until the page has asked twice, and so has drawn the first answer."""
    for _ in range(2):
        async with page.expect_request("**/console/me"):
            await page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


async def sign_in(page, key):
    await page.get_by_label("Key or access token").fill(key)
    await page.keyboard.press("Enter")
