"""`grant: token_exchange`: the accounts that callers' own tokens stand for."""

import asyncio
import json
from base64 import urlsafe_b64decode

from cachetools import FIFOCache, LRUCache

from gateway.accounts.base import MOST_IN_MEMORY, Accounts
from gateway.auth.errors import CredentialsError
from gateway.auth.outbound.exchange import ExchangedCredentials
from gateway.auth.outbound.token_requests import TokenRequests
from gateway.auth.outbound.token_store import Vault
from gateway.config.model import ServerConfig
from gateway.protocol.call import Call
from gateway.state.names import digest

_PER_TOKEN = frozenset(
    {"exp", "iat", "nbf", "jti", "auth_time", "nonce", "at_hash", "uti", "rh", "aio"}
)
"""Claims that change when a token is renewed. The last three are Entra ID's."""


def _token(call: Call) -> str:
    """The caller's verified JWT, or "" for a key."""
    header = call.headers.get("authorization", "") if call.caller.expires else ""
    return header.partition(" ")[2].strip()


class ExchangedAccounts(Accounts):
    """The accounts on one upstream that exchanges tokens.

    Two tokens are one account if their claims differ only as a renewed token's do. So sessions
    outlive a renewal, and a token with fewer scopes or groups never uses what another bought.
    """

    def __init__(self, name: str, server: ServerConfig, vault: Vault) -> None:
        super().__init__(name, server)
        self._requests = TokenRequests(server)
        self._vault = vault
        self._names: FIFOCache[str, str] = FIFOCache(MOST_IN_MEMORY)
        self._accounts: LRUCache[str, ExchangedCredentials] = LRUCache(MOST_IN_MEMORY)

    def account(self, call: Call) -> str:
        name = self._names.get(call.caller.credential)
        if name is None and (token := _token(call)):
            claims = json.loads(urlsafe_b64decode(token.split(".")[1] + "=="))
            lasting = {claim: claims[claim] for claim in sorted(claims.keys() - _PER_TOKEN)}
            name = self._names[call.caller.credential] = digest(json.dumps(lasting))
        return name or ""

    def for_account(self, account: str) -> ExchangedCredentials | None:
        found = self._accounts.get(account)
        if found is None and account:
            store = self._vault.store(self.name, self.server, account)
            found = self._accounts[account] = ExchangedCredentials(self.name, self._requests, store)
        return found

    async def exchange(self, call: Call) -> None:
        """Have a token ready for this call, wherever its session is."""
        credentials = self.for_account(self.account(call))
        if credentials is None or call.caller.expires is None:
            raise CredentialsError("it takes only callers who have signed in through OAuth")
        if token := _token(call):
            credentials.offer(token, call.caller.expires)
        await credentials.authorization()

    async def close(self) -> None:
        await asyncio.gather(*(account.close() for account in self._accounts.values()))
