"""Each request about a task may reach another replica."""

import pytest

from tests.support import ERAS, HANDSHAKE, STATELESS, failure, form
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


async def test_a_stateless_upstreams_task_outlives_its_replica(runners, replicate):
    fleet = await replicate({name: jobs.upstream for name, jobs in runners.items()}, count=2)
    client = fleet.pin(await fleet.connect(), 0)
    tasks = {name: await start(client, f"{name}__deploy") for name in runners}

    await fleet.lose(0)
    fleet.pin(client, 1)

    assert await tasks["stateless"].status() == "working"
    assert "replica that cannot be reached" in (await failure(tasks["session"].status())).message
