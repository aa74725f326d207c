"""Which replica holds the sessions in which a client's state is."""

import hashlib
from collections.abc import Callable

from cachetools import TTLCache

from gateway import clock
from gateway.background import BackgroundTasks
from gateway.protocol.encoding import wire
from gateway.replicas import relay
from gateway.replicas.replication import Replication
from gateway.state.interface import Emit
from gateway.upstream.key import Key

_MAX_KNOWN = 50_000

Moved = Callable[[Key, str], None]
"""Hears of a key's new holder, or "" for no other replica."""


class Holders:
    """Owns this replica's claims for one upstream, and what it knows of the others'."""

    def __init__(self, name: str, replication: Replication, lifetime: float, moved: Moved) -> None:
        self._name = name
        self._replication = replication
        self._cluster = replication.cluster
        self._moved = moved
        self._others: TTLCache[Key, str] = TTLCache(_MAX_KNOWN, lifetime, lambda: clock.now())
        """Another replica, or "" if it is known that no other holds the key."""
        self._doubted: set[Key] = set()
        """The keys whose known holder must be confirmed before it is relied on."""
        self._held: set[Key] = set()
        self._tasks = BackgroundTasks()

    def holds(self, key: Key) -> bool:
        return key in self._held

    def knows(self, key: Key) -> bool:
        return key in self._held or (key in self._others and key not in self._doubted)

    def other(self, key: Key) -> str:
        """The other replica that is known to hold a key, or ""."""
        return self._others.get(key, "")

    def renew(self, key: Key) -> bool:
        """Remember for longer that another replica holds a key. False if none does."""
        if holder := self.other(key):
            self._others[key] = holder
        return bool(holder)

    async def find(self, key: Key, claim: bool) -> str:
        """The other replica that holds a key, or "". With `claim`, a free key becomes ours."""
        if key in self._held:
            return ""
        claim = claim and not self._replication.leaving
        if self.knows(key) and ((known := self.other(key)) or not claim):
            return known
        return await self.look_up(key, claim)

    async def look_up(self, key: Key, claim: bool = False) -> str:
        """As `find`, from Redis. A known holder stays the answer while Redis cannot tell."""
        cluster, known = self._cluster, self.other(key)
        holder = await (cluster.claim if claim else cluster.holder)(self._claim_name(key), known)
        self._learn(key, holder or "")
        if claim and holder == cluster.replica and key not in self._held:
            self._held.add(key)
            await self._announce(key, holder)
        return "" if holder == cluster.replica else holder or ""

    def _claim_name(self, key: Key) -> str:
        return "owner:" + hashlib.sha256(wire.encode((self._name, key))).hexdigest()

    def _learn(self, key: Key, holder: str) -> None:
        holder = "" if holder == self._cluster.replica else holder
        before, self._others[key] = self.other(key), holder
        self._doubted.discard(key)
        if holder != before:
            self._moved(key, holder)

    async def _announce(self, key: Key, holder: str) -> None:
        await self._replication.tell_others(self._name, "holder", wire.encode((key, holder)))

    async def on_announced(self, payload: bytes, emit: Emit) -> bytes:
        key, holder = relay.unpack(payload, tuple[Key, str])
        if key not in self._held:
            self._learn(key, holder)
        return b""

    def release(self, key: Key) -> None:
        if key in self._held:
            self._held.remove(key)
            self._tasks.spawn(self._release(key))

    async def _release(self, key: Key) -> None:
        await self._cluster.release(self._claim_name(key))
        await self._announce(key, "")

    async def hand_back(self, key: Key) -> None:
        """Let the replica that is asking take the key."""
        self._held.discard(key)
        await self._cluster.release(self._claim_name(key))

    def distrust(self) -> None:
        self._doubted = set(self._others)
        for key in self._held:
            self._tasks.spawn(self._confirm(key))

    async def _confirm(self, key: Key) -> None:
        """While Redis was away, several replicas may each have taken the key for their own."""
        holder = await self._cluster.holder(self._claim_name(key))
        if holder == self._cluster.replica:
            await self._announce(key, holder)
        elif holder and key in self._held:
            self._held.remove(key)
            self._learn(key, holder)

    def pass_to(self, successor: "Holders") -> None:
        """After a reload, the claims belong to the backend that has the same name."""
        successor._held |= self._held
        self._held = set()

    async def close(self) -> None:
        for key in list(self._held):
            self.release(key)
        await self._tasks.close(grace=1)
