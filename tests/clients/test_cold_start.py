"""A client's first run gives the model every tool, however slowly the servers start."""

import asyncio
from urllib.parse import urlsplit

import psutil
import pytest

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
    servers["slow"].hold()
    # This wait counts from the gateway's start, and a busy machine is slow to start a client.
    gateway = await spawn(servers, wait=False, timeouts={"start_wait": 120})
    await person.add(gateway.url + "/mcp")
    port = urlsplit(gateway.url).port

    def connected():
        return any(each.raddr and each.raddr.port == port for each in psutil.net_connections())

    async def start_late():
        while not connected():
            await asyncio.sleep(0.1)
        await asyncio.sleep(LONGER_THAN_CLIENTS_WAIT)
        servers["slow"].release()

    async with asyncio.TaskGroup() as tasks:
        starting = tasks.create_task(start_late())
        run = await person.run()
        starting.cancel()
    assert run.offered(TOOLS) == TOOLS
