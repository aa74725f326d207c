"""The page on this machine to which the browser returns from signing in (RFC 8252)."""

import asyncio
import hmac
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web

from gateway.auth.errors import CredentialsError

_HOST = "127.0.0.1"
_PATH = "/callback"
_HEADERS = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer", "Connection": "close"}


@dataclass(frozen=True, slots=True)
class Callback:
    """The redirect URI of one sign-in."""

    url: str
    state: str
    response: asyncio.Future[dict[str, str]]
    """The query of the first visit that carries `state`."""


@asynccontextmanager
async def listening(port: int) -> AsyncIterator[Callback]:
    state = secrets.token_urlsafe(32)
    response: asyncio.Future[dict[str, str]] = asyncio.get_running_loop().create_future()

    async def visit(request: web.BaseRequest) -> web.Response:
        # Any page in the browser can send a request here; it must not be able to end the login.
        shown = request.query.get("state", "").encode(errors="replace")
        expected = request.path == _PATH and hmac.compare_digest(shown, state.encode())
        if not expected or response.done():
            text = "This is not the sign-in that prompt-gateway is waiting for."
            return web.Response(status=400, text=text, headers=_HEADERS)
        response.set_result(dict(request.query))
        text = "You can close this tab. The terminal shows how the sign-in ended."
        return web.Response(text=text, headers=_HEADERS)

    # The access log would hold the authorization code.
    runner = web.ServerRunner(web.Server(visit, access_log=None), shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, _HOST, port).start()
        except OSError as error:
            raise CredentialsError(f"port {port} cannot be listened on: {error.strerror}") from None
        yield Callback(f"http://{_HOST}:{runner.addresses[0][1]}{_PATH}", state, response)
    finally:
        await runner.cleanup()
