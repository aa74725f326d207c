"""Answering an upstream's questions, in Chromium."""

import pytest

from tests.console.steps import button, run
from tests.support import ERAS, HANDSHAKE, until

pytestmark = pytest.mark.browser


def question(message, required=(), **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    params = {"message": message, "requestedSchema": schema}
    return {"method": "elicitation/create", "params": params}


@pytest.fixture
def asked(upstream, serve, visit):
    """Runs a prompt that asks these questions in turn. Gives the page and the list of answers."""

    async def asked(*questions, **options):
        answers = []

        async def asks(call):
            for each in questions:
                answers.append((await call.ask(form=each))["form"])
            return "Done"

        bugs = await upstream(HANDSHAKE)
        bugs.prompt("asks", asks)
        page = await visit((await serve({"bugs": bugs})).url, **options)
        await run(page, "bugs__asks")
        return page, answers

    return asked


@pytest.mark.parametrize("revision", ERAS)
async def test_a_question_is_put_to_the_operator(upstream, serve, visit, expect, revision):
    bugs = await upstream(revision)
    bugs.asks_once("Which ticket?")
    page = await visit((await serve({"bugs": bugs})).url)
    await run(page, "bugs__triage")
    await expect(page.locator("#answer-0")).to_be_focused()
    await page.keyboard.type("BUG-1\n")
    await expect(page.locator(".message")).to_contain_text("Triage BUG-1")


async def test_answers_have_the_types_that_the_question_asks_for(asked):
    form = question(
        "?",
        count={"type": "integer", "default": 3},
        sure={"type": "boolean", "default": True},
        size={"type": "string", "oneOf": [{"const": "s", "title": "Small"}], "default": "s"},
        tags={"type": "array", "items": {"type": "string", "enum": ["a", "b"]}, "default": ["b"]},
        due={"type": "string", "format": "date-time", "default": "2026-07-28T09:30:00Z"},
        note={"type": "string"},
    )
    page, answers = await asked(form, timezone_id="Asia/Tokyo")
    assert await page.get_by_label("due").input_value() == "2026-07-28T18:30"
    await button(page, "Answer").click()
    [answer] = await until(lambda: answers)
    due = "2026-07-28T09:30:00.000Z"
    assert answer["content"] == {"count": 3, "sure": True, "size": "s", "tags": ["b"], "due": due}


async def test_an_answer_that_breaks_the_schema_is_not_sent(asked, expect):
    colours = {"type": "string", "enum": ["red", "green", "blue"]}
    form = question(
        "?",
        required=["colours"],
        colours={"type": "array", "items": colours, "minItems": 1, "maxItems": 2},
        mail={"type": "string", "format": "email"},
        site={"type": "string", "format": "uri"},
        day={"type": "string", "format": "date"},
        code={"type": "string", "minLength": 2, "maxLength": 2},
    )
    page, answers = await asked(form)

    async def is_refused_at(label):
        await button(page, "Answer").click()
        await expect(page.get_by_label(label, exact=True)).to_be_focused()

    await is_refused_at("red")
    for colour in colours["enum"]:
        await page.get_by_label(colour, exact=True).check()
    await is_refused_at("red")
    await page.get_by_label("green").uncheck()
    right = {"mail": "a@b.example", "site": "urn:a", "day": "2026-07-28", "code": "😀😀"}
    wrong = {"mail": "a", "site": "http://a/b c", "day": "20260-07-28", "code": "😀"}
    for name in right:
        await page.get_by_label(name, exact=True).fill(wrong[name])
        await is_refused_at(name)
        await page.get_by_label(name, exact=True).fill(right[name])
    await button(page, "Answer").click()
    [answer] = await until(lambda: answers)
    assert answer["content"] == {"colours": ["red", "blue"], **right}


async def test_a_default_is_shown_and_sent_as_it_is(asked, expect):
    defaults = {"note": "one\r\ntwo\n", "file": "report\u202efdp.exe"}
    fields = {name: {"type": "string", "default": text} for name, text in defaults.items()}
    page, answers = await asked(question("?", **fields))
    await expect(page.get_by_label("note")).to_be_focused()
    await expect(page.get_by_label("note")).to_have_value("one\ntwo\n")
    await expect(page.locator(".message")).to_contain_text(r"report\u{202e}fdp.exe")
    await button(page, "Answer").click()
    [answer] = await until(lambda: answers)
    assert answer["content"] == defaults


async def test_an_integer_that_would_be_rounded_is_not_sent(asked, expect):
    page, answers = await asked(question("?", serial={"type": "integer", "default": 2**53 + 1}))
    await button(page, "Answer").click()
    await expect(page.get_by_label("serial")).to_be_focused()
    assert "round" in await page.get_by_label("serial").evaluate("e => e.validationMessage")
    await page.get_by_label("serial").fill(str(2**53 - 1))
    await button(page, "Answer").click()
    [answer] = await until(lambda: answers)
    assert answer["content"] == {"serial": 2**53 - 1}


async def test_a_double_click_answers_one_question(asked, expect):
    page, answers = await asked(question("Show it?"), question("Delete it?"))
    await button(page, "Answer").click()
    await expect(page.locator(".message")).to_contain_text("Delete it?")
    await expect(button(page, "Answer")).to_be_enabled()
    # The second click of the two, however slow the hand is.
    await button(page, "Answer").hover()
    await page.mouse.down(click_count=2)
    await page.mouse.up(click_count=2)
    await button(page, "Decline").click()
    await expect(page.locator(".message")).to_contain_text("Done")
    assert [answer["action"] for answer in answers] == ["accept", "decline"]


async def test_a_new_question_takes_no_answer_at_once(asked, expect):
    sure = {"type": "string", "default": "yes"}
    page, answers = await asked(question("Show it?", sure=sure), question("Delete it?", sure=sure))
    await expect(button(page, "Answer")).to_be_enabled()
    await page.clock.install(time=0)
    await page.clock.pause_at(3600)
    await page.get_by_label("sure").press("Enter")
    await expect(page.locator(".message")).to_contain_text("Delete it?")
    await page.keyboard.press("Enter")
    await page.clock.resume()
    await button(page, "Decline").click()
    await expect(page.locator(".message")).to_contain_text("Done")
    assert [answer["action"] for answer in answers] == ["accept", "decline"]


async def test_cancelling_a_question_tells_the_upstream(asked, expect):
    page, answers = await asked(question("Sure?"))
    await page.locator(".message").get_by_role("button", name="Cancel").click()
    assert await until(lambda: answers) == [{"action": "cancel"}]
    await expect(page.locator(".output")).to_have_text("Cancelled.")
