"""The Streamable HTTP transport, for clients of both eras."""

from collections.abc import Awaitable

from aiohttp.web import BaseRequest
from msgspec import UNSET, Raw

from gateway.downstream.adapters.stateless import unsupported
from gateway.downstream.front import Front, is_stateless
from gateway.downstream.handshake_sessions.session import ClientSession
from gateway.downstream.transports.http.exchange import Exchange
from gateway.protocol import errors, methods, revisions
from gateway.protocol.call import Call, Endpoint
from gateway.protocol.encoding import headers
from gateway.protocol.encoding.wire import Message
from gateway.protocol.errors import McpError

_HANDSHAKE_OR_NONE = frozenset({None, *revisions.HANDSHAKE})


class StreamableFront:
    """Decides from an HTTP request's headers and body which era's adapter serves it."""

    def __init__(self, front: Front) -> None:
        self._front = front

    def post(
        self, exchange: Exchange, endpoint: Endpoint, message: Message | list[Raw]
    ) -> Awaitable[tuple[int, bytes | None]]:
        sent = exchange.request.headers
        if isinstance(message, list):
            return self._batch(exchange, endpoint, message)
        id, method = message.id, message.method or ""
        call = Call(
            method,
            message.params or {},
            exchange.caller,
            sent,
            endpoint,
            exchange.notify,
            exchange.claim,
        )
        request = exchange.answering = bool(method) and id is not UNSET
        version = sent.get(headers.VERSION)
        if method == methods.INITIALIZE:
            if request and not is_stateless(message):
                return self._initialize(exchange, id, call)
        elif version in _HANDSHAKE_OR_NONE:
            token = sent.get(headers.SESSION)
            if token or (version and not is_stateless(message)):
                return self._in_session(exchange, token or "", message, call)
        if not request:
            return self._outside_a_session(exchange, method)
        if version not in revisions.ALL and version and not is_stateless(message):
            raise unsupported(version)
        return self._front.stateless.answer(id, call, exchange, mirrored=True)

    async def _in_session(
        self, exchange: Exchange, token: str, message: Message, call: Call
    ) -> tuple[int, bytes | None]:
        front, request = self._front, exchange.answering
        session = front.sessions.recall(token, call.caller.name) or await self._session(exchange)
        work = front.handshake.receive(session, message, call, exchange)
        # In this era, a lost connection is no cancellation. Only a tool call has effects beyond
        # its answer, which is lost with the connection.
        answer = await (exchange.outlast(work) if call.method == methods.CALL else work)
        if answer is None and request:
            # It was cancelled. The client still expects a stream, which now ends.
            exchange.begin()
        return answer or (202, None)

    async def _batch(
        self, exchange: Exchange, endpoint: Endpoint, members: list[Raw]
    ) -> tuple[int, bytes | None]:
        sent = exchange.request.headers
        origin = Call("", {}, exchange.caller, sent, endpoint, claim=exchange.claim)
        session = await self._session(exchange) if headers.SESSION in sent else None
        exchange.answering = any(b'"method"' in bytes(member) for member in members)
        answers = await exchange.outlast(self._front.batch(session, members, origin, exchange))
        return 200 if answers else 202, answers

    async def _initialize(self, exchange: Exchange, id: object, call: Call) -> tuple[int, bytes]:
        # The session's id goes in a header, so the response must not begin before it is known.
        exchange.answering, others = False, exchange.headers

        def name(session: ClientSession) -> None:
            token = self._front.sessions.token(session)
            exchange.headers = {**(others or {}), "Mcp-Session-Id": token}
            exchange.answering = True

        session, answer = await self._front.handshake.initialize(id, call, True, name)
        if session is None:
            exchange.headers = others
        return answer

    async def _outside_a_session(self, exchange: Exchange, method: str) -> tuple[int, None]:
        """A notification or a response that came without a session."""
        if method and exchange.request.headers.get(headers.VERSION) == revisions.STATELESS:
            return 202, None
        await self._session(exchange)
        raise McpError(errors.INVALID_REQUEST, "This message belongs in a session", status=400)

    async def _session(self, exchange: Exchange) -> ClientSession:
        sent = exchange.request.headers
        version, token = sent.get(headers.VERSION), sent.get(headers.SESSION)
        if version is not None and version not in revisions.ALL:
            raise unsupported(version)
        if not token:
            message = "The Mcp-Session-Id header is missing; a session begins with initialize"
            raise McpError(errors.INVALID_REQUEST, message, status=400)
        return await self._front.sessions.find(token, exchange.caller.name)

    async def other(self, exchange: Exchange, endpoint: Endpoint) -> tuple[int, bytes | None]:
        """GET and DELETE, which only a session has."""
        request: BaseRequest = exchange.request
        stateless = request.headers.get(headers.VERSION) == revisions.STATELESS
        if (
            request.method not in ("GET", "DELETE")
            or stateless
            or headers.SESSION not in request.headers
        ):
            exchange.headers = {**(exchange.headers or {}), "Allow": "POST, GET, DELETE"}
            message = "Send requests with POST. GET and DELETE need an Mcp-Session-Id"
            raise McpError(errors.INVALID_REQUEST, message, status=405)
        session = await self._session(exchange)
        call = Call("", {}, exchange.caller, request.headers, endpoint, claim=exchange.claim)
        if request.method == "DELETE":
            await self._front.sessions.change(session, ended=True)
        else:
            exchange.hold()
            await self._front.handshake.stream(session, call, exchange)
        return 200, None
