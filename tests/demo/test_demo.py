import contextlib
import json
import shlex
import shutil
import socket
import sysconfig

import psutil
import pytest

from gateway.config.model import Listen
from tests.demo.running import demo
from tests.support import REVISIONS, STATELESS, failure

PROGRAM = shutil.which("prompt-gateway", path=sysconfig.get_path("scripts"))


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with demo(PROGRAM, tmp_path_factory.mktemp("demo"), "--port", "0") as running:
        yield running


def test_it_shows_both_eras_and_both_transports(running):
    assert [row.split()[:3] for row in running.printed.splitlines()[1:4]] == [
        ["code", "http", "stateless"],
        ["tickets", "http", "handshake"],
        ["ops", "stdio", "handshake"],
    ]


def test_the_get_line_works_when_pasted(running):
    assert "Checkout charges twice" in running.paste("Render a prompt")


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_curl_line_works_when_pasted(running):
    result = json.loads(running.paste("The same with curl"))["result"]
    assert result["messages"][0]["content"]["text"].startswith("Triage BUG-101")


async def test_the_client_snippets_url_serves_the_official_sdk(running):
    from mcp import Client

    *command, url = shlex.split(running.text_under("Connect Claude Code"))
    assert command == ["claude", "mcp", "add", "--scope", "user", "--transport", "http", "gw"]
    async with Client(url) as client:
        result = await client.get_prompt("ops__release_notes", {"since": "v1"})
    assert "commits since v1" in result.messages[0].content.text


@pytest.mark.parametrize("revision", REVISIONS)
async def test_every_printed_prompt_renders_and_every_resource_reads(running, connect, revision):
    client = await connect(running.url, revision)
    prompts = (await client.request("prompts/list"))["prompts"]
    assert len(prompts) == 10
    for prompt in prompts:
        assert f"\n{prompt['name']} " in running.printed
        needed = {each["name"]: "BUG-102" for each in prompt["arguments"] if each["required"]}
        result = await client.request("prompts/get", {"name": prompt["name"], "arguments": needed})
        text = result["messages"][0]["content"]["text"]
        assert ("BUG-102" in text) == bool(needed)
    uris = await client.names("resources")
    assert len(uris) == 6
    for uri in uris:
        assert (await client.request("resources/read", {"uri": uri}))["contents"][0]["text"]


async def test_completion_the_tool_and_a_wrong_ticket(running, connect):
    client = await connect(running.url, STATELESS)
    asked = {
        "ref": {"type": "ref/prompt", "name": "code__review"},
        "argument": {"name": "focus", "value": "Se"},
    }
    completion = (await client.request("completion/complete", asked))["completion"]
    assert completion["values"] == ["security"]
    call = {"name": "tickets__search", "arguments": {"text": "csv"}}
    assert (await client.request("tools/call", call))["content"][0]["text"].startswith("BUG-102")
    error = await failure(client.text("tickets__triage", ticket="BUG-1"))
    assert (error.code, "BUG-101" in error.message) == (-32602, True)


async def test_the_stateless_servers_question_reaches_a_handshake_client(running, connect):
    client = await connect(running.url, "2025-06-18", answers={"focus": "security"})
    asked = {"name": "code__review", "arguments": {"target": "app.py"}}
    result = await client.request("prompts/get", asked)
    assert "looking at security first" in result["messages"][0]["content"]["text"]


def test_a_taken_port_is_avoided_and_ctrl_c_leaves_nothing(tmp_path):
    # A folder of this name must not be mistaken for the package.
    (tmp_path / "gateway").mkdir()
    (tmp_path / "gateway" / "__init__.py").touch()
    files = set(tmp_path.rglob("*"))
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            stack.enter_context(socket.create_server((Listen().host, Listen().port)))
        running = stack.enter_context(demo(PROGRAM, tmp_path))
        assert f"Port {Listen().port} is taken" in running.printed
        assert "ops__postmortem" in running.printed
        children = psutil.Process(running.process.pid).children(recursive=True)
        assert running.interrupt() == (0, "")
    assert len(children) == 1
    assert not children[0].is_running()
    assert set(tmp_path.rglob("*")) == files
