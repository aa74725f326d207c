"""Exact percentiles. A histogram's estimate can be wrong by the width of a bucket."""

import math
from collections import deque
from collections.abc import Iterable
from itertools import takewhile

from gateway import clock

KEPT = 1000
PERCENTILES = {"p50": 0.5, "p95": 0.95, "p99": 0.99, "max": 1.0}


class RecentDurations(deque[tuple[float, float]]):
    """The latest durations, in seconds. Use as `recent.append((ended, seconds))`."""

    def __init__(self) -> None:
        super().__init__(maxlen=KEPT)

    def last_minute(self) -> Iterable[tuple[str, float]]:
        return (self.percentiles(60) or {}).items()

    def percentiles(self, within: float = math.inf) -> dict[str, float] | None:
        """Of those that ended at most `within` seconds ago. None if there are none."""
        since = clock.now() - within
        wanted = takewhile(lambda each: each[0] >= since, reversed(self))
        if not (ranked := sorted(seconds for _, seconds in wanted)):
            return None
        return {
            name: round(ranked[math.ceil(share * len(ranked)) - 1], 6)
            for name, share in PERCENTILES.items()
        }
