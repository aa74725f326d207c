"""`check`, `list` and `lock` with one caller's sign-in."""

import json

import pytest

from tests.accounts.people import PER_CALLER, Page
from tests.auth.provider import browse
from tests.cli.conftest import cli
from tests.support.running import BOB, TWO_CALLERS

__all__ = ["cli"]


@pytest.fixture
def configured(cli, notes):
    cli.configure({"notes": notes.entry(oauth=PER_CALLER)}, auth=TWO_CALLERS)
    return cli


async def test_they_use_the_operators_own_login(configured):
    for command, status in (("check", 0), ("lock", 1)):
        ran = await configured(command)
        assert ran.status == status
        assert "prompt-gateway login notes" in " ".join((ran.out + ran.err).split())

    login = await configured.start("login", "notes", "--no-browser")
    await login.stdout.readuntil(b"\n\n")
    await browse((await login.stdout.readline()).decode().strip())
    assert await login.wait() == 0
    assert "login" not in (await configured("check")).out
    assert (await configured("lock")).status == 0
    assert "of-ada" in (configured.folder / "prompt-gateway.lock").read_text()


async def test_or_the_connection_of_the_key_in_the_environment(configured, gateway):
    await Page(gateway, BOB).connect("bob")
    listed = await configured("list", "--json", GATEWAY_KEY=BOB)
    assert "notes__of-bob" in json.dumps(listed.json)
