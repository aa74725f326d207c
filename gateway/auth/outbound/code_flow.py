"""The authorization code flow with PKCE, in two halves with a browser's visit between them."""

import secrets
from collections.abc import Mapping

import msgspec
import orjson
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri
from authlib.oauth2.rfc7636 import create_s256_code_challenge

from gateway import __version__
from gateway.auth import issuers
from gateway.auth.errors import CredentialsError
from gateway.auth.issuers import Issuer
from gateway.auth.outbound.discovery import Protection
from gateway.auth.outbound.token_requests import (
    AUTH_METHODS,
    TokenRequests,
    auth_method,
    refusal,
    union,
)
from gateway.auth.outbound.token_store import OAuthClient, Tokens

PATIENCE = 600
"""Seconds that a person has to sign in."""
_REGISTRATION = "the registration endpoint"


class Pending(msgspec.Struct, frozen=True):
    """A sign-in whose browser has not come back yet. It holds secrets."""

    asked: Tokens
    redirect: str
    state: str
    verifier: str
    names_itself: bool
    """Whether the issuer has promised to send `iss` along."""


class _Registered(msgspec.Struct):
    client_id: str
    client_secret: str | None = None
    token_endpoint_auth_method: str | None = None


async def begin(
    requests: TokenRequests, found: Protection, earlier: Tokens | None, redirect: str, state: str
) -> tuple[str, Pending]:
    """The page for the browser, and what `finish` needs."""
    issuer = found.issuer
    # Entra ID supports PKCE without declaring it. Whoever names an issuer vouches for that.
    declared = issuer.code_challenge_methods_supported
    if "S256" not in declared and (declared or not requests.oauth.issuer):
        advice = "" if declared else "; if it supports it all the same, set oauth.issuer to it"
        raise CredentialsError(f"the authorization server does not declare PKCE with S256{advice}")
    page = requests.endpoint("the authorization endpoint", issuer.authorization_endpoint)
    scopes = requests.oauth.scopes or _scopes(found, earlier)
    client = requests.configured_client(found)
    if not client.id:
        client = await _register(requests, issuer, client, redirect, scopes)
    verifier = secrets.token_urlsafe(48)
    url = prepare_grant_uri(
        *(page, client.id, "code", redirect, scopes, state),
        code_challenge=create_s256_code_challenge(verifier),
        code_challenge_method="S256",
        resource=client.resource or None,
        **requests.parameters,
    )
    asked = Tokens(client=client, scopes=scopes, sign_in=secrets.token_hex(8))
    names_itself = issuer.authorization_response_iss_parameter_supported
    return url, Pending(asked, redirect, state, verifier, names_itself)


async def finish(requests: TokenRequests, pending: Pending, response: Mapping[str, str]) -> Tokens:
    """Trade the browser's `response`, whose `state` the caller has checked, for tokens."""
    # RFC 9207: compared as it stands, and before anything else in the response is believed.
    issuer = pending.asked.client.issuer
    if not issuers.is_issuer(response.get("iss", "" if pending.names_itself else issuer), issuer):
        raise CredentialsError("the browser's answer does not come from the expected issuer (iss)")
    if "error" in response or not response.get("code"):
        raise refusal("the authorization server", response, "it sent no code")
    return await requests.request(
        pending.asked,
        "authorization_code",
        code=response["code"],
        redirect_uri=pending.redirect,
        code_verifier=pending.verifier,
    )


def _scopes(found: Protection, earlier: Tokens | None) -> tuple[str, ...]:
    same_issuer = earlier is not None and earlier.client.issuer == found.issuer.issuer
    scopes = union(found.scopes, earlier.scopes if earlier and same_issuer else ())
    # Alone, it would replace the default scopes that an absent parameter stands for.
    if scopes and "offline_access" in found.issuer.scopes_supported:
        return union(scopes, ["offline_access"])
    return scopes


async def _register(
    requests: TokenRequests,
    issuer: Issuer,
    client: OAuthClient,
    redirect: str,
    scopes: tuple[str, ...],
) -> OAuthClient:
    """Register anew (RFC 7591): the port differs each time, and so might the issuer."""
    if issuer.registration_endpoint is None:
        raise CredentialsError(
            "the authorization server does not register clients itself; register one there with "
            f"the redirect URI {redirect}, and put its id in the upstream's oauth.client_id"
            + (", and log in with that --port" if redirect.endswith("/callback") else "")
        )
    url = requests.endpoint(_REGISTRATION, issuer.registration_endpoint)
    offered = issuer.token_endpoint_auth_methods_supported
    wanted = {
        "client_name": "prompt-gateway",
        "software_version": __version__,
        "application_type": "web" if redirect.startswith("https:") else "native",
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
