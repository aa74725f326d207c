"""Many callers' commands on one connection."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any

from redis.asyncio.connection import AbstractConnection
from redis.exceptions import ResponseError

Argument = bytes | str | int


class Pipeline:
    """Commands are sent in the order given, without waiting for earlier replies.

    redis-py's own client takes a connection for each command in flight, which keeps no order, and
    drops it when the caller is cancelled.
    """

    def __init__(self, connection: AbstractConnection, on_refusal: Callable[[str], None]) -> None:
        self.heard = 0
        """How many replies have come."""
        self._connection = connection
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

    async def write(self) -> None:
        while await self._wake.wait():
            self._wake.clear()
            packed = self._connection.pack_commands(self._unsent)
            self._unsent.clear()
            await send_packed(self._connection, packed)

    async def read(self) -> None:
        while True:
            try:
                result = await self._connection.read_response()
            except ResponseError as refusal:
                result = refusal
                self._on_refusal(str(refusal))
            self.heard += 1
            if not (reply := self._waiting.popleft()).done():
                reply.set_result(result)


async def send_packed(connection: AbstractConnection, packed: list[bytes]) -> None:
    # redis-py would connect again unnoticed, with replies and subscriptions lost.
    if not connection.is_connected:
        raise ConnectionResetError("the connection was closed")
    await connection.send_packed_command(packed, check_health=False)
