"""Where an upstream's tokens are kept: a private file, and the cluster if there are replicas."""

import asyncio
import logging
import math
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from hashlib import sha256
from pathlib import Path

import filelock
import msgspec

from gateway import clock
from gateway.auth.errors import CredentialsError
from gateway.config.model import Server, UpstreamOAuth
from gateway.state.files import write_whole
from gateway.state.interface import Cluster
from gateway.telemetry import redact

log = logging.getLogger(__name__)

VERSION = 1
_SHARED_FOR = 90 * 86400
_LOCK_WAIT = 60
_LOCK_POLL = 0.02


class Client(msgspec.Struct, frozen=True, kw_only=True):
    """The gateway as one authorization server knows it."""

    issuer: str
    token_url: str
    resource: str
    id: str
    auth_method: str
    secret: str | None = None
    """From registration. One that the config gives is not copied here."""


class Tokens(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    saved: float = 0
    """Of two copies, the later one counts."""
    client: Client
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


class _Versioned(msgspec.Struct):
    version: int


class TokenStore:
    def __init__(
        self, name: str, server: Server, state_dir: Path, cluster: Cluster | None = None
    ) -> None:
        oauth = server.oauth or UpstreamOAuth()
        # Tokens are found by what they were issued for, so an entry that is pointed elsewhere
        # starts with none.
        binding = [name, server.url, oauth.grant, oauth.client_id, oauth.token_url]
        if oauth.grant == "client_credentials":
            binding += oauth.scopes
        if oauth.issuer or oauth.parameters:
            binding += [oauth.issuer, *map("=".join, sorted(oauth.parameters.items()))]
        digest = sha256(msgspec.json.encode(binding)).hexdigest()[:24]
        readable = re.sub(r"[^A-Za-z0-9]+", "-", name)[:40].strip("-")
        self.path = state_dir / "tokens" / f"{readable}-{digest}.json"
        self._key = f"tokens:{digest}"
        self._cluster = cluster if cluster is not None and cluster.shared else None
        self._unwritten: Tokens | None = None
        self._latest: Tokens | None = None

    async def load(self) -> Tokens | None:
        """The latest copy. A login on this machine reaches the other replicas from here."""
        shared = None
        if self._cluster and (stored := await self._cluster.get(self._key)):
            shared = self._decode(stored, "the shared copy of the tokens")
        own = self._read()
        copies = [copy for copy in (shared, own, self._unwritten) if copy is not None]
        latest = max(copies, key=lambda copy: copy.saved, default=None)
        self._note(latest)
        if latest is not None and latest is not shared:
            await self._share(latest)
        elif latest is not None and latest not in (own, self._unwritten):
            # Should Redis go, an older file would hold a refresh token that is used up.
            self._unwritten = latest
        return latest

    async def save(self, tokens: Tokens, *, must_write: bool = False) -> Tokens:
        """Store newly issued tokens."""
        after = self._latest.saved + 0.001 if self._latest else 0
        newest = msgspec.structs.replace(tokens, saved=max(clock.wall(), after))
        return await self._store(newest, must_write)

    async def amend(self, held: Tokens, **changes: object) -> Tokens:
        """Change a copy so that it outranks `held`, but not tokens issued since and not seen here.

        Else a process that tried a used-up refresh token would end the login of all replicas.
        """
        saved = math.nextafter(held.saved, math.inf)
        return await self._store(msgspec.structs.replace(held, saved=saved, **changes))

    async def _store(self, tokens: Tokens, must_write: bool = False) -> Tokens:
        self._note(tokens)
        try:
            await asyncio.to_thread(self._write, tokens)
            self._unwritten = None
        except OSError as error:
            problem = f"tokens cannot be written to {self.path.parent}: {error.strerror}"
            if must_write:
                raise CredentialsError(problem) from None
            log.warning("Until the gateway ends it keeps them in memory, since %s", problem)
            self._unwritten = tokens
        await self._share(tokens)
        return tokens

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        """Keep other processes and replicas out: most refresh tokens work only once."""
        async with AsyncExitStack() as held:
            try:
                async with asyncio.timeout(_LOCK_WAIT):
                    # Nobody shares tokens through a folder that cannot be written.
                    with suppress(OSError):
                        await self._lock_file(held)
                    await self._claim(held)
            except TimeoutError:
                raise CredentialsError("another process is still renewing the token") from None
            yield

    async def _lock_file(self, held: AsyncExitStack) -> None:
        self._make_folder()
        lock = filelock.FileLock(self.path.with_suffix(".lock"), mode=0o600)
        while True:
            with suppress(filelock.Timeout):
                held.enter_context(lock.acquire(blocking=False))
                return
            await asyncio.sleep(_LOCK_POLL)

    async def _claim(self, held: AsyncExitStack) -> None:
        if cluster := self._cluster:
            key = f"renewing:{self._key}"
            held.push_async_callback(cluster.release, key)
            while await cluster.claim(key) != cluster.replica:
                await asyncio.sleep(_LOCK_POLL)

    def _note(self, tokens: Tokens | None) -> None:
        # Registered at each look, or other upstreams' new tokens would push these out.
        if tokens is not None:
            secrets = tokens.access_token, tokens.refresh_token, tokens.client.secret
            redact.register(filter(None, secrets), expiring=True)
            self._latest = tokens

    async def _share(self, tokens: Tokens) -> None:
        if self._cluster:
            await self._cluster.put(self._key, msgspec.json.encode(tokens), _SHARED_FOR)

    def _read(self) -> Tokens | None:
        try:
            return self._decode(self.path.read_bytes(), str(self.path))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise CredentialsError(f"{self.path} cannot be read: {error.strerror}") from None

    @staticmethod
    def _decode(stored: bytes, source: str) -> Tokens | None:
        try:
            version = msgspec.json.decode(stored, type=_Versioned).version
            if version == VERSION:
                return msgspec.json.decode(stored, type=Tokens)
        except (msgspec.DecodeError, UnicodeDecodeError):
            # Tokens can be had again, and the next ones replace the damage.
            return None
        raise CredentialsError(f"{source} has format {version}; this release reads {VERSION}")

    def _make_folder(self) -> None:
        for folder in (self.path.parent.parent, self.path.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def _write(self, tokens: Tokens) -> None:
        self._make_folder()
        write_whole(self.path, msgspec.json.encode(tokens))
