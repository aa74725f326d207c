"""Who may use a task, what it outlives, and how many there may be."""

import asyncio
import json

import pytest

from gateway.cli import audit_files
from gateway.cli.tally import Tally
from tests.support import ANN, BOB, HANDSHAKE, STATELESS, TWO_CALLERS, RpcError, failure, until
from tests.support.tasks import TAKES_TASKS, Task, listen, start

ENDED = "mcp_gateway_tool_tasks_ended_total"


async def refusals(client, id):
    client.capabilities |= TAKES_TASKS
    verbs = ("get", "cancel", "update" if client.stateless else "result")
    errors = [await failure(Task(client, id).request(v, inputResponses={})) for v in verbs]
    return {(error.code, error.message) for error in errors}


async def test_another_caller_is_told_that_there_is_no_such_task(jobs, serve, client_era):
    gateway = await serve({"ci": jobs.upstream}, auth=TWO_CALLERS)
    ann, bob = [await gateway.connect(client_era, key=key) for key in (ANN, BOB)]
    task, job = await start(ann, "ci__build"), await jobs.started()

    for client, id in [(bob, task.id), (ann, job.id), (ann, task.id[:-2]), (ann, "é")]:
        assert await refusals(client, id) == {(-32602, "Unknown task")}
    assert await task.status() == "working"


async def test_a_rule_that_comes_later_applies_to_each_step(jobs, serve, client_era):
    gateway = await serve({"ci": jobs.upstream}, auth=TWO_CALLERS)
    bob = await gateway.connect(client_era, key=BOB)
    task = await start(bob, "ci__build")
    (await jobs.started()).finish("built")

    keys = TWO_CALLERS["keys"] | {"bob": {"key": BOB, "deny": ["ci__build"]}}
    await gateway.apply({"ci": jobs.upstream}, auth={"keys": keys})
    assert await refusals(bob, task.id) == {(-32602, "Unknown task")}

    await gateway.apply({"ci": jobs.upstream}, auth=TWO_CALLERS)
    assert await task.text() == "built"


async def test_a_rule_that_comes_later_ends_a_tasks_notices(jobs, serve, client_era):
    gateway = await serve({"ci": jobs.upstream}, auth=TWO_CALLERS)
    bob = await gateway.connect(client_era, key=BOB)
    task, job = await start(bob, "ci__build"), await jobs.started()
    await listen(bob, task.id)
    job.move("working", "Linking")
    await until(lambda: "Linking" in str(bob.notices))

    keys = TWO_CALLERS["keys"] | {"bob": {"key": BOB, "deny": ["ci__build"]}}
    await gateway.apply({"ci": jobs.upstream}, auth={"keys": keys})
    job.move("working", "Signing")
    await bob.request("tools/list")
    job.finish("Signing is done")
    await gateway.reaches("ci", tasks=0)

    assert "Signing" not in str(bob.received)


async def test_another_servers_endpoint_does_not_have_the_task(jobs, upstream, serve):
    gateway = await serve({"ci": jobs.upstream, "docs": await upstream()})
    task = await start(await gateway.connect(), "ci__build")

    elsewhere = await gateway.connect(path="/servers/docs/mcp")

    assert await refusals(elsewhere, task.id) == {(-32602, "Unknown task")}


async def test_only_a_stateless_upstreams_task_outlives_the_gateway(jobs, serve, client_era):
    first = await serve({"ci": jobs.upstream})
    id = (await start(await first.connect(client_era), "ci__build")).id
    await first.close()
    (await jobs.started()).finish("built")

    second = await serve({"ci": jobs.upstream})
    task = Task(await second.connect(client_era, capabilities=TAKES_TASKS), id)

    if jobs.upstream.stateless:
        assert await task.text() == "built"
    else:
        error = await failure(task.status())
        assert error.code == -32602
        assert "session that ran it has ended" in error.message


async def test_a_stateless_programs_next_process_is_asked_for_a_task(runner, serve):
    jobs = await runner(STATELESS, "stdio")
    jobs.stored = True
    first = await serve({"ci": jobs.upstream})
    id = (await start(await first.connect(), "ci__build")).id
    await first.close()

    client = await (await serve({"ci": jobs.upstream})).connect(capabilities=TAKES_TASKS)

    assert await Task(client, id).status() == "working"


@pytest.mark.parametrize("by_reload", [True, False], ids=["reload", "restart"])
async def test_a_task_outlives_the_replacing_of_its_program(
    runner, serve, server_era, client_era, by_reload
):
    jobs = await runner(server_era, "stdio")
    gateway = await serve({"ci": jobs.upstream})
    client = await gateway.connect(client_era)
    task, job = await start(client, "ci__build"), await jobs.started()

    if by_reload:
        await gateway.apply({"ci": jobs.upstream.entry(env={"ROUND": "2"})})
    else:
        await gateway.app.restart("ci")
    assert await client.tool_text("ci__ping") == "pong"
    assert await task.status() == "working"
    job.finish("built")

    assert await task.text() == "built"


async def test_a_request_goes_to_the_tasks_session_whatever_the_client_declares(runner, serve):
    jobs = await runner(HANDSHAKE, "stdio")
    gateway = await serve({"ci": jobs.upstream})
    task = await start(await gateway.connect(), "ci__build")
    sessions = len(jobs.upstream.sessions)
    (await jobs.started()).finish("built")

    other = await gateway.connect(capabilities={"sampling": {}, **TAKES_TASKS})

    assert await Task(other, task.id).text() == "built"
    assert len(jobs.upstream.sessions) == sessions


async def test_declaring_the_extension_does_not_change_a_clients_session(runner, serve):
    jobs = await runner(HANDSHAKE, "stdio")
    client = await (await serve({"ci": jobs.upstream})).connect()

    await client.call("ci__ping")
    await start(client, "ci__build")

    assert len({call.session for call in jobs.upstream.calls("tools/call")}) == 1


async def test_a_session_stays_while_its_task_runs_and_its_result_is_kept(runner, serve, clock):
    jobs = await runner(HANDSHAKE, "stdio", interval=600_000)
    gateway = await serve({"ci": jobs.upstream}, timeouts={"idle_connection": 0.2})
    task, job = await start(await gateway.connect(), "ci__build"), await jobs.started()

    async def another_session_idles_out():
        await (await gateway.connect(sample="x")).call("ci__ping")
        session = jobs.upstream.calls("tools/call")[-1].session
        await until(lambda: session.closed)

    await another_session_idles_out()
    job.finish("built")
    await another_session_idles_out()
    assert await task.text() == "built"

    clock.advance(60)
    await until(lambda: job.call.session.closed)


async def test_a_session_with_a_task_does_not_make_room(runner, serve):
    jobs = await runner(HANDSHAKE, "stdio")
    gateway = await serve({"ci": jobs.upstream.entry(max_connections=1)})
    task, other = (
        await start(await gateway.connect(), "ci__build"),
        await gateway.connect(sample=""),
    )

    assert "max_connections" in (await failure(other.call("ci__ping"))).message
    (await jobs.started()).finish("built")
    assert await task.text() == "built"
    assert await other.tool_text("ci__ping") == "pong"


async def test_the_number_of_tasks_has_a_limit(jobs, serve, client_era):
    gateway = await serve({"ci": jobs.upstream}, limits={"tasks": 2})
    client = await gateway.connect(client_era)

    starts = [start(client, "ci__deploy") for _ in range(5)]
    outcomes = await asyncio.gather(*starts, return_exceptions=True)

    refused = [each for each in outcomes if not isinstance(each, Task)]
    assert len(jobs.all) == 2
    assert ["limits.tasks" in error.message for error in refused] == [True] * 3
    assert await client.tool_text("ci__build") == "at once"
    await next(each for each in outcomes if isinstance(each, Task)).request("cancel")
    await gateway.reaches("ci", tasks=1)
    await start(client, "ci__deploy")


async def test_one_caller_cannot_take_all_places(runner, serve):
    jobs = await runner(STATELESS)
    gateway = await serve({"ci": jobs.upstream}, auth=TWO_CALLERS, limits={"tasks": 5})
    ann, bob = [await gateway.connect(key=key) for key in (ANN, BOB)]
    for _ in range(4):
        await start(bob, "ci__deploy")

    assert "share" in (await failure(start(bob, "ci__deploy"))).message
    await start(ann, "ci__deploy")


@pytest.mark.parametrize("end", ["completed", "lost", "expired"])
async def test_a_task_that_nobody_asks_about_is_counted_until_it_ends(
    runner, serve, server_era, end
):
    jobs = await runner(server_era, ttl=900 if end == "expired" else None)
    gateway = await serve({"ci": jobs.upstream})
    await start(await gateway.connect(), "ci__build")
    if end != "expired":
        assert (await gateway.status("ci"))["tasks"] == 1
        assert await gateway.metric("mcp_gateway_tool_tasks", upstream="ci") == 1
        jobs.all.pop() if end == "lost" else jobs.all[0].finish("built")

    await gateway.reaches("ci", tasks=0)

    assert (
        await gateway.metric(ENDED, upstream="ci", status=end) == await gateway.metric(ENDED) == 1
    )


async def test_the_audit_trail_links_a_tasks_requests(jobs, serve, tmp_path):
    file = tmp_path / "audit.jsonl"
    gateway = await serve({"ci": jobs.upstream}, log={"audit_file": file})
    task = await start(await gateway.connect(), "ci__build")
    (await jobs.started()).finish("built")
    await task.result()

    await until(lambda: file.read_text().count("\n") == 2)
    lines = [json.loads(line) for line in file.read_text().splitlines()]

    assert [(each["method"], each["name"], each["task_status"]) for each in lines] == [
        ("tools/call", "ci__build", "working"),
        ("tasks/get", "ci__build", "completed"),
    ]
    assert lines[0]["task"] == lines[1]["task"]
    assert task.id not in file.read_text()


async def test_failed_tasks_show_once_each_although_their_calls_succeeded(
    jobs, serve, client_era, tmp_path, caplog
):
    file = tmp_path / "audit.jsonl"
    gateway = await serve({"ci": jobs.upstream}, log={"audit_file": file})
    client = await gateway.connect(client_era)
    refused = RpcError(-32001, "Cannot build private-branch")
    for outcome in ("built", {"content": [], "isError": True}, refused, refused, refused):
        task = await start(client, "ci__build", branch="private-branch")
        (await jobs.started()).finish(outcome)
        await task.reaches("completed", "failed")
        await asyncio.gather(task.result(), return_exceptions=True)

    await gateway.reaches("ci", failing=True, error_codes={"-32001": 3}, tool_errors=1)
    data = (await gateway.get("/console/data"))[1]
    assert [(x["uses"], x["failures"]) for x in json.loads(data)["most_used"]] == [(5, 4)]
    await gateway.close()
    tally = Tally(None, {}, {})
    for line in audit_files.read(file):
        tally.add(line)
    [row] = tally.rows("tools")
    assert (row["uses"], row["reasons"]) == (5, {"upstream_error": 3, "tool_error": 1})
    assert "task ci__build failed" in caplog.text
    assert "private-branch" not in data + caplog.text + file.read_text()


async def test_an_error_result_that_comes_at_once_is_audited_as_one(runner, serve):
    jobs = await runner(STATELESS)
    jobs.upstream.tool("lint", {"content": [], "isError": True})
    gateway = await serve({"ci": jobs.upstream})
    await start(await gateway.connect(HANDSHAKE), "ci__lint")
    [failed] = json.loads((await gateway.get("/console/data"))[1])["latest_failures"]
    assert (failed["name"], failed["reason"]) == ("ci__lint", "tool_error")


async def test_a_session_is_not_taken_for_hung_before_its_task_is_fetched(
    runner, serve, monkeypatch
):
    monkeypatch.setattr("gateway.upstream.health._SECOND_LOOK", 0)
    jobs = await runner(HANDSHAKE, "stdio")
    jobs.upstream.prompt("stuck", lambda call: asyncio.Future())
    servers = {"ci": jobs.upstream.entry(call_timeout=2)}
    gateway = await serve(servers)
    client = await gateway.connect()
    call, job = client.start(client.tool_text("ci__deploy")), await jobs.started()
    await gateway.apply(servers, timeouts={"connect": 0.3})
    jobs.upstream.hold("ping")

    assert "call_timeout" in (await failure(client.get("ci__stuck"))).message
    await jobs.upstream.receives("tasks/get", jobs.upstream.count("tasks/get") + 40)
    jobs.upstream.hold("tasks/result")
    job.finish("deployed")
    await jobs.upstream.receives("tasks/result")
    assert await client.tool_text("ci__ping") == "pong"
    jobs.upstream.release()

    assert jobs.upstream.count("ping") > 0
    assert await call == "deployed"
