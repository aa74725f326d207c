"""Which replicas are alive.

One is alive while it listens on its channel and renews a lease. The first ends the moment that its
process does. The second covers a machine that froze or vanished with its connections left open.
"""

from gateway.replicas.redis.link import EVERYONE, Link

LEASE_MS = 8000

ALIVE = """
local function alive(prefix, replica)
    return redis.call('EXISTS', prefix .. 'alive:' .. replica) == 1
        and redis.call('PUBSUB', 'NUMSUB', prefix .. 'to:' .. replica)[2] > 0
end
"""
"""A Lua function for scripts to start with."""


async def renew(link: Link) -> bool:
    """False if the lease had run out, or Redis has lost its data."""
    lease = f"{link.prefix}alive:{link.replica}"
    return await link.call("SET", lease, 1, "PX", LEASE_MS, "GET") is not None


async def resign(link: Link) -> None:
    await link.call("DEL", f"{link.prefix}alive:{link.replica}")


async def headcount(link: Link) -> int:
    _, listeners = await link.call("PUBSUB", "NUMSUB", link.channel(EVERYONE))
    return int(listeners)
