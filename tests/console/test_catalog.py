"""Finding, reading and running the catalog's entries, in Chromium."""

import pytest

from tests.console.steps import LAPTOP, PHONE, button, entry, run, sign_in, suggestions
from tests.support import RpcError, until
from tests.support.running import BOB, TWO_CALLERS

pytestmark = pytest.mark.browser


async def test_a_prompt_is_found_completed_and_run_by_keyboard_alone(docs, serve, visit, expect):
    page = await visit((await serve({"docs": docs})).url)
    entries = page.get_by_role("listbox", name="Entries").get_by_role("option")
    await expect(entries).to_have_count(2)
    await page.keyboard.type("/REVIEW")
    await expect(entries).to_have_text(["docs__review"])
    await expect(page.get_by_role("radio", name="Tools 1")).to_be_attached()

    await page.keyboard.press("Enter")
    await page.keyboard.type("a/b")
    await page.keyboard.press("Shift+Enter")
    await page.keyboard.type("c")
    await page.keyboard.press("Tab")
    await page.keyboard.type("h")
    await expect(suggestions(page)).to_have_text(["php", "python"])
    for key in ("ArrowDown", "ArrowDown", "Enter", "Enter"):
        await page.keyboard.press(key)
    await expect(page.locator(".message")).to_contain_text("Review a/b\nc as python")
    assert docs.calls("prompts/get")[0].arguments == {"code": "a/b\nc", "language": "python"}
    assert docs.calls("completion/complete")[-1].params["context"] == {
        "arguments": {"code": "a/b\nc"}
    }


async def test_a_large_catalog_is_searched_whole(upstream, serve, visit, expect):
    many = await upstream()
    many.entries["prompts"] = [{"name": f"p{number}"} for number in range(20_000)]
    page = await visit((await serve({"many": many})).url)
    await expect(page.locator("#found")).to_contain_text("The first 200 of 20,000")
    await page.get_by_role("searchbox").fill("p19999")
    await expect(page.get_by_role("option")).to_have_text(["many__p19999"])


async def test_the_catalog_has_every_tool_and_ranks_where_search_is_on(
    upstream, serve, visit, expect
):
    docs = await upstream()
    docs.tool("list", description="Names the pages")
    docs.tool("erase", description="Deletes a page")
    docs.tool("whoami")
    page = await visit((await serve({"docs": docs}, search=True)).url)
    await page.get_by_role("radio", name="Tools 3").check()
    await page.get_by_role("searchbox").fill("deleting pages")
    await expect(page.locator("#entries code")).to_have_text(["docs__erase", "docs__list"])


async def test_text_and_result_are_kept_and_the_url_names_the_entry(docs, serve, visit, expect):
    gateway = await serve({"docs": docs})
    page = await visit(gateway.url)
    code, search = page.get_by_role("combobox", name="code"), page.get_by_role("searchbox")

    async def is_kept():
        await expect(code).to_have_value("x = 1")
        await expect(page.locator(".message")).to_contain_text("Review x = 1 as go")
        await expect(page).to_have_url(f"{gateway.url}/#prompt=docs__review")

    await entry(page, "docs__review").click()
    await code.fill("x = 1")
    await page.get_by_role("combobox", name="language").fill("go")
    await run(page, "docs__review")
    await is_kept()

    await entry(page, "docs__summary").click()
    await expect(code).to_be_hidden()
    await page.go_back()
    await is_kept()

    await search.fill("zzzz")
    await expect(page.locator("#found")).to_have_text("No prompts match.")
    await is_kept()
    await search.fill("shorten")
    await expect(page.locator("#detail h3")).to_have_text("docs__summary")
    await search.clear()
    await is_kept()

    docs.prompt("review", "Changed", required=["code", "language"], description="Now stricter")
    await button(page, "Refresh").click()
    await expect(page.locator("#detail")).to_contain_text("Now stricter")
    await is_kept()


async def test_a_link_opens_its_entry(docs, serve, visit, expect):
    url = (await serve({"docs": docs})).url
    page = await visit(f"{url}/#tool=docs__find", viewport=PHONE)
    await expect(page.locator("#detail").get_by_text("Review the index").first).to_be_in_viewport()
    await expect(page.get_by_role("radio", name="Tools")).to_be_checked()
    await page.goto(f"{url}/#prompt=gone")
    await expect(page.locator("#detail")).to_contain_text("not among those")


async def test_keys_choose_only_a_suggestion_that_was_shown(docs, serve, visit, expect):
    docs.prompt("port", "Port to {language}", required=["language"])
    page = await visit((await serve({"docs": docs})).url + "/#prompt=docs__port")
    field = page.get_by_role("combobox")
    await field.click()
    await expect(suggestions(page)).to_have_count(3)

    docs.hold("completion/complete")
    await page.keyboard.type("py")
    for key in ("ArrowDown", "Enter", "Enter"):
        await page.keyboard.press(key)
    await expect(field).to_have_value("py")
    docs.release()
    await expect(page.get_by_role("option", name="python", selected=True)).to_be_visible()
    for key in ("Enter", "Enter"):
        await page.keyboard.press(key)
    await expect(page.locator(".message")).to_contain_text("Port to python")
    assert [call.arguments for call in docs.calls("prompts/get")] == [{"language": "python"}]


@pytest.mark.parametrize("viewport", [LAPTOP, PHONE], ids=["laptop", "phone"])
async def test_what_appears_is_in_view_and_covers_no_button(docs, serve, visit, expect, viewport):
    long = "A line.\n" * 12
    docs.prompt("port", "Port to {language}", required=["language"], description=long)
    docs.prompt("breaks", RpcError(-32000, "No"), description=long * 2)
    page = await visit((await serve({"docs": docs})).url, viewport=viewport)
    await entry(page, "docs__port").click()
    await expect(page.locator("#detail h3")).to_be_in_viewport()
    await page.get_by_role("combobox").evaluate("field => field.scrollIntoView(false)")
    await page.get_by_role("combobox").fill("p")
    await expect(suggestions(page).last).to_be_in_viewport(ratio=1)

    # As a hand would: on whatever lies at the button's left edge.
    box = await button(page, "Run prompt").bounding_box()
    await page.mouse.click(box["x"] + 2, box["y"] + box["height"] / 2)
    await expect(page.locator(".message")).to_have_text("userPort to p")
    await expect(page.locator(".message")).to_be_in_viewport(ratio=1)

    await entry(page, "docs__breaks").click()
    await button(page, "Run prompt").evaluate("button => button.scrollIntoView(false)")
    await button(page, "Run prompt").click()
    await expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)


FIRST_IS_RIGHTMOST = """(element) => {
    const words = document.createTreeWalker(element, NodeFilter.SHOW_TEXT).nextNode();
    const left = (at) => {
        const range = new Range();
        range.setStart(words, at);
        range.setEnd(words, at + 1);
        return range.getBoundingClientRect().left;
    };
    return [...words.data].every((_, at) => left(at) <= left(0));
}"""


async def test_long_and_right_to_left_text_is_laid_out_right(upstream, serve, visit, expect):
    odd, hebrew, long = await upstream(), "שלום MCP עולם!", "W" * 300
    odd.prompt("long", long, title=long, description=long, optional=[long])
    odd.prompt("hebrew", hebrew, title=hebrew, description=hebrew)
    page = await visit((await serve({"odd": odd})).url, viewport=PHONE)
    await run(page, "odd__long")
    await expect(page.locator(".message")).to_contain_text(long)
    assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

    await run(page, "odd__hebrew")
    await expect(page.locator(".message")).to_contain_text(hebrew)
    for selector in ("#detail h3 bdi", "#detail > .prose", ".message .prose"):
        assert await page.locator(selector).evaluate(FIRST_IS_RIGHTMOST), selector


async def test_invisible_characters_are_spelled_out(upstream, serve, visit, expect):
    hidden, spelled = "a\u202eb\u200b\U000e0041c\u3164", r"a\u{202e}b\u{200b}\u{e0041}c\u{3164}"
    ordinary = "👩\u200d💻 ❤\ufe0f \u0645\u06cc\u200c\u0631\u0648\u0645"
    odd = await upstream()
    odd.prompt(hidden, f"{hidden} {ordinary}\r\n", optional=[hidden], description=hidden)
    odd.prompt("breaks", RpcError(-32000, hidden))
    page = await visit((await serve({"odd": odd})).url)
    await run(page, "odd__a")
    await expect(page.locator(".message .prose")).to_have_text(f"{spelled} {ordinary}")
    for selector in ("#entries code", "#entries span", "#detail h3", ".field label"):
        await expect(page.locator(selector).first).to_contain_text(spelled)
    await run(page, "odd__breaks")
    await expect(page.get_by_role("alert")).to_contain_text(spelled)
    assert "\u202e" not in await page.locator("body").inner_text()


async def test_a_member_is_told_whose_entries_are_missing(docs, upstream, serve, visit, expect):
    gone = await upstream()
    gone.prompt("deploy")
    await gone.stop()
    gateway = await serve({"docs": docs, "gone": gone}, auth=TWO_CALLERS)
    page = await visit(gateway.url)
    await sign_in(page, BOB)
    await expect(page.locator("#found")).to_contain_text("The prompts of gone are missing")
    await page.get_by_role("searchbox").fill("deploy")
    await expect(page.get_by_role("radio", name="Prompts 0")).to_be_attached()
    await expect(page.locator("#found")).to_have_text(
        "The prompts of gone are missing, since they could not be listed."
    )

    await gone.restart()
    await gateway.reaches("gone", state="up")
    await page.clock.install()
    await page.clock.fast_forward("01:00")
    await expect(entry(page, "gone__deploy")).to_be_visible()
    await expect(page.locator("#found")).to_be_empty()


async def test_a_tool_has_its_title_and_readable_arguments(docs, serve, visit, expect):
    place = {"type": "object", "properties": {"up": {"$ref": "#/$defs/Place"}}}
    properties = {
        "query": {"type": "string", "description": "What to look for"},
        "order": {"enum": ["new", "old"], "default": "new"},
        "limit": {"anyOf": [{"type": "integer"}, {"type": "null"}], "maximum": 9},
        "places": {"type": "array", "items": {"$ref": "#/$defs/Place"}},
    }
    schema = {"type": "object", "properties": properties, "required": ["query"]}
    annotations = {"title": "Find pages", "readOnlyHint": True}
    docs.tool("find", inputSchema={**schema, "$defs": {"Place": place}}, annotations=annotations)
    page = await visit((await serve({"docs": docs})).url + "/#tool=docs__find")
    await expect(entry(page, "docs__find")).to_contain_text("Find pages")
    await expect(page.locator("#detail .pill")).to_have_text(["read-only"])
    await expect(page.locator("#detail > .schema > li")).to_have_text(
        [
            "query string, requiredWhat to look for",
            'order "new" | "old", default "new"',
            "limit integer | null, at most 9",
            "places list of object" + "up object" * 3,
        ]
    )


async def test_resources_and_templates_are_named_and_read(docs, serve, visit, expect):
    docs.resource("memo://é", "Be brief", name="style", title="Style guide", mimeType="text/plain")
    docs.template("page://{+path}/{name}{?rev,lang}", lambda call: "A page")
    page = await visit((await serve({"docs": docs.entry(prefix="")})).url)
    await page.get_by_role("radio", name="Resources").check()
    await expect(entry(page, "memo://")).to_contain_text("Style guide · style")
    await button(page, "Read").click()
    await expect(page.locator(".message pre")).to_have_text("Be brief")

    await page.get_by_role("radio", name="Templates").check()
    for name, value in {"path": "a/b c", "name": "x/é", "lang": "en&"}.items():
        await page.get_by_role("combobox", name=name).fill(value)
    await button(page, "Read").click()
    await until(lambda: len(docs.calls("resources/read")) == 2)
    assert docs.calls("resources/read")[1].params["uri"] == "page://a/b%20c/x%2F%C3%A9?lang=en%26"


async def test_binary_contents_are_saved_and_a_huge_text_is_cut(docs, serve, visit, expect):
    parts = [{"uri": "a://b", "blob": "AAEC"}, {"uri": "a://b", "text": "word " * 100_000}]
    docs.resource("a://b", {"contents": parts})
    page = await visit((await serve({"docs": docs})).url)
    await page.get_by_role("radio", name="Resources").check()
    await button(page, "Read").click()
    await expect(page.locator(".message .spelled")).to_have_text("… and 400,000 more characters")
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Save").click()
    assert (await (await download.value).path()).read_bytes() == b"\0\1\2"


async def test_a_hung_prompt_is_cancelled(docs, serve, visit, expect):
    gateway = await serve({"docs": docs})
    page = await visit(gateway.url)
    docs.hold("prompts/get")
    await run(page, "docs__summary")
    await docs.receives("prompts/get")
    await button(page, "Cancel").click()
    await expect(page.locator(".output")).to_have_text("Cancelled.")
    await gateway.reaches("docs", in_flight=0)
