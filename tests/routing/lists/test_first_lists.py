"""Notices around the first list of a client that already listens."""

import asyncio

import pytest

from tests.support import ERAS


@pytest.mark.parametrize("era", ERAS)
async def test_a_notice_set_off_by_the_first_list_reaches_no_client(upstream, serve, era):
    docs = await upstream(era, ttl_ms=3_600_000)
    docs.everywhere("old", "text")
    gateway = await serve({"docs": docs})
    client = await gateway.connect()
    await client.listen()
    await client.list("tools")
    await docs.watched()

    async def restless(call):
        if docs.count("prompts/list") == 1:
            await gateway.takes_notice(docs)
        return await docs.usual(call)

    docs.on("prompts/list", restless)
    assert await client.names() == ["docs__old"]
    await docs.receives("prompts/list", 2)
    docs.tool("new")
    docs.changed("tools")

    await client.hears("tools/list_changed")
    assert client.heard("prompts/list_changed") == []


@pytest.mark.parametrize("era", ERAS)
async def test_a_change_during_the_first_list_is_announced(upstream, serve, era):
    docs = await upstream(era, ttl_ms=3_600_000)
    docs.prompt("old")
    gateway = await serve({"docs": docs})
    client = await gateway.connect()
    await client.listen()
    await docs.watched()

    async def overtaken(call):
        if docs.count("prompts/list") > 1:
            return await docs.usual(call)
        docs.prompt("new")
        await gateway.takes_notice(docs)
        return {"prompts": [{"name": "old"}]}

    docs.on("prompts/list", overtaken)
    assert await client.names() == ["docs__old"]

    await client.hears("prompts/list_changed")
    assert await client.names() == ["docs__old", "docs__new"]


@pytest.mark.parametrize("era", ERAS)
async def test_a_list_that_is_always_late_is_announced_when_it_comes(upstream, serve, era):
    docs, slow = await upstream(), await upstream(era)
    docs.prompt("review")
    slow.prompt("late")
    turns = asyncio.Semaphore(0)

    async def late(call):
        await turns.acquire()
        return await slow.usual(call)

    slow.on("prompts/list", late)
    gateway = await serve({"docs": docs, "slow": slow}, timeouts={"list_wait": 0.3})
    client = await gateway.connect()
    await client.listen()
    assert await client.names() == ["docs__review"]

    turns.release()

    await client.hears("prompts/list_changed")
    assert await client.names() == ["docs__review", "slow__late"]
