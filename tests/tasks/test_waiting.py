"""A client without tasks, and a tool that runs only as one."""

import pytest

from tests.support import HANDSHAKE, STATELESS, RpcError, failure, form, text, until

DEPLOY = {"name": "ci__deploy", "arguments": {}}


async def test_a_failure_that_only_the_status_explains_is_explained(runner, serve, client_era):
    jobs = await runner(HANDSHAKE)
    client = await (await serve({"ci": jobs.upstream})).connect(client_era)
    calling = client.start(client.call("ci__deploy"))

    job = await jobs.started()
    job.outcome = {}
    job.move("failed", "The disk is full")

    result = await calling
    assert (result["isError"], result["content"]) == (True, [text("The disk is full")])


async def test_a_tool_that_need_not_be_a_task_is_none(jobs, client):
    assert await client.tool_text("ci__build") == "at once"
    assert jobs.all == []


@pytest.mark.parametrize("revision", ["2024-11-05", HANDSHAKE, STATELESS])
async def test_the_gateway_waits_and_reports_progress(jobs, gateway, revision):
    client = await gateway.connect(revision)
    call = client.start(client.request("tools/call", DEPLOY | {"_meta": {"progressToken": "p"}}))
    job = await jobs.started()

    job.move("working", "Uploading")
    await until(
        lambda: [p for p in client.heard("progress") if p.get("message") == "Uploading"][1:]
    )
    job.finish("deployed")

    result = await call
    assert result["content"] == [text("deployed")]
    assert job.id not in str(client.received)
    counts = [report["progress"] for report in client.heard("progress")]
    assert counts == sorted(set(counts))
    assert len(jobs.all) == 1


async def test_a_servers_own_progress_is_passed_on(runner, serve, client_era):
    jobs = await runner(HANDSHAKE)
    client = await (await serve({"ci": jobs.upstream})).connect(client_era)
    client.start(client.request("tools/call", DEPLOY | {"_meta": {"progressToken": "p"}}))
    job = await jobs.started()
    await client.hears("progress")

    job.progress(40)

    await until(lambda: {"progressToken": "p", "progress": 40} in client.heard("progress"))


@pytest.mark.parametrize("code", [-32050, -32020, -32602])
async def test_a_failure_is_the_calls_error_and_nothing_runs_again(jobs, client, code):
    call = client.start(failure(client.call("ci__deploy")))
    (await jobs.started()).finish(RpcError(code, "The worker died"))

    assert (await call).message == "The worker died"
    assert len(jobs.all) == 1


async def test_questions_are_rounds_of_one_task(jobs, client):
    call, job = client.start(client.tool_text("ci__deploy")), await jobs.started()

    answers = [(await job.ask(form(each)))["content"]["answer"] for each in ("Now?", "Sure?")]
    job.finish(" ".join(answers))

    assert await call == "yes yes"
    assert [question["params"]["message"] for question in client.questions] == ["Now?", "Sure?"]
    assert len(jobs.all) == 1


async def test_the_request_for_a_result_is_not_cancelled_as_its_task_ends(runner, serve):
    jobs = await runner(HANDSHAKE, "stdio")
    client = await (await serve({"ci": jobs.upstream})).connect(answers={"answer": "yes"})
    call, job = client.start(client.tool_text("ci__deploy")), await jobs.started()
    await job.ask(form("Sure?"))

    job.finish("deployed")

    assert await call == "deployed"
    assert await client.tool_text("ci__ping") == "pong"
    assert jobs.upstream.count("notifications/cancelled") == 0


async def test_a_repeated_retry_does_not_run_the_tool_again(jobs, gateway):
    client = await gateway.connect(answers={"answer": "yes"})
    first, job = client.start(client.once("tools/call", DEPLOY)), await jobs.started()
    client.start(job.ask(form("Sure?"))).add_done_callback(lambda _: job.finish("deployed"))
    retry = DEPLOY | await client.retry_fields(await first)

    for _ in range(2):
        assert (await client.once("tools/call", retry))["content"] == [text("deployed")]
    assert len(jobs.all) == 1


async def test_an_answered_question_that_is_still_shown_is_not_asked_again(runner, serve):
    jobs = await runner(STATELESS)
    jobs.upstream.on("tasks/update", {})
    client = await (await serve({"ci": jobs.upstream})).connect(answers={"answer": "yes"})
    call, job = client.start(client.tool_text("ci__deploy")), await jobs.started()
    client.start(job.ask(form("Sure?")))
    await jobs.upstream.receives("tasks/update")

    await jobs.upstream.receives("tasks/get", jobs.upstream.count("tasks/get") + 3)
    job.finish("deployed")

    assert await call == "deployed"
    assert len(client.questions) == 1


async def test_the_task_ends_when_the_client_cancels(jobs, client):
    call, job = client.start(client.request("tools/call", DEPLOY, id=7)), await jobs.started()
    await jobs.upstream.receives("tasks/get")

    await client.cancel(7, call)

    await until(lambda: job.status == "cancelled")


async def test_the_task_ends_when_its_question_cannot_be_asked(runner, serve, client_era):
    jobs = await runner(STATELESS)
    client = await (await serve({"ci": jobs.upstream})).connect(client_era)
    call, job = client.start(failure(client.call("ci__deploy"))), await jobs.started()

    client.start(job.ask(form("Sure?")))

    assert "elicitation" in (await call).message
    await until(lambda: job.status == "cancelled")


async def test_the_task_ends_when_a_stateless_client_never_answers(jobs, serve):
    gateway = await serve({"ci": jobs.upstream}, timeouts={"question": 0.1})
    client = await gateway.connect(answers={})
    first, job = client.start(client.once("tools/call", DEPLOY)), await jobs.started()
    client.start(job.ask(form("Sure?")))

    assert (await first)["resultType"] == "input_required"
    await until(lambda: job.status == "cancelled")


async def test_the_task_ends_when_its_tool_is_excluded_meanwhile(jobs, gateway, client):
    call, job = client.start(client.call("ci__deploy")), await jobs.started()

    await gateway.apply({"ci": jobs.upstream.entry(exclude_tools=["deploy"])})

    error = await failure(call)
    assert (error.code, "no longer allowed" in error.message) == (-32602, True)
    await until(lambda: job.status == "cancelled")


async def test_the_task_ends_when_its_tool_is_excluded_between_rounds(jobs, gateway):
    client = await gateway.connect(answers={})
    call, job = client.start(client.once("tools/call", DEPLOY)), await jobs.started()
    client.start(job.ask(form("Sure?")))
    assert (await call)["resultType"] == "input_required"

    await gateway.apply({"ci": jobs.upstream.entry(exclude_tools=["deploy"])})

    await until(lambda: job.status == "cancelled")


async def test_only_max_call_time_bounds_the_wait(jobs, serve):
    client = await (
        await serve({"ci": jobs.upstream.entry(call_timeout=1, max_call_time=1.5)})
    ).connect()

    assert "max_call_time" in (await failure(client.call("ci__deploy"))).message
    await until(lambda: jobs.all[0].status == "cancelled")


async def test_the_wait_outlasts_a_brief_outage(runner, serve):
    jobs = await runner(STATELESS)
    client = await (await serve({"ci": jobs.upstream})).connect()
    call, job = client.start(client.tool_text("ci__deploy")), await jobs.started()
    await jobs.upstream.receives("tasks/get")

    jobs.upstream.refuse(503, method="tasks/get", times=2)
    job.finish("deployed")

    assert await call == "deployed"
    assert len(jobs.all) == 1


async def test_a_crash_fails_the_call_and_nothing_runs_again(runner, serve, client_era):
    jobs = await runner(HANDSHAKE, "stdio")
    client = await (await serve({"ci": jobs.upstream})).connect(client_era)
    call, job = client.start(failure(client.call("ci__deploy"))), await jobs.started()
    await jobs.upstream.receives("tasks/get")

    job.call.session.close()

    error = await call
    assert error.code == -32603
    assert "Upstream 'ci' no longer has the task" in error.message
    assert len(jobs.all) == 1


async def test_the_result_says_that_the_session_had_lost_its_state(runner, serve, client_era):
    jobs = await runner(HANDSHAKE, "stdio")
    gateway = await serve({"ci": jobs.upstream})
    client = await gateway.connect(client_era, answers={"answer": "yes"})
    await client.call("ci__ping")
    jobs.upstream.calls("tools/call")[0].session.close()

    async def loss_is_seen():
        return await gateway.metric("mcp_gateway_upstream_sessions_lost_total")

    await until(loss_is_seen)
    await gateway.reaches("ci", state="up")
    call, job = client.start(client.call("ci__deploy")), await jobs.started()
    await job.ask(form("Sure?"))
    job.finish("deployed")

    assert (await call)["_meta"]["prompt-gateway/restarted"] is True


async def test_a_tool_that_search_found_is_waited_for(jobs, serve, client_era):
    client = await (await serve({"ci": jobs.upstream}, search=True)).connect(client_era)
    call = client.start(client.tool_text("call_tool", name="ci__deploy"))
    (await jobs.started()).finish("deployed")

    assert await call == "deployed"


async def test_waiting_can_be_switched_off(jobs, serve):
    gateway = await serve({"ci": jobs.upstream.entry(wait_for_tasks=False)})

    assert (await failure((await gateway.connect()).call("ci__deploy"))).code == -32021
    assert jobs.all == []
