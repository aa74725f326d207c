"""What the two kinds of accounts have in common."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable

from msgspec.structs import replace

from gateway.auth.bearer import Bearer
from gateway.config.model import ServerConfig
from gateway.config.sections.server import ACCOUNT_HEADER
from gateway.protocol.call import Call
from gateway.protocol.methods import Kind
from gateway.routing.backend import Audience, Change

MOST_IN_MEMORY = 20_000
"""Accounts of one upstream. The others are read from the store again."""


class Accounts(ABC):
    """The accounts of all callers on one upstream."""

    def __init__(self, name: str, server: ServerConfig) -> None:
        self.name = name
        self.server = server

    @abstractmethod
    def account(self, call: Call) -> str:
        """The name of the account that a call would use, or "" if none is known."""

    @abstractmethod
    def for_account(self, account: str) -> Bearer | None:
        """The tokens behind a name that `account` gave, here or on another replica."""

    @abstractmethod
    async def close(self) -> None: ...

    def as_caller(self, call: Call) -> Call:
        """The call as the upstream's backend gets it."""
        wanted = self.server.forward_headers
        headers = {name: call.headers[name] for name in wanted if name in call.headers}
        return replace(call, headers=headers | {ACCOUNT_HEADER: self.account(call)})


class AccountAudience:
    """Shows the upstream's backend its listeners as it sees their calls: with their accounts."""

    def __init__(self, audience: Audience, accounts: Accounts) -> None:
        self._audience = audience
        self._accounts = accounts

    def listening(self, backend: str) -> Iterable[Call]:
        calls = filter(self._accounts.account, self._audience.listening(backend))
        return [self._accounts.as_caller(call) for call in calls]

    def changed(self, backend: str, change: Change) -> None:
        self._audience.changed(backend, change)

    def replaced(self, backend: str, scope: Hashable) -> None:
        self._audience.replaced(backend, scope)

    def updated(self, backend: str) -> None:
        self._audience.updated(backend)

    def recovered(self, backend: str) -> None:
        self._audience.recovered(backend)

    def left_out(self, backend: str, kind: Kind, scope: Hashable) -> None:
        self._audience.left_out(backend, kind, scope)
