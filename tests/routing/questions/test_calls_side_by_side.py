"""On stdio a question names no call, and what befalls it must not harm the calls beside it."""

import asyncio

import pytest

from tests.support import ERAS, HANDSHAKE, failure, sampling, until


@pytest.fixture
async def docs(upstream):
    """Its `build` runs until `built` is set."""
    docs = await upstream(HANDSHAKE, "stdio")
    docs.built = asyncio.Event()

    async def build(call):
        await docs.built.wait()
        return "built"

    docs.tool("build", build)
    docs.asks_once()
    return docs


@pytest.mark.parametrize("era", ERAS)
async def test_a_question_that_cannot_be_answered_fails_no_other_call(era, docs, serve):
    async def summarize(call):
        await call.ask(summary=sampling("Summarize"))

    docs.tool("summarize", summarize)
    client = await (await serve({"docs": docs})).connect(era)
    build = client.start(client.tool_text("docs__build"))
    await docs.receives("tools/call")

    await failure(client.call("docs__summarize"))
    docs.built.set()
    assert await build == "built"


async def test_the_askers_deadline_pauses_though_another_call_carries_it(docs, serve, clock):
    docs.tool("hang", lambda call: asyncio.Future())
    gateway = await serve({"docs": docs, "timer": docs})
    client = await gateway.connect(HANDSHAKE, answers={})
    answer = asyncio.get_running_loop().create_future()
    client.answer = lambda question: answer
    client.start(client.call("docs__build"))
    timer = client.start(failure(client.call("timer__hang")))
    await docs.receives("tools/call", 2)
    triage = client.start(client.tool_text("docs__triage"))
    await until(lambda: client.questions)

    clock.advance(120)
    await timer
    answer.set_result({"action": "accept", "content": {"ticket": "BUG-1"}})
    assert await triage == "Triage BUG-1"


async def test_a_call_fails_at_once_if_its_process_dies_while_it_asks(docs, serve):
    client = await (await serve({"docs": docs})).connect(HANDSHAKE, answers={})
    client.answer = lambda question: asyncio.Future()
    triage = client.start(failure(client.call("docs__triage")))
    await until(lambda: client.questions)

    docs.calls("tools/call")[0].session.close()
    await until(lambda: triage.done())
    assert triage.result().code == -32603
