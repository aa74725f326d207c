"""From an Authorization header to a caller."""

import math
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from cachetools import FIFOCache

from gateway import clock
from gateway.auth.errors import DeniedError
from gateway.auth.inbound.keys import Keys
from gateway.config.model import Config, OAuth
from gateway.config.sections.auth import digest_of
from gateway.protocol.caller import LOCAL, Caller

if TYPE_CHECKING:
    from gateway.auth.inbound.access_tokens import AccessTokens

METADATA_PATH = "/.well-known/oauth-protected-resource"
_MAX_USUAL = 1024
_ERROR_CODES = {401: "invalid_token", 403: "insufficient_scope"}
_QUOTABLE = " !#$%&'()*+,/:;=?@[]"


def _bearer(authorization: str | None) -> str:
    scheme, _, token = (authorization or "").partition(" ")
    return token.strip() if scheme == "Bearer" or scheme.lower() == "bearer" else ""


def advertised_scopes(oauth: OAuth) -> list[str]:
    """What a client should ask for: by default, the scopes that open something to use."""
    return list(oauth.advertised_scopes) or [
        scope
        for scope, grant in oauth.scopes.items()
        if not (grant.admin or grant.scrape or (grant.deny and grant.allow is None))
    ]


class Authenticator:
    """Knows the callers of one config.

    Given the one that it replaces, it keeps the issuer's signing keys, so that a reload locks
    nobody out while the issuer is away.
    """

    def __init__(self, config: Config, previous: "Authenticator | None" = None) -> None:
        self.enabled = config.auth.enabled
        self._oauth = config.auth.oauth
        self._public_url = config.listen.public_url or ""
        self._keys = Keys(config)
        self._usual = FIFOCache[str | None, tuple[Caller, float]](_MAX_USUAL)
        """Recent callers by their header, each with its end. This spares the digest."""
        self._tokens: AccessTokens | None = None
        if self._oauth is not None:
            from gateway.auth.inbound import access_tokens

            earlier = previous._tokens if previous else None
            self._tokens = access_tokens.AccessTokens(config, self._oauth, earlier)

    def recall(self, authorization: str | None) -> Caller | None:
        """The caller, if that is known without I/O. None means: ask `verify`."""
        if not self.enabled:
            return LOCAL
        known = self._usual.get(authorization)
        if known is None or clock.wall() >= known[1]:
            known = self._look_up(_bearer(authorization))
        return known[0] if known else None

    def _look_up(self, token: str) -> tuple[Caller, float] | None:
        if not token:
            return None
        digest = digest_of(token)
        owner, tokens = self._keys.owner(digest), self._tokens
        known = (owner, math.inf) if owner else tokens.recall(digest) if tokens else None
        if known:
            self._usual[f"Bearer {token}"] = known
        return known

    async def verify(self, authorization: str | None, resource: str) -> Caller:
        """The caller, or a `DeniedError` that tells a client of `resource` how to sign in."""
        caller = self.recall(authorization)
        if caller is not None:
            return caller
        token = _bearer(authorization)
        if not token:
            # RFC 6750 3.1: a request without credentials gets no error code.
            message = "This gateway needs a credential: send 'Authorization: Bearer <token>'"
            raise DeniedError(401, message, self._challenge(resource))
        try:
            if self._tokens is None or token.count(".") != 2:
                raise DeniedError(401, "The bearer token is not known to this gateway")
            return await self._tokens.verify(token, digest_of(token))
        except DeniedError as denial:
            if denial.status in _ERROR_CODES:
                denial.headers = self._challenge(resource, denial)
            raise

    def metadata(self, resource: str) -> dict[str, Any] | None:
        """The RFC 9728 document for an endpoint, if OAuth is configured."""
        if self._oauth is None:
            return None
        document: dict[str, Any] = {
            "resource": resource,
            "authorization_servers": [self._oauth.issuer],
            "bearer_methods_supported": ["header"],
        }
        if scopes := self._scopes():
            document["scopes_supported"] = scopes
        return document

    async def close(self) -> None:
        if self._tokens is not None:
            await self._tokens.close()

    def _scopes(self) -> list[str]:
        return advertised_scopes(self._oauth) if self._oauth else []

    def _challenge(self, resource: str, denial: DeniedError | None = None) -> dict[str, str]:
        fields = {"realm": "prompt-gateway"}
        if denial is not None:
            fields |= {"error": _ERROR_CODES[denial.status], "error_description": denial.message}
        if self._oauth is not None:
            fields["resource_metadata"] = self._metadata_url(resource)
        if scopes := self._scopes():
            fields["scope"] = " ".join(scopes)
        # The resource may come from the client's Host header.
        pairs = (
            f'{name}="{quote(value, _QUOTABLE, errors="replace")}"'
            for name, value in fields.items()
        )
        return {"WWW-Authenticate": "Bearer " + ", ".join(pairs)}

    def _metadata_url(self, resource: str) -> str:
        # Behind a path prefix, only what lies under that prefix is sure to reach the gateway.
        base = self._public_url
        if not base or not resource.startswith(base):
            base = "/".join(resource.split("/", 3)[:3])
        return base + METADATA_PATH + resource.removeprefix(base)
