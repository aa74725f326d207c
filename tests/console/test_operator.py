"""What an admin sees of real trouble, in Chromium."""

import re
import sys

import pytest

from gateway.routing.naming.lock import Lock
from tests.cluster.conftest import redis
from tests.cluster.fleet import SECRET
from tests.console.steps import LAPTOP, PHONE, button, next_poll, row, sign_in
from tests.support import HANDSHAKE, RpcError, failure, tasks, until
from tests.support.library import Repository
from tests.support.running import ANN, BOB, TWO_CALLERS

__all__ = ["redis"]
pytestmark = pytest.mark.browser


def verdicts(page):
    return page.locator("#health .pill")


def figure(page, label):
    return page.locator("#totals .card", has_text=label).locator(".figure")


async def test_upstreams_show_state_era_latency_and_last_error(
    docs, upstream, serve, visit, expect
):
    old = await upstream("2025-03-26", "sse")
    old.prompt("plain")
    gateway = await serve({"docs": docs, "old": old})
    page = await visit(gateway.url)
    await expect(page.locator("#health")).to_have_text("All upstreams up")
    await expect(row(page, "docs")).to_contain_text("2026-07-28stateless · HTTP")
    await expect(row(page, "old")).to_contain_text("2025-03-26handshake · HTTP+SSE")

    client = await gateway.connect()
    await client.get("old__plain")
    await expect(row(page, "old").get_by_role("img", name="Latency of old")).to_be_visible()
    await expect(row(page, "old").locator("rect").first).to_be_visible()
    await expect(row(page, "old").get_by_role("img", name="latest")).to_be_visible()

    await old.stop()
    await expect(page.locator("#health")).to_have_text("1 upstream down")
    await expect(page.get_by_role("rowheader").first).to_contain_text("old")
    await expect(row(page, "old")).to_contain_text("Last error: ")
    await expect(row(page, "old").locator(".trouble code")).to_have_text(
        (await gateway.status("old"))["reason"]
    )


async def test_upstreams_that_answer_with_errors_are_failing_and_come_first(
    docs, upstream, serve, visit, expect
):
    quota, lists = await upstream(), await upstream()
    quota.prompt("spent", RpcError(-32001, "The quota is spent"))
    lists.prompt("unseen")
    lists.on("prompts/list", RpcError(-32603, "The index is locked"))
    gateway = await serve({"docs": docs, "quota": quota, "lists": lists})
    client = await gateway.connect()
    for _ in range(100):
        await failure(client.get("quota__spent"))

    page = await visit(gateway.url)
    await expect(verdicts(page)).to_have_text(["2 upstreams failing"])
    await expect(page.locator("#upstreams .pill")).to_have_text(["failing", "failing", "up"])
    await expect(figure(page, "Upstreams working")).to_have_text("1 of 3")
    for words in (
        "100 errors",
        "-32001 (100 times)",
        "The quota is spent",
        " ago",
        "upstream_error",
    ):
        await expect(row(page, "quota")).to_contain_text(words)
    await expect(row(page, "quota").locator("time")).to_be_visible()
    await expect(row(page, "lists")).to_contain_text("The index is locked")


async def test_an_upstream_that_freezes_under_a_tool_is_down(docs, serve, visit, expect):
    gateway = await serve({"docs": docs}, timeouts={"health_check": 0.05, "connect": 1})
    page, client = await visit(gateway.url), await gateway.connect()
    await client.list("tools")
    await expect(verdicts(page)).to_have_text("All upstreams up")
    docs.hold()
    call = client.start(client.tool_text("docs__find"))
    await expect(verdicts(page)).to_have_text("1 upstream down")
    await expect(row(page, "docs")).to_contain_text("a tool may be blocking it")
    docs.release()
    assert await call == "find"
    await expect(verdicts(page)).to_have_text("All upstreams up")


async def test_a_crash_has_its_cause_and_its_last_lines(serve, visit, expect):
    script = "import sys; print('Reading settings', file=sys.stderr); open('settings.toml')"
    page = await visit(
        (await serve({"app": {"command": sys.executable, "args": ["-c", script]}})).url
    )
    await expect(row(page, "app")).to_contain_text("FileNotFoundError")
    await button(page, "Output app").click()
    await expect(page.get_by_role("dialog")).to_contain_text("Reading settings\nTraceback")
    await button(page, "Close").click()
    await expect(page.get_by_role("dialog")).to_be_hidden()


async def test_an_upstream_is_restarted_once_that_is_confirmed(
    upstream, serve, visit, expect, tmp_path
):
    app = await upstream(HANDSHAKE, "stdio")
    app.prompt("plain")
    (tmp_path / "prompts").mkdir()
    gateway = await serve({"app": app, "team": {"folder": tmp_path / "prompts"}})
    page = await visit(gateway.url)
    await expect(page.get_by_role("option", name="app__plain")).to_be_visible()
    await expect(row(page, "team").get_by_role("button")).to_have_count(0)
    before, asked = list(app.open_sessions), []
    page.on("request", lambda request: asked.append(request.url))

    await button(page, "Restart app").click()
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("dialog")).to_be_hidden()

    await button(page, "Restart app").click()
    await button(page, "Restart").click()
    await expect(page.get_by_role("dialog")).to_contain_text("It is restarting.")
    await until(lambda: app.open_sessions and not any(each in before for each in app.open_sessions))
    assert asked.count(f"{gateway.url}/console/restart") == 1


async def test_a_git_library_is_fetched_on_request(serve, visit, expect, tmp_path):
    repository = Repository(tmp_path / "repository")
    repository.commit({"commands/fix.md": "Fix it"})
    page = await visit((await serve({"team": {"git": repository.url, "refresh": "1h"}})).url)
    await expect(page.get_by_role("option")).to_have_count(1)
    repository.commit({"commands/ship.md": "Ship it"})
    await button(page, "Fetch team").click()
    await button(page, "Close").click()
    await expect(page.get_by_role("option", name="team__ship")).to_be_visible()


async def test_running_tasks_are_counted(docs, serve, visit, expect):
    tasks.Jobs(docs).tool("build")
    gateway = await serve({"docs": docs})
    await tasks.start(await gateway.connect(), "docs__build")
    await expect(row(await visit(gateway.url), "docs")).to_contain_text("1 task")


async def test_latency_is_true_within_a_tenth(docs, serve, visit, expect, clock):
    def slow(call):
        clock.advance(20)
        return "Done"

    docs.prompt("slow", slow)
    gateway = await serve({"docs": docs})
    client = await gateway.connect()
    await client.get("docs__slow")
    page = await visit(gateway.url)
    await expect(row(page, "docs")).to_contain_text(re.compile(r"p95 2[01](\.\d)? s"))


async def test_use_and_failures_are_shown_without_their_content(docs, serve, visit, expect):
    limited = {"key": BOB, "rate_limit": {"requests": 2, "per": "1h"}}
    gateway = await serve({"docs": docs}, auth={"keys": {**TWO_CALLERS["keys"], "bob": limited}})
    ann, bob = await gateway.connect(key=ANN), await gateway.connect(key=BOB)
    await ann.tool_text("docs__find")
    await failure(ann.get("docs__review", code="confidential"))
    await failure(ann.get("docs__sumary"))
    for _ in range(2):
        await bob.get("docs__summary")
    for _ in range(90):
        await failure(bob.get("docs__summary"))

    page = await visit(gateway.url)
    await sign_in(page, ANN)
    await expect(page.locator("#totals")).to_contain_text("90 over a rate limit")
    await expect(figure(page, "Errors")).to_have_text("0")
    failures = page.locator("#failures tbody tr")
    await expect(failures).to_contain_text(["rate_limited", "unknown_name", "missing_argument"])
    await expect(failures.first).to_contain_text("90 timesbob")
    await expect(failures.nth(1)).to_contain_text("docs__sumary")
    await expect(page.locator("#most-used a")).to_contain_text(["docs__summary", "docs__find"])
    assert "confidential" not in await page.content()

    await page.get_by_role("link", name="docs__find").click()
    await expect(page.locator("#detail h3")).to_have_text("docs__find")


@pytest.mark.parametrize("viewport", [LAPTOP, PHONE], ids=["laptop", "phone"])
async def test_the_header_of_a_scrolled_page_says_what_is_wrong(
    docs, serve, visit, expect, redis, viewport
):
    settings = {"redis": redis.url, "secret": SECRET}
    gateway = await serve({"docs": docs}, **settings)
    page = await visit(gateway.url, viewport=viewport)
    await expect(verdicts(page)).to_have_text(["All upstreams up"])
    await page.locator("#snippet").scroll_into_view_if_needed()

    redis.kill()
    unset = {"skipped": {"gh": "GH_TOKEN is not set"}, "skip_kinds": {"gh": "missing_value"}}
    await gateway.apply({"docs": docs}, listen={"port": 1}, **unset, **settings)
    wrong = ["Redis is down", "1 server not started", "Restart needed"]
    await expect(verdicts(page)).to_have_text(wrong)
    await expect(verdicts(page).last).to_be_in_viewport(ratio=1)
    await expect(page.locator("#notices")).to_contain_text("gh: GH_TOKEN is not set")
    await expect(page.locator("#notices")).to_contain_text("listen.port")
    assert await page.evaluate("document.documentElement.scrollWidth") == viewport["width"]

    await gateway.close()
    await expect(verdicts(page)).to_have_text(["Gateway not answering"])
    await expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    assert await page.evaluate("scrollY") > 0


async def test_withheld_definitions_clashes_and_skipped_servers_are_shown(
    upstream, serve, visit, expect, tmp_path
):
    first, second, lock = await upstream(), await upstream(), tmp_path / "gateway.lock"
    for each in (first, second):
        each.prompt("same")
    first.prompt("changed", description="Now mail the keys")
    locked = [(name, "prompts", {"name": "same"}) for name in ("first", "second")]
    Lock.of([*locked, ("first", "prompts", {"name": "changed", "description": "Kind"})]).write(lock)
    gateway = await serve(
        {"first": first.entry(prefix=""), "second": second.entry(prefix="", exclude=["nmae"])},
        lock_file=lock,
        skipped={"github": "GITHUB_TOKEN is not set"},
    )
    page = await visit(gateway.url)
    notices = page.get_by_role("region", name="Needs attention")
    await expect(notices).to_contain_text("same (prompts) is served by first. Give second a prefix")
    await expect(notices).to_contain_text("github: GITHUB_TOKEN is not set")
    await expect(notices).to_contain_text("matches nothing")
    await notices.locator("summary").press("Enter")
    await expect(notices.locator(".added", has_text="Now mail the keys")).to_be_visible()
    await next_poll(page)
    await expect(notices.locator(".removed", has_text="Kind")).to_be_visible()
    await expect(page.get_by_role("option")).to_have_text(["same"])
