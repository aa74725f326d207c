"""Checks the JWTs that clients present, and remembers the good ones."""

from contextlib import suppress
from typing import Any

from cachetools import FIFOCache
from joserfc import jws, jwt
from joserfc.errors import ClaimError, JoseError

from gateway import clock
from gateway.auth.errors import DeniedError
from gateway.auth.inbound.grants import Grants
from gateway.auth.inbound.signing_keys import SigningKeys
from gateway.config.model import Config, OAuth
from gateway.protocol.caller import Caller

REMEMBERED = 20_000
_CLOCK_SKEW = 60
_LONGEST_LIFE = 2**40
# No shared-secret algorithm: with one, anybody could sign with the text of a public key.
_ALGORITHMS = (
    *(family + bits for family in ("RS", "PS", "ES") for bits in ("256", "384", "512")),
    *("EdDSA", "Ed25519", "Ed448"),
)
_UNREADABLE = (JoseError, ValueError, TypeError, KeyError, AttributeError, RecursionError)


class _Registry(jws.JWSRegistry):
    max_header_length = 8192  # Some issuers put a certificate chain there.


_REGISTRY = _Registry(algorithms=_ALGORITHMS, strict_check_header=False)


class AccessTokens:
    """Verifies one issuer's tokens, and remembers the callers of the good ones."""

    def __init__(self, config: Config, oauth: OAuth, previous: "AccessTokens | None") -> None:
        self._issuer = oauth.issuer
        self._keys: SigningKeys = SigningKeys(oauth, previous._keys if previous else None)
        self._grants = Grants(config, oauth)
        self._verified = FIFOCache[bytes, tuple[Caller, float]](REMEMBERED)

    def recall(self, digest: bytes) -> tuple[Caller, float] | None:
        """A verified token's caller, and until when it need not be verified again."""
        known = self._verified.get(digest)
        return known if known and clock.wall() < known[1] else None

    async def verify(self, token: str, digest: bytes) -> Caller:
        claims = await self._signed_claims(token)
        self._check(claims)
        caller = self._grants.caller(claims, digest.hex())
        # Not for the token's whole life: the issuer may withdraw the key that signed it.
        self._verified[digest] = caller, min(claims["exp"], clock.wall() + self._keys.fresh_for())
        return caller

    async def close(self) -> None:
        await self._keys.close()

    async def _signed_claims(self, token: str) -> dict[str, Any]:
        try:
            header = jws.extract_compact(token.encode(), registry=_REGISTRY).headers()
            algorithm, key_id = header["alg"], header.get("kid")
        except _UNREADABLE:
            raise DeniedError(401, "The bearer token is not known to this gateway") from None
        if algorithm not in _ALGORITHMS:
            raise DeniedError(401, "The token is not signed with a public-key algorithm")
        for key in await self._keys.candidates(key_id):
            with suppress(*_UNREADABLE):
                return jwt.decode(token, key, registry=_REGISTRY).claims
        raise DeniedError(401, "The token is not signed by one of the issuer's keys")

    def _check(self, claims: dict[str, Any]) -> None:
        now = clock.wall()
        expected = jwt.JWTClaimsRegistry(
            now=int(now),
            leeway=_CLOCK_SKEW,
            iss={"essential": True, "value": self._issuer},
            sub={"essential": True},
            aud={"essential": True},
            exp={"essential": True},
        )
        # No leeway on expiry: streams are closed at that time, and must not be let in again.
        if isinstance(claims.get("exp"), int | float) and claims["exp"] <= now:
            raise DeniedError(401, "The token has expired")
        try:
            expected.validate(claims)
        except ClaimError as error:
            message = f"The token's {error.claim} claim is missing or not accepted"
            raise DeniedError(401, message) from None
        claims["exp"] = min(claims["exp"], _LONGEST_LIFE)
