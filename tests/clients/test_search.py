"""A model finds a tool among more than a hundred, and calls it."""

import json
import re

import pytest

from tests.clients.person import NODE, PROGRAMS

pytestmark = pytest.mark.clients

COPIES = 7


def size(turn):
    """The bytes of one request's definitions of the gateway's tools, and of the whole request."""
    ours = [tool for name, tool in turn.tools.items() if re.search(r"gw[_.-]", name)]
    return len(json.dumps(ours)), len(json.dumps(turn.body))


async def test_a_search_followed_by_a_call(application, person, upstream, serve, capsys):
    note = person.project() / "note.txt"
    note.write_text("The key is under the mat")
    program = [str(PROGRAMS / "mcp-server-filesystem"), str(note.parent)]
    servers = {"files": {"command": str(NODE), "args": program}}
    gateway = await serve(servers)
    await gateway.settled()
    # The real server's definitions stand in for those of seven more servers.
    copy = await upstream()
    for tool in (await (await gateway.connect(path="/servers/files/mcp")).list("tools"))["tools"]:
        copy.tool(**tool)
    servers |= {f"copy{number}": copy for number in range(COPIES)}
    await gateway.apply(servers)
    await person.add(gateway.url + "/mcp")
    before = await person.run(calls=[("files__read_text_file", {"path": str(note)})])

    def call_what_was_found(turn):
        name = re.search(r"files__read_text\w+", turn.results[0])[0]
        return "call_read_only_tool", {"name": name, "arguments": {"path": str(note)}}

    await gateway.apply(servers, search=True)
    search = "search_tools", {"query": "read the text of a file"}
    after = await person.run(calls=[search, call_what_was_found])
    assert "under the mat" in before.results[0]
    assert "under the mat" in after.results[1]
    (listed, whole), (searched, _) = size(before.turns[0]), size(after.turns[0])
    assert searched < 4000 < listed / 10
    with capsys.disabled():
        print(
            f"\n{application}: {listed:,} bytes of definitions, and {searched:,} with search. "
            f"The first request has {whole:,} bytes; with search and its result, "
            f"{size(after.turns[1])[1]:,}."
        )
