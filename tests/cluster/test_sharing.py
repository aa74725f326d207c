"""What replicas share through Redis, and what they keep out of it."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from yarl import URL

from tests.cluster.fleet import SECRET, counted, counting
from tests.support import ERAS, HANDSHAKE, until

pytestmark = pytest.mark.replicas


async def test_a_public_list_is_fetched_once_and_ages_everywhere(upstream, replicate):
    up = await upstream(ttl_ms=60_000, scope="public")
    up.prompt("hello")
    fleet = await replicate({"up": up})
    client = await fleet.connect()
    before, stored = up.count("prompts/list"), len(fleet.redis.contents())
    await fleet.pin(client, 0).list()
    await until(lambda: before or len(fleet.redis.contents()) > stored)

    async def aged():
        return (await client.list())["ttlMs"] < 59_700

    await until(aged)
    for index in (1, 2):
        listing = await fleet.pin(client, index).list()
        assert listing["prompts"] == [{"name": "up__hello"}]
        assert 0 < listing["ttlMs"] < 59_800
    assert up.count("prompts/list") == 1


async def test_redis_never_sees_content_in_the_clear(upstream, replicate):
    up = await upstream(HANDSHAKE)
    up.everywhere("confidential", "confidential")
    listed = await upstream(ttl_ms=60_000, scope="private")
    listed.resource("memo://confidential", "confidential")
    fleet = await replicate({"up": up.entry(prefix=""), "listed": listed})
    fleet.redis.run("CONFIG", "SET", "slowlog-log-slower-than", 0, "slowlog-max-len", 10_000)
    client = await fleet.connect(HANDSHAKE)
    for _ in range(3):
        await client.list("resources")
        assert await client.tool_text("confidential", word="confidential") == "confidential"
        await client.request("resources/subscribe", {"uri": "memo://confidential"})
        await client.list("tools")
    seen = str(fleet.redis.run("SLOWLOG", "GET", 10_000)) + str(fleet.redis.contents())
    assert "PUBLISH" in seen
    assert "confidential" not in seen


@pytest.mark.parametrize("era", ERAS)
async def test_gets_and_cached_lists_do_not_use_redis(upstream, replicate, era):
    up = await upstream(era, ttl_ms=60_000, scope="public")
    up.prompt("hello")
    fleet = await replicate({"up": up})
    clients = [await fleet.connect(revision) for revision in ERAS]

    async def work(times):
        for client in clients * times:
            for _ in range(3):
                await client.list()
            for _ in range(3):
                await client.get("up__hello")

    await work(1)
    before = fleet.redis.commands()
    await work(20)
    after = fleet.redis.commands()
    used = {name: after[name] - before.get(name, 0) for name in after}
    # Each beat of a replica counts the others once, and sends each of these at most once.
    beats = used.pop("pubsub|numsub")
    for heartbeat in ("eval", "get", "set", "ping"):
        assert used.pop(heartbeat, 0) <= beats + 10
    assert not any(used.values())


async def test_a_rate_limit_is_for_all_replicas_together(upstream, replicate):
    up = await upstream()
    up.prompt("hello")
    limited = {"key": "c" * 32, "rate_limit": {"requests": 30, "per": 3600}}
    keys = {"ops": {"key": "o" * 32, "admin": True}, "ci": limited}
    fleet = await replicate({"up": up}, auth={"keys": keys})
    client = await fleet.connect(key=limited["key"])
    statuses = []
    while statuses[-3:] != [429] * 3:
        get = client.message("prompts/get", {"name": "up__hello"})
        statuses.append((await client.post(get)).status)
        # Replicas add up their counts every 20 ms, and may overshoot by what comes in between.
        await asyncio.sleep(0.01)
    assert 30 <= statuses.count(200) <= 45


async def test_replicas_use_one_upstream_token(upstream, replicate):
    issued = []

    async def issue(request):
        issued.append(f"token-number-{len(issued)}")
        return web.json_response({"access_token": issued[-1], "expires_in": 3600})

    async def check(request, message):
        if request.headers.get("Authorization") != f"Bearer {issued[-1]}":
            return web.Response(status=401)
        return None

    up = await upstream(intercept=check)
    up.prompt("hello")
    async with RawTestServer(issue) as issuer:
        oauth = {"grant": "client_credentials", "client_id": "id", "client_secret": "s" * 16}
        fleet = await replicate(
            {"up": up.entry(oauth={**oauth, "token_url": str(issuer.make_url("/"))})}
        )
        client = await fleet.connect()
        for expected in (1, 3):
            answers = await asyncio.gather(*(client.text("up__hello") for _ in range(6)))
            assert answers == ["hello"] * 6
            assert len(issued) == expected
            issued.append("one that revokes the others")


async def test_the_secret_is_rotated_by_reloads_without_ending_sessions(upstream, replicate):
    fleet = await replicate({"up": counting(await upstream(HANDSHAKE))})
    old, new = SECRET, SECRET.upper()
    early, ended = await fleet.connect(HANDSHAKE), await fleet.connect(HANDSHAKE)
    await ended.fetch("DELETE")
    counts = await counted(early, 3)

    async def reload(replica, secret, *previous):
        done = await replica.metric("mcp_gateway_config_reloads_total")
        settings = {**fleet.settings, "secret": secret, "previous_secrets": previous}
        replica.write_config(fleet.servers, listen={"port": URL(replica.url).port}, **settings)

        async def reloaded():
            return await replica.metric("mcp_gateway_config_reloads_total") > done

        await until(reloaded)

    for secrets in ((old, new), (new, old)):
        for replica in fleet.replicas:
            await reload(replica, *secrets)
            counts += await counted(early, 3)
            counts += await counted(late := await fleet.connect(HANDSHAKE), 3)
    assert (await ended.post(ended.message("ping"))).status == 404

    await asyncio.gather(*(reload(replica, new) for replica in fleet.replicas))
    counts += await counted(late, 3)
    assert counts == list(range(1, len(counts) + 1))
    assert (await early.post(early.message("ping"))).status == 404
