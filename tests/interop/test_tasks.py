"""Real clients and servers of both forms of tasks, and clients that have none."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.conformance import processes
from tests.interop.clients import PATIENT, connected
from tests.interop.servers import EVERYTHING, command, http_servers, launched

pytestmark = pytest.mark.interop
WITH_TASKS = ("jobs1-stdio", "jobs2-stdio", "jobs2-http")
with_tasks = pytest.mark.parametrize("server", WITH_TASKS)
TAKERS = ("python-1", "typescript-1", "typescript-2-tasks", "fastmcp")


@pytest.fixture(scope="module")
def front(tmp_path_factory):
    folder, labels = tmp_path_factory.mktemp("tasks"), WITH_TASKS + EVERYTHING
    programs = {label: launched(*command(label)) for label in labels if label.endswith("-stdio")}
    with (
        http_servers(folder, labels) as remote,
        processes.gateway(programs | remote, folder / "gateway.log", **PATIENT) as url,
    ):
        yield url.removesuffix("/mcp")


@pytest.fixture(scope="module", params=["python-1", "python-2", "typescript-1", "typescript-2"])
def sdk(request, front):
    with connected(request.param, f"{front}/mcp") as client:
        yield client


@pytest.fixture(scope="module", params=TAKERS)
def taker(request, front):
    with connected(request.param, f"{front}/mcp") as client:
        yield client


def as_task(client, tool, **arguments):
    result = client.do("task", name=tool, arguments=arguments)
    assert result["created"]
    return result["content"][0]["text"]


def waited_for(client, tool, **arguments):
    # The TypeScript SDK refuses a tool that it has seen listed as running only as a task.
    client.do("tools/list")
    return client.said(tool, **arguments)


@with_tasks
def test_a_task_with_a_question(taker, server):
    assert as_task(taker, f"{server}__paint") == f"{server} paints it teal"


@with_tasks
def test_a_cancelled_task(taker, server):
    assert taker.do("cancelled task", name=f"{server}__dry", arguments={}) == "cancelled"


@with_tasks
def test_a_client_without_tasks(sdk, server):
    assert waited_for(sdk, f"{server}__paint") == f"{server} paints it teal"


@pytest.mark.parametrize("name", TAKERS[:2])
def test_a_result_that_comes_at_once_is_a_task_to_the_older_form(front, name):
    with connected(name, f"{front}/mcp") as client:
        assert as_task(client, "jobs2-http__mix") == "mixed"


def test_the_reference_servers_research(front):
    """It takes seconds, so all clients run it side by side, on each transport in turn."""
    ways = [(name, as_task) for name in TAKERS]
    ways += [(name, waited_for) for name in ("python-2", "typescript-1", "typescript-2")]
    with ExitStack() as clients, ThreadPoolExecutor(len(ways)) as pool:
        reports = [
            pool.submit(
                run,
                clients.enter_context(connected(name, f"{front}/mcp")),
                f"{EVERYTHING[n % len(EVERYTHING)]}__simulate-research-query",
                topic=f"topic {n}",
                ambiguous=True,
            )
            for n, (name, run) in enumerate(ways)
        ]
        for n, report in enumerate(reports):
            assert f"# Research Report: topic {n}" in report.result()
            assert re.search(r"Clarification\*\*: (User accepted|technical\n)", report.result())
