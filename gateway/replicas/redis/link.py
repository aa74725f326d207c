"""A replica's two connections to Redis, one for commands and one for messages, kept open."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any, Protocol

from redis.asyncio import Redis
from redis.asyncio.client import PubSub
from redis.exceptions import RedisError

from gateway.background import backoff
from gateway.replicas.redis.client import new_client
from gateway.replicas.redis.pipeline import Argument, Pipeline
from gateway.telemetry.redact import redact

log = logging.getLogger(__name__)

EVERYONE = "all"
"""Stands for a replica, in the name of the channel that all of them read."""

FORMAT = 1
CONNECT_SECONDS = 3
RETRY_SECONDS = 0.5
# Silence is counted in ticks of the event loop, so a busy replica does not blame Redis.
TICK = 0.25
PING_TICKS = 4
STALLED_TICKS = 4
LOST_TICKS = 20


class AwayError(Exception):
    """Redis is away, did not answer in time, or refused the command."""


class LinkObserver(Protocol):
    """What a link tells of its connections and of the messages that arrive."""

    async def keep_up(self) -> None:
        """Runs for as long as Redis answers, and starts again when it returns."""

    def received(self, message: bytes) -> None: ...

    def disconnected(self) -> None: ...


class Link:
    """A replica's way to Redis, which connects again by itself.

    After a second of silence nobody waits for Redis; after five, the connections are renewed.
    Between the two nothing is lost, so calls between replicas outlast a short pause.
    """

    def __init__(self, url: str, replica: str) -> None:
        self._url = url
        database = new_client(url).connection_pool.connection_kwargs.get("db", 0)
        # Channels are common to all databases of a server, so the name has to tell them apart.
        self.prefix = f"prompt-gateway:v{FORMAT}:{database}:"
        self.replica = replica
        self.answering = False
        self.last_error: str | None = None
        self.tried = asyncio.Event()
        self._pipeline: Pipeline | None = None
        self._heard = 0

    def channel(self, replica: str) -> str:
        return f"{self.prefix}to:{replica}"

    def post(self, *command: Argument) -> asyncio.Future[Any] | None:
        """Send a command if there is a connection, even one that is stalled."""
        return None if self._pipeline is None else self._pipeline.send(*command)

    async def call(self, *command: Argument) -> Any:
        reply = self.post(*command) if self.answering else None
        if reply is None:
            raise AwayError
        if isinstance(result := await reply, Exception):
            raise AwayError(str(result))
        return result

    def report(self, problem: str) -> None:
        problem = redact(problem)
        if problem != self.last_error:
            log.warning("Redis cannot be used, so this replica serves alone: %s", problem)
        self.last_error = problem

    async def run(self, owner: LinkObserver) -> None:
        for attempt in count():
            client = new_client(self._url)
            messages = client.pubsub()
            try:
                await self._subscribe(messages)
                await self._serve(owner, client, messages)
            except* (RedisError, OSError, AwayError) as errors:
                self.report(str(errors.exceptions[0]) or "it does not answer")
            except* Exception:
                log.exception("The link to Redis failed")
            finally:
                self.answering = False
                if self._pipeline is not None:
                    self._pipeline.abandon()
                    self._pipeline = None
                    owner.disconnected()
                await _close(client, messages)
            self.tried.set()
            await asyncio.sleep(backoff(attempt, RETRY_SECONDS))

    async def _subscribe(self, messages: PubSub) -> None:
        channels = (self.channel(self.replica), self.channel(EVERYONE))
        async with asyncio.timeout(CONNECT_SECONDS):
            await messages.subscribe(*channels)
            for _ in channels:
                await messages.get_message(timeout=None)

    async def _serve(self, owner: LinkObserver, client: Redis, messages: PubSub) -> None:
        self._pipeline = pipeline = Pipeline(client, self.report)
        async with asyncio.TaskGroup() as group:
            group.create_task(pipeline.run())
            group.create_task(self._listen(messages, owner.received))
            group.create_task(self._watch_messages(messages))
            while True:
                self.answering = True
                upkeep = group.create_task(owner.keep_up())
                await _silence(pipeline, STALLED_TICKS)
                self.answering = False
                self.report("it does not answer")
                upkeep.cancel()
                heard = pipeline.heard
                for _ in range(LOST_TICKS - STALLED_TICKS):
                    pipeline.abandon()
                    await asyncio.sleep(TICK)
                    if pipeline.heard != heard:
                        break
                else:
                    raise TimeoutError

    async def _listen(self, messages: PubSub, deliver: Callable[[bytes], None]) -> None:
        async for message in messages.listen():
            self._heard += 1
            if message["type"] == "message":
                deliver(message["data"])
            elif message["type"] == "subscribe":
                # redis-py has connected again by itself, and what was sent meanwhile is lost.
                break
        raise ConnectionResetError("the subscription was reset")

    async def _watch_messages(self, messages: PubSub) -> None:
        """A connection that only listens would not notice that a router has dropped it."""
        heard, quiet = self._heard, 0
        while quiet < PING_TICKS + LOST_TICKS:
            await asyncio.sleep(TICK)
            heard, quiet = self._heard, quiet + 1 if heard == self._heard else 0
            if quiet == PING_TICKS:
                await messages.ping()
        raise TimeoutError


async def _close(client: Redis, messages: PubSub) -> None:
    # A TLS connection would wait for a Redis that hangs to take its leave.
    with suppress(RedisError, OSError):
        async with asyncio.timeout(TICK):
            await messages.aclose()
            await client.aclose()


async def _silence(pipeline: Pipeline, ticks: int) -> None:
    heard, quiet = pipeline.heard, 0
    while quiet < ticks:
        await asyncio.sleep(TICK)
        quiet = quiet + 1 if pipeline.busy and heard == pipeline.heard else 0
        heard = pipeline.heard
