"""Every HTTP request starts here: is it allowed, and which path does it want?"""

import re
from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol, TypeVar
from urllib.parse import unquote

import msgspec
import orjson
from aiohttp.web import BaseRequest, Response, StreamResponse

from gateway.auth.errors import DeniedError
from gateway.auth.inbound.rates import RateLimiter
from gateway.background import keep_in_step
from gateway.capacity.budget import Budget
from gateway.config.errors import ConfigError
from gateway.config.settings import Settings
from gateway.downstream import reading
from gateway.downstream.adapters.base import as_mcp_error
from gateway.downstream.front import Front
from gateway.downstream.transports.http.admission import Admission
from gateway.downstream.transports.http.body import head_size, read_body, read_small_body
from gateway.downstream.transports.http.exchange import Exchange
from gateway.downstream.transports.http.exchanges import Exchanges
from gateway.downstream.transports.http.guard import Guard, preflight
from gateway.downstream.transports.http.sse import SseFront, is_message
from gateway.downstream.transports.http.streamable import StreamableFront
from gateway.protocol import errors, methods
from gateway.protocol.call import MERGED, Endpoint
from gateway.protocol.caller import Caller
from gateway.protocol.claim import SMALL
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.headers import JSON
from gateway.protocol.encoding.wire import Message
from gateway.protocol.errors import McpError
from gateway.routing.router import Router
from gateway.state.interface import Cluster
from gateway.telemetry.records.recorder import Recorder

_ENDPOINT = re.compile(
    r"(?:/servers/(?P<own>.+)|/profiles/(?P<profile>[^/]+)(?=/mcp))?/(?P<way>mcp|sse)/?"
)
_FREE = (methods.CANCELLED, methods.INITIALIZED)
"""Like answers, these finish what has been counted already."""
_GUESSED_FOR_SIGN_IN = frozenset({"/register", "/authorize", "/token"})
"""Where a client tries OAuth after a 401 if it finds no metadata. Its user sees the error."""
_NEEDS_A_KEY = {
    "error": "invalid_request",
    "error_description": "This gateway needs a key, and has no sign-in. "
    "Add the key to this server's Authorization header in your client's settings.",
}
NEEDS_ADMIN = "This needs a credential with `admin: true`"

T = TypeVar("T")
Page = Callable[[BaseRequest], Response]


class Submitted(NamedTuple):
    """A request to a path that may change something."""

    caller: Caller | None
    host: str
    query: str
    body: bytes

    def read(self, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(self.body, type=shape)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise DeniedError(400, f"The request is malformed: {error}") from None


class Action(NamedTuple):
    """What serves such a path. `run` raises DeniedError."""

    run: Callable[[Submitted], Awaitable[Response]]
    needs_caller: bool


class Pages(Protocol):
    """The operator's paths."""

    def probe(self, path: str) -> Response | None: ...

    def open(self, path: str) -> Response | None: ...

    def action(self, method: str, path: str) -> Action | None: ...

    def guarded(self, path: str) -> tuple[Page, Callable[[Caller], bool]] | None: ...


class HttpFront:
    """Checks each HTTP request and hands it to a transport or to one of the operator's pages."""

    def __init__(
        self,
        front: Front,
        pages: Pages,
        settings: Settings,
        router: Router,
        cluster: Cluster,
        recorder: Recorder,
        budget: Budget,
        rates: RateLimiter,
    ) -> None:
        self._settings, config = settings, settings.config
        self._router = router
        self._recorder = recorder
        self._budget = budget
        self._front = front
        self._pages = pages
        self._guard = Guard(config)
        self._admission = Admission(config, rates, recorder.metrics)
        self._streamable = StreamableFront(front)
        self.sse = SseFront(front, settings, cluster, budget, self._admission.identify)
        self.exchanges = Exchanges(self._settings)
        self.closing = False
        """Whether each response should end its connection."""

    async def configure(self) -> None:
        """Make anew what is derived from the config in force."""
        config = self._settings.config
        self._guard = Guard(config)
        callers = await self._admission.configure(config, self.exchanges.open)
        self._router.notices.renew(callers)

    async def handle(self, request: BaseRequest) -> StreamResponse:
        headers, path = request.headers, request.raw_path
        cors = None
        try:
            found = None
            if path != "/mcp":
                path = request.rel_url.raw_path
                if (probe := self._pages.probe(path)) is not None:
                    return probe
                found = _ENDPOINT.fullmatch("/sse" if is_message(request) else path)
            host = headers.get("host", "")
            self._guard.check_host(host)
            if (origin := headers.get("origin")) is not None:
                cors = self._guard.check_origin(origin, host)
                if cors and request.method == "OPTIONS":
                    wanted = headers.get("access-control-request-headers", "")
                    return Response(status=204, headers=preflight(cors, wanted))
            if found is None and path != "/mcp":
                response = await self._page(request, path)
                response.headers.update(cors or {})
                return response
            admission = self._admission
            caller = admission.callers.recall(headers.get("authorization"))
            caller = caller or await admission.verify(request)
            endpoint = MERGED
            if found:
                caller = admission.within(found["profile"], caller)
                endpoint = self._endpoint(request, found, caller)
        except (DeniedError, McpError) as error:
            return self._refuse(error, cors)

        claim = self._budget.claim(caller.name)
        exchange = Exchange(request, caller, self.exchanges.events, claim)
        if cors:
            exchange.headers = cors
        if endpoint.profile:
            exchange.profile = endpoint.profile
        self.exchanges.open.add(exchange)
        try:
            sse = found is not None and found["way"] == "sse"
            status, body = await self._serve(exchange, endpoint, sse)
            # A client's answer has no reply, and leaves the budget before its call counts it.
            if body:
                await keep_in_step()
            return await exchange.respond(status, body, self.closing or status in (408, 413))
        finally:
            self.exchanges.open.remove(exchange)
            exchange.release()

    def _endpoint(self, request: BaseRequest, path: re.Match[str], caller: Caller) -> Endpoint:
        def resolved(name: str, status: int) -> str:
            if found := self._router.resolve(name, caller):
                return found
            message = caller.with_caveat(f"Unknown server: {errors.quoted(name)}")
            raise McpError(errors.INVALID_REQUEST, message, status=status)

        own, profile = path["own"], path["profile"]
        if own is not None:
            return Endpoint(resolved(unquote(own), 404))
        if "servers" not in request.query:
            return Endpoint(profile=profile) if profile else MERGED
        names = (
            name.strip() for each in request.query.getall("servers") for name in each.split(",")
        )
        return Endpoint(None, frozenset(resolved(name, 400) for name in names if name), profile)

    async def _serve(
        self, exchange: Exchange, endpoint: Endpoint, sse: bool
    ) -> tuple[int, bytes | None]:
        request, message, admission = exchange.request, None, self._admission
        try:
            if request.method != "POST":
                admission.spend(exchange, 1)
                await exchange.claim.wait_for_request(head_size(request))
                if sse and request.method == "GET":
                    return await self.sse.get(exchange, endpoint)
                return await self._streamable.other(exchange, endpoint)
            if sse and "sessionId" not in request.query:
                text = "This is the HTTP+SSE endpoint: open it with GET, or POST to /mcp"
                raise McpError(errors.INVALID_REQUEST, text, status=405)
            config = self._settings.config
            body = await read_body(request, config, exchange.claim)
            if len(body) > SMALL:
                message = await reading.read_in_steps(body, config.limits)
            else:
                message = reading.read(body, config.limits)
            if isinstance(message, list):
                admission.spend(exchange, len(message))
            elif (
                admission.rates.limited
                and message.method is not None
                and message.method not in _FREE
            ):
                admission.spend(exchange, 1)
            if sse:
                return await self.sse.post(exchange, message, body)
            await keep_in_step()
            return await self._streamable.post(exchange, endpoint, message)
        except (McpError, ConfigError) as problem:
            error = as_mcp_error(problem)
            asked = message if isinstance(message, Message) else None
            return error.status or 500, self._front.refusal(error, asked, exchange.caller)

    async def _page(self, request: BaseRequest, path: str) -> Response:
        if action := self._pages.action(request.method, path):
            caller = await self._admission.verify(request) if action.needs_caller else None
            body = await read_small_body(request, self._settings.config)
            query = request.rel_url.raw_query_string
            return await action.run(Submitted(caller, request.host, query, body))
        if request.method in ("GET", "HEAD"):
            described = self._admission.described_path(path)
            if described and _ENDPOINT.fullmatch(described):
                if metadata := self._admission.metadata(request, described):
                    return Response(body=orjson.dumps(metadata), content_type=JSON)
            elif guarded := self._pages.guarded(path):
                page, admits = guarded
                if not admits(await self._admission.verify(request)):
                    raise DeniedError(403, NEEDS_ADMIN)
                return page(request)
            elif (response := self._pages.open(path)) is not None:
                return response
        auth = self._settings.config.auth
        if path in _GUESSED_FOR_SIGN_IN and auth.enabled and auth.oauth is None:
            return Response(status=400, body=orjson.dumps(_NEEDS_A_KEY), content_type=JSON)
        raise McpError(errors.INVALID_REQUEST, "Not found. The MCP endpoint is /mcp", status=404)

    def _refuse(self, error: DeniedError | McpError, cors: dict[str, str] | None) -> Response:
        headers = dict(cors or {})
        if isinstance(error, DeniedError):
            headers.update(error.headers)
            self._recorder.deny(error.status)
            error = McpError(errors.INVALID_REQUEST, error.message, status=error.status)
        status = error.status or 400
        self._recorder.metrics.refusals[str(status),] += 1
        body = wire.failure(None, error)
        return Response(body=body, status=status, content_type=JSON, headers=headers)

    async def close(self) -> None:
        await self.exchanges.events.tasks.close()
        await self._admission.close()
