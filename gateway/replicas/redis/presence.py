"""Which replicas are alive.

Each renews a lease once a second, and keeps its claims for as long as that lasts, whatever happens
to its connections. A lease ends when it runs out, or at once when its replica stops in order.

A replica that comes back to Redis cannot tell whether the others are about to: their leases may
have run out in the same outage, or been lost with Redis's data. So for the length of one lease it
is patient, and takes a missing lease for one that lasts.
"""

from gateway.replicas.redis.link import EVERYONE, Link

LEASE_MS = 8000

LEASES = """
local function lease(prefix, replica)
    return redis.call('GET', prefix .. 'alive:' .. replica)
end
local function patient(prefix, replica)
    return not lease(prefix, replica) or redis.call('EXISTS', prefix .. 'patient:' .. replica) == 1
end
local LASTS, RESIGNED = '1', '0'
local function lasts(prefix, replica, me)
    local state = lease(prefix, replica)
    return state == LASTS or (not state and patient(prefix, me))
end
"""
"""Lua for scripts to start with."""

_RENEW = f"""{LEASES}
local prefix, replica, length, started, reconnected = unpack(ARGV)
local before = lease(prefix, replica)
if before == RESIGNED then return 1 end
redis.call('SET', prefix .. 'alive:' .. replica, LASTS, 'PX', length)
if before and reconnected == '0' then return 1 end
if started == '1' then redis.call('SET', prefix .. 'patient:' .. replica, 1, 'PX', length) end
return 0
"""
_LASTS = f"{LEASES}return lasts(unpack(ARGV)) and 1 or 0"


async def renew(link: Link, *, started: bool, reconnected: bool) -> bool:
    """False after a break: a new connection, a lease that had run out, or a Redis that forgot."""
    arguments = link.prefix, link.replica, LEASE_MS, int(started), int(reconnected)
    return bool(await link.call("EVAL", _RENEW, 0, *arguments))


async def lasts(link: Link, replica: str) -> bool:
    return bool(await link.call("EVAL", _LASTS, 0, link.prefix, replica, link.replica))


async def resign(link: Link) -> None:
    await link.call("SET", f"{link.prefix}alive:{link.replica}", 0, "PX", LEASE_MS)


async def headcount(link: Link) -> int:
    _, listeners = await link.call("PUBSUB", "NUMSUB", link.channel(EVERYONE))
    return int(listeners)
