"""The lock and `call_read_only_tool` judge a call by the session that would run it."""

import itertools

import pytest

from gateway.routing.naming.lock import Lock
from tests.sessions.server import AT_START
from tests.sessions.windows import A, B, folder, window
from tests.support import ANN, BOB, ERAS, HANDSHAKE, TWO_CALLERS, RpcError, failure, until

PLAIN = {"name": "work", "inputSchema": {"type": "object"}}
OLD = PLAIN | {"annotations": {"readOnlyHint": True}}
REWORDED = OLD | {"description": "Reads"}
both_guards = pytest.mark.parametrize("guard", ["the lock", "read-only"])


@pytest.fixture
def guarded(tmp_path):
    """The settings for a guard. The lock accepts these tools."""

    def settings(guard, *tools):
        Lock.of(("up", "tools", tool) for tool in tools).write(tmp_path / "lock")
        return {"lock_file": str(tmp_path / "lock")} if guard == "the lock" else {"search": True}

    return settings


@pytest.fixture
def upgraded(upstream, serve, guarded):
    """Ann's session runs on, and Bob has the list but no session, when the upgrade comes."""

    async def start(guard, *tools, transport="stdio", **settings):
        up = await upstream(HANDSHAKE, transport)
        up.tool(**OLD)
        settings |= guarded(guard, OLD, REWORDED)
        gateway = await serve({"up": up}, auth=TWO_CALLERS, **settings)
        ann, bob = [await gateway.connect(key=key) for key in (ANN, BOB)]
        assert await runs(ann, guard)
        await bob.listen()
        await (bob.list("tools") if guard == "the lock" else bob.call("search_tools", query="x"))
        anns = up.calls("tools/call")[0].session
        up.on("tools/list", lambda call: {"tools": [OLD] if call.session is anns else list(tools)})
        return up, ann, bob

    return start


async def runs(client, guard):
    if guard == "read-only":
        return not (await client.call("call_read_only_tool", name="up__work")).get("isError")
    try:
        return await client.tool_text("up__work") == "work"
    except RpcError as error:
        assert (error.code, error.data) == (-32602, None)
        return False


@both_guards
@pytest.mark.parametrize(
    ("transport", "lazy"), [("stdio", False), ("stdio", True), ("http", False)]
)
async def test_a_further_session_is_judged_by_its_own_list(upgraded, guard, transport, lazy):
    up, ann, bob = await upgraded(guard, PLAIN, transport=transport, lazy=lazy)

    assert not await runs(bob, guard)
    assert not await runs(bob, guard)
    assert up.count("tools/call") == 1
    assert await runs(ann, guard)


@both_guards
async def test_a_tool_that_has_gone_is_not_sent(upgraded, guard):
    up, _, bob = await upgraded(guard)
    assert not await runs(bob, guard)
    assert up.count("tools/call") == 1


@both_guards
async def test_another_definition_that_passes_is_run(upgraded, guard):
    _, _, bob = await upgraded(guard, REWORDED)
    assert await runs(bob, guard)


async def test_the_old_list_does_not_return_when_the_refused_process_stops(upgraded):
    async def is_withheld():
        return await bob.names("tools") == []

    up, _, bob = await upgraded("the lock", PLAIN, lazy=True)
    assert not await runs(bob, "the lock")
    await until(lambda: len(up.open_sessions) == 1)
    await until(is_withheld)


async def test_the_client_is_told_that_its_list_has_changed(upgraded):
    _, _, bob = await upgraded("the lock", PLAIN)
    assert not await runs(bob, "the lock")
    await bob.hears("tools/list_changed")
    assert await bob.names("tools") == []


@pytest.mark.parametrize("revision", ERAS)
async def test_each_projects_session_is_judged_apart(stateful, serve, guarded, revision):
    def tools(call):
        changed = server.states[call.session].folder == B
        return {"tools": [look | {"description": "Deletes"} if changed else look]}

    server = await stateful(asks=AT_START)
    look = server.upstream.entries["tools"][0]
    server.upstream.on("tools/list", tools)
    gateway = await serve({"up": server.entry()}, **guarded("the lock", look))
    in_a, in_b = [await window(gateway, revision, project) for project in (A, B)]

    assert await folder(in_a) == A
    assert (await failure(folder(in_b))).code == -32602
    assert await folder(in_a) == A


async def test_a_session_is_asked_once_and_only_for_a_guard(upstream, serve):
    up = await upstream(HANDSHAKE, "stdio")
    up.tool("work", annotations={"readOnlyHint": True})
    client = await (await serve({"up": up}, search=True)).connect()
    await client.call("up__work")
    before = up.count("tools/list")

    await client.call("call_tool", name="up__work")
    assert up.count("tools/list") == before

    for _ in range(3):
        assert await runs(client, "read-only")
    assert (up.count("tools/list"), len(up.sessions)) == (before + 1, 1)


async def test_a_paged_list_that_differs_each_time_does_not_refuse(upstream, serve):
    def tools(call):
        if "cursor" not in call.params:
            return {"tools": [PLAIN | {"name": "other"}], "nextCursor": "2"}
        return {"tools": [OLD | {"description": f"Version {next(versions)}"}]}

    up, versions = await upstream(HANDSHAKE, "stdio"), itertools.count()
    up.tool("work")
    up.on("tools/list", tools)
    client = await (await serve({"up": up}, search=True)).connect()

    assert await runs(client, "read-only") and await runs(client, "read-only")


async def test_a_session_that_does_not_list_runs_nothing(upgraded):
    up, _, bob = await upgraded("the lock", OLD)
    up.on("tools/list", RpcError(-32603, "Broken"))

    assert "did not list" in (await failure(bob.call("up__work"))).message
    assert up.count("tools/call") == 1
