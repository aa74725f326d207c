"""The cookies of one session, by which a balancer sends it to the same node each time."""

from typing import TYPE_CHECKING

from yarl import URL

from gateway.config.model import ServerConfig
from gateway.web import Response

if TYPE_CHECKING:
    from aiohttp import CookieJar

_MOST = 50
"""As many as a browser must keep for one site."""


class Cookies:
    """Keeps the `cookie` header in a session's headers up to date."""

    def __init__(self, server: ServerConfig, headers: dict[str, str]) -> None:
        self._headers = headers
        configured = {name.lower(): value for name, value in server.headers.items()} | headers
        self._configured = [
            each.strip() for each in configured.get("cookie", "").split(";") if each
        ]
        self._jar: CookieJar | None = None

    def take(self, response: Response, source: str, destination: str) -> None:
        """Keep what a response from `source` sets, for requests to `destination`."""
        if not response.header("set-cookie"):
            return
        if self._jar is None or len(self._jar) > _MOST:
            # Commands that reach only local servers start sooner without aiohttp.
            from aiohttp import CookieJar

            # "Unsafe" only allows a host that is an IP address.
            self._jar = CookieJar(unsafe=True, quote_cookie=False)
        self._jar.update_cookies_from_headers(
            response.header_values("set-cookie")[:_MOST], URL(source)
        )
        kept = self._jar.filter_cookies(URL(destination))
        self._send({name: cookie.coded_value for name, cookie in kept.items()})

    def forget(self) -> None:
        self._jar = None
        self._send({})

    def _send(self, kept: dict[str, str]) -> None:
        pairs = [pair for pair in self._configured if pair.partition("=")[0] not in kept]
        pairs += (f"{name}={value}" for name, value in kept.items())
        if pairs:
            self._headers["cookie"] = "; ".join(pairs)
        else:
            self._headers.pop("cookie", None)
