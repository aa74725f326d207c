"""Subscriptions to an upstream's resources, kept alive across its connections."""

import asyncio
import math
from collections.abc import Awaitable, Callable

from gateway import clock
from gateway.background import BackgroundTasks, backoff, wait_at_most
from gateway.protocol import methods
from gateway.protocol.call import Call
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault, UndeclaredError
from gateway.routing.backend import Watch
from gateway.upstream.adapters.connection import Connection
from gateway.upstream.adapters.handshake.owner import ClientStreams
from gateway.upstream.pool.directory import Directory
from gateway.upstream.settings import UpstreamSettings


class Watches:
    """Owns the subscriptions that clients want, and knows which connections hold each.

    Nothing says which project a stateless client's subscription is for, so it is placed on the
    sessions of all.
    """

    def __init__(
        self,
        settings: UpstreamSettings,
        directory: Directory,
        streams: ClientStreams,
        connection_for: Callable[[Call], Awaitable[Connection]],
    ) -> None:
        self._settings = settings
        self._directory = directory
        self._streams = streams
        self._connection_for = connection_for
        self._placed: dict[Watch, set[Connection]] = {}
        self._orphans: set[Watch] = set()
        self._restoring: asyncio.Task[None] | None = None
        self._attempts, self._tried_at = 0, 0.0
        self._retry = asyncio.Event()
        self._tasks = BackgroundTasks(McpError)

    async def add(self, watch: Watch) -> None:
        """Raises if the upstream refuses. If it is only away, the watch begins when it is back."""
        self._placed[watch] = set()
        try:
            await self._attempt(watch)
        except Fault as fault:
            if fault.cause is Cause.DENIED:
                self.remove(watch)
                raise
            self._restore_soon(watch)
        except BaseException:
            self.remove(watch)
            raise

    async def _attempt(self, watch: Watch) -> None:
        try:
            async with asyncio.timeout(self._settings.timeouts.connect):
                connection = await self._connection_for(watch.call)
                await self._place(watch, connection)
        except TimeoutError:
            raise self._settings.fault(Cause.TIMEOUT, "did not answer a subscription") from None
        for other in self._directory.of_clients(connection.key.unbound):
            if other is not connection:
                self._tasks.spawn(self._place(watch, other))

    async def _place(self, watch: Watch, connection: Connection) -> None:
        if not connection.offer.has("resources", "subscribe"):
            raise UndeclaredError(methods.SUBSCRIBE)
        if (places := self._placed.get(watch)) is not None:
            places.add(connection)
            try:
                await connection.watch(watch)
            except BaseException:
                places.discard(connection)
                raise

    def remove(self, watch: Watch) -> None:
        self._orphans.discard(watch)
        for connection in self._placed.pop(watch, ()):
            connection.unwatch(watch)

    def assigned(self, connection: Connection) -> None:
        """A session for further roots takes up the subscriptions of its clients' other sessions."""
        others = self._directory.of_clients(connection.key.unbound) if connection.key.roots else ()
        for watch in {w for other in others for ws in other.watches.values() for w in ws}:
            self._tasks.spawn(self._place(watch, connection))

    def released(self, connection: Connection) -> None:
        """The connection has closed, or passed to another client."""
        for watch in [watch for watches in connection.watches.values() for watch in watches]:
            connection.unwatch(watch)
            places = self._placed.get(watch, set())
            places.discard(connection)
            if not places:
                self._restore_soon(watch)

    def _restore_soon(self, watch: Watch) -> None:
        if watch in self._placed:
            self._orphans.add(watch)
            if self._restoring is None or self._restoring.done():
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
        # No session is opened for a client that has left, unless it comes back.
        owner = self._directory.own_key(watch.call).session
        try:
            if owner and await self._streams.has_left(owner, math.inf):
                self._restore_soon(watch)
                return
            await self._attempt(watch)
        except McpError:
            self._restore_soon(watch)
        else:
            if watch in self._placed:
                watch.may_have_missed()

    async def close(self) -> None:
        await self._tasks.close()
