"""Clients that share a handshake session, while its tasks ask questions."""

import asyncio

import pytest

from tests.sessions.windows import A, B, forms, window
from tests.support import HANDSHAKE, STATELESS, failure, form, roots, until
from tests.support.tasks import start


@pytest.fixture
async def jobs(runner):
    return await runner(HANDSHAKE, "stdio")


async def has_arrived(session):
    """Waits until the gateway has read all that was sent before."""
    await session.ask({"method": "ping"})


@pytest.mark.parametrize("stream", [True, False])
async def test_a_question_that_names_no_task_reaches_the_tasks_client(
    jobs, gateway, client_era, stream
):
    async def slow(call):
        asking.append(a.start(call.session.ask(form("Delete?"))))
        await asyncio.sleep(0)
        await has_arrived(call.session)
        return "done"

    asking = []
    jobs.upstream.tool("slow", slow)
    a, b = [await window(gateway, client_era, name=name, stream=stream) for name in "ab"]
    task, job = await start(a, "ci__deploy"), await jobs.started()
    waiting = a.start(task.text())
    b.capabilities = a.capabilities

    assert await b.tool_text("ci__slow") == "done"
    job.finish((await asking[0])["content"]["answer"])

    assert await waiting == "a"
    assert (forms(a), forms(b)) == (["Delete?"], [])


async def test_it_goes_to_nobody_while_two_clients_have_tasks(jobs, gateway, client_era):
    clients = [await window(gateway, client_era, name=name) for name in "ab"]
    for client in clients:
        await start(client, "ci__deploy")

    error = await failure((await jobs.started()).call.session.ask(form("Delete?")))

    assert "related-task" in error.message
    assert [forms(client) for client in clients] == [[], []]


async def test_a_call_still_asks_beside_another_clients_task(jobs, gateway):
    async def confirm(call):
        return (await call.session.ask(form("Sure?")))["content"]["answer"]

    jobs.upstream.tool("confirm", confirm)
    a, b = [await window(gateway, HANDSHAKE, name=name) for name in "ab"]
    await start(a, "ci__deploy")

    assert [await b.tool_text("ci__confirm") for _ in range(2)] == ["b", "b"]
    assert forms(a) == []


@pytest.mark.parametrize("named", [True, False])
async def test_roots_that_a_task_is_given_bind_its_session(jobs, gateway, client_era, named):
    kept = {}

    async def folder(project):
        client = await window(gateway, client_era, project)
        task, job = await start(client, "ci__deploy"), await jobs.started()
        waiting, session = client.start(task.text()), job.call.session
        if session not in kept:
            kept[session] = await (job.ask(roots(), False) if named else session.ask(roots()))
        job.finish(kept[session]["roots"][0]["uri"])
        try:
            return await waiting
        finally:
            await client.close()

    assert [await folder(project) for project in (A, B, A)] == [A, B, A]


async def test_a_task_is_not_given_the_roots_of_another_that_asked_first(jobs, gateway):
    a, b = [await window(gateway, STATELESS, project) for project in (A, B)]
    for client in (a, b):
        client.start((await start(client, "ci__deploy")).result())
    first, second = await until(lambda: jobs.all[1:] and jobs.all)

    assert (await first.ask(roots(), False))["roots"][0]["uri"] == A
    assert "another client's roots" in (await failure(second.ask(roots(), False))).message
