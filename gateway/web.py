"""The one HTTP client.

It is wreq, because that costs half of what aiohttp's client does and closes the connection of a
request that is cancelled, which is how a stateless server learns of the cancellation.
"""

import io
import os
import re
import ssl
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from functools import cache, lru_cache
from pathlib import Path
from urllib.parse import urlsplit

import wreq
from wreq import exceptions
from yarl import URL

from gateway import __version__
from gateway.config.sections.listen import is_loopback

MAX_REDIRECTS = 3

# Node and uvicorn close an idle connection after 5 s, and a tool call sent into that close could
# not be repeated.
_IDLE = timedelta(seconds=4)
_METHODS = {"GET": wreq.Method.GET, "POST": wreq.Method.POST, "DELETE": wreq.Method.DELETE}
_ERRORS = tuple(getattr(exceptions, name) for name in exceptions.__all__)
_NOT_CONNECTED = (exceptions.ConnectionError, exceptions.ProxyConnectionError, exceptions.TlsError)
_CAUSE = re.compile(
    r'(?:reason|message): "([^"]+)"|error: "([^"]+)"|(Incomplete\w+|TimedOut|Tunnel\w+|Parse)'
)


class WebError(Exception):
    """`reason` holds no URL. Unless `sent`, the server certainly did not get the request."""

    def __init__(self, reason: str, *, sent: bool) -> None:
        super().__init__(reason)
        self.reason = reason
        self.sent = sent


class UnsendableError(WebError):
    """The request's URL or one of its headers is not valid."""


class TooLargeError(Exception):
    pass


def same_origin(one: URL, other: URL) -> bool:
    """Credentials follow a redirect, so only one within the origin is followed."""
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def _translated(error: Exception) -> WebError:
    # The library gives only a dump of its error, with the URL before the causes.
    causes = _CAUSE.findall(str(error).partition(" source: ")[2])
    cause = "".join(causes[-1]) if causes else type(error).__name__
    if cause.startswith("Incomplete"):
        cause = "the connection closed early"
    unconnected = isinstance(error, _NOT_CONNECTED) or "kind: Connect," in str(error)
    return WebError(cause.replace("_", " ").lower(), sent=not unconnected)


class Response:
    """Must be closed."""

    __slots__ = ("_body", "_headers", "_length", "status")

    def __init__(self, response: wreq.Response) -> None:
        self.status = response.status.as_int()
        self._headers = response.headers
        self._length = response.content_length
        self._body = response.stream()

    def header(self, name: str) -> str:
        """The first value, or "" if there is none."""
        return str(self._headers.get(name) or b"", "latin-1")

    def header_list(self, name: str) -> str:
        """All values, joined by commas."""
        return ", ".join(str(value, "latin-1") for value in self._headers.get_all(name))

    async def chunk(self) -> bytes | None:
        """The next part of the body, decompressed, or None at its end."""
        try:
            part = await self._body.__anext__()
        except StopAsyncIteration:
            return None
        except _ERRORS as error:
            raise _translated(error) from None
        return part.tobytes() if type(part) is memoryview else b""

    async def read(self, limit: int) -> bytes:
        """The whole body. A compressed one has no length, so its size is checked as it comes."""
        length, body = self._length, io.BytesIO()
        try:
            while (size := body.tell()) != length:
                if size > limit or (length or 0) > limit:
                    raise TooLargeError
                part = await self._body.__anext__()
                if type(part) is memoryview:
                    body.write(part)
        except StopAsyncIteration:
            pass
        except _ERRORS as error:
            raise _translated(error) from None
        return body.getvalue()

    def has_ended(self) -> bool:
        """Whether the body is known to hold no more. This never waits, and may discard a part."""
        if self._length == 0:
            return True
        step = self._body.__anext__()
        try:
            step.send(None)
        except StopAsyncIteration:
            return True
        except (StopIteration, *_ERRORS):
            pass
        step.close()
        return False

    def close(self) -> None:
        self._body.__exit__(None, None, None)


@cache
def _runtime() -> wreq.Runtime:
    """The client's thread. As a batch thread it does not interrupt the event loop for each request
    that it is handed, but takes all of them at once when the loop pauses."""

    def start() -> wreq.Runtime:
        if sys.platform == "linux":
            with suppress(OSError):
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        return wreq.Runtime(workers=1, work_steal=False)

    # A thread inherits its policy, so it is started from one that may change its own.
    with ThreadPoolExecutor(1) as starter:
        return starter.submit(start).result()


def _trusted(ca_file: Path | None) -> wreq.CertStore:
    """What Python trusts on this system, which honours SSL_CERT_FILE, and `ca_file` besides."""
    context = ssl.create_default_context()
    if ca_file is not None:
        context.load_verify_locations(ca_file)
    pem = [ca_file.read_text()] if ca_file else None
    return wreq.CertStore(context.get_ca_certs(binary_form=True), pem, default_paths=True)


class Client:
    """Follows no redirect and keeps no cookie. Only a host beyond loopback is asked by proxy."""

    def __init__(self, direct: bool, trusted: wreq.CertStore, connect: float) -> None:
        self._client = wreq.Client(
            runtime=_runtime(),
            user_agent=f"prompt-gateway/{__version__}",
            headers={
                "content-type": "application/json",
                "accept": "application/json, text/event-stream",
            },
            connect_timeout=timedelta(seconds=connect),
            pool_idle_timeout=_IDLE,
            http1_only=True,
            no_proxy=direct,
            dns_options=wreq.DnsOptions(system_dns=True),
            tls_verify=trusted,
        )

    async def send(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> Response:
        """`headers` replace the defaults, which are those of an MCP request."""
        client, verb = self._client, _METHODS[method]
        try:
            if body:
                return Response(await client.request(verb, url, headers=headers, body=body))
            return Response(await client.request(verb, url, headers=headers))
        except (RuntimeError, ValueError, exceptions.BuilderError):
            raise UnsendableError("its URL or a header is not valid", sent=False) from None
        except _ERRORS as error:
            raise _translated(error) from None


@lru_cache(maxsize=64)
def _shared(direct: bool, tls: bool, ca: tuple[Path, int] | None, connect: float) -> Client:
    # A proxy may need TLS even where the server does not. Unneeded roots would take 2 MB.
    trusted = _trusted(ca[0] if ca else None) if tls or not direct else wreq.CertStore()
    return Client(direct, trusted, connect)


def client_for(url: str, ca_file: Path | None = None, connect_timeout: float = 10) -> Client:
    """A client for this URL's origin, which shares its connections with others like it."""
    try:
        parts = urlsplit(url)
        ca = (ca_file, ca_file.stat().st_mtime_ns) if ca_file else None
        return _shared(
            is_loopback(parts.hostname or ""), parts.scheme == "https", ca, connect_timeout
        )
    except (OSError, ValueError, *_ERRORS) as error:
        why = getattr(error, "strerror", None) or "it is not valid"
        raise WebError(f"its URL or ca_file cannot be used: {why}", sent=False) from None
