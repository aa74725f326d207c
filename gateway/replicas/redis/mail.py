"""Messages between replicas: sealed, in the order sent, and of any size."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from typing import Any

import msgspec

from gateway.replicas.redis.link import AwayError, Link
from gateway.replicas.redis.presence import LEASES
from gateway.state.seal import Sealer

# Redis disconnects a subscriber that falls 32 MB behind. So a large body is stored in parts, which
# the receiver fetches at its own pace.
INLINE_BYTES = 32 * 1024
PART_BYTES = 256 * 1024
PART_SECONDS = 60

# A machine that froze or vanished leaves its subscription open, so that alone shows no receiver.
_SEND = f"""{LEASES}
if lease(ARGV[1], ARGV[2]) ~= LASTS then return 0 end
return redis.call('PUBLISH', ARGV[1] .. 'to:' .. ARGV[2], ARGV[3])
"""


class MailKind(IntEnum):
    """What a letter is for."""

    ASK = 1
    EVENT = 2
    ANSWER = 3
    TELL = 4
    TOLD = 5
    REFUSE = 6
    """The request was not run."""
    DROP = 7
    """The sender no longer waits for, or works on, these calls."""
    PROBE = 8
    """Asks for a DROP of those calls that the receiver does not know."""
    CAUGHT_UP = 9
    """The sender changed things while it could not tell anyone."""


class Letter(msgspec.Struct):
    """One message between replicas, about the calls that it names."""

    kind: MailKind
    sender: str
    calls: list[str]
    topic: str = ""
    body: bytes | None = None
    """None on arrival if it could not be fetched or opened."""
    parts: list[str] = []

    @property
    def purpose(self) -> str:
        return f"letter {self.kind} {self.sender} {self.calls} {self.topic}"


class Mail:
    """Sends letters, and hands those that arrive to one reader in their order."""

    def __init__(self, link: Link, sealer: Sealer) -> None:
        self._link = link
        self._sealer = sealer
        self._arrived: asyncio.Queue[bytes] = asyncio.Queue()

    def send(
        self, to: str, kind: MailKind, *calls: str, topic: str = "", body: bytes | None = None
    ) -> asyncio.Future[Any] | None:
        """The future gives the number of receivers. None means that nothing was sent."""
        link = self._link
        letter = Letter(kind, link.replica, list(calls), topic)
        if body is not None:
            sealed = self._sealer.seal(letter.purpose, body)
            if len(sealed) <= INLINE_BYTES:
                letter.body = sealed
            else:
                letter.parts = self._store(sealed)
        packed = msgspec.msgpack.encode(letter)
        if kind in (MailKind.ASK, MailKind.PROBE):
            return link.post("EVAL", _SEND, 0, link.prefix, to, packed)
        return link.post("PUBLISH", link.channel(to), packed)

    def received(self, message: bytes) -> None:
        self._arrived.put_nowait(message)

    async def deliver(self, reader: Callable[[Letter], None]) -> None:
        while True:
            try:
                letter = msgspec.msgpack.decode(await self._arrived.get(), type=Letter)
            except msgspec.DecodeError:
                continue
            if letter.parts:
                letter.body = await self._fetch(letter)
            if letter.body is not None:
                letter.body = self._sealer.open(letter.purpose, letter.body)
            reader(letter)

    def _store(self, sealed: bytes) -> list[str]:
        parts = []
        for start in range(0, len(sealed), PART_BYTES):
            parts.append(secrets.token_hex(12))
            part = sealed[start : start + PART_BYTES]
            self._link.post("SET", self._name(parts[-1]), part, "EX", PART_SECONDS)
        return parts

    async def _fetch(self, letter: Letter) -> bytes | None:
        command = "GET" if letter.kind is MailKind.TELL else "GETDEL"
        with suppress(AwayError):
            parts = [await self._link.call(command, self._name(part)) for part in letter.parts]
            return None if None in parts else b"".join(parts)
        return None

    def _name(self, part: str) -> str:
        return f"{self._link.prefix}part:{part}"
