"""A session that has run a tool is kept, and its owner is told when it is lost all the same."""

import asyncio
import contextlib

import pytest

from gateway import memory
from tests.sessions.server import AT_START
from tests.sessions.windows import (
    LOST,
    OFTEN,
    SAYS_LOST,
    A,
    B,
    begin,
    call,
    count,
    get,
    keys,
    window,
)
from tests.support import (
    ANN,
    BOB,
    ERAS,
    HANDSHAKE,
    STATELESS,
    TWO_CALLERS,
    RpcError,
    failure,
    until,
)

both_eras = pytest.mark.parametrize("revision", ERAS)


async def admitted(clients):
    """Those whose first count is served. The others must be told what to change."""
    served = []
    for client in clients:
        try:
            assert await count(client) == 1
            served.append(client)
        except RpcError as refusal:
            assert "isolation" in refusal.message
    return served


async def crash(gateway, server, report):
    before = await gateway.metric(LOST, upstream="up")
    server.session(report).close()

    async def counted():
        return await gateway.metric(LOST, upstream="up") == before + 1

    await until(counted)


@pytest.mark.parametrize(("transport", "callers"), [("http", 100), ("stdio", 66)])
async def test_every_caller_counts_to_two(stateful, serve, monkeypatch, transport, callers):
    monkeypatch.setattr(memory, "available", lambda: 2**40)
    auth, callers = keys(callers)
    gateway = await serve({"up": (await stateful(transport)).entry()}, auth=auth)
    clients = [await window(gateway, STATELESS, key=key) for key in callers]

    for expected in (1, 2):
        assert {await count(client) for client in clients} == {expected}
    assert await gateway.metric(LOST) == 0


async def test_past_the_cap_a_newcomer_is_refused_and_nobody_is_reset(stateful, serve):
    auth, callers = keys(10)
    gateway = await serve({"up": (await stateful("http")).entry(max_connections=6)}, auth=auth)

    served = await admitted([await window(gateway, STATELESS, key=key) for key in callers])

    assert [await count(client) for client in served] == [2] * 6
    assert await gateway.metric(LOST) == 0


async def test_the_default_cap_follows_the_memory_that_is_left(stateful, serve, monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 2**20)
    auth, callers = keys(20)
    gateway = await serve({"up": (await stateful()).entry()}, auth=auth)

    served = await admitted([await window(gateway, STATELESS, key=key) for key in callers])

    assert 0 < len(served) < 20
    assert {await count(client) for client in served} == {2}


async def test_open_streams_lock_nobody_out(stateful, serve):
    auth, callers = keys(100)
    gateway = await serve({"up": (await stateful("http")).entry(max_connections=64)}, auth=auth)

    for key in callers:
        await get(await window(gateway, HANDSHAKE, key=key))

    assert (await gateway.status("up"))["connections"] <= 64
    assert await gateway.metric(LOST) == 0


@pytest.mark.parametrize("stream", [True, False])
async def test_one_caller_with_many_sessions_costs_the_others_nothing(stateful, serve, stream):
    auth, (earlier, greedy, later) = keys(3)
    entry = (await stateful("http")).entry(max_connections=16, isolation="session")
    gateway = await serve({"up": entry}, auth=auth)
    bystander = await window(gateway, STATELESS, key=earlier)
    assert await count(bystander) == 1

    await admitted([await window(gateway, HANDSHAKE, key=greedy, stream=stream) for _ in range(20)])

    assert await count(await window(gateway, STATELESS, key=later)) == 1
    assert await count(bystander) == 2


async def test_past_the_cap_the_callers_own_longest_idle_session_goes(stateful, serve):
    gateway = await serve({"up": (await stateful()).entry(max_connections=2)})
    one, idle, new = [await window(gateway, HANDSHAKE, A, stream=False) for _ in range(3)]
    assert [await count(client) for client in (one, idle, one, new, one)] == [1, 1, 2, 1, 3]
    assert await gateway.metric(LOST, upstream="up") == 1

    back = await call(idle, "count")

    assert (back["count"], back["restarted"]) == (1, True)


async def test_a_server_busy_with_a_cancelled_tool_is_not_taken_for_hung(stateful, serve, clock):
    busy, hung = await stateful(single_threaded=True), await stateful(single_threaded=True)
    servers = {"up": busy.entry(), "hung": hung.entry(call_timeout=10)}
    timeouts = {"list_wait": 0.2, "connect": 0.5, "handshake_list_reuse": 1}
    client = await window(await serve(servers, timeouts=timeouts), HANDSHAKE)
    first = await call(client, "count")
    for name, server in {"up": busy, "hung": hung}.items():
        running = client.start(call(client, "look", server=name, id=name, after="done"))
        await server.reaches("done")
        await client.cancel(name, running)
    clock.advance(11)

    # The other server differs only in that its tool is overdue, so its end shows that time is up.
    async def hung_is_replaced():
        with contextlib.suppress(RpcError):
            await client.list("tools")
        return hung.upstream.calls("tools/call")[0].session.closed

    await until(hung_is_replaced)
    await asyncio.wait([client.start(until(lambda: busy.session(first).closed))], timeout=0.5)

    assert not busy.session(first).closed
    busy.open("done")
    assert await count(client) == 2


async def test_after_two_idle_minutes_only_disposable_sessions_go(stateful, serve, clock):
    server, (auth, callers) = await stateful(), keys(4)
    gateway = await serve({"up": server.entry()}, auth=auth, timeouts=OFTEN)
    working, subscribed, streaming = [await window(gateway, HANDSHAKE, key=k) for k in callers[:3]]
    passing = await window(gateway, STATELESS, key=callers[3])
    await subscribed.request("resources/subscribe", {"uri": "memo://up__look"})
    kept = [server.session(each) for each in (await call(working, "count"), await get(subscribed))]
    disposable = [server.session(await get(client)) for client in (streaming, passing)]

    clock.advance(125)

    await until(lambda: any(session.closed for session in disposable))
    # One of them may stay to supply lists.
    assert (await gateway.status("up"))["connections"] <= 3
    assert not any(session.closed for session in kept)
    assert await count(working) == 2
    assert not (await get(streaming))["restarted"]
    assert await gateway.metric(LOST) == 0


async def test_one_open_window_does_not_keep_every_former_project_for_ever(stateful, serve, clock):
    server = await stateful(asks=AT_START)
    gateway = await serve({"up": server.entry()}, timeouts=OFTEN)
    closed, staying = await window(gateway, STATELESS, A), await window(gateway, STATELESS, B)
    former, current = [server.session(await call(each, "count")) for each in (closed, staying)]
    await staying.listen()

    clock.advance(25 * 3600)

    await until(lambda: former.closed)
    assert not current.closed
    assert await count(staying) == 2


@pytest.mark.parametrize(("settings", "left"), [({}, 1), ({"lazy": True}, 0)], ids=str)
async def test_the_last_session_stays_for_lists_unless_lazy(stateful, serve, clock, settings, left):
    server = await stateful()
    gateway = await serve({"up": server.entry(**settings)}, auth=TWO_CALLERS, timeouts=OFTEN)
    for key in (ANN, BOB):
        client = await window(gateway, HANDSHAKE, key=key)
        await get(client)
    started = len(server.upstream.sessions)

    clock.advance(125)

    await gateway.reaches("up", connections=left)
    assert len(server.upstream.sessions) == started
    if left:
        server.upstream.prompt("new")
        server.upstream.changed("prompts")
        await client.hears("prompts/list_changed")
        assert "up__new" in await client.names()


@both_eras
async def test_after_a_crash_the_owner_alone_is_told_once(stateful, serve, caplog, revision):
    server = await stateful()
    gateway = await serve({"up": server.entry()}, auth=TWO_CALLERS)
    ann, bob = await window(gateway, revision, key=ANN), await window(gateway, revision, key=BOB)
    await count(bob)

    await crash(gateway, server, await call(ann, "count"))

    reports = [await call(client, "count") for client in (bob, ann, ann)]
    told = [(each["count"], each["restarted"]) for each in reports]
    assert told == [(2, False), (1, True), (2, False)]
    assert SAYS_LOST.search(caplog.text)


@pytest.mark.parametrize(
    ("revision", "isolation", "second"), [(HANDSHAKE, "caller", ANN), (STATELESS, "shared", BOB)]
)
@pytest.mark.parametrize("cause", ["a crash", "two crashes", "a reload"])
async def test_each_client_of_a_lost_session_is_told_once(
    stateful, serve, revision, isolation, second, cause
):
    server = await stateful()
    gateway = await serve({"up": server.entry(isolation=isolation)}, auth=TWO_CALLERS)
    one, other = [await window(gateway, revision, key=key) for key in (ANN, second)]
    assert await count(other) == 1

    last = await call(one, "count")
    if cause == "a reload":
        entry = server.entry(isolation=isolation, env={"NEW": "1"})
        await gateway.apply({"up": entry}, auth=TWO_CALLERS)
    else:
        await crash(gateway, server, last)
    if cause == "two crashes":
        await crash(gateway, server, await call(one, "count"))

    newcomer = await window(gateway, HANDSHAKE, key=ANN)
    reports = [await call(client, "count") for client in (one, newcomer, other, one, other)]
    assert [each["restarted"] for each in reports] == [True, False, True, False, False]


async def test_a_notice_waits_for_its_client_while_sessions_come_and_go(stateful, serve, clock):
    server = await stateful()
    gateway = await serve({"up": server.entry(lazy=True)}, timeouts=OFTEN)
    one, other = [await window(gateway, HANDSHAKE) for _ in range(2)]
    await count(other)
    await crash(gateway, server, await call(one, "count"))
    assert (await get(one))["restarted"]

    clock.advance(125)
    await gateway.reaches("up", connections=0)

    told = [(await get(client))["restarted"] for client in (one, other, other)]
    assert told == [False, True, False]


async def test_a_call_that_fails_after_a_loss_says_so(stateful, serve):
    server = await stateful()
    gateway = await serve({"up": server.entry()})
    client = await window(gateway, STATELESS)
    await crash(gateway, server, await call(client, "count"))

    error = await failure(client.call("up__fail"))

    assert "No page is open" in error.message
    assert SAYS_LOST.search(error.message)


async def test_a_cancelled_call_does_not_use_up_the_notice(stateful, serve):
    server = await stateful()
    gateway = await serve({"up": server.entry()})
    client = await window(gateway, HANDSHAKE)
    await crash(gateway, server, await call(client, "count"))

    await client.cancel("slow", await begin(server, client, "look", "slow"))

    assert (await call(client, "count"))["restarted"]


@pytest.mark.parametrize("cause", ["the idle limit", "the server forgot it", "a reload"])
async def test_other_losses_are_told_too(stateful, serve, clock, cause):
    server = await stateful("http")
    gateway = await serve({"up": server.entry()}, timeouts=OFTEN)
    client = await window(gateway, STATELESS)
    session = server.session(await call(client, "count"))

    if cause == "the idle limit":
        clock.advance(31 * 60)
    elif cause == "a reload":
        await gateway.apply({"up": server.entry(headers={"X-New": "1"})}, timeouts=OFTEN)
    else:
        session.close()
    await until(lambda: session.closed)

    after = await call(client, "count")
    assert (after["count"], after["restarted"]) == (1, True)
    assert await gateway.metric(LOST, upstream="up") == 1
