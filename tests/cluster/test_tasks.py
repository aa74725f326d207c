"""Each request about a task may reach another replica."""

import re

import pytest

from tests.support import ERAS, HANDSHAKE, STATELESS, RpcError, failure, form
from tests.support.tasks import Jobs, start

pytestmark = pytest.mark.replicas
WAYS = {
    "session": (HANDSHAKE, "http"),
    "stateless": (STATELESS, "http"),
    "program": (STATELESS, "stdio"),
}


@pytest.fixture
async def runners(upstream):
    runners = {name: Jobs(await upstream(*way)) for name, way in WAYS.items()}
    for jobs in runners.values():
        jobs.tool("deploy", "required")
        jobs.upstream.tool("ping", "pong")
    return runners


async def test_tasks_work_through_round_robin(runners, replicate):
    fleet = await replicate({name: jobs.upstream for name, jobs in runners.items()})

    async def work(jobs):
        job = await jobs.started()
        job.finish((await job.ask(form("Sure?")))["content"]["answer"])

    for era in ERAS:
        for name, jobs in runners.items():
            client = await fleet.connect(era, answers={"answer": "yes"})
            client.start(work(jobs))
            assert await client.tool_text(f"{name}__deploy") == "yes"
            client.start(work(jobs))
            assert await (await start(client, f"{name}__deploy")).text() == "yes"
    at_once = await start(await fleet.connect(HANDSHAKE), "stateless__ping")

    assert [await at_once.text() for _ in range(3)] == ["pong"] * 3
    assert [len(jobs.all) for jobs in runners.values()] == [4] * 3


async def test_a_refused_cancellation_reaches_another_replica(runners, replicate):
    jobs = runners["session"]
    jobs.upstream.on("tasks/cancel", RpcError(-32601, "It cannot be stopped"))
    fleet = await replicate({"ci": jobs.upstream}, count=2)
    client = fleet.pin(await fleet.connect(HANDSHAKE), 0)
    task = await start(client, "ci__deploy")

    fleet.pin(client, 1)

    assert "It cannot be stopped" in (await failure(task.request("cancel"))).message


async def test_a_stateless_upstreams_task_outlives_its_replica(runners, replicate):
    fleet = await replicate({name: jobs.upstream for name, jobs in runners.items()}, count=2)
    client = fleet.pin(await fleet.connect(), 0)
    tasks = {name: await start(client, f"{name}__deploy") for name in runners}

    await fleet.lose(0)
    fleet.pin(client, 1)

    assert await tasks["stateless"].status() == "working"
    assert "The task is lost" in (await failure(tasks["session"].status())).message


async def test_a_task_is_counted_until_its_replicas_lease_ends(runners, replicate):
    fleet = await replicate({"ci": runners["session"].upstream}, count=2, limits={"tasks": 1})
    client = fleet.pin(await fleet.connect(HANDSHAKE), 0)
    await client.call("ci__ping")
    name = (await fleet.replicas[0].status())["cluster"]["replica"]
    task = await start(fleet.pin(client, 1), "ci__deploy")

    await fleet.kill(0)
    # A slow machine may already have let the lease run out.
    assert re.search("cannot be reached|is lost", (await failure(task.status())).message)
    fleet.redis.expire(f"*:alive:{name}")

    assert (await failure(task.status())).code == -32602
    assert await (await start(client, "ci__deploy")).status() == "working"
