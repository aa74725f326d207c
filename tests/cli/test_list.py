import signal
import sys

import psutil
import pytest

from tests.support import until

MISSING = {"command": "no-such-program"}


async def test_prompts_and_tools_from_a_config(cli, docs):
    cli.configure({"docs": docs})
    ran = await cli("list")
    assert (ran.status, ran.err) == (0, "")
    assert ran.out.splitlines() == [
        "Prompt        Arguments    Description",
        "docs__review  code [tone]  Look",
    ]
    tools = (await cli("list", "tools", "--json")).json
    assert [tool["name"] for tool in tools["tools"]] == ["docs__search"]


async def test_descriptions_go_under_names_too_long_for_a_table(cli, docs):
    docs.prompt("a" * 60, description="Long")
    cli.configure({"docs": docs})
    terminal = await cli.terminal("list")
    await terminal.shows("code [tone]\r\n    Look\r\n")
    await terminal.shows("docs__" + "a" * 60)


async def test_a_partial_list_is_printed_and_says_what_it_lacks(cli, docs):
    cli.configure({"docs": docs, "gone": MISSING})
    ran = await cli("list", "--json")
    assert ran.status == 1
    assert (len(ran.json["prompts"]), ran.json["missing"]) == (1, ["gone"])
    assert "gone is missing from this list: it cannot be started" in ran.err


async def test_upstream_text_cannot_drive_the_terminal(cli, docs):
    docs.prompt("[red]x\x1b[2J", description="\x1b]0;title\x07 :smile: [/bold] \x9b")
    cli.configure({"docs": docs})
    terminal = await cli.terminal("list")
    assert await terminal.process.wait() == 0
    for spelled in (r"docs__[red]x\u001b[2J", r"\u001b]0;title\u0007", ":smile:", "[/bold]"):
        assert spelled in terminal.shown
    assert "\x9b" not in terminal.shown


async def test_a_production_config_is_used_without_its_port_keys_or_redis(cli, docs, serve):
    running = await serve({"docs": docs})
    cli.configure(
        {"docs": docs},
        listen={"host": "0.0.0.0", "port": int(running.url.rpartition(":")[2])},
        auth={"keys": {"ops": {"key": "k" * 32}}},
        log={"audit_file": "audit.log"},
        redis="unix:///no/such/redis.sock",
        secret="s" * 40,
    )
    ran = await cli("list")
    assert (ran.status, ran.err) == (0, "")
    assert "docs__review" in ran.out
    assert not (cli.folder / "audit.log").exists()


async def test_a_running_gateway_is_asked_with_the_key_from_the_environment(cli, docs, serve):
    docs.prompt("secret")
    key = "k" * 32
    running = await serve({"docs": docs}, auth={"keys": {"ci": {"key": key, "allow": ["*__rev*"]}}})
    cli.configure({"unused": MISSING})
    ran = await cli("list", "--json", "--url", running.url, GATEWAY_KEY=key)
    assert [prompt["name"] for prompt in ran.json["prompts"]] == ["docs__review"]
    assert "Put it in the variable GATEWAY_KEY" in (await cli("list", "--url", running.url)).err
    wrong = await cli("list", "--url", running.url, GATEWAY_KEY="wrong-key")
    assert "does not accept the key in GATEWAY_KEY. The bearer token is not known" in wrong.err
    assert "admin" in (await cli("check", "--url", running.url, GATEWAY_KEY=key)).err


async def test_a_url_that_is_no_gateway_is_named(cli, docs):
    docs.refuse(404, "<html>Not here</html>")
    assert "answered HTTP 404, unlike a gateway" in (await cli("list", "--url", docs.url)).err
    await docs.stop()
    ran = await cli("list", "--url", docs.url)
    assert ran.status == 1
    assert f"No answer from 127.0.0.1:{docs.port}" in ran.err


@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGHUP"])
async def test_progress_names_a_slow_upstream_and_a_signal_ends_it(cli, docs, stop):
    lazy = {"command": sys.executable, "args": ["-c", "import time; time.sleep(60)"]}
    cli.configure({"docs": docs, "lazy": lazy})
    terminal = await cli.terminal("list")
    await terminal.shows("1/2 upstreams, waiting for lazy")
    children = await until(psutil.Process(terminal.process.pid).children)
    terminal.process.send_signal(getattr(signal, stop))
    assert await terminal.process.wait() == 130
    assert not any(child.is_running() for child in children)
    assert "Traceback" not in terminal.shown


async def test_an_upstream_that_could_not_be_started_is_missing(cli, docs):
    unset, off = docs.entry(headers={"X-Key": "${NOT_SET}"}), docs.entry(disabled=True)
    cli.configure({"docs": docs, "unset": unset, "off": off})
    ran = await cli("list", "--json")
    assert (ran.status, ran.json["missing"]) == (1, ["unset"])
