"""Finding out who issues an upstream's tokens, and what to ask them for (RFC 9728)."""

import re
from dataclasses import dataclass
from urllib.request import parse_http_list

import msgspec
from yarl import URL

from gateway.auth import issuers
from gateway.auth.errors import CredentialsError
from gateway.auth.inbound.callers import METADATA_PATH
from gateway.auth.issuers import Issuer
from gateway.auth.web import NotFollowedError, Web
from gateway.config.model import ServerConfig
from gateway.protocol import revisions
from gateway.protocol.encoding import headers, wire
from gateway.web import same_origin

_METADATA = "the upstream's protected-resource metadata"
_CHALLENGE_ITEM = re.compile(r'(?:([^\s=]++)(?:\s++(?!=)|$))?(?:([^\s=]++)\s*=\s*"?(.*?)"?$)?')
# Some servers let anybody through the handshake, so the probe asks for something real.
_PROBE = "tools/list"


class _Metadata(msgspec.Struct):
    resource: str
    authorization_servers: tuple[str, ...] = ()
    scopes_supported: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Protection:
    """How an upstream is protected."""

    resource: str
    """The upstream's name for itself, which its tokens are asked for."""
    issuer: Issuer
    scopes: tuple[str, ...]


def bearer_challenge(header: str | None) -> dict[str, str]:
    """The parameters of the Bearer challenge in a WWW-Authenticate header."""
    fields: dict[str, str] = {}
    scheme = ""
    for item in parse_http_list(header or ""):
        if parts := _CHALLENGE_ITEM.match(item):
            scheme = (parts[1] or scheme).lower()
            if scheme == "bearer" and parts[2]:
                fields.setdefault(parts[2].lower(), parts[3])
    return fields


def canonical(url: str) -> str:
    """A server's URL as a resource indicator. A query or a password is no part of its name."""
    parsed = URL(url)
    return f"{parsed.origin()}{parsed.raw_path if parsed.raw_path != '/' else ''}"


async def discover(
    web: Web, server: ServerConfig, preferred: str | None = None, configured: Issuer | None = None
) -> Protection:
    """Ask an upstream how it is protected.

    The issuer is the `configured` one, or of those that it names the `preferred` or the first.
    """
    url = server.url or ""
    challenge = await _provoke(web, url, server)
    metadata = await _metadata(web, url, challenge.get("resource_metadata"))
    resource = server.oauth.parameters.get("resource") if server.oauth else None
    if resource is None and not _covers(metadata.resource, url):
        raise CredentialsError(f"{_METADATA} is for another resource, {metadata.resource[:200]!r}")
    issuer = configured or await _issuer(web, url, metadata.authorization_servers, preferred)
    scopes = tuple(challenge.get("scope", "").split()) or metadata.scopes_supported
    return Protection(metadata.resource, issuer, scopes)


async def _issuer(web: Web, url: str, named: tuple[str, ...], preferred: str | None) -> Issuer:
    if not named:
        raise CredentialsError(f"{_METADATA} names no authorization server")
    chosen = preferred if preferred in named else named[0]
    return await issuers.describe(web, issuers.checked_url("the issuer", chosen, url))


async def _provoke(web: Web, url: str, server: ServerConfig) -> dict[str, str]:
    """The challenge that a request without a token gets."""
    sent = {name.lower(): value for name, value in server.headers.items()}
    sent["accept"] = f"{headers.JSON}, {headers.EVENTS}"
    probe = wire.request(1, _PROBE, {"_meta": revisions.stateless_meta({})})
    posted = {
        "content-type": headers.JSON,
        headers.VERSION: revisions.STATELESS,
        headers.METHOD: _PROBE,
    }
    answer = await web.send("the upstream", url, probe, sent | posted)
    if answer.status in (404, 405):  # HTTP+SSE begins with a GET.
        answer = await web.send("the upstream", url, headers=sent)
    return bearer_challenge(answer.challenge)


async def _metadata(web: Web, url: str, pointed_to: str | None) -> _Metadata:
    origin, path = str(URL(url).origin()), URL(url).raw_path.rstrip("/")
    places = [origin + METADATA_PATH + path, origin + METADATA_PATH]
    if pointed_to:
        places = [issuers.checked_url(f"the place of {_METADATA}", pointed_to, url)]
    for place in dict.fromkeys(places):
        try:
            answer = await web.send(_METADATA, place)
        except NotFollowedError:
            if pointed_to:
                raise
            continue
        if answer.status == 200 and answer.document:
            return issuers.parse(_METADATA, answer.document, _Metadata)
        if pointed_to or answer.status >= 500:
            raise CredentialsError(f"{_METADATA} cannot be read (HTTP {answer.status})")
    # Under 2025-03-26 there is no such document, and a server's own origin issues its tokens.
    return _Metadata(canonical(url), (origin,))


def _covers(resource: str, url: str) -> bool:
    """Whether `resource` is `url` or lies above it. Else a server could get another's token."""
    try:
        named, own = URL(resource), URL(url)
        return same_origin(named, own) and f"{own.path}/".startswith(f"{named.path.rstrip('/')}/")
    except ValueError:
        return False
