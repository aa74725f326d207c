"""Asking an authorization server for tokens. Authlib builds each request, and `Web` sends it."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec
from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.rfc6749.parameters import prepare_token_request

from gateway import clock
from gateway.auth import issuers
from gateway.auth.errors import CredentialsError
from gateway.auth.issuers import Issuer
from gateway.auth.outbound import discovery
from gateway.auth.outbound.token_store import Client, Tokens
from gateway.auth.reach import Reach
from gateway.auth.web import Web
from gateway.config.model import Server, UpstreamOAuth
from gateway.telemetry import redact

AUTH_METHODS = ("none", "client_secret_basic", "client_secret_post")
_RENEW_AHEAD = 60
_ENDPOINT = "the token endpoint"


class _Issued(msgspec.Struct):
    access_token: str
    token_type: str = "bearer"
    expires_in: float | None = None
    refresh_token: str | None = None


def union(*scopes: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(scope for some in scopes for scope in some))


def refusal(what: str, fields: dict[str, Any], otherwise: str = "") -> CredentialsError:
    """An OAuth error response (RFC 6749 5.2), as an error."""
    code, description = fields.get("error"), fields.get("error_description")
    told = ": ".join(part for part in (code, description) if isinstance(part, str)) or otherwise
    message = f"{what} refused: {redact.excerpt(told, 300)}"
    return CredentialsError(message, code if isinstance(code, str) else None)


def auth_method(issuer: Issuer, secret: str | None) -> str:
    if not secret:
        return "none"
    offered = issuer.token_endpoint_auth_methods_supported
    only_post = "client_secret_post" in offered and "client_secret_basic" not in offered
    return "client_secret_post" if only_post else "client_secret_basic"


class TokenRequests:
    """The requests to the authorization server of one upstream."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.oauth = server.oauth or UpstreamOAuth()
        configured = filter(None, (self.oauth.issuer, self.oauth.token_url))
        self._guarded = Web(server.ca_file, Reach(server.url or "", configured))
        self.web = Web(server.ca_file) if self.oauth.issuer else self._guarded
        """For the issuer's endpoints. One that the config names may have them anywhere."""
        self.parameters = {
            name: value for name, value in self.oauth.parameters.items() if name != "resource"
        }
        """What the config adds to the request that begins a grant."""

    def endpoint(self, what: str, url: str | None) -> str:
        """One of the issuer's endpoints, if it is as safe as the URL that led to the issuer."""
        return issuers.checked_url(what, url, self.oauth.issuer or self.server.url or "")

    async def discover(self, earlier: Tokens | None) -> discovery.Protection:
        """The upstream's issuer, which for a configured client must be the `earlier` one."""
        if self.oauth.issuer:
            issuer = await issuers.describe(self.web, self.oauth.issuer, configured=True)
            return await discovery.discover(self._guarded, self.server, configured=issuer)
        known = earlier.client.issuer if earlier else None
        found = await discovery.discover(self._guarded, self.server, known)
        # A client id that is a URL is a metadata document, and good at any issuer.
        portable = (self.oauth.client_id or "").startswith("https://")
        bound = self.oauth.client_secret or (self.oauth.client_id and not portable)
        if bound and known not in (None, found.issuer.issuer):
            raise CredentialsError(
                f"the upstream now names the issuer {found.issuer.issuer[:200]!r}, but its "
                f"client_id belongs to {known!r}; if the change is right, run "
                "`prompt-gateway login` with --new-issuer"
            )
        return found

    def configured_client(self, found: discovery.Protection) -> Client:
        token_url = self.oauth.token_url or self.endpoint(_ENDPOINT, found.issuer.token_endpoint)
        return Client(
            issuer=found.issuer.issuer,
            token_url=token_url,
            resource=self.oauth.parameters.get("resource", found.resource),
            id=self.oauth.client_id or "",
            auth_method=auth_method(found.issuer, self.oauth.client_secret),
        )

    async def as_itself(self, earlier: Tokens | None) -> Tokens:
        """The client credentials grant."""
        if url := self.oauth.token_url:
            found = discovery.Protection(
                discovery.canonical(self.server.url or ""), Issuer(discovery.canonical(url)), ()
            )
        else:
            found = await self.discover(earlier)
        scopes = self.oauth.scopes or union(found.scopes, earlier.scopes if earlier else ())
        asked = Tokens(client=self.configured_client(found), scopes=scopes)
        try:
            return await self.request(asked, "client_credentials", scope=scopes, **self.parameters)
        except CredentialsError as error:
            if not url or error.code != "invalid_client":
                raise
        # With no metadata to go by, this may be a server that takes the secret only in the body.
        client = msgspec.structs.replace(asked.client, auth_method="client_secret_post")
        asked = msgspec.structs.replace(asked, client=client)
        return await self.request(asked, "client_credentials", scope=scopes, **self.parameters)

    async def request(self, held: Tokens, grant_type: str, /, **fields: Any) -> Tokens:
        """`held`, with the tokens that a grant brings."""
        client = held.client
        auth = ClientAuth(client.id, client.secret or self.oauth.client_secret, client.auth_method)
        url, headers, body = auth.prepare(
            "POST",
            client.token_url,
            {"content-type": "application/x-www-form-urlencoded"},
            prepare_token_request(grant_type, resource=client.resource, **fields),
        )
        sent = clock.wall()
        answer = await self.web.send(_ENDPOINT, url, body.encode(), headers)
        # GitHub reports errors with status 200.
        if answer.status != 200 or answer.document.get("error"):
            basic = headers.get("Authorization", "").removeprefix("Basic ")
            redact.register([auth.client_secret or "", basic], expiring=True)
            raise refusal(_ENDPOINT, answer.document, f"HTTP {answer.status}")
        issued = issuers.parse(f"the answer of {_ENDPOINT}", answer.document, _Issued)
        token = issued.access_token
        if issued.token_type.lower() != "bearer" or not re.fullmatch("[ -~]+", token):
            raise CredentialsError(f"{_ENDPOINT} issued something that is not a bearer token")
        life = issued.expires_in if issued.expires_in and issued.expires_in > 0 else None
        return msgspec.structs.replace(
            held,
            access_token=token,
            refresh_token=issued.refresh_token or held.refresh_token,
            expires=life and sent + life,
            renew_at=life and sent + life - min(_RENEW_AHEAD, life / 4),
        )
