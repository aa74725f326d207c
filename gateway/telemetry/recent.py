"""Exact percentiles. A histogram's estimate can be wrong by the width of a bucket."""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable
from operator import itemgetter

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
        wanted = list(self)[bisect_left(self, (clock.now() - within,)) :]
        if not (ranked := sorted(map(itemgetter(1), wanted))):
            return None
        return {
            name: round(ranked[math.ceil(share * len(ranked)) - 1], 6)
            for name, share in PERCENTILES.items()
        }
