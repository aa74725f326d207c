"""Rate limits: a token bucket for each caller, from which other replicas' spending is taken too."""

import asyncio
import math
from dataclasses import dataclass

from gateway import clock
from gateway.auth.inbound.keys import caller_name
from gateway.background import BackgroundTasks
from gateway.config.model import Auth, RateLimit
from gateway.protocol.caller import Caller
from gateway.state.interface import Cluster
from gateway.state.names import digest

_SHARE_PAUSE = 0.02
_SHARE_AT_ONCE = 16
_SHARES_PER_PERIOD = 32
_FIRST_SWEEP = 1024


@dataclass(slots=True)
class _Bucket:
    size: int
    period: float
    level: float
    filled: float
    unshared: int = 0
    """Spent here, and not yet added to the shared counter."""
    shared_at: float = -math.inf
    window: int | None = None
    seen: int = 0
    """The shared counter of `window`, when it was last read."""

    def fill(self, now: float) -> float:
        self.level = min(self.size, self.level + (now - self.filled) * self.size / self.period)
        self.filled = now
        return self.level

    def worth_sharing(self, now: float) -> bool:
        much = self.unshared >= self.size / _SHARES_PER_PERIOD
        return much or now - self.shared_at >= min(1, self.period / _SHARES_PER_PERIOD)


class RateLimiter:
    """Counts each caller's requests against its limit, and shares the counts with replicas."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._default: RateLimit | None = None
        self._own: dict[str, RateLimit] = {}
        self.limited = False
        """Whether any caller has a limit."""
        self._buckets: dict[str, _Bucket] = {}
        self._sweep_at = _FIRST_SWEEP
        self._due: dict[str, _Bucket] = {}
        self._sharing: asyncio.Task[None] | None = None
        self._tasks = BackgroundTasks()

    def configure(self, auth: Auth) -> None:
        """Take new limits. A caller whose limit is unchanged keeps what it has spent."""
        self._default = auth.rate_limit
        self._own = {
            caller_name(name): key.rate_limit for name, key in auth.keys.items() if key.rate_limit
        }
        self.limited = bool(self._default or self._own)
        self._buckets = {
            name: bucket
            for name, bucket in self._buckets.items()
            if (limit := self._own.get(name, self._default))
            and (limit.requests, limit.per) == (bucket.size, bucket.period)
        }

    def wait(self, caller: Caller, cost: int = 1) -> float:
        """Spend `cost` requests and give 0, or spend nothing and give the seconds to wait."""
        limit = self._own.get(caller.name, self._default)
        if limit is None:
            return 0
        now = clock.now()
        bucket = self._buckets.get(caller.name) or self._open(caller.name, limit, now)
        # A batch larger than the bucket passes when that is full, and leaves a debt.
        missing = min(cost, bucket.size) - bucket.fill(now)
        if missing <= 0:
            bucket.level -= cost
            bucket.unshared += cost
        if self._cluster.shared and bucket.worth_sharing(now):
            self._due[caller.name] = bucket
            if self._sharing is None or self._sharing.done():
                self._sharing = self._tasks.spawn(self._share_due())
        return missing * bucket.period / bucket.size if missing > 0 else 0

    async def close(self) -> None:
        await self._tasks.close()

    def _open(self, name: str, limit: RateLimit, now: float) -> _Bucket:
        if len(self._buckets) >= self._sweep_at:
            # A full bucket is as good as none.
            self._buckets = {
                other: bucket
                for other, bucket in self._buckets.items()
                if bucket.fill(now) < bucket.size
            }
            self._sweep_at = max(_FIRST_SWEEP, 2 * len(self._buckets))
        bucket = self._buckets[name] = _Bucket(limit.requests, limit.per, limit.requests, now)
        return bucket

    async def _share_due(self) -> None:
        while self._due:
            due, self._due = list(self._due.items()), {}
            for start in range(0, len(due), _SHARE_AT_ONCE):
                some = due[start : start + _SHARE_AT_ONCE]
                await asyncio.gather(*(self._share(name, bucket) for name, bucket in some))
            await asyncio.sleep(_SHARE_PAUSE)

    async def _share(self, name: str, bucket: _Bucket) -> None:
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
