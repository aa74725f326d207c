"""`restart`, and the manual's entry for a server that all callers must share."""

import asyncio
import json
import re
import sys
from pathlib import Path

import aiohttp
import pytest
import yaml

from tests.support import ANN, BOB, ERAS, HANDSHAKE, TWO_CALLERS, library, until

SERVER = """
import json, os, socket, sys, time
text = open("text").read()
if os.path.exists("port"):
    socket_ = socket.create_server(("127.0.0.1", int(open("port").read())))
open("started", "a").write(".")
while text == "stuck":
    time.sleep(1)
for line in sys.stdin:
    asked = json.loads(line)
    while asked["method"] == "tools/call" and os.path.exists("hold"):
        time.sleep(0.01)
    said = {"type": "text", "text": text}
    result = {
        "initialize": {"protocolVersion": "2025-11-25", "serverInfo": {"name": "s", "version": "1"},
                       "capabilities": {"prompts": {}, "tools": {}}},
        "prompts/list": {"prompts": [{"name": "hello", "description": text}]},
        "prompts/get": {"messages": [{"role": "user", "content": said}]},
        "tools/list": {"tools": [{"name": "work", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [said]},
    }.get(asked["method"], {})
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""
"""It reads its text once, at its start."""


@pytest.fixture
def entry(tmp_path):
    (tmp_path / "text").write_text("old")
    program = {"command": sys.executable, "args": ["-ISc", SERVER], "cwd": str(tmp_path)}
    return {**program, "protocol": HANDSHAKE}


async def restart(gateway, name="up"):
    async with aiohttp.request(
        "POST", gateway.url + "/console/restart", json={"upstream": name}
    ) as response:
        assert response.status == 200


async def test_an_edit_reaches_every_caller_and_the_cache(entry, cli, serve, tmp_path):
    audit = tmp_path / "audit.log"
    servers = {"up": entry | {"prompt_ttl": 600}}
    gateway = await serve(servers, auth=TWO_CALLERS, log={"audit_file": audit})
    ann, bob = await gateway.connect(key=ANN), await gateway.connect(HANDSHAKE, key=BOB)
    await bob.listen()
    for client in (ann, bob):
        await client.list()
        assert await client.text("up__hello") == await client.tool_text("up__work") == "old"
    (tmp_path / "text").write_text("new")

    refused = await cli("restart", "up", "--url", gateway.url, GATEWAY_KEY=BOB)
    assert (refused.status, "admin: true" in refused.err) == (1, True)
    unknown = await cli("restart", "upp", "--url", gateway.url, GATEWAY_KEY=ANN)
    assert (unknown.status, "Unknown server: 'upp'" in unknown.err) == (1, True)
    assert await bob.tool_text("up__work") == "old"

    ran = await cli("restart", "up", "--url", gateway.url, GATEWAY_KEY=ANN)
    assert (ran.status, ran.err) == (0, "")
    await bob.hears("prompts/list_changed")
    for client in (ann, bob):
        assert (await client.list())["prompts"][0]["description"] == "new"
        assert (await client.call("up__work"))["_meta"]["prompt-gateway/restarted"]
        assert await client.text("up__hello") == "new"
    lines = [json.loads(line) for line in audit.read_text().splitlines()]
    assert [line["caller"] for line in lines if line["method"] == "restart"] == ["ann"]


@pytest.mark.parametrize("exclusive", [False, True])
async def test_a_call_in_flight_ends_in_its_old_process(
    entry, serve, tmp_path, exclusive, unused_tcp_port
):
    if exclusive:
        (tmp_path / "port").write_text(str(unused_tcp_port))
    gateway = await serve({"up": entry})
    client = await gateway.connect()
    await client.call("up__work")
    (tmp_path / "hold").touch()
    working = client.start(client.tool_text("up__work"))
    await gateway.reaches("up", in_flight=1)
    (tmp_path / "text").write_text("new")
    await restart(gateway)

    later = client.start(client.text("up__hello"))
    if exclusive:
        await gateway.reaches("up", in_flight=2, has_output=True, state="up")
    else:
        await later
    (tmp_path / "hold").unlink()
    assert (await working, await later) == ("old", "new")


async def test_a_lazy_program_at_rest_lists_anew(entry, serve, tmp_path):
    servers = {"up": entry | {"lazy": True}}
    first = await serve(servers)
    await (await first.connect()).list()
    await first.close()
    (tmp_path / "text").write_text("new")
    gateway = await serve(servers)
    client = await gateway.connect()
    assert (await client.list())["prompts"][0]["description"] == "old"
    await restart(gateway)
    assert (await client.list())["prompts"][0]["description"] == "new"


async def test_a_program_that_is_stuck_at_its_start_is_started_again(entry, serve, tmp_path):
    (tmp_path / "text").write_text("stuck")
    gateway = await serve({"up": entry}, wait=False)
    await until((tmp_path / "started").exists)
    (tmp_path / "text").write_text("new")
    await restart(gateway)
    assert await (await gateway.connect()).text("up__hello") == "new"


@pytest.mark.parametrize("era", ERAS)
async def test_subscriptions_carry_on_at_an_http_server(upstream, serve, era):
    docs = await upstream(era)
    docs.resource("memo://notes")
    gateway = await serve({"up": docs.entry(prefix="")})
    client = await gateway.connect()
    await client.listen("memo://notes")
    await restart(gateway)
    await client.hears("resources/updated")
    await until(lambda: docs.subscriptions == {"memo://notes"} and len(docs.open_sessions) <= 1)
    docs.updated("memo://notes")
    await client.hears("resources/updated")


async def test_a_git_library_is_fetched_at_once(serve, tmp_path):
    repository = library.Repository(tmp_path / "repository")
    repository.commit({"hello.md": "old"})
    gateway = await serve({"up": {"git": repository.url, "refresh": "1h"}})
    client = await gateway.connect()
    repository.commit({"hello.md": "new"})
    await restart(gateway)
    await library.becomes(lambda: client.text("up__hello"), "new")


async def test_the_manuals_entry_gives_all_callers_one_process_in_turns(upstream, serve):
    manual = (Path(__file__).parents[2] / "docs/operations.md").read_text()
    recipe = re.search(r"### One process for all callers.*?```yaml\n(.*?)```", manual, re.S)[1]
    [settings] = yaml.safe_load(recipe)["mcpServers"].values()
    printer, running = await upstream(HANDSHAKE, "stdio"), []

    async def work(call):
        running.append(call)
        await until(lambda: queue_was_full.is_set())
        assert running.pop() is call and not running
        return "done"

    queue_was_full = asyncio.Event()
    printer.tool("work", work)
    gateway = await serve({"up": settings | printer.entry()}, auth=TWO_CALLERS)
    clients = [
        await gateway.connect(era, key=key, roots=[f"file:///{key}"])
        for era in ERAS
        for key in (ANN, BOB)
    ]
    await clients[0].list("tools")
    calls = [client.start(client.tool_text("up__work")) for client in clients]
    await gateway.reaches("up", in_flight=1, queued=3)
    queue_was_full.set()
    assert await asyncio.gather(*calls) == ["done"] * 4
    assert len(printer.sessions) == 1
