"""Real client applications, set up from docs/clients.md, with a scripted model.

    async def test_a_tool_call(person, upstream, spawn):      # once for each application
        code = await upstream("2025-06-18", "stdio")
        code.tool("count", "{path} has 7 lines")
        await person.add((await spawn({"code": code})).url + "/mcp")
        run = await person.run("Count.", [("code__count", {"path": "a.py"})])
        assert "a.py has 7 lines" in run.results[0]

`@only(CLAUDE_CODE, GEMINI_CLI)` narrows a test to some applications. `make clients K=Codex` runs
the tests that pytest's `-k` selects.
"""

import socket

import psutil
import pytest

from tests.clients.applications import APPLICATIONS
from tests.clients.person import Person


@pytest.fixture(autouse=True, scope="session")
def only_loopback():
    """The clients call their makers if they can, whatever their settings say."""
    addresses = psutil.net_if_addrs().items()
    kinds = (socket.AF_INET, socket.AF_INET6)
    if {name for name, own in addresses if any(each.family in kinds for each in own)} != {"lo"}:
        pytest.fail("These tests need a network with only loopback: run `make clients`")


@pytest.fixture(params=APPLICATIONS, ids=str)
def application(request):
    return request.param


@pytest.fixture
def person(application, tmp_path):
    return Person(application, tmp_path / "person")
