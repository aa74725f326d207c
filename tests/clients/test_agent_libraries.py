"""The manual's programs for agent libraries, run as they stand."""

import pytest

from tests.clients.applications import LIBRARIES, only
from tests.clients.model_apis import FINAL_TEXT
from tests.clients.slow_start import starting_late
from tests.support import BOB, TWO_CALLERS

pytestmark = pytest.mark.clients

LONGER_THAN_LIBRARIES_WAIT = 6
"""Left to their defaults, two of them wait 5 s."""


@only(*LIBRARIES)
async def test_an_agent_gets_a_prompt_and_calls_a_tool(person, upstream, spawn):
    code = await upstream("2025-06-18", "stdio")
    code.prompt("review", "Review {target}.", required=["target"])
    code.tool("count", "7 lines")
    servers, seconds = {"code": code}, LONGER_THAN_LIBRARIES_WAIT
    async with starting_late(spawn, servers, code, seconds, auth=TWO_CALLERS) as url:
        await person.add(url, BOB)
        run = await person.run(calls=[("code__count", {})])
    assert "Review app.py." in run.said
    (result,) = run.results
    assert "7 lines" in result
    assert FINAL_TEXT in run.output
