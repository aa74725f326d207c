"""A client's first run gives the model every tool, however slowly the servers start."""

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
