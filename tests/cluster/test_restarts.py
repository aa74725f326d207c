"""An operator's restart reaches every replica."""

import aiohttp
import pytest

from tests.cluster.fleet import counted, counting
from tests.support import HANDSHAKE, until

pytestmark = pytest.mark.replicas


async def restart(replica):
    url = replica.url + "/console/restart"
    async with aiohttp.request("POST", url, json={"upstream": "up"}) as response:
        return await response.json()


async def test_every_replica_replaces_its_sessions_even_after_an_outage(upstream, replicate):
    up = await upstream(HANDSHAKE, "stdio")
    counting(up)
    fleet = await replicate({"up": up})
    client = await fleet.connect()
    assert await counted(fleet.pin(client, 0), 2) == [1, 2]

    async def replaced(old):
        await until(lambda: all(each.closed for each in old) and len(up.open_sessions) >= 3)

    async def all_counted():
        return (await fleet.living[1].status())["cluster"]["replicas"] == 3

    await until(all_counted)
    old = up.open_sessions
    assert await restart(fleet.living[1]) == {"upstream": "up", "replicas": 3, "warning": None}
    await replaced(old)
    assert (await fleet.pin(client, 2).call("up__count"))["_meta"]["prompt-gateway/restarted"]
    assert await counted(client, 2) == [2, 3]

    old = up.open_sessions
    fleet.redis.kill()
    await fleet.sees_redis(False)
    assert "Redis is down" in (await restart(fleet.living[1]))["warning"]
    await fleet.redis.start()
    await replaced(old)
    await until(lambda: [each.log.count("Restarting") for each in fleet.living] == [2, 2, 2])
