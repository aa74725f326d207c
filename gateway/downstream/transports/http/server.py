"""The listening socket, and the orderly end of serving."""

import asyncio
import errno
import logging
import socket
import ssl
import sys
from collections.abc import Callable

from aiohttp import web
from aiohttp.http import HttpProcessingError

from gateway import clock
from gateway.background import wait_while
from gateway.config.errors import ConfigError
from gateway.config.model import Config, Timeouts
from gateway.downstream.front import Front
from gateway.downstream.transports.http.routes import HttpFront

log = logging.getLogger(__name__)

_LAST_REQUESTS = 1
_HEADER_BYTES = 32 * 1024
"""Room for a session id that holds its capabilities, and for tokens with many groups."""
_READ_AHEAD = 1 << 16
"""A request that waits for memory keeps about this much of its body, and one read more."""
_IDLE_CONNECTION = 620
"""Longer than load balancers keep a connection, so that it is never closed under a request."""


def _safe_to_log(record: logging.LogRecord) -> bool:
    """aiohttp's errors about a bad request quote it, and it may hold a credential."""
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, HttpProcessingError | web.RequestPayloadError):
        log.debug("A request was not valid HTTP: %s", type(error).__name__)
        return False
    # Its debug lines are about clients that went away.
    return record.levelno > logging.DEBUG


_aiohttp_log = log.getChild("aiohttp")
_aiohttp_log.addFilter(_safe_to_log)


def tls_context(config: Config) -> ssl.SSLContext | None:
    tls = config.listen.tls
    if tls is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(tls.cert_file, tls.key_file, password="")
    except OSError as error:
        advice = "cert_file and key_file must be PEM files that belong together, with no password"
        raise ConfigError(f"listen.tls: {error.strerror}; {advice}") from None
    return context


class HttpServer:
    """The HTTP server: it binds the port, serves `HttpFront` on it, and drains at the end."""

    def __init__(self, front: Front, http: HttpFront) -> None:
        self._front = front
        self._http = http
        self._socket: asyncio.Server | None = None
        self._server = web.Server(
            http.handle,
            handler_cancellation=True,
            access_log=None,
            logger=_aiohttp_log,
            max_field_size=_HEADER_BYTES,
            read_bufsize=_READ_AHEAD,
            keepalive_timeout=_IDLE_CONNECTION,
            lingering_time=2,
        )
        self._runner = web.ServerRunner(self._server, shutdown_timeout=1)

    async def bind(self, config: Config) -> str:
        """Gives the URL at which it will listen."""
        listen, tls = config.listen, tls_context(config)
        try:
            self._socket = await asyncio.get_running_loop().create_server(
                self._server, listen.host, listen.port, ssl=tls, backlog=4096, start_serving=False
            )
        except OSError as error:
            why = "the port is in use" if error.errno == errno.EADDRINUSE else error.strerror
            text = f"Cannot listen on {listen.host}:{listen.port}: {why}; try --port or --host"
            raise OSError(text) from None
        if sys.platform == "linux":
            # The kernel then ends a connection whose client has stopped reading.
            stall = int(config.timeouts.slow_client * 1000)
            for each in self._socket.sockets:
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, stall)
        host = f"[{listen.host}]" if ":" in listen.host else listen.host
        port = self._socket.sockets[0].getsockname()[1]
        return f"{'https' if tls else 'http'}://{host}:{port}"

    async def start(self) -> None:
        assert self._socket is not None
        await self._runner.setup()
        await self._socket.start_serving()
        self._http.exchanges.events.tasks.spawn(self._http.exchanges.keep_alive())

    async def drain(self, timeouts: Timeouts, has_replicas: bool) -> None:
        """Stop taking connections, and let the calls in flight finish."""
        front, http, grace = self._front, self._http, timeouts.grace
        until = clock.now() + grace

        async def in_grace(busy: Callable[[], object], longest: float = grace) -> None:
            await wait_while(busy, min(longest, until - clock.now()))

        http.closing = True
        if not has_replicas:
            # An answer to a question needs a way in, and there is no other replica to take it.
            await in_grace(lambda: front.asking)
        if self._socket:
            self._socket.close()
        front.end_streams()
        if has_replicas or timeouts.drain_delay:
            # A balancer sends on its idle connections until a response closes each of them.
            await in_grace(lambda: self._server.connections, _LAST_REQUESTS)
        await in_grace(lambda: http.exchanges.busy or http.sse.busy or front.busy)
        front.end_streams()
        http.sse.end_streams()
        await wait_while(lambda: http.exchanges.streams, 1)

    async def close(self) -> None:
        if self._socket:
            self._socket.close()
        for exchange in list(self._http.exchanges.open):
            exchange.abort()
        await self._runner.cleanup()
        await self._http.close()
