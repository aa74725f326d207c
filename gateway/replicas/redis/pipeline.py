"""Many callers' commands, in one order."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any

from redis.asyncio import Redis
from redis.exceptions import ResponseError

Argument = bytes | str | int

BATCH_BYTES = 256 * 1024
"""Redis is heard from once a batch, so a larger one could be taken for its silence."""


class Pipeline:
    """Sends commands in the order given. Those that come while others are out make the next batch.

    Commands given to redis-py one by one would each take a connection, which keeps no order, and
    drop it when the caller is cancelled.
    """

    def __init__(self, client: Redis, on_refusal: Callable[[str], None]) -> None:
        self.heard = 0
        """How many replies have come."""
        self._client = client
        self._on_refusal = on_refusal
        self._unsent: deque[tuple[Argument, ...]] = deque()
        self._waiting: deque[asyncio.Future[Any]] = deque()
        self._wake = asyncio.Event()

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def send(self, *command: Argument) -> asyncio.Future[Any]:
        """The reply as a future, which may be ignored. It is an exception if there is none."""
        reply = asyncio.get_running_loop().create_future()
        self._waiting.append(reply)
        self._unsent.append(command)
        self._wake.set()
        return reply

    def abandon(self) -> None:
        """Let all who wait go on. Their commands may still run."""
        for reply in self._waiting:
            if not reply.done():
                reply.set_result(TimeoutError())

    async def run(self) -> None:
        while await self._wake.wait():
            self._wake.clear()
            while self._unsent:
                for result in await self._send_batch():
                    self._settle(result)

    async def _send_batch(self) -> list[Any]:
        batch, size = self._client.pipeline(transaction=False), 0
        while self._unsent and size < BATCH_BYTES:
            command = self._unsent.popleft()
            size += sum(len(part) for part in command if not isinstance(part, int))
            batch.execute_command(*command)
        return await batch.execute(raise_on_error=False)

    def _settle(self, result: object) -> None:
        if isinstance(result, ResponseError):
            self._on_refusal(str(result))
        self.heard += 1
        if not (reply := self._waiting.popleft()).done():
            reply.set_result(result)
