"""Two projects share the real `server-filesystem`, which keeps the roots that it was given."""

import pytest

from tests.clients.applications import CLAUDE_CODE, CODEX, COPILOT_CLI, GEMINI_CLI, OPENCODE, only
from tests.clients.person import NODE, PROGRAMS, Person
from tests.support import BOB, TWO_CALLERS

pytestmark = pytest.mark.clients


@pytest.fixture
def servers(person):
    arguments = [PROGRAMS / "mcp-server-filesystem", person.project("configured")]
    return {"files": {"command": NODE, "args": arguments}}


def write(content):
    return "files__write_file", {"path": "notes.txt", "content": content}


def notes(person):
    """The text of each file that was written, by its folder."""
    return {each.parent.name: each.read_text() for each in person.folder.glob("*/notes.txt")}


@only(CLAUDE_CODE, GEMINI_CLI, OPENCODE)
async def test_each_project_has_its_own_files(person, servers, spawn):
    await person.add((await spawn(servers)).url + "/mcp")
    await person.run(calls=[write("of a")], project="a")
    await person.run(calls=[write("of b")], project="b")
    assert notes(person) == {"a": "of a", "b": "of b"}

    read = "files__read_text_file", {"path": "notes.txt"}
    (result,) = (await person.run(calls=[read], project="a")).results
    assert "of a" in result


@only(CODEX, COPILOT_CLI)
async def test_a_client_without_roots_gets_no_other_clients_project(
    person, servers, spawn, tmp_path
):
    url = (await spawn(servers)).url + "/mcp"
    earlier = Person(CLAUDE_CODE, tmp_path / "earlier")
    await earlier.add(url)
    await earlier.run(calls=[write("of a")], project="a")
    await person.add(url)
    await person.run(calls=[write("of b")], project="b")
    assert notes(earlier) == {"a": "of a"}
    assert notes(person) == {"configured": "of b"}


@only(CLAUDE_CODE, GEMINI_CLI)
async def test_with_a_key_a_project_does_not_replace_the_configured_folder(person, servers, spawn):
    await person.add((await spawn(servers, auth=TWO_CALLERS)).url + "/mcp", BOB)
    await person.run(calls=[write("first"), write("second")], project="a")
    assert notes(person) == {"configured": "second"}
