"""One private file with sealed content, and the lock beside it."""

import logging
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from filelock import AsyncFileLock

from gateway.auth.errors import CredentialsError
from gateway.config.errors import ConfigError
from gateway.state.files import write_whole
from gateway.state.seal import Sealer

log = logging.getLogger(__name__)

VERSION = 2
"""A file of version 1 is the tokens themselves, not sealed."""


class _Envelope(msgspec.Struct):
    version: int
    sealed: str = ""


class Content(NamedTuple):
    """What a file holds."""

    data: bytes
    outdated: bool
    """Whether it should be written again, since the current secret does not seal it."""


class TokenFile:
    """A file of tokens. Its name is part of the seal, so it cannot take another's place."""

    def __init__(self, path: Path, sealer: Sealer) -> None:
        self.path = path
        self._sealer = sealer
        self._purpose = f"tokens {path.name}"
        self._warned = False
        self.has_other_secret = False
        """Whether the last `read` found a seal that none of the secrets opens."""

    def read(self) -> Content | None:
        """None for a damaged file too: tokens can be had again, and then replace it."""
        self.has_other_secret = False
        try:
            stored = self.path.read_bytes()
            envelope = msgspec.json.decode(stored, type=_Envelope)
            return Content(stored, True) if envelope.version == 1 else self._open(envelope)
        except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError, UnicodeDecodeError):
            return None
        except OSError as error:
            raise CredentialsError(f"{self.path} cannot be read: {error.strerror}") from None
        except ConfigError as error:
            raise CredentialsError(str(error)) from None

    def _open(self, envelope: _Envelope) -> Content | None:
        if envelope.version != VERSION:
            raise CredentialsError(
                f"{self.path} has format {envelope.version}; this release reads up to {VERSION}"
            )
        for previous in (False, True):
            if data := self._sealer.open_text(self._purpose, envelope.sealed, previous=previous):
                return Content(data, outdated=previous)
        self.has_other_secret = True
        if not self._warned:
            self._warned = True
            log.warning(
                "%s has another secret; add that to `previous_secrets`, or sign in again",
                self.path,
            )
        return None

    def write(self, data: bytes) -> None:
        """Raises OSError."""
        self._make_folder()
        try:
            sealed = self._sealer.seal_text(self._purpose, data)
        except ConfigError as error:
            raise OSError(0, str(error)) from None
        write_whole(self.path, msgspec.json.encode(_Envelope(VERSION, sealed)))

    async def lock(self, held: AsyncExitStack) -> None:
        """Wait for other processes. None shares tokens through a folder that cannot be written."""
        with suppress(OSError):
            self._make_folder()
            lock = AsyncFileLock(self.path.with_suffix(".lock"), mode=0o600, run_in_executor=False)
            await held.enter_async_context(lock)

    def _make_folder(self) -> None:
        for folder in (self.path.parent.parent, self.path.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
