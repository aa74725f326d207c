"""With replicas, what a caller spends on the others is taken from its bucket too."""

import asyncio
import math
from dataclasses import dataclass

from gateway import clock
from gateway.auth.inbound.rates import Bucket, RateLimiter
from gateway.background import BackgroundTasks
from gateway.protocol.caller import Caller
from gateway.state.interface import Cluster
from gateway.state.names import digest

_SHARE_PAUSE = 0.02
_SHARE_AT_ONCE = 16
_SHARES_PER_PERIOD = 32


@dataclass(slots=True)
class _SharedBucket(Bucket):
    unshared: int = 0
    """Spent here, and not yet added to the shared counter."""
    shared_at: float = -math.inf
    window: int | None = None
    seen: int = 0
    """The shared counter of `window`, when it was last read."""

    def worth_sharing(self, now: float) -> bool:
        much = self.unshared >= self.size / _SHARES_PER_PERIOD
        return much or now - self.shared_at >= min(1, self.period / _SHARES_PER_PERIOD)


class SharedRateLimiter(RateLimiter):
    """Shares its counts in the background, so no request waits for Redis."""

    _bucket_type = _SharedBucket

    def __init__(self, cluster: Cluster) -> None:
        super().__init__()
        self._cluster = cluster
        self._due: dict[str, _SharedBucket] = {}
        self._sharing: asyncio.Task[None] | None = None
        self._tasks = BackgroundTasks()

    def wait(self, caller: Caller, cost: int = 1) -> float:
        seconds = super().wait(caller, cost)
        if isinstance(bucket := self._buckets.get(caller.name), _SharedBucket):
            bucket.unshared += 0 if seconds else cost
            if bucket.worth_sharing(clock.now()):
                self._due[caller.name] = bucket
                if self._sharing is None or self._sharing.done():
                    self._sharing = self._tasks.spawn(self._share_due())
        return seconds

    async def _share_due(self) -> None:
        while self._due:
            due, self._due = list(self._due.items()), {}
            for start in range(0, len(due), _SHARE_AT_ONCE):
                some = due[start : start + _SHARE_AT_ONCE]
                await asyncio.gather(*(self._share(name, bucket) for name, bucket in some))
            await asyncio.sleep(_SHARE_PAUSE)

    async def _share(self, name: str, bucket: _SharedBucket) -> None:
        """Add what was spent here to the caller's counter, and learn what was spent elsewhere."""
        spent, bucket.unshared = bucket.unshared, 0
        silence, bucket.shared_at = clock.now() - bucket.shared_at, clock.now()
        window = int(clock.wall() // bucket.period)
        counter = f"rate:{digest(name)}:{bucket.size}:{bucket.period}:"
        ttl = 2 * bucket.period
        total = await self._cluster.add(f"{counter}{window}", spent, ttl)
        if total is None:
            return
        elsewhere = total - spent
        if bucket.window == window:
            elsewhere -= bucket.seen
        elif bucket.window == window - 1 and silence < bucket.period:
            closed = await self._cluster.add(f"{counter}{bucket.window}", 0, ttl)
            elsewhere += max(0, (closed or 0) - bucket.seen)
        bucket.window, bucket.seen = window, total
        # Replicas that overshot together pay it back. Older news makes no debt, since some of
        # what it tells of has been regained.
        floor = -bucket.size if silence < bucket.period / 4 else 0
        level = bucket.fill(clock.now())
        bucket.level = max(level - max(0, elsewhere), min(level, floor))

    async def close(self) -> None:
        await self._tasks.close()
