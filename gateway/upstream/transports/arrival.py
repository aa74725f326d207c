"""Counts a large message against the budget of memory while it is being read."""

import io

from gateway.protocol.claim import SMALL, UNCOUNTED, Claim
from gateway.web import Response, TooLargeError


class Arrival:
    """The message that one stream is in the middle of. It is owed an `end`."""

    __slots__ = ("_counted", "claim")

    def __init__(self) -> None:
        self._counted = 0
        self.claim = UNCOUNTED

    def outgrows(self, size: int) -> bool:
        """Whether a message of this size needs `grow` before more of it is read."""
        return size > SMALL and size > self._counted

    def grow(self, size: int, payer: Claim) -> bool:
        """If there is room now. The caller of `payer` pays, unless another has begun to."""
        step = self._step(size, payer)
        if grown := self.claim.reply(step):
            self._counted += step
        return grown

    async def wait_to_grow(self, size: int, payer: Claim) -> None:
        """Raises McpError if no room comes soon."""
        step = self._step(size, payer)
        await self.claim.wait_for_reply(step)
        self._counted += step

    def _step(self, size: int, payer: Claim) -> int:
        if self.claim is UNCOUNTED:
            self.claim, self._counted = payer.another(), 0
        return size + size // 8 - self._counted

    def end(self, owner: Claim = UNCOUNTED) -> None:
        """The message is complete or dropped. Raises McpError if its `owner` has no room for it."""
        claim, self.claim, self._counted = self.claim, UNCOUNTED, 0
        if claim is not UNCOUNTED:
            owner.adopt(claim)


async def read_counted(response: Response, limit: int, claim: Claim) -> bytes:
    """A whole body that is large, or of unknown length."""
    if response.length is not None:
        if response.length <= limit:
            await claim.wait_for_reply(response.length)
        return await response.read(limit)
    body, arrival = io.BytesIO(), Arrival()
    try:
        while (chunk := await response.chunk()) is not None:
            if (size := body.tell() + len(chunk)) > limit:
                raise TooLargeError
            if arrival.outgrows(size):
                await arrival.wait_to_grow(size, claim)
            body.write(chunk)
    finally:
        arrival.end(claim)
    return body.getvalue()
