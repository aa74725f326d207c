"""Which replica holds what."""

import asyncio
import logging

from gateway.replicas.redis.link import AwayError, Link
from gateway.replicas.redis.presence import LEASES
from gateway.state.names import digest

log = logging.getLogger(__name__)

RECORD_SECONDS = 3600
"""How long Redis keeps the record of a claim that its replica no longer renews."""

_FIND = f"""{LEASES}
local prefix, me, known = unpack(ARGV)
local holder = redis.call('GET', KEYS[1])
if not holder and known ~= '' and patient(prefix, me) then holder = known end
if holder and holder ~= me and lasts(prefix, holder, me) then return holder end
"""
"""Gives the other replica that holds the claim, if one does."""
_CLAIM = f"""{_FIND}
redis.call('SET', KEYS[1], me, 'EX', {RECORD_SECONDS})
return me
"""
_RELEASE = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end"


class Claims:
    """This replica's claims, and the way to learn of the others'.

    Nobody takes a claim while its holder's lease lasts, so a replica knows its own without Redis.
    """

    def __init__(self, link: Link) -> None:
        self._link = link
        self._held: set[str] = set()
        self._assumed: set[str] = set()
        """Taken while Redis was away; another replica may have the better right."""
        self._unreleased: set[str] = set()

    async def claim(self, key: str, known: str) -> str:
        if key in self._held:
            return self._link.replica
        self._unreleased.discard(key)
        try:
            return await self._take(key, known)
        except AwayError:
            if known in ("", self._link.replica):
                self._assumed.add(key)
            return known or self._link.replica

    async def holder(self, key: str, known: str) -> str | None:
        if key in self._held:
            return self._link.replica
        try:
            holder = await self._run(_FIND, key, known)
        except AwayError:
            holder = known
        return holder or (self._link.replica if key in self._assumed else None)

    async def release(self, key: str) -> None:
        self._held.discard(key)
        self._assumed.discard(key)
        try:
            await self._link.call("EVAL", _RELEASE, 1, self._name(key), self._link.replica)
        except AwayError:
            self._unreleased.add(key)

    async def renew(self) -> None:
        """Record the held claims again, and give up those that were taken over meanwhile."""
        await self._confirm(self._held)

    async def settle(self) -> bool:
        """Record what was claimed and released without Redis. True if a claim had to be dropped."""
        for key in list(self._unreleased):
            if key in self._unreleased:
                self._unreleased.remove(key)
                await self.release(key)
        return await self._confirm(self._assumed)

    async def _confirm(self, keys: set[str]) -> bool:
        async def lost(key: str) -> bool:
            return key in keys and await self._take(key) != self._link.replica

        count = sum(await asyncio.gather(*map(lost, keys)))
        if count:
            log.warning("Other replicas now hold %d of this replica's claims", count)
        return count > 0

    async def _take(self, key: str, known: str = "") -> str:
        was_mine = key in self._held or key in self._assumed
        try:
            holder = await self._run(_CLAIM, key, known)
        except asyncio.CancelledError:
            if not was_mine:
                # The script may run all the same, and nobody would release its claim.
                self._unreleased.add(key)
            raise
        released = was_mine and key not in self._held and key not in self._assumed
        self._assumed.discard(key)
        if holder == self._link.replica and not released:
            self._held.add(key)
            self._unreleased.discard(key)
        else:
            self._held.discard(key)
        return holder

    async def _run(self, script: str, key: str, known: str) -> str:
        link = self._link
        holder = await link.call(
            "EVAL", script, 1, self._name(key), link.prefix, link.replica, known
        )
        return str(holder or b"", "ascii")

    def _name(self, key: str) -> str:
        return f"{self._link.prefix}claim:{digest(key)}"
