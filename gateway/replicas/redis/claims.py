"""Which replica holds what."""

import asyncio
import logging
from contextlib import suppress

from gateway.replicas.redis.link import AwayError, Link
from gateway.replicas.redis.presence import ALIVE
from gateway.state.names import digest

log = logging.getLogger(__name__)

RECORD_SECONDS = 3600
"""How long a claim is remembered after its last renewal, so that its loss can be noticed."""

_CLAIM = f"""{ALIVE}
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[2] and alive(ARGV[1], holder) then return holder end
redis.call('SET', KEYS[1], ARGV[2], 'EX', {RECORD_SECONDS})
return ARGV[2]
"""
_RELEASE = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end"


class Claims:
    """Nobody takes a claim from a live replica, so it knows its own without asking Redis."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._held: set[str] = set()
        self._assumed: set[str] = set()
        """Taken while Redis was away; another replica may have the better right."""
        self._unreleased: set[str] = set()

    async def claim(self, key: str) -> str:
        if key in self._held:
            return self._link.replica
        self._unreleased.discard(key)
        try:
            return await self._take(key)
        except AwayError:
            self._assumed.add(key)
            return self._link.replica

    async def holder(self, key: str) -> str | None:
        if key in self._held:
            return self._link.replica
        with suppress(AwayError):
            if (holder := await self._link.call("GET", self._name(key))) is not None:
                return str(holder, "ascii")
        return self._link.replica if key in self._assumed else None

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

    async def _take(self, key: str) -> str:
        link = self._link
        known = key in self._held or key in self._assumed
        try:
            reply = await link.call("EVAL", _CLAIM, 1, self._name(key), link.prefix, link.replica)
        except asyncio.CancelledError:
            if not known:
                # The script may run all the same, and nobody would release its claim.
                self._unreleased.add(key)
            raise
        holder = str(reply, "ascii")
        released = known and key not in self._held and key not in self._assumed
        self._assumed.discard(key)
        if holder == link.replica and not released:
            self._held.add(key)
            self._unreleased.discard(key)
        else:
            self._held.discard(key)
        return holder

    def _name(self, key: str) -> str:
        return f"{self._link.prefix}claim:{digest(key)}"
