"""An HTTP upstream that takes connections and answers nothing."""

import asyncio

import pytest

from tests.support import ANN, BOB, ERAS, HANDSHAKE, TWO_CALLERS, failure, until

QUICK = {"health_check": 0.05, "connect": 0.6, "retry_max": 0.1}


def freeze(upstream):
    """Gives the event that thaws it."""
    thawed = asyncio.Event()

    async def wait(request, message):
        await thawed.wait()

    upstream.intercept = wait
    return thawed


@pytest.mark.parametrize("era", ERAS)
async def test_it_is_down_long_before_its_calls_time_out(era, upstream, serve):
    docs = await upstream(era)
    docs.prompt("review")
    gateway = await serve({"docs": docs}, timeouts=QUICK)
    client = await gateway.connect()
    await client.get("docs__review")
    thawed = freeze(docs)
    waiting = client.start(client.text("docs__review"))
    await gateway.reaches("docs", state="down", reason="timeout")
    assert await gateway.metric("mcp_gateway_upstream_up") == 0

    await until(lambda: gateway.app.router.mounts["docs"].backend.fault)
    assert "did not answer" in (await failure(client.get("docs__review"))).message
    thawed.set()
    assert await waiting == "review"
    await gateway.reaches("docs", state="up")


async def test_no_call_is_refused_while_any_callers_tool_may_be_the_cause(upstream, serve):
    docs = await upstream(HANDSHAKE)
    docs.tool("work")
    gateway = await serve({"docs": docs}, timeouts=QUICK, auth=TWO_CALLERS)
    ann, bob = await gateway.connect(key=ANN), await gateway.connect(key=BOB)
    for client in (ann, bob):
        await client.call("docs__work")
    thawed = freeze(docs)
    first = bob.start(bob.tool_text("docs__work"))
    await gateway.reaches("docs", state="down")
    # Nothing shows that a check has waited its time and drawn no conclusion.
    await asyncio.wait([first], timeout=QUICK["connect"] * 1.5)
    second = ann.start(ann.tool_text("docs__work"))
    await gateway.reaches("docs", in_flight=2)
    thawed.set()
    assert await asyncio.gather(first, second) == ["work", "work"]
    await gateway.reaches("docs", state="up")
    assert len(docs.sessions) == 2


async def test_a_server_that_answers_checks_is_up_through_a_long_tool(upstream, serve):
    docs = await upstream(HANDSHAKE)
    docs.tool("work")
    gateway = await serve({"docs": docs}, timeouts={"health_check": 0.02})
    client = await gateway.connect()
    docs.hold("tools/call")
    client.start(client.call("docs__work"))
    await docs.receives("tools/call")
    await docs.receives("ping", docs.count("ping") + 3)
    assert (await gateway.status("docs"))["state"] == "up"


@pytest.mark.parametrize("cancelled", [False, True])
@pytest.mark.parametrize("era", ERAS)
async def test_one_waiting_tool_does_not_hide_it_and_is_not_ended(upstream, serve, era, cancelled):
    docs = await upstream(era)
    docs.tool("build")
    gateway = await serve({"docs": docs}, timeouts=QUICK)
    client = await gateway.connect()
    await client.list("tools")
    docs.hold()
    first = client.start(client.tool_text("docs__build"))
    await docs.receives("tools/call")
    if cancelled:
        first.cancel()

    await gateway.reaches("docs", state="down")
    assert "a tool may be blocking it" in (await gateway.status("docs"))["last_error"]
    # Nothing shows that a check has waited its time and drawn no conclusion.
    await asyncio.sleep(QUICK["connect"] * 1.5)
    second = client.start(client.tool_text("docs__build"))
    await docs.receives("tools/call", 2)
    docs.release()
    assert await second == "build"
    assert cancelled or await first == "build"
    await gateway.reaches("docs", state="up")
