"""The wrappers through which an upstream is called as each caller."""

import asyncio
from abc import abstractmethod
from collections.abc import Callable, Hashable
from typing import Any

from gateway import clock
from gateway.accounts.base import Accounts
from gateway.accounts.exchanged import ExchangedAccounts
from gateway.auth.errors import CredentialsError
from gateway.background import BackgroundTasks
from gateway.protocol.call import Call, Reply
from gateway.protocol.capabilities import Offer
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault
from gateway.protocol.reasons import Reason
from gateway.routing.backend import Backend, Fetch, T, Watch
from gateway.routing.wrapper import Wrapper

_BRIEFLY = 1.0
_CALLER_REFUSED = ("invalid_grant", "invalid_request", "access_denied")
_GATEWAY_REFUSED = ("invalid_client", "unsupported_grant_type")


class AsCaller(Wrapper):
    """Passes each call on with the caller's account, and keeps every answer private."""

    def __init__(self, inner: Backend, accounts: Accounts) -> None:
        super().__init__(inner)
        self._as_caller = accounts.as_caller
        self._watches: dict[Watch, Watch] = {}
        self._tasks = BackgroundTasks(McpError)

    @abstractmethod
    async def _ready(self, call: Call) -> bool:
        """Whether the caller has an account. If so, this gets its token, or raises a Fault.

        That comes before the upstream's queue, so a slow issuer holds up no other caller.
        """

    def _no_token(self, error: CredentialsError, about_caller: bool = False) -> Fault:
        about_caller |= error.code in _CALLER_REFUSED
        final = about_caller or error.code in _GATEWAY_REFUSED
        cause = Cause.DENIED if final else Cause.UNREACHABLE
        what = f"has no token for this caller: {error}"
        return Fault(self.name, cause, what, reason=Reason.NO_TOKEN, about_caller=about_caller)

    async def _send(self, call: Call) -> Reply:
        reply = await self._inner.call(self._as_caller(call))
        # A server that calls an answer public may have assumed one account for each client.
        if isinstance(reply, dict) and "cacheScope" in reply:
            reply["cacheScope"] = "private"
        return reply

    def offer(self, call: Call) -> Offer | None:
        return self._inner.offer(self._as_caller(call))

    async def await_offer(self, call: Call, briefly: bool) -> None:
        ready = self._tasks.spawn(self._ready(call))
        await asyncio.wait([ready], timeout=_BRIEFLY if briefly else None)
        if ready.done() and ready.result():
            await self._inner.await_offer(self._as_caller(call), briefly)

    def scope(self, call: Call) -> Hashable:
        return self._inner.scope(self._as_caller(call))

    def list_scopes(self, call: Call) -> tuple[Hashable, ...]:
        return self._inner.list_scopes(self._as_caller(call))

    def located(self, call: Call) -> bool:
        return self._inner.located(self._as_caller(call))

    async def locate(self, call: Call) -> None:
        if await self._ready(call):
            await self._inner.locate(self._as_caller(call))

    async def wake(self, call: Call) -> None:
        await self._inner.wake(self._as_caller(call))

    @property
    def shares_answers(self) -> bool:
        return False

    async def in_time(self, call: Call, fetch: Fetch[T]) -> asyncio.Task[T]:
        return await self._inner.in_time(self._as_caller(call), fetch)

    def attend(self, call: Call) -> asyncio.Task[Any] | None:
        async def attend() -> None:
            if await self._ready(call) and (work := self._inner.attend(self._as_caller(call))):
                await asyncio.wait([work])

        return self._tasks.spawn(attend())

    async def subscribe(self, watch: Watch) -> None:
        await self._ready(watch.call)
        own = self._watches[watch] = Watch(watch.uri, self._as_caller(watch.call), watch.deliver)
        await self._inner.subscribe(own)

    def unsubscribe(self, watch: Watch) -> None:
        if own := self._watches.pop(watch, None):
            self._inner.unsubscribe(own)

    async def hear_task(self, call: Call, wake: Callable[[], None]) -> None:
        if await self._ready(call):
            await self._inner.hear_task(self._as_caller(call), wake)

    async def close(self, patience: float = 0) -> None:
        await self._inner.close(patience)
        await self._tasks.close()


class Exchanging(AsCaller):
    """An upstream with `grant: token_exchange`."""

    def __init__(self, inner: Backend, accounts: ExchangedAccounts) -> None:
        super().__init__(inner, accounts)
        self._accounts = accounts

    async def _ready(self, call: Call) -> bool:
        try:
            await self._accounts.exchange(call)
        except CredentialsError as error:
            signed_in = clock.wall() < (call.caller.expires or 0)
            raise self._no_token(error, about_caller=not signed_in) from None
        return True

    async def call(self, call: Call) -> Reply:
        await self._ready(call)
        return await self._send(call)
