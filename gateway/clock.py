"""The source of time. Call `clock.now()` through the module, so that a test can replace it."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

now: Callable[[], float] = time.monotonic
"""Seconds, for durations within this process."""

wall: Callable[[], float] = time.time
"""Seconds since the epoch, for times that another process reads."""


def timestamp(seconds: float) -> str:
    """A time by `wall`, as ISO 8601 in UTC."""
    moment = datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
