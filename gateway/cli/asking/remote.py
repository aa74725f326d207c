"""A running gateway, asked as a stateless client would ask it."""

import asyncio
import json
import os
import re
from contextlib import aclosing, closing
from itertools import count
from urllib.parse import quote, urlsplit

import typer

from gateway import web
from gateway.cli.options import caller_headers
from gateway.config.model import Limits
from gateway.console.snippets import KEY_VARIABLE
from gateway.protocol import errors, methods, revisions
from gateway.protocol.encoding import headers, wire
from gateway.protocol.encoding.framing import Events
from gateway.protocol.encoding.wire import Json
from gateway.protocol.errors import McpError

_PATIENCE = 60
"""Seconds for an answer. A prompt may take longer, and the gateway has its own limit for that."""
_MOST_BYTES = Limits().cache_bytes


class RemoteGateway:
    """A gateway at `url`, which is an MCP endpoint or the address of its console."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
        except ValueError:
            raise typer.BadParameter("it is not an http(s) URL", param_hint="--url") from None
        path = parts.path.rstrip("/").removesuffix("/mcp")
        self._endpoint = parts._replace(path=f"{path}/mcp").geturl()
        root = re.sub(r"/(servers|profiles)/[^/]+$", "", path)
        self._root = parts._replace(path=root, query="", fragment="").geturl()
        self.is_narrowed = root != path
        """Whether the URL is that of one upstream or one profile."""
        self._place = parts.netloc.rpartition("@")[2]
        self.address = self._place + path
        """The URL without a password or a query, however it was spelled."""
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        self._ids = count(1)

    async def request(
        self, method: str, params: Json, server: str | None = None, capabilities: Json | None = None
    ) -> Json:
        url = f"{self._root}/servers/{quote(server, safe='')}/mcp" if server else self._endpoint
        mirrored = {headers.VERSION: revisions.STATELESS, headers.METHOD: method}
        if kind := methods.USES.get(method):
            mirrored[headers.NAME] = headers.encode(params[kind.name_field])
        meta = revisions.stateless_meta(capabilities or {}) | params.get("_meta", {})
        meta[revisions.CLIENT_INFO] = revisions.IDENTITY
        request = wire.request(next(self._ids), method, params | {"_meta": meta})
        response, body = await self._send(
            url, mirrored, request, None if method == methods.GET else _PATIENCE
        )
        try:
            if headers.EVENTS in response.header("content-type"):
                _, body = Events(_MOST_BYTES).feed(body)[-1]
            message = wire.parse(body)
        except (wire.MalformedError, IndexError):
            raise self._unexpected(response) from None
        if message.error is not None:
            raise wire.error_of(message.error)
        if message.result is None:
            raise self._unexpected(response)
        return {key: wire.value(raw) for key, raw in message.result.items()}

    async def status(self) -> Json:
        return await self._as_admin("/status", b"", "upstreams", "see the status")

    async def restart(self, name: str) -> Json:
        asked = json.dumps({"upstream": name}).encode()
        return await self._as_admin("/console/restart", asked, "replicas", "restart an upstream")

    async def _as_admin(self, path: str, body: bytes, field: str, purpose: str) -> Json:
        """A gateway's answer has `field`."""
        response, body = await self._send(self._root + path, {}, body)
        if response.status == 403 and self._key:
            raise _failure(f"The key in {KEY_VARIABLE} needs `admin: true` to {purpose}.")
        if field in (answer := _object(body)):
            return answer
        match answer:
            case {"error": {"code": errors.INVALID_PARAMS}}:
                raise _failure(_why(body))
        raise self._unexpected(response)

    async def _send(
        self, url: str, sent: dict[str, str], body: bytes = b"", patience: float | None = _PATIENCE
    ) -> tuple[web.Response, bytes]:
        credential = {"authorization": f"Bearer {self._key}"} if self._key else {}
        sent = caller_headers() | credential | sent
        try:
            async with asyncio.timeout(patience), aclosing(web.client_for(url)) as client:
                response = await client.request("POST" if body else "GET", url, sent, body)
                with closing(response):
                    body = await response.read(_MOST_BYTES)
        except web.UnsendableError:
            raise _failure("The URL, or a GATEWAY_ variable, cannot stand in a request.") from None
        except web.WebError as error:
            raise _failure(f"No answer from {self._place}: {error.reason}") from None
        except TimeoutError:
            raise _failure(f"No answer from {self._place} within {patience} s.") from None
        except web.TooLargeError:
            raise _failure(f"{self._place} sent more than {_MOST_BYTES:,} bytes.") from None
        if response.status == 401:
            raise _failure(
                f"The gateway does not accept the key in {KEY_VARIABLE}. {_why(body)}"
                if self._key
                else f"The gateway needs a key or token. Put it in the variable {KEY_VARIABLE}."
            )
        return response, body

    def _unexpected(self, response: web.Response) -> McpError:
        return _failure(
            f"{self._place} answered HTTP {response.status}, unlike a gateway. Check --url."
        )


def _object(body: bytes) -> Json:
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def _why(refusal: bytes) -> str:
    match _object(refusal):
        case {"error": {"message": str(message)}}:
            return message[:300]
    return ""


def _failure(message: str) -> McpError:
    return McpError(errors.INTERNAL_ERROR, message)
