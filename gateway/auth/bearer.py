"""What the transport to an upstream knows of OAuth. This imports none of its libraries."""

from typing import Protocol


class Bearer(Protocol):
    """One source of tokens. Both methods raise CredentialsError."""

    async def authorization(self) -> str:
        """The value of the Authorization header."""

    async def rejected(self, authorization: str, challenge: str | None, status: int) -> bool:
        """The upstream refused a token. True if `authorization()` has something new to say."""


class Keyring(Protocol):
    """All the tokens for one upstream."""

    def for_account(self, account: str) -> Bearer | None:
        """The tokens for a request. `account` is "" if it is for no caller's own account."""

    async def close(self) -> None: ...
