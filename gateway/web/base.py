"""What both HTTP libraries are made to look like, and the one redirect loop."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from yarl import URL

from gateway import __version__

_MAX_REDIRECTS = 3
IDLE = 4
"""Seconds for which a connection is reused. Node and uvicorn close an idle one after 5 s, and a
tool call sent into that close could not be repeated."""
DEFAULT_HEADERS = {
    "user-agent": f"prompt-gateway/{__version__}",
    "content-type": "application/json",
    "accept": "application/json, text/event-stream",
}
CLOSED_EARLY = "the connection closed early"
NOT_HTTP = "the answer is not valid HTTP"
TIMED_OUT = "connect timeout"
UNKNOWN_HOST = "its host name was not found"


class WebError(Exception):
    """A request failed. `reason` holds no URL. Unless `sent`, the server did not act on it."""

    def __init__(self, reason: str, *, sent: bool) -> None:
        super().__init__(reason)
        self.reason = reason
        self.sent = sent


class UnsendableError(WebError):
    """The request's URL or one of its headers is not valid."""

    def __init__(self) -> None:
        super().__init__("its URL or a header is not valid", sent=False)


class CertificateError(WebError):
    """The server's certificate is not trusted."""


class RedirectError(WebError):
    """A server pointed to a place that is not followed. `reason` has the server as its subject."""

    def __init__(self, reason: str, origin: str = "") -> None:
        super().__init__(reason, sent=True)
        self.origin = origin


class TooLargeError(Exception):
    """A body is longer than its reader allows."""


def same_origin(one: URL, other: URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def within_origin(base: str, reference: str) -> str:
    """The URL that a server pointed to. Credentials would follow, so it must be its own."""
    try:
        target = URL(base).join(URL(reference))
        if same_origin(URL(base), target):
            return str(target)
        raise RedirectError("points to another origin", f"{target.scheme}://{target.host}")
    except ValueError:
        raise RedirectError("points to something that is no URL") from None


class Response(ABC):
    """A response whose head has arrived. It must be closed."""

    __slots__ = ("length", "status")
    status: int
    length: int | None
    """Of the body, if that is known. A compressed one has none."""

    @abstractmethod
    def header(self, name: str) -> str:
        """The first value, or "" if there is none."""

    @abstractmethod
    def header_values(self, name: str) -> list[str]: ...

    def header_list(self, name: str) -> str:
        """All values, joined by commas."""
        return ", ".join(self.header_values(name))

    @abstractmethod
    async def chunk(self) -> bytes | None:
        """The next part of the body, decompressed, or None at its end."""

    @abstractmethod
    async def read(self, limit: int) -> bytes:
        """The whole body. A compressed one has no length, so its size is checked as it comes."""

    @abstractmethod
    def has_ended(self) -> bool:
        """Whether the body is known to hold no more. This never waits, and may discard a part."""

    @abstractmethod
    def close(self) -> None:
        """Give the connection back, or close it if the body has not ended."""


class Client(ABC):
    """Sends requests to one origin, and keeps no cookie."""

    @abstractmethod
    async def send(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> Response:
        """One exchange. `headers` replace the defaults, which are those of an MCP request."""

    async def request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> Response:
        """Like `send`, but follows the redirects that keep the method and the origin."""
        for _ in range(_MAX_REDIRECTS + 1):
            response = await self.send(method, url, headers, body)
            status = response.status
            if not (status in (307, 308) or (method == "GET" and status in (301, 302, 303))):
                return response
            response.close()
            url = within_origin(url, response.header("location"))
        raise RedirectError("redirects in a loop")

    @abstractmethod
    async def aclose(self) -> None: ...
