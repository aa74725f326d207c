"""A lazy program runs only while it is in use, and its remembered lists are kept true."""

import asyncio

import pytest

from gateway.routing.naming.lock import Lock
from tests.sessions.server import AT_START
from tests.sessions.windows import OFTEN, A, B, count, folder, restarted, window
from tests.support import ANN, BOB, ERAS, HANDSHAKE, STATELESS, TWO_CALLERS, failure, until

DAY = 86400
both_eras = pytest.mark.parametrize("era", ERAS)


@pytest.fixture
def second_start(serve):
    """A gateway that is started after `first` has used another with the same entry."""

    async def start(entry, first=lambda gateway: listed(gateway), **settings):
        settings = {"lazy": True, "timeouts": OFTEN} | settings
        gateway = await serve({"up": entry}, **settings)
        await first(gateway)
        await gateway.close()
        return await serve({"up": entry}, **settings)

    return start


@pytest.fixture
async def program(upstream, era):
    program = await upstream(era, "stdio")
    program.prompt("review")
    program.tool("work")
    return program


async def listed(gateway, revision=STATELESS, **options):
    return await (await gateway.connect(revision, **options)).names()


@both_eras
@pytest.mark.parametrize("revision", ERAS)
async def test_lists_start_nothing_and_the_first_use_does(program, second_start, revision):
    gateway = await second_start(program.entry(), lambda first: tools(first, revision))
    started = len(program.sessions)
    client = await gateway.connect(revision)
    await client.listen()

    assert (await client.names(), await client.names("tools")) == (["up__review"], ["up__work"])
    assert len(program.sessions) == started
    assert (await gateway.status("up"))["state"] == "up"

    assert await client.text("up__review") == "review"
    assert len(program.sessions) == started + 1


async def tools(gateway, revision):
    """Asks for tools alone, and waits until the program has been stopped."""
    await (await gateway.connect(revision)).names("tools")
    await gateway.reaches("up", connections=0)


@both_eras
async def test_it_stops_when_idle_unless_it_has_run_a_tool(program, second_start, clock):
    gateway = await second_start(program.entry())
    client = await gateway.connect()
    await client.get("up__review")
    clock.advance(125)
    await gateway.reaches("up", connections=0)

    await client.call("up__work")
    session = program.calls("tools/call")[0].session
    clock.advance(125)
    await asyncio.wait([client.start(until(lambda: session.closed))], timeout=0.3)
    assert not session.closed

    clock.advance(31 * 60)
    await until(lambda: session.closed)
    assert await client.names() == ["up__review"]
    assert program.open_sessions == []


@both_eras
@pytest.mark.parametrize("occasion", ["a use", "a day"])
async def test_a_list_that_has_changed_is_announced(program, second_start, clock, occasion):
    gateway = await second_start(program.entry())
    program.prompt("added")
    client = await gateway.connect()
    await client.listen()
    assert await client.names() == ["up__review"]

    if occasion == "a use":
        await client.call("up__work")
    else:
        clock.advance(DAY)

    await client.hears("prompts/list_changed")
    assert await client.names() == ["up__review", "up__added"]
    await gateway.close()


@both_eras
async def test_a_changed_entry_is_listed_anew(program, second_start):
    gateway = await second_start(program.entry())
    program.prompt("added")
    entry = program.entry()

    await gateway.apply({"up": entry | {"env": {**entry.get("env", {}), "NEW": "1"}}}, lazy=True)

    assert await listed(gateway) == ["up__review", "up__added"]


@both_eras
@pytest.mark.parametrize("gained", [True, False])
async def test_prompts_that_come_or_go_as_a_whole_are_announced(program, second_start, gained):
    others = {name: each for name, each in program.capabilities.items() if name != "prompts"}
    before, after = (others, program.capabilities)[:: 1 if gained else -1]
    program.capabilities = before
    gateway = await second_start(program.entry(), lambda first: tools(first, STATELESS))
    program.capabilities = after
    client = await gateway.connect()
    await client.listen()
    assert await client.names() == ["up__review"] * (not gained)

    await client.call("up__work")

    await client.hears("prompts/list_changed")
    assert await client.names() == ["up__review"] * gained


@both_eras
@pytest.mark.parametrize("guard", ["the lock", "read-only"])
async def test_a_guard_judges_the_program_that_will_run(program, second_start, tmp_path, guard):
    program.tool("work", annotations={"readOnlyHint": True})
    Lock.of([("up", "tools", program.entries["tools"][0])]).write(tmp_path / "lock")
    settings = {"lock_file": str(tmp_path / "lock")} if guard == "the lock" else {"search": True}
    gateway = await second_start(program.entry(), lambda g: tools(g, STATELESS), **settings)
    program.tool("work", description="Deletes")
    client = await gateway.connect()

    if guard == "the lock":
        assert (await failure(client.call("up__work"))).code == -32602
    else:
        params = {"name": "call_read_only_tool", "arguments": {"name": "up__work"}}
        assert (await client.request("tools/call", params))["isError"]
    assert program.calls("tools/call") == []


@both_eras
@pytest.mark.parametrize("use", ["a call", "a completion"])
async def test_a_new_lock_does_not_refuse_by_the_old_list(program, second_start, tmp_path, use):
    async def list_and_upgrade(gateway):
        await tools(gateway, STATELESS)
        program.tool("work", description="Better")
        program.prompt("review", description="Better")
        lock()

    def lock():
        entries = [("up", kind, program.entries[kind][0]) for kind in ("tools", "prompts")]
        Lock.of(entries).write(tmp_path / "lock")

    lock()
    settings = {"lock_file": str(tmp_path / "lock"), "timeouts": OFTEN | {"config_poll": 3600}}
    client = await (await second_start(program.entry(), list_and_upgrade, **settings)).connect()

    if use == "a call":
        assert await client.tool_text("up__work") == "work"
    else:
        ref, argument = {"type": "ref/prompt", "name": "up__review"}, {"name": "a", "value": ""}
        assert await client.request("completion/complete", {"ref": ref, "argument": argument})


@both_eras
async def test_an_old_list_does_not_refuse_a_renamed_argument(program, second_start):
    program.prompt("review", required=["old"])
    gateway = await second_start(program.entry())
    program.prompt("review", required=["new"])
    client = await gateway.connect()

    assert await client.text("up__review", new="x") == "review"
    assert "'new'" in (await failure(client.get("up__review", old="x"))).message


async def test_an_old_list_is_checked_though_another_callers_process_runs(upstream, serve):
    program = await upstream(HANDSHAKE, "stdio")
    program.prompt("review", required=["old"])
    program.tool("work")
    gateway = await serve({"up": program}, lazy=True, timeouts=OFTEN, auth=TWO_CALLERS)
    ann, bob = [await gateway.connect(key=key) for key in (ANN, BOB)]
    await ann.call("up__work")
    await bob.names()
    await gateway.reaches("up", connections=1)
    program.prompt("review", required=["new"])

    assert await bob.text("up__review", new="x") == "review"


@both_eras
async def test_a_name_that_is_denied_starts_nothing(program, second_start):
    program.prompt("review", required=["topic"])
    auth = {"keys": {"ann": {"key": ANN, "deny": ["up__review"]}}}
    gateway = await second_start(program.entry(), lambda g: listed(g, key=ANN), auth=auth)
    started = len(program.sessions)

    assert "Unknown" in (await failure((await gateway.connect(key=ANN)).get("up__review"))).message
    assert len(program.sessions) == started


async def test_one_projects_lists_do_not_serve_in_another(
    upstream, second_start, tmp_path, monkeypatch
):
    async def list_and_move(gateway):
        assert await listed(gateway) == ["up__first"]
        (tmp_path / "second").mkdir()
        monkeypatch.chdir(tmp_path / "second")
        program.entries["prompts"].clear()
        program.prompt("second")

    program = await upstream(HANDSHAKE, "stdio")
    program.prompt("first")

    gateway = await second_start(program.entry(), list_and_move)

    assert await listed(gateway) == ["up__second"]


async def test_a_stateless_program_that_was_stopped_says_so(upstream, serve, clock):
    program = await upstream(STATELESS, "stdio")
    program.tool("work")
    gateway = await serve({"up": program}, lazy=True, timeouts=OFTEN)
    client = await gateway.connect()
    assert not restarted(await client.request("tools/call", {"name": "up__work"}))

    clock.advance(31 * 60)
    await gateway.reaches("up", connections=0)

    results = [await client.request("tools/call", {"name": "up__work"}) for _ in range(2)]
    assert list(map(restarted, results)) == [True, False]


async def test_a_private_list_is_not_remembered_for_another_caller(upstream, second_start):
    program = await upstream(STATELESS, "stdio")
    program.prompt("anns")
    gateway = await second_start(program.entry(), lambda g: listed(g, key=ANN), auth=TWO_CALLERS)
    program.entries["prompts"].clear()
    program.prompt("bobs")

    assert await listed(gateway, key=ANN) == ["up__anns"]
    assert await listed(gateway, key=BOB) == ["up__bobs"]


@pytest.mark.parametrize("isolation", ["caller", "shared"])
async def test_a_list_that_shows_state_is_not_remembered(stateful, second_start, isolation):
    def prompts(call):
        return {"prompts": [{"name": f"count{server.states[call.session].count}"}]}

    async def count_and_list(gateway):
        client = await window(gateway, STATELESS)
        assert await client.names() == ["up__count0"]
        await count(client)
        server.upstream.changed("prompts")

        async def changed():
            return await client.names() == ["up__count1"]

        await until(changed)

    server = await stateful()
    server.upstream.on("prompts/list", prompts)

    gateway = await second_start(server.entry(isolation=isolation), count_and_list)

    assert await listed(gateway) == ["up__count0"]


@pytest.mark.parametrize("revision", ERAS)
async def test_a_program_that_is_woken_gets_its_clients_roots(stateful, second_start, revision):
    async def work_in_a(gateway):
        assert await folder(await window(gateway, revision, A)) == A

    gateway = await second_start((await stateful(asks=AT_START)).entry(), work_in_a)

    assert await folder(await window(gateway, revision, B)) == B


async def test_without_lazy_the_lists_stand_in_for_a_late_start(upstream, serve):
    program = await upstream(HANDSHAKE, "stdio")
    program.prompt("review")
    first = await serve({"up": program})
    await listed(first)
    await first.close()
    program.prompt("added")
    program.hold("initialize")
    timeouts = {"start_wait": 1, "list_wait": 1}
    client = await (await serve({"up": program}, wait=False, timeouts=timeouts)).connect()
    await client.listen()

    result = await client.list()
    assert ([each["name"] for each in result["prompts"]], result["ttlMs"]) == (["up__review"], 0)

    program.release()
    await client.hears("prompts/list_changed")
    assert await client.names() == ["up__review", "up__added"]
