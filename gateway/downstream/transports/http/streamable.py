"""The Streamable HTTP transport, for clients of both eras."""

from aiohttp.web_request import BaseRequest
from msgspec import UNSET, Raw

from gateway.downstream.adapters.stateless import unsupported
from gateway.downstream.front import Front, is_stateless
from gateway.downstream.handshake_sessions.session import Session
from gateway.downstream.transports.http.exchange import Exchange
from gateway.protocol import errors, headers, methods, revisions
from gateway.protocol.call import Call, Endpoint
from gateway.protocol.errors import McpError
from gateway.protocol.wire import Message

_HANDSHAKE_OR_NONE = frozenset({None, *revisions.HANDSHAKE})


class Streamable:
    def __init__(self, front: Front) -> None:
        self._front = front

    async def post(
        self, exchange: Exchange, endpoint: Endpoint, message: Message | list[Raw]
    ) -> tuple[int, bytes | None]:
        front, sent = self._front, exchange.request.headers
        if isinstance(message, list):
            origin = Call("", {}, exchange.caller, sent, endpoint)
            session = await self._session(exchange) if headers.SESSION in sent else None
            exchange.answering = any(b'"method"' in bytes(member) for member in message)
            answers = await front.batch(session, message, origin, exchange)
            return 200 if answers else 202, answers
        id, method = message.id, message.method or ""
        call = Call(method, message.params or {}, exchange.caller, sent, endpoint, exchange.notify)
        request = exchange.answering = bool(method) and id is not UNSET
        version = sent.get(headers.VERSION)
        if version in _HANDSHAKE_OR_NONE and method != methods.INITIALIZE:
            token = sent.get(headers.SESSION)
            if token or (version and not is_stateless(message)):
                known = front.sessions.recall(token or "", exchange.caller.name)
                session = known or await self._session(exchange)
                answer = await front.handshake.receive(session, message, call, exchange)
                if answer is None and request:
                    # It was cancelled. The client still expects a stream, which now ends.
                    exchange.begin()
                return answer or (202, None)
        if not request:
            if version == revisions.STATELESS and method:
                return 202, None
            await self._session(exchange)
            raise McpError(errors.INVALID_REQUEST, "This message belongs in a session", status=400)
        if method == methods.INITIALIZE and not is_stateless(message):
            exchange.answering = False
            session, answer = await front.handshake.initialize(id, call, exchange, stored=True)
            if session:
                token = front.sessions.token(session)
                exchange.headers = {**(exchange.headers or {}), "Mcp-Session-Id": token}
            return answer
        if version not in revisions.ALL and version and not is_stateless(message):
            raise unsupported(version)
        call.mirrored = True
        return await front.stateless.answer(id, call, exchange)

    async def _session(self, exchange: Exchange) -> Session:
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
        call = Call("", {}, exchange.caller, request.headers, endpoint)
        if request.method == "DELETE":
            self._front.handshake.join(session, call)
            session.latest = call
            await self._front.sessions.change(session, ended=True)
        else:
            exchange.hold(call)
            await self._front.handshake.stream(session, call, exchange)
        return 200, None
