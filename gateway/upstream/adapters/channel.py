"""A stream on which an upstream announces changes, opened again whenever it breaks."""

import asyncio
from collections.abc import Awaitable, Callable

from gateway import clock
from gateway.background import backoff
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault
from gateway.upstream.settings import UpstreamSettings

Listen = Callable[[Callable[[], None]], Awaitable[None]]
"""Opens the stream, calls back once it is open, and ends when it breaks."""

_STEADY = 5
"""A channel that lasted this many seconds was not flapping."""
_ABSENT = (200, 202, 204, 406, 415, 501)
"""Statuses with which a server says that it has no stream to offer."""


async def keep_open(
    settings: UpstreamSettings,
    listen: Listen,
    switched: Callable[[bool], None],
    failed: Callable[[Fault], Awaitable[None]],
) -> None:
    """Ends only if the server refuses from the start: such a channel is absent, not broken.

    `failed` hears when the server may have forgotten the connection, or cannot be reached.
    """
    attempt, ever_open = 0, False

    def opened() -> None:
        nonlocal ever_open
        ever_open = True
        switched(True)

    while True:
        began, pause = clock.now(), 0.0
        try:
            await listen(opened)
        except Fault as fault:
            pause = fault.retry_after
            absent = fault.cause in (Cause.REFUSED, Cause.DENIED) or fault.http_status in _ABSENT
            if absent and not ever_open:
                switched(False)
                return
            if fault.cause in (Cause.REFUSED, Cause.UNREACHABLE):
                await failed(fault)
        except McpError:
            if not ever_open:
                switched(False)
                return
        switched(False)
        attempt = 0 if clock.now() - began > _STEADY else attempt + 1
        longest = settings.timeouts.retry_max
        await asyncio.sleep(max(pause, backoff(attempt, longest)))
