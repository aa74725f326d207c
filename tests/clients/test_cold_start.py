"""A client's first run gives the model every tool, however slowly the servers start."""

import asyncio

import pytest

from tests.clients.slow_start import starting_late

pytestmark = pytest.mark.clients

TOOLS = ["quick__count", "slow__search"]
LONGER_THAN_CLIENTS_WAIT = 3
"""Left to their defaults, Codex waits 1 s and Claude Code 2 s."""


@pytest.fixture
async def servers(upstream):
    quick, slow = await upstream("2025-06-18", "stdio"), await upstream("2025-06-18", "stdio")
    quick.tool("count")
    slow.tool("search")
    return {"quick": quick, "slow": slow}


async def test_the_snippets_wait_for_a_server_that_is_starting(person, servers, spawn):
    async with starting_late(spawn, servers, servers["slow"], LONGER_THAN_CLIENTS_WAIT) as url:
        await person.add(url)
        run = await person.run()
    assert run.offered(TOOLS) == TOOLS


async def test_a_new_client_of_a_running_gateway_waits_for_no_further_process(
    person, servers, spawn
):
    gateway = await spawn(servers, timeouts={"start_wait": 600, "launch": 600})
    # Whatever is started for this client's capabilities never gets ready.
    servers["slow"].hold("initialize")
    await person.add(gateway.url + "/mcp")
    run = await asyncio.wait_for(person.run(), 90)
    assert run.offered(TOOLS) == TOOLS
