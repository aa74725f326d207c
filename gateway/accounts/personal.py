"""`grant: per_caller`: the accounts that people have connected in a browser."""

import asyncio
from collections.abc import Callable
from functools import partial

from cachetools import LRUCache

from gateway import clock
from gateway.accounts.base import MOST_IN_MEMORY, Accounts
from gateway.auth.errors import CredentialsError
from gateway.auth.outbound.credentials import Credentials
from gateway.auth.outbound.token_requests import TokenRequests
from gateway.auth.outbound.token_store import Tokens, TokenStore, Vault
from gateway.config.model import ServerConfig
from gateway.protocol.call import Call
from gateway.protocol.caller import Caller
from gateway.state.names import digest

POLL = 0.1


def key_owner(credential: str) -> str:
    return digest(f"key {credential}")


def owner_of(caller: Caller) -> str:
    """Whose sign-ins a caller uses: a person's whatever the token, or a key's whatever its name."""
    is_key = caller.credential and caller.expires is None
    return key_owner(caller.credential) if is_key else digest(f"person {caller.name}")


def _account_name(owner: str, sign_in: str) -> str:
    return sign_in and f"{owner}.{sign_in}"


class Account(Credentials):
    """One owner's tokens for one upstream. A new `sign_in` calls `changed` with the old one."""

    def __init__(
        self, name: str, requests: TokenRequests, store: TokenStore, changed: Callable[[str], None]
    ) -> None:
        super().__init__(name, requests, store)
        self._changed = changed
        self._announced: str | None = None

    @property
    def sign_in(self) -> str:
        """What tells this sign-in from earlier ones, or "" if there is none that works."""
        held = self._tokens
        return held.sign_in if held and (self._renewable(held) or self._header(held)) else ""

    @property
    def known(self) -> bool:
        """Whether `sign_in` can be relied on without a look at the store."""
        return self._announced is not None and (bool(self.sign_in) or clock.now() < self._look_at)

    def holds(self, authorization: str) -> bool:
        return self._tokens is not None and authorization == f"Bearer {self._tokens.access_token}"

    async def look(self) -> None:
        """Read the store, as it is now."""
        if self._updating is not None:
            await asyncio.wait([self._updating])
        await asyncio.wait([self._update_once()])

    async def locate(self) -> None:
        """Make it `known`. This does not wait for a refresh that may follow."""
        if not self.known:
            updating = self._update_once()
            while not (self.known or updating.done()):
                await asyncio.wait([updating], timeout=POLL)

    async def _read(self) -> None:
        await super()._read()
        self._announce()

    async def _update(self) -> str:
        try:
            return await super()._update()
        finally:
            self._announce()

    def _announce(self) -> None:
        before, self._announced = self._announced, self.sign_in
        if before is not None and before != self._announced:
            self._changed(before)

    async def stored(self) -> Tokens | None:
        return await self._store.load()

    async def replace(self, tokens: Tokens | None) -> Tokens | None:
        """Connect, or with None disconnect. Then it gives the tokens that were removed."""
        removed = None
        if tokens is None:
            removed = await self._store.remove()
        else:
            await self._store.replace(tokens)
        await self.look()
        return removed

    def _remedy(self) -> str:
        return "the caller has to connect again"


class _SignIn:
    """The tokens of one sign-in. A session that it opened never gets those of the next."""

    def __init__(self, account: Account, sign_in: str) -> None:
        self._account = account
        self._sign_in = sign_in

    async def authorization(self) -> str:
        if self._account.sign_in != self._sign_in:
            await self._account.look()
        while self._account.sign_in == self._sign_in:
            header = await self._account.authorization()
            # The account may have changed while this waited.
            if self._account.holds(header) and self._account.sign_in == self._sign_in:
                return header
        raise CredentialsError("the sign-in has ended")

    async def rejected(self, authorization: str, challenge: str | None, status: int) -> bool:
        return await self._account.rejected(authorization, challenge, status)


class PersonalAccounts(Accounts):
    """The accounts that people have connected on one upstream.

    `changed` is called with an owner, and the name of their account that has ended, if any.
    """

    def __init__(self, name: str, server: ServerConfig, vault: Vault) -> None:
        super().__init__(name, server)
        self.requests = TokenRequests(server)
        self.changed: Callable[[str, str], None] = lambda owner, ended: None
        self._vault = vault
        self._accounts: LRUCache[str, Account] = LRUCache(MOST_IN_MEMORY)

    def of(self, owner: str) -> Account:
        account = self._accounts.get(owner)
        if account is None:
            store = self._vault.store(self.name, self.server, owner)
            changed = partial(self._tell, owner)
            account = self._accounts[owner] = Account(self.name, self.requests, store, changed)
        return account

    def _tell(self, owner: str, sign_in: str) -> None:
        self.changed(owner, _account_name(owner, sign_in))

    def account(self, call: Call) -> str:
        owner = owner_of(call.caller)
        return _account_name(owner, self.of(owner).sign_in)

    def for_account(self, account: str) -> _SignIn | None:
        owner, _, sign_in = account.partition(".")
        return _SignIn(self.of(owner), sign_in) if account else None

    async def look_again(self) -> None:
        """Messages from other replicas may have been missed."""
        for account in list(self._accounts.values()):
            await account.look()

    async def close(self) -> None:
        await asyncio.gather(*(account.close() for account in self._accounts.values()))
