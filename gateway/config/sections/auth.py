"""The settings that say who may call, and what they may use."""

from collections.abc import Iterator
from hashlib import sha256
from typing import Annotated, ClassVar, Self

from pydantic import model_validator

from gateway.config.errors import Invalid, Location, quoted
from gateway.config.sections.base import Filled, HttpUrl, Secret, Section, matching, setting
from gateway.config.sections.units import Positive, Timeout

_HASH_PREFIX = "sha256:"

Bearer = Annotated[Secret, matching(r"[!-~]+", "must be ASCII without spaces, to fit in a header")]
KeyHash = Annotated[
    Filled, matching(r"sha256:[0-9a-fA-F]{64}", "must be `sha256:` and 64 hexadecimal digits")
]


def digest_of(token: str) -> bytes:
    return sha256(token.encode("utf-8", "surrogatepass")).digest()


def hash_of(key: str) -> str:
    """The value of `key_hash` for a key."""
    return _HASH_PREFIX + digest_of(key).hex()


class Access(Section):
    """Rules on what may be used."""

    guards: ClassVar[tuple[str, ...]] = ("allow",)

    allow: tuple[Filled, ...] | None = setting(
        "Permit only what matches one of these globs on `<prefix>__<own name or URI>`.", None
    )
    deny: tuple[Filled, ...] = setting("Refuse what matches one of these globs.", ())


class RateLimit(Section):
    """How many requests one caller may send."""

    requests: Positive = setting("Requests allowed in each period.")
    per: Timeout = setting("The period.", 60)


class Grant(Access):
    """What a key, a scope or a group gives."""

    guards = ("allow", "profiles")

    profiles: tuple[Filled, ...] | None = setting(
        "Adds the `allow` and `deny` of these profiles to its own.", None
    )
    admin: bool = setting("May read `/status`, `/metrics` and the console's data.", False)
    scrape: bool = setting("May read `/metrics`.", False)


class ApiKey(Grant):
    """An API key, and what it gives."""

    key: Bearer | None = setting("The bearer token. Give this or `key_hash`.", None, repr=False)
    key_hash: KeyHash | None = setting("`sha256:` and the token's digest in hexadecimal.", None)
    rate_limit: RateLimit | None = setting("Replaces `auth.rate_limit` for this key.", None)

    @property
    def digest(self) -> bytes:
        hashed = self.key_hash or hash_of(self.key or "")
        return bytes.fromhex(hashed.removeprefix(_HASH_PREFIX))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.key is None) == (self.key_hash is None):
            raise Invalid("needs exactly one of `key` and `key_hash`")
        return self


class OAuth(Section):
    """The provider whose tokens clients may present, and what the tokens give."""

    guards = ("scopes", "groups")

    issuer: HttpUrl = setting("The provider whose tokens are accepted, exactly as in `iss`.")
    jwks_url: HttpUrl | None = setting("Its keys, if they are not to be discovered.", None)
    audiences: tuple[Filled, ...] = setting(
        "Accepted values of `aud`. Needed unless `listen.public_url` is set.", ()
    )
    advertised_scopes: tuple[Filled, ...] = setting("Scopes that clients are told to ask for.", ())
    console_client_id: Filled | None = setting(
        "A public client at the issuer, through which people sign in to the console.", None
    )
    group_claim: Filled = setting("The claim that lists a person's groups.", "groups")
    omits_empty_groups: bool = setting(
        "The provider leaves that claim out only for someone who is in no group.", False
    )
    scopes: dict[str, Grant] = setting("What each scope grants.", {})
    groups: dict[str, Grant] = setting("What each group grants.", {})


class Auth(Section):
    """Who may call, and what they may use."""

    guards = ("keys", "oauth")

    keys: dict[str, ApiKey] = setting("API keys, by the caller's name.", {})
    oauth: OAuth | None = setting("Accept JWTs from an OAuth provider.", None)
    single_caller: bool = setting(
        "Listen beyond loopback without authentication, with all clients as one caller.", False
    )
    rate_limit: RateLimit | None = setting("The limit for each caller.", None)

    @property
    def enabled(self) -> bool:
        return bool(self.keys or self.oauth)

    def rules(self) -> Iterator[tuple[Location, Grant]]:
        """Every `allow` and `deny` pair, with its place under `auth`."""
        yield from ((("keys", name), key) for name, key in self.keys.items())
        if self.oauth:
            for kind, grants in (("scopes", self.oauth.scopes), ("groups", self.oauth.groups)):
                yield from ((("oauth", kind, name), grant) for name, grant in grants.items())

    @model_validator(mode="after")
    def _check(self) -> Self:
        owners: dict[bytes, str] = {}
        for name, key in self.keys.items():
            first = owners.setdefault(key.digest, name)
            if first != name:
                message = f"has the same key as {quoted(first)}; give each caller its own"
                raise Invalid(message, "keys", name)
        return self
