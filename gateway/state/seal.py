"""Authenticated encryption of what leaves the process and is trusted when it comes back.

A sealed value is a format byte, a random salt, and AES-256-GCM of the data. The key is derived
from the secret and the salt, so it is used once: GCM's limit on the number of random nonces
under one key, which a busy gateway could reach, does not apply.
"""

import base64
import hmac
import os
from typing import TYPE_CHECKING

from gateway.config.model import Config
from gateway.state.keyfile import stored_secret

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

FORMAT = b"\x01"
_HEAD = len(FORMAT) + 16
_NONCE = bytes(12)


class Sealer:
    """Encrypts and opens values under the gateway's secrets.

    What is sealed for one `purpose` opens for no other.

    Without `secret`, the first use raises ConfigError if the state folder cannot hold a key.
    """

    def __init__(self, config: Config) -> None:
        self.apply(config)

    def apply(self, config: Config) -> None:
        """Use the secrets of a new config."""
        self._config = config
        self._derived: list[bytes] = []

    def seal(self, purpose: str, data: bytes) -> bytes:
        head = FORMAT + os.urandom(_HEAD - len(FORMAT))
        return head + _cipher(self._roots()[0], head).encrypt(_NONCE, data, _label(purpose))

    def open(self, purpose: str, sealed: bytes, *, previous: bool = True) -> bytes | None:
        """Without `previous`, only what the current secret has sealed opens."""
        from cryptography.exceptions import InvalidTag

        if not sealed.startswith(FORMAT):
            return None
        head, body = sealed[:_HEAD], memoryview(sealed)[_HEAD:]
        for root in self._roots()[: None if previous else 1]:
            try:
                return _cipher(root, head).decrypt(_NONCE, body, _label(purpose))
            except InvalidTag:
                continue
        return None

    def seal_text(self, purpose: str, data: bytes) -> str:
        return _text(self.seal(purpose, data))

    def open_text(self, purpose: str, text: str, *, previous: bool = True) -> bytes | None:
        try:
            sealed = base64.urlsafe_b64decode(text + "==")
        except ValueError:
            return None
        # Several texts decode alike. Only one may open, or an ended session would have aliases.
        return self.open(purpose, sealed, previous=previous) if _text(sealed) == text else None

    def _roots(self) -> list[bytes]:
        if not self._derived:
            current = self._config.secret or stored_secret(self._config.state_dir)
            # HKDF's extract step (RFC 5869); `_cipher` expands.
            self._derived = [
                hmac.digest(b"prompt-gateway seal", _label(secret), "sha256")
                for secret in (current, *self._config.previous_secrets)
            ]
        return self._derived


def _cipher(root: bytes, head: bytes) -> "AESGCM":
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    return AESGCM(hmac.digest(root, head + b"\x01", "sha256"))


def _label(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _text(sealed: bytes) -> str:
    return base64.urlsafe_b64encode(sealed).rstrip(b"=").decode()
