import socket

import pytest

from gateway import __version__


async def test_version_and_help(cli):
    assert (await cli("--version")).out.strip() == f"prompt-gateway {__version__}"
    commands = (await cli("--help")).out.partition("Commands:\n")[2].splitlines()
    assert " ".join(row.split()[0] for row in commands) == (
        "demo serve stdio check list get export lock login key usage restart"
    )


async def test_a_bad_config_ends_with_its_file_and_key(cli):
    cli.configure({"docs": {"command": "x"}}, auht={})
    ran = await cli("check")
    assert (ran.status, ran.out) == (1, "")
    assert "gw.json: auht" in ran.err


async def test_a_port_in_use_is_an_error_without_a_traceback(cli, docs):
    cli.configure({"docs": docs})
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = await cli("serve", "--port", str(taken.getsockname()[1]))
    assert ran.status == 1
    assert "in use" in ran.err


async def test_serve_imports_no_other_command(cli):
    cli.configure({})
    ran = await cli("serve", PYTHONVERBOSE="1")
    assert "import 'gateway.cli.commands.serve'" in ran.err
    for module in (
        "rich",
        "gateway.cli.commands.check",
        "gateway.cli.commands.login",
        "gateway.demo",
    ):
        assert f"import '{module}'" not in ran.err


@pytest.mark.parametrize("arguments", [(), ("--config", "a.json", "--url", "http://127.0.0.1:1")])
async def test_exactly_one_of_config_and_url_is_needed(cli, arguments):
    ran = await cli("list", *arguments)
    assert ran.status == 2
    assert "--config or --url" in ran.err


async def test_tab_completes_what_list_last_saw_and_asks_nobody(cli, docs):
    async def tab(words):
        count = str(len(words.split(" ")))
        shell = {"_PROMPT_GATEWAY_COMPLETE": "complete_bash", "COMP_CWORD": count}
        return (await cli(COMP_WORDS=f"prompt-gateway {words}", **shell)).out.split()

    docs.prompt("$(touch owned)")
    cli.configure({"docs": docs})
    await cli("list")
    asked = len(docs.received)
    assert await tab("ch") == ["check"]
    assert await tab("get docs") == ["docs__review"]
    assert await tab("get docs__review code=x ") == ["tone="]
    assert await tab("get --config other.json docs") == []
    assert len(docs.received) == asked
