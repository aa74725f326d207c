"""What a new user does first: call a tool, run a prompt, and send a key."""

import shlex

import pytest

from tests.clients import manual
from tests.clients.applications import CLAUDE_CODE, GEMINI_CLI, OPENCODE, only
from tests.support import BOB, TWO_CALLERS, messages, text

pytestmark = pytest.mark.clients

QUIET = ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"]
PATH = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}


async def test_the_model_calls_tools_of_both_eras(person, upstream, spawn):
    old, new = await upstream("2025-06-18", "stdio"), await upstream("2026-07-28")
    old.tool("count", "{path} has 7 lines", inputSchema=PATH)
    new.tool("owner", "{path} belongs to the web team", inputSchema=PATH)
    await person.add((await spawn({"old": old, "new": new})).url + "/mcp")
    run = await person.run(calls=[("old__count", {"path": "a.py"}), ("new__owner", {"path": "é"})])
    counted, owner = run.results
    assert "a.py has 7 lines" in counted
    assert "é belongs to the web team" in owner


@only(CLAUDE_CODE, GEMINI_CLI, OPENCODE)
async def test_a_prompt_reaches_the_model_with_its_arguments(application, person, upstream, spawn):
    def review(call):
        first = "Review {target} for {focus}.".format(**call.params["arguments"])
        return messages(text(first), text("Then list the risks."))

    code = await upstream("2025-06-18", "stdio")
    code.prompt("review", review, required=["target"], optional=["focus"])
    await person.add((await spawn({"code": code})).url + "/mcp")
    typed = manual.cell("How prompts appear", application.name)
    if application is OPENCODE:
        name, first, *more = shlex.split(typed)
        run = await person.run(first, options=shlex.join([*more, "--command", name[1:]]))
    else:
        run = await person.run(typed)
    assert "Review my app.py for speed." in run.said

    # The manual warns of these two.
    assert ("Then list the risks." in run.said) is (application is not GEMINI_CLI)
    sent = code.calls("prompts/get")[-1].params["arguments"]
    assert (sent == {"target": "$1", "focus": "$2"}) is (application is OPENCODE)


async def test_a_key_is_sent_and_not_stored(person, upstream, spawn):
    code = await upstream("2025-06-18", "stdio")
    code.tool("count", "7 lines")
    await person.add((await spawn({"code": code}, auth=TWO_CALLERS)).url + "/mcp", BOB)
    files = [each for each in person.home.rglob("*") if each.is_file()]
    assert not [each for each in files if BOB.encode() in each.read_bytes()]
    (result,) = (await person.run(calls=[("code__count", {})])).results
    assert "7 lines" in result


@only(CLAUDE_CODE)
async def test_a_user_without_a_key_is_told_that_one_is_needed(person, upstream, spawn):
    await person.add((await spawn({"code": await upstream()}, auth=TWO_CALLERS)).url + "/mcp")
    _, output = await person.shell("claude mcp list", env=dict.fromkeys(QUIET, "1"))
    assert "This gateway needs a key" in output
