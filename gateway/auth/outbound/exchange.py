"""Token exchange (RFC 8693): a caller's token for the gateway buys one for the upstream."""

import math

import msgspec

from gateway import clock
from gateway.auth.errors import CredentialsError
from gateway.auth.outbound.credentials import Credentials
from gateway.auth.outbound.token_store import Tokens
from gateway.telemetry import redact

_GRANT = "urn:ietf:params:oauth:grant-type:token-exchange"
_ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token"


class ExchangedCredentials(Credentials):
    """The upstream tokens of one caller, bought with that caller's own token.

    The caller's token stands where a refresh token would, so that a replica which holds the
    caller's session can exchange it again. What it bought is not used after its own expiry.
    """

    _subject = "", -math.inf

    def offer(self, token: str, expires: float) -> None:
        """Note the token with which the caller has just come, if it is the longest-lived."""
        if expires > self._subject[1]:
            self._subject = token, expires
            self._retry_at = -math.inf

    def _best_subject(self, held: Tokens | None) -> tuple[str, float]:
        stored = (held.refresh_token or "", held.expires or 0) if held else self._subject
        return max(self._subject, stored, key=lambda subject: subject[1])

    def _renewable(self, tokens: Tokens | None) -> bool:
        return clock.wall() < self._best_subject(tokens)[1]

    async def _obtain(self, held: Tokens | None) -> Tokens:
        subject, expires = self._best_subject(held)
        redact.register([subject], expiring=True)
        issued = await self._requests.without_browser(
            held, _GRANT, subject_token=subject, subject_token_type=_ACCESS_TOKEN
        )
        if issued.access_token == subject:
            raise CredentialsError("the token endpoint gave the caller's own token back")
        bounded = msgspec.structs.replace(
            issued,
            refresh_token=subject,
            expires=min(issued.expires or math.inf, expires),
            renew_at=min(issued.renew_at or math.inf, expires),
        )
        return await self._store.save(bounded)

    def _no_token(self) -> str:
        return "the caller's own token has expired"
