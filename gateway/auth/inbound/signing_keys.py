"""An issuer's public keys, kept fresh as it rotates them."""

import asyncio
import logging
import math
from contextlib import suppress
from typing import Any

from joserfc import jwk
from joserfc.errors import JoseError

from gateway import clock
from gateway.auth import issuers
from gateway.auth.errors import CredentialsError, DeniedError
from gateway.auth.web import Web
from gateway.background import BackgroundTasks
from gateway.config.model import OAuth

log = logging.getLogger(__name__)

FRESH_FOR = 300
USABLE_FOR = 86400
"""How long the last keys serve while the issuer is away."""
PAUSE = 10
"""Between fetches that failed, or that a token with an unknown key set off."""
_PAUSE_WITHOUT_KEYS = 1
_PATIENCE = 1


class SigningKeys:
    """An issuer's public keys, fetched when they are needed and kept while it is away."""

    def __init__(self, oauth: OAuth, previous: "SigningKeys | None" = None) -> None:
        self._source = oauth.issuer, oauth.jwks_url
        self._keys: list[jwk.Key] = []
        self._fetched = -math.inf
        self._retry_at = -math.inf
        self._fetching: asyncio.Task[None] | None = None
        self._tasks = BackgroundTasks()
        if previous is not None and previous._source == self._source:
            self._keys, self._fetched = previous._keys, previous._fetched

    def fresh_for(self) -> float:
        """The seconds for which a signature that is good now needs no second look."""
        return max(self._fetched + FRESH_FOR - clock.now(), PAUSE)

    async def candidates(self, key_id: str | None) -> list[jwk.Key]:
        """The keys that may have signed a token whose header has this `kid`."""
        age = clock.now() - self._fetched
        if age > USABLE_FOR:
            self._keys = []
        known = self._named(key_id)
        if age > FRESH_FOR or not known:
            if self._fetching is None and clock.now() >= self._retry_at:
                self._fetching = self._tasks.spawn(self._fetch(early=age <= FRESH_FOR))
            if self._fetching is not None:
                await asyncio.wait([self._fetching], timeout=_PATIENCE if known else None)
        if not self._keys:
            message = "Tokens cannot be checked now: the issuer's keys could not be fetched"
            raise DeniedError(503, message, {"Retry-After": str(_PAUSE_WITHOUT_KEYS)})
        return self._named(key_id)

    async def close(self) -> None:
        # Requests that began before a reload may be waiting for the fetch.
        await self._tasks.close(grace=_PATIENCE)

    def _named(self, key_id: str | None) -> list[jwk.Key]:
        return [key for key in self._keys if key_id is None or key.kid == key_id]

    async def _fetch(self, *, early: bool) -> None:
        try:
            self._keys = await self._download()
            self._fetched = clock.now()
            if early:
                self._retry_at = clock.now() + PAUSE
        except CredentialsError as error:
            log.warning("The signing keys of auth.oauth.issuer were not fetched: %s", error)
            self._retry_at = clock.now() + (PAUSE if self._keys else _PAUSE_WITHOUT_KEYS)
        finally:
            self._fetching = None

    async def _download(self) -> list[jwk.Key]:
        issuer, url = self._source
        if url is None:
            described = await issuers.describe(Web(), issuer)
            url = issuers.checked_url("the issuer's jwks_uri", described.jwks_uri, issuer)
        answer = await Web().send("the key set", url)
        entries = answer.document.get("keys")
        if answer.status != 200 or not isinstance(entries, list):
            raise CredentialsError(f"the answer is not a key set (HTTP {answer.status})")
        return _public_keys(entries)


def _public_keys(entries: list[Any]) -> list[jwk.Key]:
    keys = []
    for entry in entries:
        # RFC 7517 5: a key that is not understood does not spoil the set.
        with suppress(JoseError, ValueError, TypeError, KeyError):
            if entry["kty"] != "oct" and entry.get("use", "sig") == "sig":
                keys.append(jwk.import_key(entry))
    if not keys:
        raise CredentialsError("the key set has no public key for signatures")
    return keys
