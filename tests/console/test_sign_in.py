"""Signing in, and the snippets that follow the gateway's settings, in Chromium."""

import pytest

from tests.auth.conftest import provider, start_provider
from tests.console.steps import entry, row, run, sign_in
from tests.support.running import ANN, BOB, TWO_CALLERS

__all__ = ["provider", "start_provider"]
pytestmark = pytest.mark.browser


async def test_with_auth_on_it_takes_a_key_and_forgets_it(docs, serve, visit, expect):
    page = await visit((await serve({"docs": docs}, auth=TWO_CALLERS)).url)
    for key, problem in [("wrong", "not known to this gateway"), ("é€", "ASCII")]:
        await expect(page.get_by_label("Key or access token")).to_be_focused()
        await page.keyboard.type(f"{key}\n")
        await expect(page.get_by_role("alert")).to_contain_text(problem)
    await page.keyboard.type(f"{ANN}\n")
    await expect(row(page, "docs")).to_be_visible()

    await page.reload()
    await run(page, "docs__summary")
    await expect(page.locator(".message")).to_contain_text("Sum up")
    await expect(page.locator("#snippet pre")).to_contain_text("Bearer ${GATEWAY_KEY}")
    assert ANN not in await page.content()

    await page.get_by_role("button", name="Sign out").click()
    await expect(page.get_by_label("Key or access token")).to_be_visible()
    assert await page.evaluate("sessionStorage.length + localStorage.length") == 0


async def test_an_expired_token_is_called_that(docs, serve, visit, expect, provider):
    audience = "https://gw.example/mcp"
    auth = {"oauth": {"issuer": provider.issuer, "audiences": [audience]}}
    page = await visit((await serve({"docs": docs}, auth=auth)).url)
    await sign_in(page, provider.token(audience, sub="ann", exp=1))
    await expect(page.get_by_role("alert")).to_have_text("The token has expired")


async def test_snippets_follow_auth_as_it_is_switched_on_and_off(docs, serve, visit, expect):
    gateway = await serve({"docs": docs})
    page = await visit(gateway.url)
    snippet = page.locator("#snippet pre")
    await expect(snippet).to_contain_text(f"{gateway.url}/mcp")
    await expect(snippet).not_to_contain_text("Authorization")

    await gateway.apply({"docs": docs}, auth=TWO_CALLERS)
    await sign_in(page, BOB)
    await expect(snippet).to_contain_text("Authorization: Bearer")
    await expect(page.locator(".for-admins:visible")).to_have_count(0)

    await gateway.apply({"docs": docs})
    await expect(row(page, "docs")).to_be_visible()
    await expect(snippet).to_contain_text("claude mcp add")
    await expect(snippet).not_to_contain_text("Authorization")


async def test_snippets_have_the_public_url(docs, serve, visit, expect):
    listen = {"public_url": "https://gw.example/team"}
    page = await visit((await serve({"docs": docs}, listen=listen, auth=TWO_CALLERS)).url)
    await sign_in(page, BOB)
    await expect(page.locator("#snippet pre")).to_contain_text(" https://gw.example/team/mcp ")


async def test_a_form_outlives_a_new_sign_in_of_the_same_caller_only(docs, serve, visit, expect):
    gateway = await serve({"docs": docs}, auth=TWO_CALLERS)
    page = await visit(gateway.url)
    await sign_in(page, BOB)
    await entry(page, "docs__review").click()
    code = page.get_by_role("combobox", name="code")
    await code.fill("private")
    for name, kept in (("bob", "private"), ("eve", "")):
        key = f"new-key-of-{name}-0123456789abcdef"
        await gateway.apply({"docs": docs}, auth={"keys": {name: {"key": key}}})
        await sign_in(page, key)
        await expect(code).to_have_value(kept)
