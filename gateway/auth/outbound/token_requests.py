"""Asking an authorization server for tokens. Authlib builds each request, and `Web` sends it."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

import msgspec
from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.rfc6749.parameters import prepare_token_request

from gateway import clock
from gateway.auth import issuers
from gateway.auth.errors import CredentialsError
from gateway.auth.issuers import Issuer
from gateway.auth.outbound import discovery
from gateway.auth.outbound.token_store import OAuthClient, Tokens
from gateway.auth.reach import Reach
from gateway.auth.web import Answer, Web
from gateway.config.model import ServerConfig, UpstreamOAuth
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


def refusal(what: str, fields: Mapping[str, Any], otherwise: str = "") -> CredentialsError:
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

    def __init__(self, server: ServerConfig) -> None:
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

    async def discover(self, known: str | None) -> discovery.Protection:
        """The upstream's issuer, which for a configured client must be the `known` one."""
        if self.oauth.issuer:
            issuer = await issuers.describe(self.web, self.oauth.issuer, configured=True)
            return await discovery.discover(self._guarded, self.server, configured=issuer)
        found = await discovery.discover(self._guarded, self.server, known)
        # A client id that is a URL is a metadata document, and good at any issuer.
        portable = (self.oauth.client_id or "").startswith("https://")
        bound = self.oauth.client_secret or (self.oauth.client_id and not portable)
        if bound and known not in (None, found.issuer.issuer):
            raise CredentialsError(
                f"the upstream now names the issuer {found.issuer.issuer[:200]!r}, but its "
                f"client_id belongs to {known!r}; if the change is right, set oauth.issuer to it, "
                "or run `prompt-gateway login` with --new-issuer"
            )
        return found

    def configured_client(self, found: discovery.Protection) -> OAuthClient:
        token_url = self.oauth.token_url or self.endpoint(_ENDPOINT, found.issuer.token_endpoint)
        return OAuthClient(
            issuer=found.issuer.issuer,
            token_url=token_url,
            revocation_url=found.issuer.revocation_endpoint,
            resource=self.oauth.parameters.get("resource", found.resource),
            id=self.oauth.client_id or "",
            auth_method=auth_method(found.issuer, self.oauth.client_secret),
        )

    async def without_browser(self, earlier: Tokens | None, grant: str, **fields: str) -> Tokens:
        """A grant that is one request: client credentials, or a token exchange."""
        if url := self.oauth.token_url:
            found = discovery.Protection(
                discovery.canonical(self.server.url or ""), Issuer(discovery.canonical(url)), ()
            )
        else:
            found = await self.discover(earlier.client.issuer if earlier else None)
        scopes = self.oauth.scopes or union(found.scopes, earlier.scopes if earlier else ())
        asked = Tokens(client=self.configured_client(found), scopes=scopes)
        fields |= self.parameters
        try:
            return await self.request(asked, grant, scope=scopes, **fields)
        except CredentialsError as error:
            if not url or error.code != "invalid_client":
                raise
        # With no metadata to go by, this may be a server that takes the secret only in the body.
        client = msgspec.structs.replace(asked.client, auth_method="client_secret_post")
        asked = msgspec.structs.replace(asked, client=client)
        return await self.request(asked, grant, scope=scopes, **fields)

    async def request(self, held: Tokens, grant_type: str, /, **fields: Any) -> Tokens:
        """`held`, with the tokens that a grant brings."""
        client, sent = held.client, clock.wall()
        form = prepare_token_request(grant_type, resource=client.resource, **fields)
        answer = await self._post(_ENDPOINT, client, client.token_url, form)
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

    async def revoke(self, held: Tokens) -> None:
        """Ask the issuer to end these tokens (RFC 7009), if it offers that and answers."""
        what, token = "the revocation endpoint", held.refresh_token or held.access_token
        if token and held.client.revocation_url:
            with suppress(CredentialsError):
                url = self.endpoint(what, held.client.revocation_url)
                await self._post(what, held.client, url, urlencode({"token": token}))

    async def _post(self, what: str, client: OAuthClient, url: str, form: str) -> Answer:
        auth = ClientAuth(client.id, client.secret or self.oauth.client_secret, client.auth_method)
        as_form = {"content-type": "application/x-www-form-urlencoded"}
        url, headers, body = auth.prepare("POST", url, as_form, form)
        answer = await self.web.send(what, url, body.encode(), headers)
        # GitHub reports errors with status 200.
        if answer.status != 200 or answer.document.get("error"):
            basic = headers.get("Authorization", "").removeprefix("Basic ")
            redact.register([auth.client_secret or "", basic], expiring=True)
            raise refusal(what, answer.document, f"HTTP {answer.status}")
        return answer
