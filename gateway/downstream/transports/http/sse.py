"""The HTTP+SSE transport of 2024-11-05."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import urlsplit

import orjson
from aiohttp.web import BaseRequest
from msgspec import Raw

from gateway.auth.errors import DeniedError
from gateway.capacity.budget import Budget
from gateway.config.settings import Settings
from gateway.downstream import reading
from gateway.downstream.front import Front
from gateway.downstream.transports.duplex import Duplex
from gateway.downstream.transports.http.exchange import Exchange
from gateway.protocol import errors
from gateway.protocol.call import Call, Endpoint
from gateway.protocol.caller import Caller
from gateway.protocol.claim import Claim
from gateway.protocol.encoding import framing
from gateway.protocol.encoding.wire import Message
from gateway.protocol.errors import McpError
from gateway.protocol.reasons import Reason
from gateway.state import names
from gateway.state.interface import Cluster, Emit, ReplicaGoneError

_TAKEN = b"1"
"""Another replica's word for a POST. Nothing means "unknown", and other text is a refusal."""

Identify = Callable[[str | None, str], Awaitable[Caller]]


def is_message(request: BaseRequest) -> bool:
    """Whether this is a POST for a stream. Its id says which, so any folder in the path will do."""
    return (
        request.method == "POST"
        and request.rel_url.raw_path.endswith("/sse")
        and "sessionId" in request.query
    )


class SseFront:
    """Holds the open `/sse` streams, and takes each POST to the one that it names."""

    def __init__(
        self, front: Front, settings: Settings, cluster: Cluster, budget: Budget, identify: Identify
    ) -> None:
        self._front = front
        self._settings = settings
        self._cluster = cluster
        self._budget = budget
        self._identify = identify
        self._streams: dict[str, tuple[Duplex, asyncio.Future[None]]] = {}
        cluster.serve("sse", self._on_post)

    @property
    def busy(self) -> bool:
        return any(duplex.busy for duplex, _ in self._streams.values())

    async def get(self, exchange: Exchange, endpoint: Endpoint) -> tuple[int, None]:
        origin = Call(
            "", {}, exchange.caller, exchange.request.headers, endpoint, claim=exchange.claim
        )
        exchange.hold()
        id = names.new_id(self._cluster.replica)
        duplex = Duplex(self._front, self._settings, origin, exchange, exchange.put)
        ended = asyncio.get_running_loop().create_future()
        self._streams[id] = duplex, ended
        try:
            exchange.write(framing.event(self._message_url(id).encode(), b"endpoint"))
            await ended
        finally:
            del self._streams[id]
            await duplex.close()
        return 200, None

    def _message_url(self, id: str) -> str:
        """Where the client of a stream is to post: see `is_message` for what is then accepted.

        A relative path is right under any host name and path prefix. The Java SDK, though, resolves
        it against a base URL that may lack the prefix, so the prefix is named where it is known.
        It also misreads a reference that is only a query, and refuses `.` and `..`.
        """
        prefix = urlsplit(self._settings.config.listen.public_url or "").path
        return f"{prefix and prefix + '/'}sse?sessionId={id}"

    async def post(
        self, exchange: Exchange, message: Message | list[Raw], body: bytes
    ) -> tuple[int, None]:
        request, cluster = exchange.request, self._cluster
        id = request.query["sessionId"]
        if self._take(id, exchange.caller, message, exchange.claim):
            return 202, None
        if replica := names.held_elsewhere(cluster, id):
            head = orjson.dumps((id, request.headers.get("authorization")))
            with suppress(ReplicaGoneError):
                answer = await cluster.ask(replica, "sse", head + b"\n" + body)
                if answer == _TAKEN:
                    return 202, None
                if answer:
                    raise McpError(
                        errors.INTERNAL_ERROR,
                        answer.decode(),
                        source="gateway",
                        status=503,
                        reason=Reason.OVER_LIMIT,
                    )
        text = "Unknown or ended session; open a new stream"
        raise McpError(errors.INVALID_REQUEST, text, status=404)

    def _take(self, id: str, caller: Caller, message: Message | list[Raw], claim: Claim) -> bool:
        duplex = self._streams[id][0] if id in self._streams else None
        if duplex is None or duplex.origin.caller.name != caller.name:
            return False
        duplex.receive(message, claim, caller)
        return True

    async def _on_post(self, payload: bytes, emit: Emit) -> bytes:
        head, _, body = payload.partition(b"\n")
        id, authorization = orjson.loads(head)
        try:
            caller = await self._identify(authorization, "")
        except DeniedError:
            return b""
        claim = self._budget.claim(caller.name)
        try:
            await claim.wait_for_request(len(payload))
            message = await reading.read_in_steps(body, self._settings.config.limits)
            return _TAKEN if self._take(id, caller, message, claim) else b""
        except McpError as error:
            return error.message.encode()
        finally:
            claim.release()

    def end_streams(self) -> None:
        for _, ended in self._streams.values():
            if not ended.done():
                ended.set_result(None)
