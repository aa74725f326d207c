"""Rate limits: a token bucket for each caller."""

from dataclasses import dataclass

from gateway import clock
from gateway.auth.inbound.keys import caller_name
from gateway.config.model import Auth, RateLimit
from gateway.protocol.caller import Caller

_FIRST_SWEEP = 1024


@dataclass(slots=True)
class Bucket:
    """What one caller may still spend. It fills by `size` in each `period`."""

    size: int
    period: float
    level: float
    filled: float

    def fill(self, now: float) -> float:
        self.level = min(self.size, self.level + (now - self.filled) * self.size / self.period)
        self.filled = now
        return self.level


class RateLimiter:
    """Counts each caller's requests against its limit."""

    _bucket_type = Bucket

    def __init__(self) -> None:
        self._default: RateLimit | None = None
        self._own: dict[str, RateLimit] = {}
        self.limited = False
        """Whether any caller has a limit."""
        self._buckets: dict[str, Bucket] = {}
        self._sweep_at = _FIRST_SWEEP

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
        return missing * bucket.period / bucket.size if missing > 0 else 0

    async def close(self) -> None:
        """In one process, nothing goes on in the background."""

    def _open(self, name: str, limit: RateLimit, now: float) -> Bucket:
        if len(self._buckets) >= self._sweep_at:
            # A full bucket is as good as none.
            self._buckets = {
                other: bucket
                for other, bucket in self._buckets.items()
                if bucket.fill(now) < bucket.size
            }
            self._sweep_at = max(_FIRST_SWEEP, 2 * len(self._buckets))
        bucket = self._bucket_type(limit.requests, limit.per, limit.requests, now)
        self._buckets[name] = bucket
        return bucket
