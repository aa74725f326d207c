"""All that the rest of the gateway knows about stored state and other replicas."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, Protocol

_CLAIM_POLL = 0.01

Emit = Callable[[bytes], None]
Handler = Callable[[bytes, Emit], Awaitable[bytes]]
"""Takes a payload and a way to send events back before its answer."""


class ReplicaGoneError(Exception):
    """The replica cannot be reached. `delivered` tells whether it may have seen the request."""

    def __init__(self, replica: str, *, delivered: bool) -> None:
        super().__init__(f"replica {replica} cannot be reached")
        self.delivered = delivered


class Store(Protocol):
    """Values that outlive a request. They are sealed before they leave the process."""

    replica: str
    """This process: letters and digits, never used twice."""

    async def get(self, key: str) -> bytes | None: ...

    async def put(self, key: str, value: bytes, ttl: float, *, durable: bool = False) -> None:
        """Store a value. A `durable` one that cannot be written now is written on recovery."""

    async def delete(self, key: str) -> None: ...


class Cluster(Store, Protocol):
    """The store, and the other replicas that share it.

    Only `ask` raises. With the store away, the rest act at once as if this replica were alone.
    """

    shared: bool
    """Whether other replicas can exist."""

    async def start(self) -> None: ...

    async def close(self) -> None: ...

    def status(self) -> dict[str, Any]: ...

    async def add(self, key: str, amount: int, ttl: float) -> int | None:
        """Add to a counter that ends `ttl` after it began. Gives the sum, or None if unknown."""

    async def claim(self, key: str, known: str = "") -> str:
        """As `holder`, but this replica takes `key` if no other holds it."""

    async def holder(self, key: str, known: str = "") -> str | None:
        """The replica that holds `key`, whether or not it can be reached.

        A claim lasts until it is released, or its replica stops or lets its lease run out. `known`
        is the holder that the caller last heard of. It stays the answer while the store cannot
        tell, so any other answer shows that its claim has ended.
        """

    async def has_ended(self, replica: str) -> bool:
        """Whether another replica has stopped, or let its lease run out. False if unknown."""

    async def release(self, key: str) -> None:
        """Give up a claim, if this replica holds it."""

    def serve(self, topic: str, handler: Handler) -> None:
        """Handle what other replicas send on `topic`. Handlers start in the order sent."""

    async def ask(
        self, replica: str, topic: str, payload: bytes, on_event: Emit | None = None
    ) -> bytes:
        """Run another replica's handler until it ends. Cancelling this cancels the handler."""

    async def tell_others(self, topic: str, payload: bytes) -> None:
        """Run every other replica's handler, and wait for them, at most about a second."""

    def on_recovery(self, callback: Callable[[], None]) -> None:
        """Call back when the store returns, since messages may have been missed."""


@asynccontextmanager
async def claimed(cluster: Cluster, key: str) -> AsyncIterator[None]:
    """Hold `key`, once no other replica does. This does not keep one replica's tasks apart."""
    try:
        while await cluster.claim(key) != cluster.replica:
            await asyncio.sleep(_CLAIM_POLL)
        yield
    finally:
        await cluster.release(key)
