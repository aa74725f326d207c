"""Where an upstream's tokens are kept: a sealed file, and the cluster if there are replicas."""

import asyncio
import logging
import math
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import msgspec

from gateway import clock
from gateway.auth.errors import CredentialsError
from gateway.auth.outbound.token_file import TokenFile
from gateway.config.model import ServerConfig, UpstreamOAuth
from gateway.state.interface import Cluster, claimed
from gateway.state.seal import Sealer
from gateway.telemetry import redact

log = logging.getLogger(__name__)

VERSION = 1
_SHARED_FOR = 90 * 86400
_LOCK_WAIT = 60


class OAuthClient(msgspec.Struct, frozen=True, kw_only=True):
    """The gateway as one authorization server knows it."""

    issuer: str
    token_url: str
    resource: str
    id: str
    auth_method: str
    secret: str | None = None
    """From registration. One that the config gives is not copied here."""
    revocation_url: str | None = None


class Provenance(msgspec.Struct, frozen=True):
    """Where a person connected. It finds and revokes tokens whose entry has changed or gone."""

    gateway: str
    upstream: str
    url: str | None
    issuer: str | None
    """As the entry named it, if it did."""


class Tokens(msgspec.Struct, frozen=True, kw_only=True):
    """What a grant has brought. With neither token, it records that a sign-in has ended."""

    version: int = VERSION
    began: float = 0
    """When the person signed in or disconnected. A refresh keeps it, and so undoes neither."""
    saved: float = 0
    """Of two copies that began together, the later one counts."""
    client: OAuthClient
    sign_in: str = ""
    """Stays through refreshes, and differs when a person signs in again, maybe as someone else."""
    provenance: Provenance | None = None
    scopes: tuple[str, ...] = ()
    """Those asked for so far, and those that the upstream has since found missing."""
    access_token: str | None = None
    refresh_token: str | None = None
    renew_at: float | None = None
    expires: float | None = None

    def usable(self) -> bool:
        return bool(self.access_token) and (self.expires is None or clock.wall() < self.expires)

    def due(self) -> bool:
        return not self.usable() or (self.renew_at is not None and clock.wall() >= self.renew_at)


@dataclass(frozen=True, slots=True)
class Vault:
    """The places where tokens can be kept."""

    state_dir: Path
    sealer: Sealer
    cluster: Cluster | None = None

    @property
    def folder(self) -> Path:
        return self.state_dir / "tokens"

    def store(self, name: str, server: ServerConfig, owner: str = "") -> "TokenStore":
        """The tokens of one upstream, or with an `owner` those of one caller there."""
        readable = re.sub(r"[^A-Za-z0-9]+", "-", name)[:40].strip("-")
        # An exchanged token can be had again at any time.
        exchanged = server.oauth is not None and server.oauth.grant == "token_exchange"
        parts = readable, *filter(None, [owner]), binding(name, server, owner)
        return TokenStore("-".join(parts), self, filed=not exchanged)


def binding(name: str, server: ServerConfig, owner: str = "") -> str:
    """A digest of what tokens were issued for, so that an entry pointed elsewhere has none."""
    oauth = server.oauth or UpstreamOAuth()
    parts = [name, server.url, oauth.grant, oauth.client_id, oauth.token_url]
    if oauth.grant in ("client_credentials", "token_exchange"):
        parts += oauth.scopes
    if oauth.issuer or oauth.parameters:
        parts += [oauth.issuer, *map("=".join, sorted(oauth.parameters.items()))]
    return sha256(msgspec.json.encode([*parts, owner] if owner else parts)).hexdigest()[:24]


class TokenStore:
    """All copies of one set of tokens. `name` is that of its file, and ends in its `binding`."""

    def __init__(self, name: str, vault: Vault, *, filed: bool = True) -> None:
        self.name = name
        self.path = vault.folder / f"{name}.json"
        self._file = TokenFile(self.path, vault.sealer) if filed else None
        self._key = f"tokens:{name.rpartition('-')[2]}"
        self._cluster = vault.cluster if vault.cluster and vault.cluster.shared else None
        self._unwritten: Tokens | None = None
        self._latest: Tokens | None = None
        self._file_is_behind = False
        self._turn = asyncio.Lock()

    async def load(self) -> Tokens | None:
        """The latest copy. A login on this machine reaches the other replicas from here."""
        shared = _decode(await self._cluster.get(self._key)) if self._cluster else None
        content = self._file.read() if self._file else None
        own = _decode(content.data) if content else None
        copies = [copy for copy in (shared, own, self._unwritten) if copy is not None]
        latest = max(copies, key=lambda copy: (copy.began, copy.saved), default=None)
        self._file_is_behind = bool(content and own and (content.outdated or own != latest))
        self._note(latest)
        if latest is not None and latest is not shared:
            await self._share(latest)
        elif latest is not None and latest not in (own, self._unwritten):
            # Should Redis go, an older file would hold a refresh token that is used up.
            self._unwritten = latest
        return latest

    @property
    def has_other_secret(self) -> bool:
        """Whether the last `load` found a file that another secret has sealed."""
        return self._file is not None and self._file.has_other_secret

    async def update_file(self) -> None:
        """Rewrite a file that the last `load` found old in its format, secret or tokens."""
        if self._file_is_behind:
            with suppress(OSError, CredentialsError):
                async with self.locked():
                    if (latest := await self.load()) and self._file_is_behind:
                        await self._write(latest)

    async def repair(self, reseal: bool) -> bool:
        """Bring each copy up to the latest. True if the cluster's was missing or older."""
        async with self.locked():
            before = _decode(await self._cluster.get(self._key)) if self._cluster else None
            latest = await self.load()
            if latest and self._file_is_behind:
                await self._write(latest)
            if latest and reseal:
                await self._share(latest)
        return self._cluster is not None and latest != before

    async def save(self, tokens: Tokens, *, must_write: bool = False) -> Tokens:
        """Store newly issued tokens."""
        after = self._latest.saved + 0.001 if self._latest else 0
        newest = msgspec.structs.replace(tokens, saved=max(clock.wall(), after))
        return await self._store(newest, must_write)

    async def replace(self, tokens: Tokens) -> Tokens:
        """Store a new sign-in, which a refresh of the old tokens must not write over."""
        async with self.locked():
            await self.load()
            # Client credentials are not refreshed but asked for anew, which would not keep it.
            if tokens.sign_in:
                tokens = self._begun_now(tokens)
            return await self.save(tokens, must_write=self._cluster is None)

    async def remove(self) -> Tokens | None:
        """Delete the tokens, and give them for the last time."""
        if await self.load() is None and not self.path.exists():
            return None
        async with self.locked():
            held = await self.load()
            self._unwritten = None
            try:
                self.path.unlink(missing_ok=True)
            except OSError as error:
                raise CredentialsError(f"the tokens cannot be deleted: {error.strerror}") from None
            if held and self._cluster:
                # Another replica's file would bring them back, unless something outranks it.
                client = msgspec.structs.replace(held.client, secret=None)
                await self.save(self._begun_now(Tokens(client=client)))
        return held

    def _begun_now(self, tokens: Tokens) -> Tokens:
        after = self._latest.began + 0.001 if self._latest else 0
        return msgspec.structs.replace(tokens, began=max(clock.wall(), after))

    async def amend(self, held: Tokens, **changes: object) -> Tokens:
        """Change a copy so that it outranks `held`, but not tokens issued since and not seen here.

        Else a process that tried a used-up refresh token would end the login of all replicas.
        """
        saved = math.nextafter(held.saved, math.inf)
        return await self._store(msgspec.structs.replace(held, saved=saved, **changes))

    async def _store(self, tokens: Tokens, must_write: bool = False) -> Tokens:
        self._note(tokens)
        try:
            await self._write(tokens)
        except OSError as error:
            problem = f"tokens cannot be written to {self.path.parent}: {error.strerror}"
            if must_write:
                raise CredentialsError(problem) from None
            log.warning("Until the gateway ends it keeps them in memory, since %s", problem)
            self._unwritten = tokens
        await self._share(tokens)
        return tokens

    async def _write(self, tokens: Tokens) -> None:
        if self._file:
            await asyncio.to_thread(self._file.write, msgspec.json.encode(tokens))
        self._unwritten = None if self._file else tokens

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        """Keep other processes and replicas out: most refresh tokens work only once."""
        async with AsyncExitStack() as held:
            try:
                async with asyncio.timeout(_LOCK_WAIT):
                    await held.enter_async_context(self._turn)
                    if self._file:
                        await self._file.lock(held)
                    if self._cluster:
                        turn = claimed(self._cluster, f"renewing:{self._key}")
                        await held.enter_async_context(turn)
            except TimeoutError:
                raise CredentialsError("another process is still renewing the token") from None
            yield

    def _note(self, tokens: Tokens | None) -> None:
        # Registered at each look, or other upstreams' new tokens would push these out.
        if tokens is not None:
            secrets = tokens.access_token, tokens.refresh_token, tokens.client.secret
            redact.register(filter(None, secrets), expiring=True)
            self._latest = tokens

    async def _share(self, tokens: Tokens) -> None:
        if self._cluster:
            life = _SHARED_FOR if self._file else (tokens.expires or 0) - clock.wall()
            await self._cluster.put(self._key, msgspec.json.encode(tokens), life)


def _decode(stored: bytes | None) -> Tokens | None:
    try:
        return msgspec.json.decode(stored, type=Tokens) if stored else None
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
