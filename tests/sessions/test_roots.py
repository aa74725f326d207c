"""Each client works in its own project, and only where the operator lets it name one."""

import asyncio
import json

import pytest

from tests.sessions.server import AT_START, IN_CALL, ONLY_AT_START, OPERATORS
from tests.sessions.windows import A, B, begin, call, count, folder, get, report, window
from tests.support import (
    ANN,
    BOB,
    ERAS,
    HANDSHAKE,
    STATELESS,
    TWO_CALLERS,
    RpcError,
    form,
    roots,
    until,
)

both_habits = pytest.mark.parametrize("asks", [AT_START, IN_CALL])
both_eras = pytest.mark.parametrize("revision", ERAS)


@both_habits
@both_eras
@pytest.mark.parametrize("transport", ["stdio", "sse", "http"])
async def test_two_windows_each_keep_their_project(stateful, serve, asks, revision, transport):
    gateway = await serve({"up": (await stateful(transport, asks=asks)).entry()})
    a, b = await window(gateway, revision, A), await window(gateway, revision, B)

    reports = [await call(client, "count") for client in (a, b, a, b)]

    assert [(each["folder"], each["count"]) for each in reports] == [(A, 1), (B, 1), (A, 2), (B, 2)]


@pytest.mark.parametrize("asks", [AT_START, ONLY_AT_START, IN_CALL])
@pytest.mark.parametrize(
    ("revision", "stream"), [(HANDSHAKE, True), (HANDSHAKE, False), (STATELESS, False)]
)
async def test_a_window_that_lists_first_gets_its_project(stateful, serve, asks, revision, stream):
    gateway = await serve({"up": (await stateful(asks=asks)).entry()})

    for project in (A, B):
        client = await window(gateway, revision, project, stream=stream)
        await client.list("tools")
        assert await folder(client) == project


@both_habits
async def test_first_calls_that_come_together_each_get_their_project(stateful, serve, asks):
    gateway = await serve({"up": (await stateful(asks=asks)).entry()})
    projects = [A, B, A, B]
    clients = [await window(gateway, STATELESS, project) for project in projects]

    assert await asyncio.gather(*map(folder, clients)) == projects


async def test_a_get_before_the_first_tool_does_not_hide_that_a_server_asks(stateful, serve, clock):
    gateway = await serve({"up": (await stateful(asks=IN_CALL)).entry()})
    a, b = await window(gateway, STATELESS, A), await window(gateway, STATELESS, B)
    await get(a)
    clock.advance(5)

    assert await asyncio.gather(folder(a), folder(b)) == [A, B]


@both_habits
@both_eras
async def test_a_window_without_a_folder_does_not_inherit_one(stateful, serve, asks, revision):
    gateway = await serve({"up": (await stateful(asks=asks)).entry()})
    first = await window(gateway, revision, A)
    assert await folder(first) == A
    await first.close()

    assert await folder(await window(gateway, revision, roots=[])) == OPERATORS


@both_eras
async def test_with_a_key_only_the_operators_folder_is_served(stateful, serve, revision):
    server = await stateful(asks=AT_START)
    gateway = await serve({"up": server.entry()}, auth=TWO_CALLERS)
    member = await window(gateway, revision, A, key=BOB)

    assert await folder(member) == OPERATORS
    assert member.questions == []
    assert not any("roots" in (each.capabilities or {}) for each in server.upstream.sessions)


@both_eras
async def test_the_operator_may_let_callers_name_their_roots(stateful, serve, revision):
    server = await stateful(asks=AT_START)
    gateway = await serve({"up": server.entry(roots="client")}, auth=TWO_CALLERS)

    assert await folder(await window(gateway, revision, A, key=ANN)) == A
    assert await folder(await window(gateway, revision, B, key=BOB)) == B


@both_eras
async def test_the_stdio_front_passes_roots_on(stateful, launch, revision):
    server = await stateful(asks=AT_START)

    assert await folder(await launch({"up": server.entry()}, revision, roots=[A])) == A


@both_eras
@pytest.mark.parametrize("upstream_revision", ERAS)
async def test_roots_none_declares_none(upstream, serve, revision, upstream_revision):
    up = await upstream(upstream_revision)
    up.tool("declared", lambda call: " ".join(call.capabilities))
    gateway = await serve({"up": up.entry(roots="none")})
    client = await window(gateway, revision, A, name="a")

    assert await client.tool_text("up__declared") == "elicitation"


@both_eras
@pytest.mark.parametrize("upstream_revision", ERAS)
@pytest.mark.parametrize("project", [A, None])
async def test_a_list_of_paths_is_given_in_place_of_the_clients_roots(
    upstream, serve, tmp_path, revision, upstream_revision, project
):
    async def where(call):
        given = (await call.ask(where=roots()))["where"]["roots"]
        return " ".join(each["uri"] for each in given)

    up, paths = await upstream(upstream_revision), [tmp_path / "my notes", tmp_path / "code"]
    for path in paths:
        path.mkdir()
    up.tool("where", where)
    gateway = await serve({"up": up.entry(roots=list(map(str, paths)))})
    client = await window(gateway, revision, project)

    assert (await client.tool_text("up__where")).split() == [path.as_uri() for path in paths]
    assert client.questions == []


async def test_a_sole_owner_changes_its_roots_and_keeps_its_state(stateful, serve):
    gateway = await serve({"up": (await stateful(asks=AT_START)).entry()})
    owner = await window(gateway, HANDSHAKE, A)
    assert await count(owner) == 1

    owner.roots = [B]
    await owner.notify("notifications/roots/list_changed")

    async def moved():
        return await folder(owner) == B

    await until(moved)
    assert await count(owner) == 2
    await owner.close()
    assert await folder(await window(gateway, HANDSHAKE, A)) == A


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(("asks", "moves"), [(AT_START, True), (ONLY_AT_START, False)])
async def test_the_first_call_after_a_change_of_roots_has_them(
    stateful, serve, stream, asks, moves
):
    server = await stateful(asks=asks)
    owner = await window(await serve({"up": server.entry()}), HANDSHAKE, A, stream=stream)
    assert await count(owner) == 1

    for number, project in enumerate((B, A, B), start=2):
        owner.roots = [project]
        await owner.notify("notifications/roots/list_changed")

        after = await call(owner, "count")
        assert (after["folder"], after["count"]) == (project if moves else A, number)


async def test_a_stateless_client_is_asked_before_each_get_call_and_read(stateful, serve):
    gateway = await serve({"up": (await stateful(asks=AT_START)).entry()})
    client = await window(gateway, STATELESS, A)
    await folder(client)
    uses = {client.get: "up__look", client.call: "up__look", client.read: "memo://up__look"}

    for use, name in uses.items():
        for project in (B, A):
            client.roots = [project]
            assert report(await use(name))["folder"] == project


async def test_that_a_server_asks_is_remembered_across_restarts(stateful, serve):
    server = await stateful(asks=IN_CALL)
    gateway = await serve({"up": server.entry()})
    await folder(await window(gateway, STATELESS, A))
    await gateway.close()

    client = await window(await serve({"up": server.entry()}), STATELESS, B)
    result = await client.once("tools/call", {"name": "up__look"})

    assert [each["method"] for each in result["inputRequests"].values()] == ["roots/list"]
    assert server.upstream.count("tools/call") == 1


async def test_a_server_that_never_asks_costs_no_round_trip_and_is_not_split(stateful, serve):
    gateway = await serve({"up": (await stateful()).entry()})
    a, b = await window(gateway, STATELESS, A), await window(gateway, STATELESS, B)

    assert [await count(client) for client in (a, b, a)] == [1, 2, 3]
    assert a.questions == b.questions == []
    await gateway.reaches("up", connections=1)


async def test_calls_take_turns_only_until_a_server_has_shown_that_it_does_not_ask(
    stateful, serve, clock
):
    server = await stateful()
    gateway = await serve({"up": server.entry()})
    a, b = await window(gateway, STATELESS, A), await window(gateway, STATELESS, B)
    await count(a)
    clock.advance(2)

    slow = await begin(server, a, "look", "slow")

    assert await count(b) == 2
    assert not slow.done()


async def test_a_roots_request_on_a_calls_own_stream_binds_nothing(upstream, serve):
    async def where(call):
        return (await call.ask(where=roots()))["where"]["roots"][0]["uri"]

    up = await upstream(HANDSHAKE, "http")
    up.tool("where", where)
    up.tool("plain")
    gateway = await serve({"up": up})
    a, b = await window(gateway, STATELESS, A), await window(gateway, STATELESS, B)

    assert [await client.tool_text("up__where") for client in (a, b, a)] == [A, B, A]
    await b.call("up__plain")

    assert len({each.session for each in up.calls("tools/call")}) == 1
    assert len(b.questions) == 1


@both_eras
async def test_the_first_call_waits_until_the_roots_have_taken_effect(stateful, serve, revision):
    # Without a process in between, the server's timer and the gateway's keep their order.
    server = await stateful("sse", asks=AT_START)
    server.roots_delay = 0.02
    gateway = await serve({"up": server.entry()})

    for project in (A, B):
        assert await folder(await window(gateway, revision, project)) == project


@both_eras
async def test_the_first_call_waits_for_the_roots_of_a_server_that_is_slow_to_start(
    stateful, serve, clock, revision
):
    server = await stateful("sse", asks=AT_START)
    server.before_asking = lambda: asyncio.sleep(0.02)
    gateway = await serve({"up": server.entry()})
    up, greeted = server.upstream, server.upstream.count("initialize")
    up.hold("initialize")
    client = await window(gateway, revision, A, stream=False)
    looking = client.start(folder(client))
    await up.receives("initialize", greeted + 1)
    clock.advance(2)
    up.release()

    assert await looking == A


async def test_a_call_that_waits_for_a_person_never_gets_another_windows_roots(stateful, serve):
    async def where(call):
        if call.arguments.get("confirm"):
            await call.session.ask(form("Sure?"))
        given = await call.session.ask(roots())
        return json.dumps({"folder": given["roots"][0]["uri"]})

    async def decide(question):
        await decided.wait()
        return usual(question)

    server = await stateful()
    server.upstream.tool("where", where)
    gateway = await serve({"up": server.entry()})
    a, b = [await window(gateway, STATELESS, project, name="x") for project in (A, B)]
    decided, usual, b.answer = asyncio.Event(), b.answer, decide
    waiting = b.start(call(b, "where", confirm=True))
    await until(lambda: b.questions)
    other = a.start(call(a, "where"))
    await asyncio.wait([other], timeout=0.3)
    decided.set()

    outcomes = await asyncio.gather(other, waiting, return_exceptions=True)
    for client, project, outcome in zip((a, b), (A, B), outcomes, strict=True):
        retried = await call(client, "where") if isinstance(outcome, RpcError) else outcome
        assert retried["folder"] == project


async def test_a_server_that_asks_just_after_its_start_is_waited_for_next_time(stateful, serve):
    """server-everything asks after 0.35 s, when a quick first call is over."""

    async def pause():
        await called.wait()
        await asyncio.sleep(0.15)

    server = await stateful("sse", asks=AT_START)
    called, server.before_asking = asyncio.Event(), pause
    gateway = await serve({"up": server.entry()})
    a = await window(gateway, HANDSHAKE, A)
    await folder(a)
    called.set()
    await until(lambda: a.questions)

    assert await folder(await window(gateway, STATELESS, B)) == B


async def test_a_stateless_list_or_completion_uses_the_latest_session(stateful, serve):
    def own_folder(call):
        return server.states[call.session].folder

    server = await stateful(asks=AT_START)
    up = server.upstream
    up.on("resources/list", lambda c: {"resources": [{"uri": "memo://x", "name": own_folder(c)}]})
    up.on("completion/complete", lambda c: {"completion": {"values": [own_folder(c)]}})
    gateway = await serve({"up": server.entry()})
    client = await window(gateway, STATELESS, A)
    complete = {
        "ref": {"type": "ref/prompt", "name": "up__look"},
        "argument": {"name": "path", "value": ""},
    }

    for project in (A, B, A):
        client.roots = [project]
        await folder(client)
        assert (await client.once("resources/list"))["resources"][0]["name"] == project
        completed = await client.once("completion/complete", complete)
        assert completed["completion"]["values"] == [project]


async def test_a_subscription_covers_all_of_the_callers_sessions(stateful, serve):
    server = await stateful(asks=AT_START)
    gateway = await serve({"up": server.entry()})
    a, b = await window(gateway, STATELESS, A), await window(gateway, STATELESS, B)
    earlier = server.session(await call(a, "look"))
    await a.listen("memo://up__look")
    later = server.session(await call(b, "look"))
    assert later is not earlier

    for session in (earlier, later):
        await until(lambda session=session: session.subscriptions)
        session.notify("notifications/resources/updated", {"uri": "memo://look"})
        assert (await a.hears("resources/updated"))["uri"] == "memo://up__look"
