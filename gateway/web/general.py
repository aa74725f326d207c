"""HTTP through aiohttp: with TLS, through a proxy, or to addresses that were checked before."""

import io
import os
import socket
import ssl
from collections.abc import Mapping, Sequence

import aiohttp
import aiohttp_socks
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from gateway.web import base
from gateway.web.base import Client, Response, TooLargeError, UnsendableError, WebError

_LONGEST_HEADER = 64 * 1024
_SOCKS_ERRORS = (
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyTimeoutError,
)
_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, EOFError, *_SOCKS_ERRORS)


def _cause(error: BaseException) -> str:
    """What the system or the TLS library said. aiohttp's own messages hold the URL."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is refused: {getattr(error, 'verify_message', error)}"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {getattr(error, 'reason', None) or error}".replace("_", " ")
    if isinstance(error, socket.gaierror):
        return base.UNKNOWN_HOST
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return base.CLOSED_EARLY


def _translated(error: Exception) -> WebError:
    match error:
        case aiohttp.ClientHttpProxyError():
            reason = f"the proxy answered HTTP {error.status}"
        case aiohttp.ClientConnectorCertificateError():
            return base.CertificateError(_cause(error.certificate_error), sent=False)
        case aiohttp.ClientConnectorError():
            reason = _cause(error.os_error)
        case aiohttp.ConnectionTimeoutError():
            reason = base.TIMED_OUT
        case _ if isinstance(error, _SOCKS_ERRORS):
            reason = f"the SOCKS proxy failed: {error}"
        case aiohttp.ClientResponseError():
            return WebError(base.NOT_HTTP, sent=True)
        case _:
            return WebError(_cause(error), sent=True)
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        reason = f"the proxy failed: {reason}"
    return WebError(reason, sent=False)


class _Response(Response):
    __slots__ = ("_response",)

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self.status = response.status
        self.length = None if "content-encoding" in response.headers else response.content_length
        self._response = response

    def header(self, name: str) -> str:
        return _latin1(self._response.headers.get(name, ""))

    def header_values(self, name: str) -> list[str]:
        return [_latin1(value) for value in self._response.headers.getall(name, ())]

    async def chunk(self) -> bytes | None:
        try:
            return await self._response.content.readany() or None
        except _ERRORS as error:
            raise _translated(error) from None

    async def read(self, limit: int) -> bytes:
        body = io.BytesIO()
        while part := await self.chunk():
            if body.tell() + len(part) > limit:
                raise TooLargeError
            body.write(part)
        return body.getvalue()

    def has_ended(self) -> bool:
        return self._response.content.is_eof()

    def close(self) -> None:
        # A body that has ended has given its connection back already.
        self._response.close()


def _latin1(value: str) -> str:
    return value.encode(errors="surrogateescape").decode("latin-1")


class _Pinned(AbstractResolver):
    """Answers with addresses that were looked up before, so that DNS cannot change its mind."""

    def __init__(self, addresses: Sequence[str]) -> None:
        self._addresses = addresses

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        if not self._addresses:
            raise socket.gaierror
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in self._addresses
        ]

    async def close(self) -> None:
        pass


def _connector(
    tls: ssl.SSLContext | None, proxy: URL | None, addresses: Sequence[str] | None
) -> aiohttp.TCPConnector:
    if proxy is not None and proxy.scheme.startswith("socks"):
        kinds = aiohttp_socks.ProxyType
        return aiohttp_socks.ProxyConnector(
            host=proxy.host or "",
            port=proxy.port or 0,
            proxy_type=kinds.SOCKS4 if "4" in proxy.scheme else kinds.SOCKS5,
            username=proxy.user,
            password=proxy.password,
            rdns=proxy.scheme in ("socks4a", "socks5h"),
            ssl=tls or True,
            limit=0,
            keepalive_timeout=base.IDLE,
        )
    resolver = _Pinned(addresses) if addresses is not None and proxy is None else None
    return aiohttp.TCPConnector(
        resolver=resolver, ssl=tls or True, limit=0, keepalive_timeout=base.IDLE
    )


class GeneralClient(Client):
    """A client with connections of its own, on the running event loop."""

    def __init__(
        self,
        tls: ssl.SSLContext | None,
        proxy: URL | None,
        connect_timeout: float,
        addresses: Sequence[str] | None,
    ) -> None:
        self._session = aiohttp.ClientSession(
            connector=_connector(tls, proxy, addresses),
            proxy=proxy if proxy and proxy.scheme.startswith("http") else None,
            headers=base.DEFAULT_HEADERS,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(connect=connect_timeout),
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
        )

    async def send(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> Response:
        if self._session.closed:
            raise WebError("the gateway has closed its connections to it", sent=False)
        try:
            # A query may be signed, so a URL that can be sent as it is keeps its escapes.
            target = URL(url, encoded=url.isascii() and " " not in url)
            if "authorization" in headers:
                target = target.with_user(None)
            return _Response(
                await self._session.request(
                    method, target, headers=headers, data=body or None, allow_redirects=False
                )
            )
        except (ValueError, *_ERRORS) as error:
            # A certificate's error is a ValueError too.
            if isinstance(error, ValueError) and not isinstance(error, OSError):
                raise UnsendableError from None
            raise _translated(error) from None

    async def aclose(self) -> None:
        await self._session.close()
