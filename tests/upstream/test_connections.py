"""Who shares a session with a handshake upstream, and what crosses to it."""

import os

import pytest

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

ROOTS = {"roots": ["file:///work"]}


@pytest.fixture
async def notes(upstream):
    return numbered(await upstream(HANDSHAKE))


def numbered(notes):
    notes.everywhere("session", lambda call: str(notes.sessions.index(call.session)))
    return notes


async def session_of(client):
    return await client.tool_text("notes__session")


@pytest.mark.parametrize(
    ("isolation", "other", "shares"),
    [
        ("caller", {}, True),
        ("caller", {"revision": STATELESS}, True),
        ("caller", {"key": BOB}, False),
        ("caller", {"headers": {"X-Token": "two"}}, False),
        ("caller", {"sample": "text"}, False),
        ("session", {}, False),
        ("shared", {"key": BOB}, True),
        ("shared", {"key": BOB, **ROOTS}, True),
        ("shared", {"headers": {"X-Token": "two"}}, False),
    ],
)
async def test_who_shares_a_session(notes, serve, isolation, other, shares):
    entry = notes.entry(isolation=isolation, forward_headers={"X-Token": "X-Token"})
    gateway = await serve({"notes": entry}, auth=TWO_CALLERS, wait=False)
    usual = {"revision": HANDSHAKE, "key": ANN, "headers": {"X-Token": "one"}}
    first, second = await gateway.connect(**usual), await gateway.connect(**usual | other)

    mine = await session_of(first)

    assert (await session_of(second) == mine) is shares
    assert await session_of(first) == mine


async def test_a_handshake_client_with_roots_gets_its_own_session(notes, serve):
    gateway = await serve({"notes": notes})
    first, second = [await gateway.connect(HANDSHAKE, **ROOTS) for _ in range(2)]

    assert await session_of(first) != await session_of(second)


async def test_an_upstream_without_session_ids_is_shared_by_all(notes, serve):
    notes.session_ids = False
    gateway = await serve({"notes": notes}, auth=TWO_CALLERS)

    for key in (ANN, BOB):
        await session_of(await gateway.connect(key=key))

    assert notes.count("initialize") == 1


async def test_listing_alone_opens_no_session_for_each_client(notes, serve):
    gateway = await serve({"notes": notes}, auth=TWO_CALLERS)

    for key in (ANN, BOB) * 5:
        client = await gateway.connect(HANDSHAKE, key=key, **ROOTS)
        await client.listen()
        assert await client.names() == await client.names("tools") == ["notes__session"]

    assert len(notes.sessions) <= 2
    await until(lambda: len(notes.open_sessions) == 1, 3)


@pytest.mark.parametrize("options", [{}, {**ROOTS, "answers": {}}])
async def test_one_person_runs_each_server_once(upstream, serve, options):
    notes = numbered(await upstream(HANDSHAKE, "stdio"))
    client = await (await serve({"notes": notes})).connect(HANDSHAKE, **options)

    await client.list()
    await session_of(client)
    await client.list("tools")

    await until(lambda: len(notes.open_sessions) == 1, 3)
    assert len(notes.sessions) <= (2 if options else 1)


async def test_the_first_call_takes_over_the_session_that_listed(notes, serve):
    gateway = await serve({"notes": notes}, auth=TWO_CALLERS)
    ann, bob = await gateway.connect(key=ANN), await gateway.connect(key=BOB)
    await ann.list()
    await bob.list()

    assert await session_of(ann) == "0"
    assert len(notes.sessions) == 1
    assert await session_of(bob) == "1"


async def test_a_list_that_belongs_to_one_session_is_not_shown_to_others(notes, serve):
    def unlock(call):
        unlocked.append(call.session)
        call.session.notify("notifications/prompts/list_changed")
        return "Unlocked"

    unlocked = []
    notes.tool("unlock", unlock)
    notes.on("prompts/list", lambda call: {"prompts": [{"name": "x"}] * (call.session in unlocked)})
    gateway = await serve({"notes": notes}, auth=TWO_CALLERS)
    ann, bob = await gateway.connect(key=ANN), await gateway.connect(key=BOB)
    await bob.list()
    await notes.watched()

    await ann.call("notes__unlock")

    assert await until(ann.names) == ["notes__x"]
    assert await bob.names() == []


async def test_a_list_depends_on_the_clients_capabilities(notes, serve):
    notes.on("prompts/list", lambda call: {"prompts": [{"name": n} for n in call.capabilities]})
    gateway = await serve({"notes": notes})

    assert await (await gateway.connect(sample="text")).names() == ["notes__sampling"]
    assert await (await gateway.connect()).names() == []


async def test_an_idle_session_is_closed(notes, serve):
    gateway = await serve({"notes": notes}, timeouts={"idle_connection": 0.2})
    client = await gateway.connect()
    first = await session_of(client)

    await until(lambda: notes.sessions[int(first)].closed)

    assert await session_of(client) != first


async def test_ending_a_client_session_closes_its_own_upstream_session(notes, serve):
    client = await (await serve({"notes": notes})).connect(HANDSHAKE, **ROOTS)
    session = notes.sessions[int(await session_of(client))]

    await client.fetch("DELETE")

    assert await until(lambda: session.closed, 3)


async def test_at_the_cap_the_longest_idle_session_goes(notes, serve):
    gateway = await serve({"notes": notes.entry(isolation="session", max_connections=2)})
    first, second, third = [await gateway.connect(HANDSHAKE) for _ in range(3)]
    kept, evicted = await session_of(first), await session_of(second)
    await session_of(first)

    await session_of(third)

    await until(lambda: notes.sessions[int(evicted)].closed)
    assert await session_of(first) == kept


async def test_at_the_cap_a_session_that_only_lists_makes_room_and_its_list_ends(notes, serve):
    gateway = await serve({"notes": notes.entry(isolation="session", max_connections=1)})
    first, second = [await gateway.connect(HANDSHAKE) for _ in range(2)]
    listing_session = await session_of(first)
    notes.hold("resources/list")
    listing = first.start(first.names("resources"))
    await notes.receives("resources/list")

    assert await session_of(second) != listing_session

    notes.release()
    assert await listing == ["memo://notes__session"]
    await until(lambda: notes.sessions[int(listing_session)].closed)


@pytest.mark.parametrize("busy", ["call", "parked call", "subscription", "open stream"])
async def test_at_the_cap_with_none_idle_the_refusal_names_isolation(notes, serve, clock, busy):
    notes.asks_once()
    gateway = await serve(
        {"notes": notes.entry(max_connections=1)}, auth=TWO_CALLERS, timeouts={"grace": 0}
    )
    ann = await gateway.connect(
        STATELESS if busy == "parked call" else HANDSHAKE, key=ANN, answers={}
    )
    session = notes.sessions[int(await session_of(ann))]
    match busy:
        case "call":
            notes.hold("prompts/get")
            ann.start(ann.get("notes__session"))
            await notes.receives("prompts/get")
        case "parked call":
            await ann.once("prompts/get", {"name": "notes__triage"})
        case "subscription":
            await ann.request("resources/subscribe", {"uri": "memo://notes__session"})
        case "open stream":
            await ann.listen()
    clock.advance(30)

    error = await failure(session_of(await gateway.connect(key=BOB)))

    assert "isolation" in error.message
    assert not session.closed


@pytest.mark.parametrize("client_era", ERAS)
@pytest.mark.parametrize("era", ERAS)
async def test_a_clients_credentials_ids_and_headers_stay_behind(upstream, serve, era, client_era):
    notes = numbered(await upstream(era))
    notes.tool("run")
    gateway = await serve({"notes": notes.entry(headers={"X-Own": "mine"})}, auth=TWO_CALLERS)
    private = {"Cookie": "private=1", "Mcp-Param-Other": "private", "X-Other": "private"}
    client = await gateway.connect(client_era, key=ANN, headers=private)

    await client.request("tools/call", {"name": "notes__run"}, id="private-id")

    [call] = notes.calls("tools/call")
    assert call.id != "private-id"
    assert call.headers.get("Mcp-Name", "run") == "run"
    assert call.headers.get("Mcp-Session-Id") == call.session.id
    for request in notes.http_requests:
        assert request.headers["X-Own"] == "mine"
        assert "Authorization" not in request.headers
        assert "private" not in str(request.headers)


async def test_one_callers_cookies_from_an_upstream_do_not_go_with_anothers_calls(notes, serve):
    gateway = await serve({"notes": notes}, auth=TWO_CALLERS)
    ann, bob = await gateway.connect(key=ANN), await gateway.connect(key=BOB)
    notes.refuse(200, RpcError(1), method="tools/call", times=1, headers={"Set-Cookie": "who=ann"})
    await failure(session_of(ann))

    await session_of(bob)

    assert "Cookie" not in notes.calls("tools/call")[-1].headers


async def test_a_child_gets_its_env_and_cwd_over_a_base(upstream, serve, monkeypatch, tmp_path):
    monkeypatch.setenv("GATEWAY_SECRET", "not for children")
    monkeypatch.setenv("DOCKER_CONTEXT", "base")
    monkeypatch.setenv("LANG", "C")
    notes = await upstream(HANDSHAKE, "stdio")

    await serve({"notes": notes.entry(env={"LANG": "C.UTF-8", "OWN": "1"}, cwd=tmp_path)})

    process = notes.sessions[0].process
    expected = {"PATH": os.environ["PATH"], "DOCKER_CONTEXT": "base", "LANG": "C.UTF-8", "OWN": "1"}
    assert expected.items() <= process["env"].items()
    assert "GATEWAY_SECRET" not in process["env"]
    assert tmp_path.samefile(process["cwd"])


@pytest.mark.parametrize("transport", ["http", "sse", "stdio"])
async def test_an_upstreams_ping_is_answered(upstream, serve, transport):
    notes = await upstream(HANDSHAKE, transport)
    await serve({"notes": notes})
    await notes.watched()

    assert await notes.sessions[-1].ask({"method": "ping"}) == {}


async def test_a_client_that_comes_while_a_server_starts_gets_that_process(upstream, serve):
    notes = numbered(await upstream(HANDSHAKE, "stdio"))
    notes.hold("server/discover")
    gateway = await serve(
        {"notes": notes}, wait=False, timeouts={"list_wait": 0.1, "probe_silence": 30}
    )
    client = await gateway.connect(HANDSHAKE, **ROOTS)

    notes.release()

    assert await session_of(client) == "0"
    assert "roots" in notes.sessions[0].capabilities
