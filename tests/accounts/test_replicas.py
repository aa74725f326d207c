"""Connections among replicas that share only Redis."""

import asyncio
import shutil

import pytest

from tests.accounts.people import PER_CALLER, Page, agree
from tests.cluster.fleet import SECRET
from tests.support import until
from tests.support.running import ANN, BOB, TWO_CALLERS

pytestmark = pytest.mark.replicas


@pytest.fixture
async def fleet(notes, replicate):
    return await replicate({"notes": notes.entry(oauth=PER_CALLER)}, count=2, auth=TWO_CALLERS)


async def everywhere(fleet, key):
    """Whom each replica takes this caller for."""
    clients = [await replica.connect(key=key) for replica in fleet.replicas]
    told = [await client.tool_text("notes__whoami") for client in clients]
    return [None if "/connect/notes" in each else each for each in told]


async def test_a_sign_in_ends_on_any_replica_once_and_goes_with_its_key(fleet, provider):
    first, second = (Page(replica, BOB) for replica in fleet.replicas)
    response = await agree(await first.begin(), "bob")
    second.proof = first.proof
    assert (await second.finish(response))[0] == 200
    assert (await first.finish(response))[0] == 400
    assert await everywhere(fleet, BOB) == ["bob", "bob"]

    successor = "another-key-0123456789abcdef"
    await fleet.roll(auth={"keys": TWO_CALLERS["keys"] | {"bob": {"key": successor}}})
    assert await everywhere(fleet, successor) == [None, None]
    await until(lambda: not provider.refreshable)


async def test_connections_that_only_redis_holds_move_to_a_new_secret(fleet):
    await Page(fleet, ANN).connect("ann")
    for replica in fleet.replicas:
        shutil.rmtree(replica.folder / "state/tokens", ignore_errors=True)
    await fleet.roll(secret="the next secret, which is long enough too", previous_secrets=[SECRET])
    await fleet.roll(previous_secrets=[])
    assert await everywhere(fleet, ANN) == ["ann", "ann"]


async def test_what_redis_has_lost_comes_back_from_the_files(fleet):
    await Page(fleet.replicas[1], ANN).connect("ann")
    await Page(fleet.replicas[0], BOB).connect("bob")
    await fleet.stop(0)
    await Page(fleet.replicas[1], BOB).disconnect()
    await fleet.stop(1)
    fleet.redis.run("FLUSHALL")
    await asyncio.gather(fleet.relaunch(0), fleet.relaunch(1))
    ann, bob = [await fleet.replicas[0].connect(key=key) for key in (ANN, BOB)]

    async def right():
        return [await each.names("tools") for each in (ann, bob)] == [
            ["notes__whoami"],
            ["notes__connect"],
        ]

    await until(right)
