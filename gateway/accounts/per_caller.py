"""The wrapper of an upstream with `grant: per_caller`."""

import asyncio
import shlex
from collections.abc import Awaitable, Callable, Hashable

from msgspec.structs import replace

from gateway.accounts import connect_tool
from gateway.accounts.backends import AsCaller
from gateway.accounts.personal import POLL, Account, PersonalAccounts, owner_of
from gateway.auth.errors import CredentialsError
from gateway.background import wait_at_most
from gateway.config.sections.server import ACCOUNT_HEADER, CONNECT
from gateway.protocol import methods
from gateway.protocol.call import Call, Reply
from gateway.protocol.capabilities import Offer
from gateway.protocol.faults import Cause, Fault
from gateway.protocol.reasons import Reason
from gateway.routing.backend import Audience, Backend, Fetch, T, Watch

LinkFor = Callable[[Call], str | None]
"""Gives the page where this client's user can connect, if there is one."""


class PerCaller(AsCaller):
    """Stands in for the upstream, with the tool `connect`, for a caller who has no account."""

    def __init__(
        self, inner: Backend, accounts: PersonalAccounts, audience: Audience, link: LinkFor | None
    ) -> None:
        """Without `link` the gateway serves no pages, and its one caller uses `login`."""
        super().__init__(inner, accounts)
        self._accounts = accounts
        self._audience = audience
        self._link = link
        accounts.changed = self._changed

    def _account(self, call: Call) -> Account:
        return self._accounts.of(owner_of(call.caller))

    async def _ready(self, call: Call) -> bool:
        account = self._account(call)
        await account.locate()
        try:
            if account.sign_in:
                await account.authorization()
        except CredentialsError as error:
            if account.sign_in:
                raise self._no_token(error) from None
        return bool(account.sign_in)

    async def _unless_ended(self, call: Call, work: Awaitable[None]) -> None:
        """The first request to the upstream may be what finds that a sign-in has ended."""
        try:
            await work
        except Fault as fault:
            if fault.cause is not Cause.DENIED or self._account(call).sign_in:
                raise

    async def call(self, call: Call) -> Reply:
        if connect_tool.accepted(call):
            await wait_at_most(self._until_ready(call), self._accounts.server.call_timeout)
        if not await self._ready(call):
            return self._stand_in(call)
        if connect_tool.tool_name(call) == CONNECT:
            return connect_tool.tool_result(f"The user's account on {self.name} is connected.")
        if call.ticket == connect_tool.TICKET:
            call = replace(call, retry=None)
        try:
            reply = await self._send(connect_tool.with_own_name(call))
        except Fault as fault:
            if fault.cause is not Cause.DENIED:
                raise
            return await self._refused(call, fault)
        if call.method == methods.TOOLS.list_method and isinstance(reply, dict):
            return connect_tool.out_of_the_way(reply)
        return reply

    async def _until_ready(self, call: Call) -> None:
        while not await self._ready(call):
            await asyncio.sleep(POLL)

    async def _refused(self, call: Call, fault: Fault) -> Reply:
        account = self._account(call)
        # The replica that holds the session may have found that the sign-in has ended.
        await account.look()
        if not account.sign_in:
            return self._stand_in(call)
        if link := self._link and self._link(call):
            what = f"{fault.what}. Connecting again may help: {link}"
            raise Fault(self.name, fault.cause, what, reason=fault.reason, about_caller=True)
        raise fault

    def _stand_in(self, call: Call) -> Reply:
        link = self._link and self._link(call)
        if not link:
            login = f"run `prompt-gateway login {shlex.quote(self.name)}`"
            remedy = "set listen.public_url, so that they can" if self._link else login
            what = f"has no usable token: the caller has not signed in to it; {remedy}"
            raise Fault(self.name, Cause.DENIED, what, reason=Reason.NO_TOKEN, about_caller=True)
        if kind := methods.LISTS.get(call.method):
            return connect_tool.listed(link, self.name, kind)
        return connect_tool.lead_to(link, self.name, call)

    def offer(self, call: Call) -> Offer | None:
        account = self._account(call)
        if account.sign_in:
            return super().offer(call)
        return connect_tool.OFFER if account.known else None

    async def await_offer(self, call: Call, briefly: bool) -> None:
        await self._unless_ended(call, super().await_offer(call, briefly))

    def list_scopes(self, call: Call) -> tuple[Hashable, ...]:
        """The last one holds no list. It is what a change of the account is announced to."""
        owner = owner_of(call.caller)
        connected = self._accounts.of(owner).sign_in
        return *(super().list_scopes(call) if connected else [(CONNECT, owner)]), owner

    def located(self, call: Call) -> bool:
        account = self._account(call)
        return account.known and (not account.sign_in or super().located(call))

    async def locate(self, call: Call) -> None:
        await self._unless_ended(call, super().locate(call))

    async def in_time(self, call: Call, fetch: Fetch[T]) -> asyncio.Task[T]:
        account = self._account(call)
        await account.locate()
        if account.sign_in:
            return await super().in_time(call, fetch)
        return await Backend.in_time(self, call, fetch)

    async def subscribe(self, watch: Watch) -> None:
        if not await self._ready(watch.call):
            self._stand_in(replace(watch.call, method=methods.SUBSCRIBE))
        await super().subscribe(watch)

    def _changed(self, owner: str, ended: str) -> None:
        self._audience.replaced(self.name, owner)
        for watch, own in self._watches.items():
            if owner_of(watch.call.caller) == owner:
                self._inner.unsubscribe(own)
                self._tasks.spawn(self._watch_again(watch))
        if ended:
            self._inner.withdraw(ACCOUNT_HEADER, ended)

    async def _watch_again(self, watch: Watch) -> None:
        if await self._ready(watch.call) and watch in self._watches:
            await super().subscribe(watch)
            watch.may_have_missed()
