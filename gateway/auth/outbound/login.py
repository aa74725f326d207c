"""Signing in to an upstream: the authorization code flow, as MCP's authorization pages have it."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable

import msgspec
import orjson
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri
from authlib.oauth2.rfc7636 import create_s256_code_challenge

from gateway import __version__
from gateway.auth import issuers
from gateway.auth.errors import CredentialsError
from gateway.auth.issuers import Issuer
from gateway.auth.outbound import callback
from gateway.auth.outbound.discovery import Protection
from gateway.auth.outbound.token_requests import (
    AUTH_METHODS,
    TokenRequests,
    auth_method,
    refusal,
    union,
)
from gateway.auth.outbound.token_store import Client, Tokens, TokenStore
from gateway.config.model import Server

Show = Callable[[str], Awaitable[None]]
"""Gets a person to open a URL."""

PATIENCE = 600
_REGISTRATION = "the registration endpoint"


class _Registered(msgspec.Struct):
    client_id: str
    client_secret: str | None = None
    token_endpoint_auth_method: str | None = None


async def login(
    server: Server, store: TokenStore, show: Show, *, port: int = 0, new_issuer: bool = False
) -> Tokens:
    """Get tokens for an upstream and store them. With `new_issuer`, forget where they came from."""
    requests = TokenRequests(server)
    earlier = None if new_issuer else await store.load()
    if requests.oauth.grant == "client_credentials":
        tokens = await requests.as_itself(earlier)
    else:
        tokens = await _in_browser(requests, earlier, show, port)
    # A gateway that is refreshing the old tokens must not write them over the new.
    async with store.locked():
        await store.load()
        return await store.save(tokens, must_write=True)


async def _in_browser(
    requests: TokenRequests, earlier: Tokens | None, show: Show, port: int
) -> Tokens:
    found = await requests.discover(earlier)
    # Entra ID supports PKCE without declaring it. Whoever names an issuer vouches for that.
    declared = found.issuer.code_challenge_methods_supported
    if "S256" not in declared and (declared or not requests.oauth.issuer):
        advice = "" if declared else "; if it supports it all the same, set oauth.issuer to it"
        raise CredentialsError(f"the authorization server does not declare PKCE with S256{advice}")
    page = requests.endpoint("the authorization endpoint", found.issuer.authorization_endpoint)
    scopes = requests.oauth.scopes or _scopes(found, earlier)
    verifier = secrets.token_urlsafe(48)
    async with callback.listening(port) as back:
        client = requests.configured_client(found)
        if not client.id:
            client = await _register(requests, found.issuer, client, back.url, scopes)
        await show(
            prepare_grant_uri(
                *(page, client.id, "code", back.url, scopes, back.state),
                code_challenge=create_s256_code_challenge(verifier),
                code_challenge_method="S256",
                resource=client.resource or None,
                **requests.parameters,
            )
        )
        try:
            response = await asyncio.wait_for(back.response, PATIENCE)
        except TimeoutError:
            raise CredentialsError(f"the browser did not come back within {PATIENCE} s") from None
    return await requests.request(
        Tokens(client=client, scopes=scopes),
        "authorization_code",
        code=_code(response, found.issuer),
        redirect_uri=back.url,
        code_verifier=verifier,
    )


def _scopes(found: Protection, earlier: Tokens | None) -> tuple[str, ...]:
    same_issuer = earlier is not None and earlier.client.issuer == found.issuer.issuer
    scopes = union(found.scopes, earlier.scopes if earlier and same_issuer else ())
    # Alone, it would replace the default scopes that an absent parameter stands for.
    if scopes and "offline_access" in found.issuer.scopes_supported:
        return union(scopes, ["offline_access"])
    return scopes


async def _register(
    requests: TokenRequests, issuer: Issuer, client: Client, redirect: str, scopes: tuple[str, ...]
) -> Client:
    """Register anew (RFC 7591): the port differs each time, and so might the issuer."""
    if issuer.registration_endpoint is None:
        raise CredentialsError(
            "the authorization server does not register clients itself; register one there with "
            "the redirect URI http://127.0.0.1:PORT/callback, put its id in the upstream's "
            "oauth.client_id, and log in with --port PORT"
        )
    url = requests.endpoint(_REGISTRATION, issuer.registration_endpoint)
    offered = issuer.token_endpoint_auth_methods_supported
    wanted = {
        "client_name": "prompt-gateway",
        "software_version": __version__,
        "application_type": "native",
        "redirect_uris": [redirect],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": next((way for way in AUTH_METHODS if way in offered), "none"),
        **({"scope": " ".join(scopes)} if scopes else {}),
    }
    as_json = {"content-type": "application/json"}
    answer = await requests.web.send(_REGISTRATION, url, orjson.dumps(wanted), as_json)
    if answer.status not in (200, 201):
        raise refusal(_REGISTRATION, answer.document, f"HTTP {answer.status}")
    given = issuers.parse(f"the answer of {_REGISTRATION}", answer.document, _Registered)
    method = given.token_endpoint_auth_method or wanted["token_endpoint_auth_method"]
    if method not in AUTH_METHODS or not given.client_secret:
        method = auth_method(issuer, given.client_secret)
    return msgspec.structs.replace(
        client, id=given.client_id, secret=given.client_secret, auth_method=method
    )


def _code(response: dict[str, str], issuer: Issuer) -> str:
    # RFC 9207: compared as it stands, and before anything else in the response is believed.
    required = issuer.authorization_response_iss_parameter_supported
    if not issuers.is_issuer(response.get("iss", "" if required else issuer.issuer), issuer.issuer):
        raise CredentialsError("the browser's answer does not come from the expected issuer (iss)")
    if "error" in response or not response.get("code"):
        raise refusal("the authorization server", response, "it sent no code")
    return response["code"]
