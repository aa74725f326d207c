"""What an authorization server says about itself (RFC 8414 and OpenID Connect Discovery)."""

import re
from typing import Any, TypeVar

import msgspec
from yarl import URL

from gateway.auth.errors import CredentialsError
from gateway.auth.web import NotFollowedError, Web
from gateway.config.sections.listen import is_loopback

T = TypeVar("T")


class Issuer(msgspec.Struct, frozen=True):
    """The metadata of an authorization server."""

    issuer: str
    authorization_endpoint: str | None = None
    token_endpoint: str | None = None
    registration_endpoint: str | None = None
    revocation_endpoint: str | None = None
    jwks_uri: str | None = None
    scopes_supported: tuple[str, ...] = ()
    code_challenge_methods_supported: tuple[str, ...] = ()
    token_endpoint_auth_methods_supported: tuple[str, ...] = ("client_secret_basic",)
    authorization_response_iss_parameter_supported: bool = False


def is_issuer(name: str, declared: str) -> bool:
    """Whether `name` is the `declared` issuer. Entra ID declares one pattern for all tenants."""
    pattern = re.escape(declared).replace(re.escape("{tenantid}"), "[^/]+")
    return name == declared or re.fullmatch(pattern, name) is not None


def parse(what: str, document: dict[str, Any], shape: type[T]) -> T:
    """A document as `shape`. Servers send null for absent, and numbers as text."""
    present = {name: value for name, value in document.items() if value is not None}
    try:
        return msgspec.convert(present, shape, strict=False)
    except msgspec.ValidationError as error:
        raise CredentialsError(f"{what} is malformed: {error}") from None


def checked_url(what: str, url: str | None, configured: str) -> str:
    """A URL that a server named, if it is no less safe than the `configured` one that led to it."""
    try:
        named, trusted = URL(url or "", encoded=True), URL(configured)
        host = named.host
    except ValueError:
        host = None
    if not url or not host or not url.isprintable():
        raise CredentialsError(f"{what} is missing or not a URL")
    nearby = host == trusted.host or (is_loopback(host) and is_loopback(trusted.host or ""))
    if named.scheme == "https" or (named.scheme == trusted.scheme == "http" and nearby):
        return url
    raise CredentialsError(f"{what} must be an https URL")


async def describe(web: Web, issuer: str, *, configured: bool = False) -> Issuer:
    """Read an issuer's metadata, trying its places in the order that MCP lays down.

    It must name the issuer exactly, unless that is a `configured` one.
    """
    what = "the authorization server's metadata"
    url = URL(issuer, encoded=True)
    origin, path = url.origin(), url.raw_path.rstrip("/")
    places = (
        f"{origin}/.well-known/oauth-authorization-server{path}",
        f"{origin}/.well-known/openid-configuration{path}",
        f"{origin}{path}/.well-known/openid-configuration",
    )
    problem = None
    for place in dict.fromkeys(places):
        try:
            answer = await web.send(what, place)
        except NotFollowedError as error:
            # Sites often send unknown paths to a sign-in page elsewhere; the next place may work.
            problem = problem or error.message
            continue
        if answer.status == 200 and "issuer" in answer.document:
            found = parse(what, answer.document, Issuer)
            alike = configured and is_issuer(issuer.rstrip("/"), found.issuer.rstrip("/"))
            if alike or found.issuer == issuer:
                return found
            problem = f"{what} is for the issuer {found.issuer[:200]!r}, not {issuer[:200]!r}"
            problem += "" if configured else "; if both are one provider, set oauth.issuer to it"
    raise CredentialsError(problem or f"{what} was not found (HTTP {answer.status})")
