"""Keeps an upstream on the internet from pointing the gateway at the network behind it."""

import asyncio
import socket
from collections.abc import Iterable
from ipaddress import IPv6Address, ip_address

from yarl import URL

from gateway import web
from gateway.auth.errors import CredentialsError


def is_public(address: str) -> bool:
    parsed = ip_address(address)
    if isinstance(parsed, IPv6Address):
        parsed = parsed.ipv4_mapped or parsed
    return parsed.is_global


async def _look_up(url: URL) -> list[str]:
    """The addresses of a URL's host. There are none for a name that a proxy will look up."""
    host = url.raw_host or ""
    flags = socket.AI_NUMERICHOST if web.proxy_for(url.scheme, host) else 0
    try:
        found = await asyncio.to_thread(
            socket.getaddrinfo, host, None, type=socket.SOCK_STREAM, flags=flags
        )
    except (OSError, ValueError):
        return []
    return [str(entry[4][0]) for entry in found]


class Reach:
    """The addresses that may be asked on one upstream's word.

    An upstream that has only private addresses may name any. Another may name only public ones,
    and the origins that the config itself names.
    """

    def __init__(self, upstream: str, configured: Iterable[str]) -> None:
        self._upstream = URL(upstream)
        self._configured = [URL(url) for url in configured]
        self._public = False
        """Never unset, or an upstream could pass for private by changing its DNS answer."""

    async def addresses(self, what: str, url: str) -> list[str] | None:
        """Where `url` may be asked, or None for wherever it leads."""
        try:
            target = URL(url)
        except ValueError:
            raise web.UnsendableError from None
        if any(web.same_origin(target, named) for named in self._configured):
            return None
        own = await _look_up(self._upstream)
        self._public |= not own or any(map(is_public, own))
        if web.same_origin(target, self._upstream):
            return own
        found = await _look_up(target)
        if self._public and not all(map(is_public, found)):
            raise CredentialsError(
                f"{what} is at a private address ({target.host}), though the upstream is not; "
                "if that is right, name the authorization server in the upstream's oauth.issuer"
            )
        return found
