"""The one budget for the memory that requests, replies, parked calls and streams hold.

Each request has a claim. Whatever is about to keep bytes for the request asks the claim first,
and all is given back when the claim's last owner releases it. Callers share the budget by the rule
of `shares`.

A request that waits for its reply keeps its own bytes meanwhile, and a reply of unknown length
grows in steps. If those could fill the budget, none of them could finish. So a large or lasting
claim is granted only while that leaves room for one reply to grow to a quarter of the budget.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from gateway.capacity import shares
from gateway.capacity.shares import Shares
from gateway.config.settings import Settings
from gateway.protocol.claim import SMALL, Claim
from gateway.protocol.errors import McpError

_COPIES = 2
"""A message is held as it came and as it is passed on."""
_REQUEST = 8000
"""What the objects of a request in flight take, beside its bytes."""
_MOST_WAITING = 128
"""So many requests may wait, and so many replies. Each keeps what has been read ahead."""


@dataclass(slots=True, eq=False)
class _Wish:
    caller: str
    for_reply: bool
    take: Callable[[], bool]
    granted: asyncio.Future[None]


class Budget:
    """Counts what all claims hold, and queues those that find no room."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.shares = Shares()
        self._wishes: list[_Wish] = []
        self._waiting = {False: Shares(), True: Shares()}
        self._granting: asyncio.Handle | None = None

    @property
    def limit(self) -> int:
        return self._settings.config.limits.memory_bytes

    @property
    def waiting(self) -> int:
        return len(self._wishes)

    def claim(self, caller: str) -> Claim:
        """An empty claim, which is owed a `release`."""
        return _Claim(self, caller)

    def give_back(self, caller: str, amount: int) -> None:
        self.shares.give_back(caller, amount)
        if self._wishes and self._granting is None:
            self._granting = asyncio.get_running_loop().call_soon(self._grant)

    async def wait(
        self, caller: str, for_reply: bool, amount: int, take: Callable[[], bool]
    ) -> None:
        """Until `take` succeeds in taking about `amount`. Raises if that does not happen soon."""
        if take():
            return
        waiting = self._waiting[for_reply]
        if amount > self.limit or not waiting.take(caller, _MOST_WAITING):
            raise self.refusal(caller, for_reply)
        wish = _Wish(caller, for_reply, take, asyncio.get_running_loop().create_future())
        self._wishes.append(wish)
        try:
            await asyncio.wait([wish.granted], timeout=self._settings.config.timeouts.memory_wait)
        finally:
            self._wishes.remove(wish)
            waiting.give_back(caller)
        if not wish.granted.done():
            raise self.refusal(caller, for_reply)

    def _grant(self) -> None:
        """Replies go first, since they end work; then callers who hold little; then the oldest."""
        self._granting, held = None, self.shares.held
        for wish in sorted(self._wishes, key=lambda wish: (not wish.for_reply, held(wish.caller))):
            if not wish.granted.done() and wish.take():
                wish.granted.set_result(None)

    def refusal(self, caller: str, for_reply: bool) -> McpError:
        if for_reply:
            what = "The request may have run, but with its reply the memory in use"
            return shares.refusal(caller, what, "limits.memory_bytes", self.limit)
        return shares.refusal(caller, "The memory in use", "limits.memory_bytes", self.limit, 503)


class _Claim(Claim):
    __slots__ = ("_answered", "_budget", "_caller", "_for_replies", "_held", "_owners")

    def __init__(self, budget: Budget, caller: str) -> None:
        self._budget = budget
        self._caller = caller
        self._held = self._for_replies = self._answered = 0
        self._owners = 1

    @property
    def caller(self) -> str:
        return self._caller

    @property
    def callers_total(self) -> int:
        return self._budget.shares.held(self._caller)

    def another(self) -> Claim:
        return _Claim(self._budget, self._caller)

    def request(self, size: int) -> bool:
        budget, amount = self._budget, _COPIES * size + (0 if self._held else _REQUEST)
        if self._held + amount > _COPIES * SMALL:
            return self._take(amount, False)
        # A small request may be the answer or the cancellation that ends a large one.
        if taken := budget.shares.take(self._caller, budget.limit, amount):
            self._held += amount
        return taken

    async def wait_for_request(self, size: int) -> None:
        await self._budget.wait(self._caller, False, _COPIES * size, partial(self.request, size))

    def reply(self, size: int) -> bool:
        return self._take(_COPIES * size, True)

    async def wait_for_reply(self, size: int) -> None:
        await self._budget.wait(self._caller, True, _COPIES * size, partial(self.reply, size))

    def answer(self, size: int) -> int:
        missing = self._answered + size - self._for_replies // _COPIES
        if missing > 0 and not self.reply(missing):
            return missing
        self._answered += size
        return 0

    def adopt(self, reading: Claim) -> None:
        amount = reading._held if isinstance(reading, _Claim) else 0
        reading.release()
        if reading.caller == self._caller and self._owners:
            self._budget.shares.add(self._caller, amount)
            self._held, self._for_replies = self._held + amount, self._for_replies + amount
        elif not self._take(amount, True):
            raise self.refusal()

    def refusal(self) -> McpError:
        return self._budget.refusal(self._caller, True)

    def keep(self, amount: int) -> None:
        if not self._take(amount, False):
            raise self._budget.refusal(self._caller, False)

    def _take(self, amount: int, for_reply: bool) -> bool:
        if not self._owners:
            return True
        budget, limit = self._budget, self._budget.limit
        replies = self._for_replies + amount * for_reply
        # Who holds nothing else can stand in the way of no reply of their own.
        spare = max(0, min(self.callers_total - self._held, limit // 4 - replies))
        if taken := budget.shares.take(self._caller, limit, amount, spare):
            self._held, self._for_replies = self._held + amount, replies
        return taken

    def give_back(self, amount: int) -> None:
        if self._owners:
            self._held -= amount
            self._budget.give_back(self._caller, amount)

    def retain(self) -> None:
        if self._owners:
            self._owners += 1

    def release(self) -> None:
        if self._owners == 1:
            self._budget.give_back(self._caller, self._held)
            self._held = 0
        if self._owners:
            self._owners -= 1
