"""A replica among others."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any

from gateway.background import BackgroundTasks, wait_at_most
from gateway.replicas.redis import presence
from gateway.replicas.redis.calls import Calls
from gateway.replicas.redis.claims import RECORD_SECONDS, Claims
from gateway.replicas.redis.link import EVERYONE, AwayError, Link
from gateway.replicas.redis.mail import Mail, MailKind
from gateway.replicas.redis.values import Values
from gateway.state.interface import Emit, Handler
from gateway.state.names import new_replica
from gateway.state.seal import Sealer
from gateway.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

BEAT_SECONDS = 1
START_SECONDS = 2
RENEW_BEATS = RECORD_SECONDS // BEAT_SECONDS // 3


class RedisCluster:
    """The cluster of all replicas that use one Redis database."""

    shared = True

    def __init__(self, url: str, sealer: Sealer, metrics: Metrics) -> None:
        self.replica = new_replica()
        self._link = Link(url, self.replica)
        self._values = Values(self._link, sealer)
        self._claims = Claims(self._link)
        self._mail = Mail(self._link, sealer)
        self._calls = Calls(self._link, self._mail, self._recovered)
        self._callbacks: list[Callable[[], None]] = []
        self._replicas = 0
        self._started = False
        self._tasks = BackgroundTasks()
        metrics.redis_up.read = lambda: {(): float(self._up)}

    @property
    def _up(self) -> bool:
        return self._link.answering and self._replicas > 0

    async def start(self) -> None:
        self._tasks.spawn(self._link.run(self))
        self._tasks.spawn(self._mail.deliver(self._calls.read))
        self._tasks.spawn(self._calls.watch())
        await wait_at_most(self._link.tried.wait(), START_SECONDS)
        self._started = True

    async def close(self) -> None:
        await self._calls.close()
        with suppress(AwayError):
            await self._catch_up()
            # Its reply also shows that all earlier answers have left.
            await presence.resign(self._link)
        await self._tasks.close()

    def status(self) -> dict[str, Any]:
        return {
            "store": "redis",
            "replica": self.replica,
            "up": self._up,
            "replicas": self._replicas if self._up else None,
            "unwritten": self._values.unwritten,
            "last_error": self._link.last_error,
        }

    async def get(self, key: str) -> bytes | None:
        return await self._values.get(key)

    async def put(self, key: str, value: bytes, ttl: float, *, durable: bool = False) -> None:
        await self._values.put(key, value, ttl, durable=durable)

    async def delete(self, key: str) -> None:
        await self._values.delete(key)

    async def add(self, key: str, amount: int, ttl: float) -> int | None:
        return await self._values.add(key, amount, ttl)

    async def claim(self, key: str, known: str = "") -> str:
        return await self._claims.claim(key, known)

    async def holder(self, key: str, known: str = "") -> str | None:
        return await self._claims.holder(key, known)

    async def has_ended(self, replica: str) -> bool:
        try:
            return not await presence.lasts(self._link, replica)
        except AwayError:
            return False

    async def release(self, key: str) -> None:
        await self._claims.release(key)

    def serve(self, topic: str, handler: Handler) -> None:
        self._calls.handlers[topic] = handler

    async def ask(
        self, replica: str, topic: str, payload: bytes, on_event: Emit | None = None
    ) -> bytes:
        return await self._calls.ask(replica, topic, payload, on_event or (lambda _event: None))

    async def tell_others(self, topic: str, payload: bytes) -> None:
        await self._calls.tell(topic, payload)

    def on_recovery(self, callback: Callable[[], None]) -> None:
        self._callbacks.append(callback)

    # The rest is what the link asks of its owner.

    def received(self, message: bytes) -> None:
        self._mail.received(message)

    def disconnected(self) -> None:
        self._replicas = 0
        self._calls.disconnected()

    async def keep_up(self) -> None:
        for beat in count():
            returned = not await presence.renew(
                self._link, started=self._started, reconnected=beat == 0
            )
            if returned or beat % RENEW_BEATS == 0:
                await self._claims.renew()
            # A beat later, those who held a claim before the outage have recorded it again.
            outranked = not returned and await self._claims.settle()
            await self._catch_up()
            self._replicas = await presence.headcount(self._link)
            if self._link.last_error is not None:
                self._link.last_error = None
                log.info("Redis answers again")
            if self._started and (returned or outranked):
                self._recovered()
            self._link.tried.set()
            await asyncio.sleep(BEAT_SECONDS)

    async def _catch_up(self) -> None:
        if await self._values.catch_up() or self._calls.untold:
            self._calls.untold = False
            self._mail.send(EVERYONE, MailKind.CAUGHT_UP)

    def _recovered(self) -> None:
        for callback in self._callbacks:
            asyncio.get_running_loop().call_soon(callback)
