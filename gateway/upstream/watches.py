"""Subscriptions to an upstream's resources, kept alive across its connections."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from gateway import clock
from gateway.protocol import methods
from gateway.protocol.call import Call
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault, UndeclaredError
from gateway.routing.backend import Watch
from gateway.tasks import Tasks, backoff, wait_at_most
from gateway.upstream.adapters.connection import Connection
from gateway.upstream.settings import UpstreamSettings


class Watches:
    """Owns the subscriptions that clients want, and knows which connection holds each."""

    def __init__(
        self, settings: UpstreamSettings, connection_for: Callable[[Call], Awaitable[Connection]]
    ) -> None:
        self._settings = settings
        self._connection_for = connection_for
        self._wanted: set[Watch] = set()
        self._placed: dict[Watch, Connection] = {}
        self._orphans: set[Watch] = set()
        self._restoring: asyncio.Task[None] | None = None
        self._attempts, self._tried_at = 0, 0.0
        self._retry = asyncio.Event()
        self._tasks = Tasks()

    async def add(self, watch: Watch) -> None:
        """Raises if the upstream refuses. If it is only away, the watch begins when it is back."""
        self._wanted.add(watch)
        try:
            await self._attempt(watch)
        except Fault as fault:
            if fault.cause is Cause.DENIED:
                self.remove(watch)
                raise
            self.restore([watch])
        except BaseException:
            self.remove(watch)
            raise

    async def _attempt(self, watch: Watch) -> None:
        patience = self._settings.timeouts.connect
        try:
            await asyncio.wait_for(self._place(watch), patience)
        except TimeoutError:
            raise self._settings.fault(Cause.TIMEOUT, "did not answer a subscription") from None
        if watch not in self._wanted:
            self.remove(watch)

    async def _place(self, watch: Watch) -> None:
        connection = await self._connection_for(watch.call)
        if not connection.offer.has("resources", "subscribe"):
            raise UndeclaredError(methods.SUBSCRIBE)
        self._placed[watch] = connection
        try:
            await connection.watch(watch)
        except BaseException:
            self._placed.pop(watch, None)
            raise

    def remove(self, watch: Watch) -> None:
        self._wanted.discard(watch)
        self._orphans.discard(watch)
        if connection := self._placed.pop(watch, None):
            connection.unwatch(watch)

    def restore(self, watches: Iterable[Watch]) -> None:
        for watch in watches:
            self._placed.pop(watch, None)
            if watch in self._wanted:
                self._orphans.add(watch)
        if self._orphans and (self._restoring is None or self._restoring.done()):
            self._restoring = self._tasks.spawn(self._restore())

    def upstream_is_back(self) -> None:
        self._retry.set()

    async def _restore(self) -> None:
        longest = self._settings.timeouts.retry_max
        # A server that dies after each handshake starts this anew each time.
        if clock.now() - self._tried_at > longest:
            self._attempts = 0
        while self._orphans:
            pause = backoff(self._attempts, longest)
            self._retry.clear()
            await wait_at_most(self._retry.wait(), pause)
            self._attempts, self._tried_at = self._attempts + 1, clock.now()
            orphans, self._orphans = self._orphans, set()
            await asyncio.gather(*map(self._adopt, orphans))

    async def _adopt(self, watch: Watch) -> None:
        try:
            await self._attempt(watch)
        except McpError:
            self.restore([watch])
        else:
            if watch in self._wanted:
                watch.may_have_missed()

    async def close(self) -> None:
        await self._tasks.close()
