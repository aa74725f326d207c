"""The gateway's HTTP client.

Two libraries stand behind one interface. aiohttp (`general`) does whatever involves TLS or a
proxy, so that Python's `ssl` decides which certificates are good. wreq (`plain`) takes plain HTTP
straight to a server, for less than half the CPU time. Both close the connection of a request that
is cancelled, which is how a stateless server learns of the cancellation.
"""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from gateway.web.base import (
    CertificateError,
    Client,
    RedirectError,
    Response,
    TooLargeError,
    UnsendableError,
    WebError,
    same_origin,
    within_origin,
)
from gateway.web.proxies import proxy_for
from gateway.web.trust import tls_context

__all__ = [
    "CertificateError",
    "Client",
    "RedirectError",
    "Response",
    "TooLargeError",
    "UnsendableError",
    "WebError",
    "client_for",
    "proxy_for",
    "same_origin",
    "within_origin",
]


def client_for(
    url: str,
    ca_file: Path | None = None,
    connect_timeout: float = 10,
    addresses: Sequence[str] | None = None,
) -> Client:
    """A client for this URL's origin, which its owner must close.

    Given `addresses`, it connects to one of those (or to a proxy) and does not look the host up.
    """
    try:
        parts = urlsplit(url)
        host = parts.hostname or ""
    except ValueError:
        raise UnsendableError from None
    proxy = proxy_for(parts.scheme, host)
    # Each library takes time and memory to load, and many configs need only one, or neither.
    if parts.scheme == "http" and proxy is None and addresses is None:
        from gateway.web.plain import PlainClient

        return PlainClient(connect_timeout)
    from gateway.web.general import GeneralClient

    secure = "https" in (parts.scheme, proxy and proxy.scheme)
    return GeneralClient(
        tls_context(ca_file) if secure else None, proxy, connect_timeout, addresses
    )
