"""Values and counters in Redis, and the writes that wait for its return."""

import math
from contextlib import suppress

from gateway import clock
from gateway.replicas.redis.link import AwayError, Link
from gateway.state.memory import Memory
from gateway.state.names import digest
from gateway.state.seal import Sealer

# A stored value starts with the time of its writing. A deletion that waits is that time alone.
STAMP = 16
DELETION_WAITS = 86400

_REPLAY = f"""
if redis.call('GETRANGE', KEYS[1], 0, {STAMP - 1}) > ARGV[1]:sub(1, {STAMP}) then return end
if #ARGV[1] == {STAMP} then return redis.call('DEL', KEYS[1]) end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
"""
_ADD = """
redis.call('SET', KEYS[1], 0, 'PX', ARGV[2], 'NX')
return redis.call('INCRBY', KEYS[1], ARGV[1])
"""


class Values:
    """Sealed values and plain counters. Without Redis, values are kept in this process."""

    def __init__(self, link: Link, sealer: Sealer) -> None:
        self._link = link
        self._sealer = sealer
        self._unwritten = Memory()
        self._alone = Memory()

    @property
    def unwritten(self) -> int:
        return len(self._unwritten)

    async def get(self, key: str) -> bytes | None:
        stored = self._unwritten.get(key)
        if stored is None:
            try:
                stored = await self._link.call("GET", self._name(key))
            except AwayError:
                stored = self._alone.get(key)
        return None if stored is None else self._sealer.open(f"value {key}", stored[STAMP:])

    async def put(self, key: str, value: bytes, ttl: float, *, durable: bool) -> None:
        stored = _stamp() + self._sealer.seal(f"value {key}", value)
        self._unwritten.delete(key)
        try:
            await self._link.call("SET", self._name(key), stored, "PX", _milliseconds(ttl))
        except AwayError:
            self._keep(self._unwritten if durable else self._alone, key, stored, ttl)

    async def delete(self, key: str) -> None:
        stamp = _stamp()
        self._unwritten.delete(key)
        self._alone.delete(key)
        try:
            await self._link.call("DEL", self._name(key))
        except AwayError:
            self._keep(self._unwritten, key, stamp, DELETION_WAITS)

    async def add(self, key: str, amount: int, ttl: float) -> int | None:
        name = f"{self._link.prefix}count:{digest(key)}"
        with suppress(AwayError):
            return int(await self._link.call("EVAL", _ADD, 1, name, amount, _milliseconds(ttl)))
        return None

    async def catch_up(self) -> bool:
        """Write what had to wait, unless another replica wrote later. True if there was any."""
        if self._alone:
            self._alone = Memory()
        found = False
        for key, entry in self._unwritten.items():
            found, left = True, _milliseconds(entry.ends - clock.now())
            await self._link.call("EVAL", _REPLAY, 1, self._name(key), entry.value, left)
            if self._unwritten.entry(key) is entry:
                self._unwritten.delete(key)
        return found

    def _keep(self, memory: Memory, key: str, stored: bytes, ttl: float) -> None:
        # A write that waited for its reply fails after a later one that was refused at once.
        if stored[:STAMP] >= (memory.get(key) or b"")[:STAMP]:
            memory.put(key, stored, ttl)

    def _name(self, key: str) -> str:
        return f"{self._link.prefix}value:{digest(key)}"


def _stamp() -> bytes:
    return b"%0*d" % (STAMP, clock.wall() * 1e6)


def _milliseconds(seconds: float) -> int:
    return max(1, math.ceil(seconds * 1000))
