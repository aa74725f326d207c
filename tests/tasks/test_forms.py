"""A client that takes tasks, with an upstream of either form."""

import asyncio

import pytest

from tests.support import HANDSHAKE, STATELESS, RpcError, failure, form, roots, text, until
from tests.support.tasks import EXTENSION, RELATED, TAKES_TASKS, Task, listen, start

OLDER = {"cancel": {}, "requests": {"tools": {"call": {}}}}


@pytest.mark.parametrize("path", ["/mcp", "/servers/ci/mcp"])
async def test_each_revision_is_offered_its_own_form(gateway, path):
    async def offered(revision):
        declared = (await (await gateway.connect(revision, path)).describe())["capabilities"]
        return declared.get("tasks"), declared.get("extensions")

    assert await offered(STATELESS) == (None, {EXTENSION: {}})
    assert await offered(HANDSHAKE) == (OLDER, None)
    assert await offered("2025-06-18") == (None, None)


async def test_the_older_form_is_told_which_tools_it_may_run_as_tasks(upstream, serve, jobs):
    plain = await upstream()
    plain.tool("echo")
    client = await (await serve({"ci": jobs.upstream, "plain": plain})).connect(HANDSHAKE)

    listed = {each["name"]: each.get("execution") for each in (await client.list("tools"))["tools"]}

    optional = {"taskSupport": "optional"}
    # A stateless server decides at each call, so any of its tools may become a task.
    ping = optional if jobs.upstream.stateless else None
    assert listed == {
        "ci__build": optional,
        "ci__deploy": optional,
        "ci__ping": ping,
        "plain__echo": None,
    }


async def test_a_stateless_client_gets_the_entries_as_they_are(gateway, jobs):
    listed = await (await gateway.connect(STATELESS, "/servers/ci/mcp")).list("tools")

    assert listed["tools"] == jobs.upstream.entries["tools"]


@pytest.mark.parametrize("transport", ["http", "stdio"])
async def test_a_task_from_start_to_result(runner, serve, server_era, client_era, transport):
    jobs = await runner(server_era, transport)
    client = await (await serve({"ci": jobs.upstream})).connect(client_era)

    task, job = await start(client, "ci__build", target="all"), await jobs.started()
    job.move("working", "Linking")
    state = await task.request("get")
    job.finish("built")

    assert job.call.arguments == {"target": "all"}
    assert job.id not in task.id
    ttl, interval = ("ttlMs", "pollIntervalMs") if client.stateless else ("ttl", "pollInterval")
    assert {key: value for key, value in state.items() if key not in ("_meta", "resultType")} == {
        "taskId": task.id,
        "status": "working",
        "statusMessage": "Linking",
        "createdAt": "2026-01-02T03:04:05Z",
        "lastUpdatedAt": "2026-01-02T03:04:05Z",
        ttl: 60_000,
        interval: 20,
    }
    for _ in range(2):
        result = await task.result()
        assert result["content"] == [text("built")]
        assert result.get("_meta") == (None if client.stateless else {RELATED: {"taskId": task.id}})
    assert await task.status() == "completed"
    assert jobs.upstream.count("tools/call") == 1


async def test_the_wished_lifetime_reaches_a_server_of_the_older_form(runner, serve):
    jobs = await runner(HANDSHAKE, ttl=None)
    task = await start(await (await serve({"ci": jobs.upstream})).connect(HANDSHAKE), "ci__build")

    assert (await jobs.started()).call.params["task"] == {"ttl": 9000}
    assert (await task.request("get"))["ttl"] is None


async def test_a_tools_own_error_has_the_status_of_the_clients_form(jobs, client):
    task = await start(client, "ci__build")
    (await jobs.started()).finish({"content": [text("no disk")], "isError": True})

    assert await task.status() == ("completed" if client.stateless else "failed")
    result = await task.result()
    assert (result["isError"], result["content"]) == (True, [text("no disk")])


async def test_the_older_form_keeps_a_status_that_its_server_chose(runner, serve):
    jobs = await runner(HANDSHAKE)
    task = await start(await (await serve({"ci": jobs.upstream})).connect(HANDSHAKE), "ci__build")
    job = await jobs.started()
    job.outcome = {"content": [], "isError": True}
    job.move("completed")

    assert await task.status() == "completed"


async def test_a_protocol_error_fails_the_task(jobs, client):
    task = await start(client, "ci__build")
    (await jobs.started()).finish(RpcError(-32050, "The worker died", {"worker": 7}))

    assert await task.status() == "failed"
    error = await failure(task.result())
    assert (error.code, error.message, error.data) == (-32050, "The worker died", {"worker": 7})


async def test_links_in_a_result_can_be_read_back(jobs, client):
    jobs.upstream.resource("memo://log", "all well")
    task = await start(client, "ci__build")
    link = {"type": "resource_link", "uri": "memo://log", "name": "log"}
    (await jobs.started()).finish({"content": [link]})

    uri = (await task.result())["content"][0]["uri"]

    assert uri == "memo://ci__log"
    assert await client.resource_text(uri) == "all well"


async def test_output_that_is_no_object_is_wrapped_for_the_older_form(runner, serve, client_era):
    jobs = await runner(STATELESS)
    jobs.tool("count", outputSchema={"type": "integer"})
    client = await (await serve({"ci": jobs.upstream})).connect(client_era)
    task = await start(client, "ci__count")
    (await jobs.started()).finish({"content": [], "structuredContent": 3})

    assert (await task.result())["structuredContent"] == (3 if client.stateless else {"result": 3})


@pytest.mark.parametrize("transport", ["http", "stdio"])
async def test_questions_inside_a_task(runner, serve, server_era, client_era, transport):
    jobs = await runner(server_era, transport)
    gateway = await serve({"ci": jobs.upstream})
    client = await gateway.connect(client_era, answers={"answer": "yes"})
    task, job = await start(client, "ci__build"), await jobs.started()

    async def work():
        first = await asyncio.gather(job.ask(form("Tests?")), job.ask(form("Docs?")))
        last = await job.ask(form("Sure?"), queued=False)
        job.finish(" ".join(answer["content"]["answer"] for answer in (*first, last)))

    client.start(work())
    await task.reaches("input_required")

    assert await task.text() == "yes yes yes"
    asked = [question["params"] for question in client.questions]
    assert sorted(params["message"] for params in asked) == ["Docs?", "Sure?", "Tests?"]
    tag = None if client.stateless else {RELATED: {"taskId": task.id}}
    assert [params.get("_meta") for params in asked] == [tag] * 3


async def test_a_question_before_the_task_exists(jobs, client):
    answers = {}

    async def confirm(call):
        answers.update(await call.ask(sure=form("Sure?")))

    jobs.tool("wipe", before=confirm)
    task = await start(client, "ci__wipe")
    (await jobs.started()).finish("wiped")

    assert await task.text() == "wiped"
    assert answers["sure"]["content"] == {"answer": "yes"}


async def test_a_question_that_overtakes_its_tasks_creation(runner, serve):
    jobs = await runner(HANDSHAKE, "stdio")
    client = await (await serve({"ci": jobs.upstream})).connect(answers={"answer": "yes"})
    jobs.upstream.hold("tools/call")
    starting = client.start(start(client, "ci__build"))
    job = await jobs.started()
    asking = client.start(job.ask(form("Sure?"), queued=False))
    await until(lambda: job.call.session.questions)
    await client.request("prompts/list")
    jobs.upstream.release()

    result = client.start((await starting).text())
    job.finish((await asking)["content"]["answer"])

    assert await result == "yes"


async def test_a_tasks_question_is_not_shown_to_another_call_on_its_session(runner, serve):
    jobs, release = await runner(HANDSHAKE, "stdio"), asyncio.Event()

    async def slow(call):
        await release.wait()
        return "slow"

    jobs.upstream.tool("slow", slow)
    gateway = await serve({"ci": jobs.upstream})
    owner, other = [await gateway.connect(answers={"answer": who}) for who in ("owner", "other")]
    task, job = await start(owner, "ci__build"), await jobs.started()
    busy = other.start(other.tool_text("ci__slow"))
    assert (await jobs.upstream.receives("tools/call", 2)).session is job.call.session

    result = owner.start(task.text())
    job.finish((await job.ask(form("Who?"), queued=False))["content"]["answer"])
    release.set()

    assert (await result, await busy, other.questions) == ("owner", "slow", [])


async def test_a_question_that_the_client_cannot_answer_is_refused(runner, serve):
    jobs = await runner(HANDSHAKE)
    await start(await (await serve({"ci": jobs.upstream})).connect(), "ci__build")

    refusal = await failure((await jobs.started()).ask(form("Sure?"), queued=False))

    assert refusal.code == -32601


async def test_roots_from_the_config_answer_a_task_too(jobs, serve, client_era, tmp_path):
    gateway = await serve({"ci": jobs.upstream.entry(roots=[str(tmp_path)])})
    client = await gateway.connect(client_era, roots=["file:///private"])
    task, job = await start(client, "ci__build"), await jobs.started()

    result = client.start(task.text())
    job.finish((await job.ask(roots()))["roots"][0]["uri"])

    assert await result == tmp_path.as_uri()
    assert client.questions == []


async def test_cancelling(jobs, client):
    task, job = await start(client, "ci__build"), await jobs.started()

    answer = await task.request("cancel")

    assert job.status == await task.status() == "cancelled"
    assert answer.get("status") == (None if client.stateless else "cancelled")
    assert "cancelled" in (await failure(task.result())).message


async def test_cancelling_a_task_that_has_ended(jobs, client):
    task = await start(client, "ci__build")
    (await jobs.started()).finish("built")

    if client.stateless:
        await task.request("cancel")
    else:
        assert (await failure(task.request("cancel"))).code == -32602
    assert await task.text() == "built"


async def test_only_in_the_extension_can_a_cancelled_task_complete(runner, serve, client_era):
    jobs = await runner(STATELESS, obeys=False)
    client = await (await serve({"ci": jobs.upstream})).connect(client_era)
    task = await start(client, "ci__build")

    await task.request("cancel")
    (await jobs.started()).finish("built")

    assert await task.status() == ("completed" if client.stateless else "cancelled")


async def test_cancelling_withdraws_an_open_question(jobs, gateway):
    client = await gateway.connect(HANDSHAKE, answers={})
    client.answer = lambda question: asyncio.Future()
    task, job = await start(client, "ci__build"), await jobs.started()
    client.start(job.ask(form("Sure?")))
    result = client.start(failure(task.result()))
    await until(lambda: client.questions)

    await task.request("cancel")

    assert "cancelled" in (await result).message
    assert (await client.hears("cancelled"))["requestId"] == client.questions[0]["id"]


async def test_giving_up_on_the_result_leaves_the_task_running(jobs, gateway):
    client = await gateway.connect(HANDSHAKE)
    task, job = await start(client, "ci__build"), await jobs.started()
    waiting = client.start(client.request("tasks/result", {"taskId": task.id}, id="wait"))
    await jobs.upstream.receives("tasks/get", 3)

    await client.cancel("wait", waiting)
    await jobs.upstream.receives("tasks/get", jobs.upstream.count("tasks/get") + 2)
    job.finish("built")

    assert await task.text() == "built"


@pytest.mark.parametrize(("notices", "interval"), [(True, 600_000), (False, 20)])
async def test_notices(runner, serve, server_era, client_era, notices, interval):
    jobs = await runner(server_era, notices=notices, interval=interval)
    client = await (await serve({"ci": jobs.upstream})).connect(client_era)
    task, job = await start(client, "ci__build"), await jobs.started()
    await listen(client, task.id)
    topic = "tasks" if client.stateless else "tasks/status"

    job.move("working", "Linking")
    await until(lambda: any(each.get("statusMessage") for each in client.heard(topic)))
    job.finish("built")
    await until(lambda: client.heard(topic)[-1]["status"] == "completed")

    last = client.heard(topic)[-1]
    assert last["taskId"] == task.id
    assert last.get("result", {}).get("content") == ([text("built")] if client.stateless else None)


async def test_a_listen_agrees_only_to_real_tasks_and_needs_the_extension(gateway):
    client = await gateway.connect()
    wanted = {"notifications": {"taskIds": ["any"]}}
    assert (await failure(client.request("subscriptions/listen", wanted))).code == -32021

    task = await start(client, "ci__build")

    assert await listen(client, "invented", task.id) == {"taskIds": [task.id]}


async def test_the_older_form_has_progress_for_a_tasks_whole_life(runner, serve):
    jobs = await runner(HANDSHAKE, interval=600_000)
    client = await (await serve({"ci": jobs.upstream})).connect(HANDSHAKE)
    await client.listen()
    task = await start(client, "ci__build", {"progressToken": "mine"})

    (await jobs.started()).progress(40)

    tag = {RELATED: {"taskId": task.id}}
    assert await client.hears("progress") == {"progressToken": "mine", "progress": 40, "_meta": tag}


async def test_a_result_that_comes_at_once(runner, serve, clock):
    gateway = await serve({"ci": (await runner(STATELESS)).upstream})
    stateless = await gateway.connect(capabilities=TAKES_TASKS)
    assert await stateless.tool_text("ci__ping") == "pong"

    task = await start(await gateway.connect(HANDSHAKE), "ci__ping")

    assert (await task.request("get"))["ttl"] == 9000
    assert await task.text() == "pong"
    clock.advance(10)
    assert (await failure(task.status())).code == -32602


async def test_a_task_that_its_server_has_dropped(jobs, client):
    task = await start(client, "ci__build")
    jobs.all.clear()

    for verb in ("get", "cancel"):
        error = await failure(task.request(verb))
        assert (error.code, error.message) == (-32602, "No such task")


async def test_each_form_has_only_its_own_methods(gateway):
    stateless, older = await gateway.connect(), await gateway.connect(HANDSHAKE)
    task = await start(stateless, "ci__build")
    oldest = await gateway.connect("2025-06-18")

    for client, verb in [
        *((stateless, "result"), (stateless, "list")),
        *((older, "update"), (older, "list"), (oldest, "get")),
    ]:
        assert (await failure(Task(client, task.id).request(verb))).code == -32601
    assert (await failure(Task(await gateway.connect(), task.id).status())).code == -32021


@pytest.mark.parametrize(
    "sent",
    [
        {"status": "paused"},
        {"status": "completed"},
        {"status": "completed", "result": {"content": 3}},
        {"status": "input_required", "inputRequests": {"q": {"method": "tools/call"}}},
    ],
)
async def test_a_malformed_task_is_the_upstreams_fault(runner, serve, sent):
    jobs = await runner(STATELESS)
    task = await start(await (await serve({"ci": jobs.upstream})).connect(), "ci__build")
    jobs.upstream.on("tasks/get", {"taskId": "x", **sent})

    error = await failure(task.status())

    assert error.code == -32603
    assert error.message.startswith("Upstream 'ci'")


async def test_a_refused_cancellation_loses_no_result(runner, serve, client_era):
    jobs = await runner(HANDSHAKE)
    jobs.upstream.on("tasks/cancel", RpcError(-32601, "It cannot be stopped"))
    client = await (await serve({"ci": jobs.upstream})).connect(client_era)
    task, job = await start(client, "ci__deploy"), await jobs.started()

    if client.stateless:
        assert set(await task.request("cancel")) <= {"resultType", "_meta"}
    else:
        assert "It cannot be stopped" in (await failure(task.request("cancel"))).message
    job.finish("deployed")

    assert await task.text() == "deployed"
