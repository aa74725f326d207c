"""Who shares a session, who inherits one, and how many processes that takes."""

import pytest

from tests.cli.test_restart import restart
from tests.sessions.server import AT_START, IN_CALL
from tests.sessions.windows import LOST, A, B, call, count, folder, window
from tests.support import ANN, BOB, HANDSHAKE, STATELESS, TWO_CALLERS, failure, until

FORMS = {"form": {}, "url": {}}
APPLICATIONS = [
    (STATELESS, {"roots": {"listChanged": True}, "elicitation": FORMS}),
    ("2025-06-18", {"elicitation": {}}),
    (HANDSHAKE, {"roots": {"listChanged": True}}),
    (HANDSHAKE, {"roots": {}}),
    (STATELESS, {"sampling": {}, "elicitation": FORMS}),
]
"""Like Claude Code, Codex, Gemini CLI, opencode and Copilot CLI."""


@pytest.mark.parametrize(("revision", "counts"), [(HANDSHAKE, [1, 1, 2]), (STATELESS, [1, 2, 3])])
async def test_windows_of_one_project_share_only_if_nothing_tells_them_apart(
    stateful, serve, revision, counts
):
    gateway = await serve({"up": (await stateful(asks=AT_START)).entry()})
    one, other = await window(gateway, revision, A), await window(gateway, revision, A)

    assert [await count(client) for client in (one, other, one)] == counts


async def test_restarting_a_client_starts_no_process(stateful, serve):
    servers = {"a": await stateful(asks=AT_START), "b": await stateful(asks=IN_CALL)}
    servers["c"] = await stateful()
    gateway = await serve({name: server.entry() for name, server in servers.items()})

    async def run_client():
        client = await window(gateway, HANDSHAKE, A)
        await client.list("tools")
        reports = [await call(client, "look", server=name) for name in servers]
        await client.close()
        return [(each["session"], each["folder"]) for each in reports]

    first = await run_client()
    started = [len(server.upstream.sessions) for server in servers.values()]
    for _ in range(20):
        assert await run_client() == first

    assert [len(server.upstream.sessions) for server in servers.values()] == started
    for name in servers:
        await gateway.reaches(name, connections=1)


@pytest.mark.parametrize(
    ("asks", "settings", "next_client", "inherits"),
    [
        (AT_START, {}, {}, True),
        (None, {}, {"project": B}, True),
        (AT_START, {}, {"project": B}, False),
        (IN_CALL, {}, {"project": B}, False),
        (AT_START, {}, {"key": BOB}, False),
        (AT_START, {}, {"sample": "text"}, False),
        (AT_START, {"isolation": "session"}, {}, False),
    ],
)
async def test_who_inherits_the_session_of_a_client_that_left(
    stateful, serve, asks, settings, next_client, inherits
):
    server = await stateful(asks=asks)
    gateway = await serve({"up": server.entry(roots="client", **settings)}, auth=TWO_CALLERS)
    usual = {"project": A, "key": ANN}
    first = await window(gateway, HANDSHAKE, **usual)
    await count(first)
    await first.close()

    second = await window(gateway, HANDSHAKE, **usual | next_client)

    assert await count(second) == (2 if inherits else 1)


@pytest.mark.parametrize(
    ("stream", "quiet", "has_left"), [(False, 100, False), (False, 125, True), (True, 600, False)]
)
async def test_a_client_without_a_stream_has_left_after_two_quiet_minutes(
    stateful, serve, clock, stream, quiet, has_left
):
    gateway = await serve({"up": (await stateful()).entry()})
    first = await window(gateway, HANDSHAKE, A, stream=stream)
    await count(first)
    clock.advance(quiet)

    assert await count(await window(gateway, HANDSHAKE, A)) == (2 if has_left else 1)

    back = await call(first, "count")
    assert (back["count"], back["restarted"]) == ((1, True) if has_left else (2, False))
    assert await gateway.metric(LOST, upstream="up") == has_left


async def test_further_applications_add_a_process_only_where_they_use_a_server(stateful, serve):
    servers = {"up": await stateful(), "b": await stateful(asks=AT_START), "c": await stateful()}
    gateway = await serve({name: server.entry() for name, server in servers.items()})
    clients = [
        await window(gateway, revision, A, capabilities=declared)
        for revision, declared in APPLICATIONS
    ]

    async def processes_are(*expected):
        await until(lambda: expected == tuple(len(each.open_sessions) for each in upstreams))

    upstreams = [server.upstream for server in servers.values()]
    for client in clients:
        assert len(await client.names("tools")) == 12
    await processes_are(1, 1, 1)

    for client in clients[:2]:
        await count(client)
    for client in clients:
        assert len(await client.names("tools")) == 12
    await processes_are(2, 1, 1)


async def test_a_program_that_runs_once_gives_up_a_disposable_process(stateful, serve):
    server = await stateful(runs_once=True)
    gateway = await serve({"up": server.entry()}, auth=TWO_CALLERS)
    await (await window(gateway, HANDSHAKE, key=ANN)).get("up__look")

    assert await count(await window(gateway, HANDSHAKE, key=BOB, name="bob")) == 1
    assert (await gateway.status("up"))["state"] == "up"
    assert await gateway.metric(LOST) == 0


async def test_a_program_that_runs_once_passes_between_a_callers_windows(stateful, serve):
    server = await stateful(runs_once=True, asks=AT_START)
    gateway = await serve({"up": server.entry()})
    a, b = await window(gateway, HANDSHAKE, A), await window(gateway, HANDSHAKE, B)
    assert [await folder(a), await folder(b)] == [A, B]
    tried = server.failed_starts

    back = await call(a, "look")

    assert (back["folder"], back["restarted"]) == (A, True)
    assert server.failed_starts == tried > 0


async def test_a_program_that_runs_once_is_not_taken_from_another_caller(stateful, serve):
    gateway = await serve({"up": (await stateful(runs_once=True)).entry()}, auth=TWO_CALLERS)
    ann, bob = await window(gateway, STATELESS, key=ANN), await window(gateway, STATELESS, key=BOB)
    assert await count(ann) == 1

    assert (await failure(count(bob))).code == -32603

    assert (await gateway.status("up"))["state"] == "up"
    assert await count(ann) == 2


@pytest.mark.parametrize("cure", ["a minute", "a restart"])
async def test_a_program_that_was_broken_for_a_moment_runs_twice_again(
    stateful, serve, clock, cure
):
    server = await stateful(runs_once=True)
    gateway = await serve({"up": server.entry()})
    a, b = await window(gateway, HANDSHAKE, A), await window(gateway, HANDSHAKE, B)
    await count(a)
    await count(b)
    server.runs_once = False

    if cure == "a minute":
        clock.advance(61)
    else:
        await restart(gateway)

    assert (await call(a, "look"))["session"] != (await call(b, "look"))["session"]
