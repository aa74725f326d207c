"""A dead, hung, slow or flapping upstream costs the others nothing, and rejoins unaided."""

import asyncio
import os
import signal
import sys

import pytest

from gateway.background import backoff
from tests.resilience.scene import (
    EAGER,
    at_once,
    ended,
    every_way,
    forever,
    posix,
    quick_failure,
    succeeds,
)
from tests.support import ERAS, HANDSHAKE, failure, until


@every_way
async def test_the_gateway_starts_without_a_dead_upstream_which_then_rejoins(
    way, upstream, steady, serve
):
    dead = await upstream(*way)
    dead.prompt("back")
    await dead.stop()
    gateway = await serve({"dead": dead, "steady": steady}, timeouts=EAGER)
    status = await gateway.status("dead")
    assert status["state"] == "down" and status["last_error"]
    assert (await gateway.get("/readyz"))[0] == 200
    client = await gateway.connect(HANDSHAKE)
    with at_once():
        await client.listen()
        assert await client.names() == ["steady__echo"]
    await quick_failure(client.get("dead__back"), "'dead'")

    await dead.start()
    await client.hears("prompts/list_changed")
    assert await client.text("dead__back") == "back"
    assert (await gateway.status("dead"))["state"] == "up"


@posix
async def test_a_program_that_is_not_installed_is_named_and_joins_once_it_is(
    upstream, steady, serve, tmp_path
):
    late, program = await upstream(transport="stdio"), tmp_path / "late-server"
    late.prompt("here")
    entry = late.entry(command=str(program))
    gateway = await serve({"late": entry, "steady": steady}, timeouts=EAGER)
    assert "late-server" in (await gateway.status("late"))["last_error"]
    client = await gateway.connect()
    await quick_failure(client.get("late__here"), "'late'", "not found")
    program.symlink_to(os.path.realpath(sys.executable))
    await gateway.reaches("late", state="up")
    assert await client.names() == ["late__here", "steady__echo"]


async def test_a_programs_last_words_are_on_status(serve):
    entry = {"command": sys.executable, "args": ["-IS", "-c", "raise SystemExit('No database')"]}
    gateway = await serve({"db": entry})
    assert (await gateway.status("db"))["last_error"] == "exited with code 1: No database"


@every_way
async def test_only_one_list_waits_for_an_upstream_that_hangs_from_the_start(
    way, upstream, steady, serve
):
    hung = await upstream(*way)
    hung.prompt("back")
    hung.hold()
    servers = {"hung": hung, "steady": steady}
    gateway = await serve(servers, wait=False, timeouts={"list_wait": 0.1, "start_wait": 0.1})
    client = await gateway.connect()
    assert await succeeds(client.names) == ["steady__echo"]

    await gateway.apply(servers, timeouts={"list_wait": 30, "start_wait": 30})
    with at_once():
        assert await succeeds(client.names) == ["steady__echo"]
    await quick_failure(client.get("hung__back"), "'hung'")
    hung.release()
    await gateway.reaches("hung", state="up")
    assert await client.names() == ["hung__back", "steady__echo"]


@every_way
async def test_an_upstream_that_hangs_later_is_found_out_and_rejoins(way, upstream, steady, serve):
    hung = await upstream(*way)
    hung.tool("work")
    servers = {"hung": hung.entry(call_timeout=0.2), "steady": steady}
    gateway = await serve(servers)
    client = await gateway.connect()
    await succeeds(lambda: client.call("hung__work"))
    await gateway.apply(servers, timeouts={**EAGER, "connect": 0.3})

    hung.hold()
    await quick_failure(client.call("hung__work"), "'hung'", "call_timeout")
    await gateway.reaches("hung", state="down")
    calls = hung.count("tools/call")
    await quick_failure(client.call("hung__work"), "'hung'")
    assert hung.count("tools/call") == calls
    assert await client.text("steady__echo") == "steady"

    hung.release()
    await gateway.reaches("hung", state="up")
    await succeeds(lambda: client.call("hung__work"))


@every_way
async def test_one_slow_call_does_not_take_its_upstream_down(way, upstream, serve):
    docs = await upstream(*way)
    docs.tool("quick")
    docs.tool("slow", forever)
    gateway = await serve({"docs": docs.entry(call_timeout=0.2)})
    client = await gateway.connect()
    await succeeds(lambda: client.call("docs__quick"))
    sessions = list(docs.open_sessions)
    await quick_failure(client.call("docs__slow"), "call_timeout")
    await until(lambda: docs.calls("tools/call")[-1].cancelled)
    assert await client.tool_text("docs__quick") == "quick"
    assert (await gateway.status("docs"))["state"] == "up"
    assert docs.open_sessions == sessions


@posix
@pytest.mark.parametrize("era", ERAS)
async def test_a_frozen_child_is_killed_and_replaced(era, upstream, serve):
    docs = await upstream(era, "stdio")
    docs.tool("work")
    gateway = await serve(
        {"docs": docs.entry(call_timeout=0.2)}, timeouts={**EAGER, "connect": 0.2}
    )
    client = await gateway.connect()
    await succeeds(lambda: client.call("docs__work"))
    frozen = docs.open_sessions[-1].process["pid"]
    os.kill(frozen, signal.SIGSTOP)
    await quick_failure(client.call("docs__work"), "call_timeout")
    await succeeds(lambda: client.call("docs__work"))
    await until(lambda: ended(frozen))


@every_way
async def test_a_flapping_upstream_disturbs_no_other_and_leaves_nothing(
    way, upstream, steady, serve
):
    flapping = await upstream(*way)
    flapping.tool("work", "{number}")
    gateway = await serve({"flapping": flapping, "steady": steady}, timeouts=EAGER)
    client = await gateway.connect()
    await client.listen()
    await client.call("flapping__work", number=-1)
    for number in range(3):
        flapping.hold("tools/call")
        caught = client.start(failure(client.call("flapping__work", number=number)))
        await flapping.receives("tools/call", 2 * number + 2)
        await flapping.stop()
        assert (await caught).code == -32603
        assert await client.text("steady__echo") == "steady"
        assert "steady__echo" in await client.names("tools")
        flapping.release()
        await flapping.start()
        assert await succeeds(lambda: client.tool_text("flapping__work", number=-1)) == "-1"
    ran = [call.arguments["number"] for call in flapping.calls("tools/call")]
    assert [number for number in ran if number >= 0] == [0, 1, 2]
    await gateway.reaches("flapping", state="up", connections=1, in_flight=0)
    await until(lambda: len(flapping.channels) == 1 and len(flapping.open_sessions) <= 1)


@pytest.mark.parametrize("era", ERAS)
async def test_an_idle_upstream_that_went_away_is_noticed_without_a_call(era, upstream, serve):
    docs = await upstream(era, capabilities={"prompts": {}}, offers_channel=False)
    gateway = await serve({"docs": docs}, timeouts={**EAGER, "health_check": 0.05})
    await docs.stop()
    await gateway.reaches("docs", state="down")
    await docs.start()
    await gateway.reaches("docs", state="up")


async def test_calls_to_an_upstream_that_is_down_do_not_hurry_its_retries(upstream, serve):
    docs = await upstream()
    docs.refuse(502)
    client = await (await serve({"docs": docs})).connect()
    await asyncio.gather(*(quick_failure(client.call("docs__work"), "502") for _ in range(50)))
    assert len(docs.http_requests) < 10


def test_retries_are_spread_and_never_further_apart_than_the_setting():
    first, late = ({backoff(attempt, 10) for _ in range(100)} for attempt in (0, 10**6))
    assert max(first) <= 0.1 < 5 <= min(late) < max(late) <= 10
