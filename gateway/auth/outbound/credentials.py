"""The OAuth token of one upstream, renewed once however many requests need it."""

import asyncio
import logging
import math
import shlex
from collections import deque
from contextlib import suppress
from typing import Self

from gateway import clock
from gateway.auth.errors import CredentialsError
from gateway.auth.outbound.discovery import bearer_challenge
from gateway.auth.outbound.token_requests import TokenRequests, union
from gateway.auth.outbound.token_store import Tokens, TokenStore
from gateway.auth.web import TIMEOUT
from gateway.background import BackgroundTasks, backoff

log = logging.getLogger(__name__)

LOOK_EVERY = 1
"""How soon a login, or another process's token, is noticed while the token in hand works."""
REJECTIONS, REJECTIONS_WITHIN = 3, 30
"""Once so many tokens are refused in so many seconds, yet another is not going to help."""
_LONGEST_PAUSE = 30
_MOST_SCOPES = 100
_GRANT_IS_OVER = ("invalid_grant", "invalid_client", "unauthorized_client", "bad_refresh_token")


class Credentials:
    """The `Bearer` that keeps the tokens of one store usable. `name` is the upstream's."""

    def __init__(self, name: str, requests: TokenRequests, store: TokenStore) -> None:
        self._name = name
        self._requests = requests
        self._store = store
        self._needs_person = requests.oauth.grant in ("login", "per_caller")
        self._tokens: Tokens | None = None
        self._refused: str | None = None
        self._refusals = deque([-math.inf] * REJECTIONS, REJECTIONS)
        self._look_at = -math.inf
        self._failures = 0
        self._failure: tuple[str, str | None] = "the new token had already expired", None
        self._retry_at = -math.inf
        self._updating: asyncio.Task[str] | None = None
        self._tasks = BackgroundTasks(CredentialsError)

    def for_account(self, account: str) -> Self:
        """As a `Keyring`, it has the same tokens for everybody."""
        return self

    async def authorization(self) -> str:
        header = self._header(self._tokens)
        if header is None:
            return await asyncio.shield(self._update_once())
        if clock.now() >= self._look_at:
            self._update_once()
        return header

    async def rejected(self, authorization: str, challenge: str | None, status: int = 401) -> bool:
        if authorization != self._header(self._tokens):
            return True
        asked = bearer_challenge(challenge)
        if asked.get("error") == "insufficient_scope" and not await self._step_up(asked):
            return False
        if authorization != self._header(self._tokens):
            return True
        # A 403 may be about one request, so it does not end a token that nothing can replace.
        if status == 403 and not self._renewable(self._tokens):
            return False
        if clock.now() < self._refusals[0] + REJECTIONS_WITHIN:
            return False
        self._refused = authorization
        self._refusals.append(clock.now())
        return True

    async def close(self) -> None:
        # A refresh that is cut short loses the only refresh token that still works.
        await self._tasks.close(grace=TIMEOUT)

    def _header(self, tokens: Tokens | None) -> str | None:
        if tokens is None or not tokens.usable():
            return None
        header = f"Bearer {tokens.access_token}"
        return None if header == self._refused else header

    def _renewable(self, tokens: Tokens | None) -> bool:
        return not self._needs_person or bool(tokens and tokens.refresh_token)

    def _wants_renewal(self, tokens: Tokens | None) -> bool:
        if not self._renewable(tokens):
            return False
        return tokens is None or tokens.due() or self._header(tokens) is None

    def _update_once(self) -> asyncio.Task[str]:
        if self._updating is None or self._updating.done():
            self._updating = self._tasks.spawn(self._update())
        return self._updating

    async def _update(self) -> str:
        self._look_at = clock.now() + LOOK_EVERY
        await self._read()
        await self._store.update_file()
        if self._wants_renewal(self._tokens) and clock.now() >= self._retry_at:
            try:
                await self._renew()
                self._failures = 0
            except CredentialsError as error:
                if not self._failures:
                    log.warning("No new token: %s", error, extra={"upstream": self._name})
                self._failures += 1
                self._failure = error.message, error.code
                self._retry_at = clock.now() + backoff(self._failures + 2, _LONGEST_PAUSE)
        if header := self._header(self._tokens):
            return header
        if self._wants_renewal(self._tokens):
            raise CredentialsError(*self._failure)
        raise CredentialsError(self._no_token())

    async def _read(self) -> None:
        before, now = self._tokens, await self._store.load()
        if now and (before is None or before.sign_in != now.sign_in):
            # A new sign-in starts afresh, even if the issuer has given the same token again.
            self._refused, self._retry_at = None, -math.inf
            self._refusals.extend([-math.inf] * REJECTIONS)
        self._tokens = now

    def _no_token(self) -> str:
        if self._tokens is None and self._store.has_other_secret:
            return (
                "its login is sealed with another `secret`. Configs that share a `state_dir` need "
                "the same one; if it has changed, add the old one to `previous_secrets`, or "
                + self._remedy()
            )
        state = "its login has ended" if self._tokens else "nobody has logged in to it"
        return f"{state}; {self._remedy()}"

    async def _renew(self) -> None:
        async with self._store.locked():
            # Whoever held the lock before may have done the work.
            held = self._tokens = await self._store.load()
            if not self._wants_renewal(held):
                return
            self._tokens = await self._obtain(held)
            # Some issuers hand out the same token again until it expires.
            self._refused = None

    async def _obtain(self, held: Tokens | None) -> Tokens:
        """Get new tokens, and store them."""
        if held is None or not self._needs_person:
            issued = await self._requests.without_browser(held, "client_credentials")
            return await self._store.save(issued)
        try:
            token = held.refresh_token
            renewed = await self._requests.request(held, "refresh_token", refresh_token=token)
        except CredentialsError as error:
            if error.code not in _GRANT_IS_OVER:
                raise
            log.warning(
                "A login has ended (%s); %s",
                *(error, self._remedy()),
                extra={"upstream": self._name},
            )
            still_good = held.access_token if self._header(held) else None
            return await self._store.amend(held, access_token=still_good, refresh_token=None)
        return await self._store.save(renewed)

    async def _step_up(self, asked: dict[str, str]) -> bool:
        """Note the scopes that the upstream misses. True if they can be had without a person."""
        wanted = asked.get("scope", "").split()
        if self._requests.oauth.scopes or not self._misses(self._tokens, wanted):
            return False
        with suppress(CredentialsError):
            async with self._store.locked():
                held = await self._store.load()
                if held and self._misses(held, wanted):
                    scopes = union(held.scopes, wanted)
                    self._tokens = await self._store.amend(held, scopes=scopes)
        if self._needs_person:
            log.warning(
                "It asks for more scopes (%s); to grant them, %s",
                *(" ".join(wanted), self._remedy()),
                extra={"upstream": self._name},
            )
        return not self._needs_person

    @staticmethod
    def _misses(tokens: Tokens | None, wanted: list[str]) -> bool:
        return bool(
            tokens and len(tokens.scopes) < len(union(tokens.scopes, wanted)) <= _MOST_SCOPES
        )

    def _remedy(self) -> str:
        return f"run `prompt-gateway login {shlex.quote(self._name)}`"
