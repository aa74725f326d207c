"""What must hold when the gateway repeats a request, or sends two that may overtake each other."""

import asyncio
import contextlib

from tests.support import HANDSHAKE, STATELESS, RpcError, failure, form, until

WITH_PROGRESS = {"name": "docs__work", "_meta": {"progressToken": "p"}}


async def test_a_tool_that_answers_400_with_its_own_error_is_not_run_again(upstream, serve):
    docs, runs = await upstream(), []
    docs.tool("pay")
    client = await (await serve({"docs": docs})).connect()
    docs.refuse(400, RpcError(-32000, "Paid, but no receipt"), method="tools/call")
    refuse = docs.intercept

    async def counted(request, message):
        runs.append(message.get("method"))
        return await refuse(request, message)

    docs.intercept = counted
    error = await failure(client.call("docs__pay"))
    assert (runs.count("tools/call"), error.message) == (1, "Paid, but no receipt")


async def test_a_new_subscription_is_not_undone_by_the_end_of_the_old(upstream, serve):
    docs = await upstream(HANDSHAKE)
    docs.resource("memo://notes")
    client = await (await serve({"docs": docs})).connect(HANDSHAKE)
    await client.listen("memo://docs__notes")
    overtaken = asyncio.Event()

    async def slow_to_unsubscribe(request, message):
        if message.get("method") == "resources/unsubscribe":
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(overtaken.wait(), 0.3)

    docs.intercept = slow_to_unsubscribe
    await client.request("resources/unsubscribe", {"uri": "memo://docs__notes"})
    await client.request("resources/subscribe", {"uri": "memo://docs__notes"})
    overtaken.set()
    await (await docs.receives("resources/unsubscribe")).task
    assert docs.subscriptions == {"memo://notes"}


async def test_progress_only_increases_over_the_rounds_of_one_request(upstream, serve):
    docs = await upstream()

    async def work(call):
        call.progress(1)
        await call.ask(sure=form("Sure?"))
        call.progress(2)
        return "done"

    docs.tool("work", work)
    client = await (await serve({"docs": docs})).connect(HANDSHAKE, answers={"answer": "yes"})
    await client.request("tools/call", WITH_PROGRESS)
    assert [each["progress"] for each in client.heard("progress")] == [1, 2]


async def test_no_progress_follows_an_interim_result_on_stdio(upstream, launch):
    docs = await upstream(HANDSHAKE, "stdio")
    docs.asks_once(name="work")
    docs.tool("echo")
    client = await launch({"docs": docs}, STATELESS, answers={})
    assert (await client.once("tools/call", WITH_PROGRESS))["resultType"] == "input_required"

    docs.calls("tools/call")[0].progress(1)
    await client.call("docs__echo")
    assert client.heard("progress") == []


async def test_a_session_is_idle_only_from_when_its_owners_stream_closed(upstream, serve, clock):
    docs = await upstream(HANDSHAKE)
    docs.tool("work")
    gateway = await serve({"docs": docs}, timeouts={"health_check": 0.05})
    client = await gateway.connect(HANDSHAKE)
    stream = await client.listen()
    await client.call("docs__work")
    session = docs.calls("tools/call")[0].session

    clock.advance(3600)
    await docs.receives("ping", docs.count("ping") + 2)
    stream.cancel()
    await until(lambda: not gateway.app.router.notices.listeners)
    pings = docs.count("ping")
    await until(lambda: session.closed or docs.count("ping") > pings + 2)
    assert not session.closed


async def test_a_client_that_set_no_level_is_not_silenced_by_anothers(upstream, serve):
    docs = await upstream(HANDSHAKE)
    docs.tool("work", lambda call: call.log("info", "working") or "done")
    gateway = await serve({"docs": docs})
    quiet, client = await gateway.connect(HANDSHAKE), await gateway.connect(HANDSHAKE)
    await quiet.set_level("error")
    await quiet.call("docs__work")
    await client.call("docs__work")
    assert client.heard("message") == [{"level": "info", "data": "working"}]
