"""API keys: making them, and telling whose one is."""

import hmac
import secrets

from gateway.auth.inbound.rules import rules_for
from gateway.config.model import Config
from gateway.protocol.caller import LOCAL, Caller

_INDEX_BYTES = 16


def new_key() -> str:
    # The fixed start lets secret scanners, and people, recognise a key.
    return "pgw_" + secrets.token_urlsafe(32)


def caller_name(key_name: str) -> str:
    """A key's own name, unless that could be taken for `local` or for `<issuer>#<subject>`."""
    return f"key#{key_name}" if "#" in key_name or key_name == LOCAL.name else key_name


class Keys:
    """The configured keys, held as digests."""

    __slots__ = ("_known",)

    def __init__(self, config: Config) -> None:
        self._known: dict[bytes, tuple[bytes, Caller]] = {}
        for name, written in config.auth.keys.items():
            key, digest = config.with_profiles(written), written.digest
            scrape_only = key.scrape and not key.admin and key.allow is None
            rules = rules_for(() if scrape_only else key.allow, key.deny, config.separator)
            caller = Caller(caller_name(name), digest.hex(), rules, key.admin, key.scrape)
            self._known[digest[:_INDEX_BYTES]] = digest, caller

    def owner(self, digest: bytes) -> Caller | None:
        # The look-up sees only half a digest, so its timing says nothing about any key,
        # and it costs the same for one key as for thousands.
        known = self._known.get(digest[:_INDEX_BYTES])
        if known is not None and hmac.compare_digest(known[0], digest):
            return known[1]
        return None
