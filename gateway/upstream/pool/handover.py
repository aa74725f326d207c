"""How new connections follow the old ones after an operator's restart.

An old process may hold a port or a lock. So a new one waits for those that are about to end. It
waits for the busy ones too if the program must run alone, or if it has exited beside them.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from gateway.background import wait_while
from gateway.protocol.faults import Fault
from gateway.protocol.reasons import Reason
from gateway.upstream.adapters.connection import Connection
from gateway.upstream.settings import UpstreamSettings

_RESULTS_WAIT = 10
"""How long clients have to fetch the results of the last tasks."""


class Handover:
    """Knows the connections that a restart is replacing, and the openings that it would undo."""

    def __init__(self, settings: UpstreamSettings) -> None:
        self._settings = settings
        self._outgoing: dict[Connection, asyncio.Task[None]] = {}
        self._openings: set[asyncio.Timeout] = set()

    def begin(self, closings: dict[Connection, asyncio.Task[None]]) -> None:
        while self._openings:
            self._openings.pop().reschedule(0)
        self._outgoing |= closings
        for connection, closing in closings.items():
            closing.add_done_callback(partial(self._outgoing.pop, connection))

    async def let_tasks_end(self, connection: Connection) -> None:
        if connection in self._outgoing and connection.held.awaited:
            await wait_while(lambda: connection.in_use, self._settings.server.max_call_time)
            await wait_while(lambda: connection.held.awaited, _RESULTS_WAIT)

    async def open(self, dial: Callable[[], Awaitable[Connection]], runs_once: bool) -> Connection:
        """A restart in the meantime makes it dial again."""
        alone = runs_once or self._settings.server.isolation == "shared"
        while True:
            await self._make_way(alone)
            overlaps, opening = bool(self._outgoing), asyncio.timeout(None)
            try:
                async with opening:
                    self._openings.add(opening)
                    return await dial()
            except TimeoutError:
                continue
            except Fault as fault:
                if not overlaps or fault.reason is not Reason.EXITED:
                    raise
                alone = True
            finally:
                self._openings.discard(opening)

    async def _make_way(self, alone: bool) -> None:
        ending = [
            closing
            for old, closing in self._outgoing.items()
            if alone or not (old.waiting or old.held.awaited)
        ]
        if ending and self._settings.server.command:
            await asyncio.wait(ending)
