"""The adapter for stateless clients."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress

from msgspec import Raw

from gateway.config.model import Config
from gateway.downstream.adapters import request_state
from gateway.downstream.adapters.base import Adapter, Answer, check_questions, take_meta
from gateway.downstream.outlet import Outlet
from gateway.protocol import capabilities, errors, headers, methods, revisions, wire
from gateway.protocol.call import Call, InputRequired, Result
from gateway.protocol.capabilities import Capabilities
from gateway.protocol.errors import McpError
from gateway.protocol.wire import Fields
from gateway.routing.changes.listener import Listener
from gateway.routing.router import Router
from gateway.state.seal import Sealer
from gateway.telemetry.recorder import Recorder

_ABOUT_THE_CLIENT = {revisions.VERSION, revisions.CLIENT_INFO, revisions.CLIENT_CAPABILITIES}
_MAX_USUAL = 512
_SIGNED = {revisions.SERVER_INFO: revisions.IDENTITY}
_SIGNED_RAW = Raw(wire.encode(_SIGNED))
_STATUS = {errors.METHOD_NOT_FOUND: 404, **dict.fromkeys(errors.STATELESS_CODES, 400)}
_RECODED = {
    errors.RESOURCE_NOT_FOUND: errors.INVALID_PARAMS,
    errors.URL_REQUIRED: errors.INTERNAL_ERROR,
}


def unsupported(version: str) -> McpError:
    data = {"supported": revisions.ALL, "requested": version[:100]}
    message = f"Unsupported protocol version {errors.quoted(version)}"
    if version in revisions.HANDSHAKE:
        message = f"Revision {version} begins with initialize, and has no version in _meta"
    return McpError(errors.UNSUPPORTED_VERSION, message, data, status=400)


def _lacks(key: str) -> McpError:
    message = f"The request's _meta needs {key}. A handshake client begins with initialize"
    return McpError(errors.INVALID_PARAMS, message, status=400)


class StatelessAdapter(Adapter):
    def __init__(self, config: Config, router: Router, sealer: Sealer, recorder: Recorder) -> None:
        super().__init__(recorder)
        self.config = config
        self._router = router
        self._sealer = sealer
        self._usual: dict[bytes, Capabilities] = {}
        self._listening: set[asyncio.Future[None]] = set()

    def answer(self, id: object, call: Call, outlet: Outlet) -> Awaitable[Answer]:
        return self._answer(id, call, outlet, revisions.STATELESS)

    def _in_era(self, call: Call, error: McpError) -> McpError:
        if error.code in _RECODED:
            return error.recoded(_RECODED[error.code])
        if error.status is None and error.code in _STATUS:
            error.status = _STATUS[error.code]
        return error

    def _read(self, call: Call) -> None:
        raw = call.params.pop("_meta", wire.NULL)
        data = bytes(raw)
        # A client says the same of itself in each request, unless it adds a token or a trace.
        declared = self._usual.get(data)
        meta = {} if declared else wire.fields(raw) or {}
        named = revisions.STATELESS if declared else wire.text(meta.get(revisions.VERSION))
        if named is None:
            raise _lacks(revisions.VERSION)
        if call.mirrored and (sent := call.headers.get(headers.VERSION)) != named:
            raise headers.mismatch("MCP-Protocol-Version", sent)
        if named != revisions.STATELESS:
            raise unsupported(named)
        call.capabilities = declared or self._read_meta(call, meta, data)
        if call.mirrored:
            self._check_headers(call)

    def _read_meta(self, call: Call, meta: Fields, data: bytes) -> Capabilities:
        declared = capabilities.read(bytes(meta.get(revisions.CLIENT_CAPABILITIES, wire.NULL)))
        if declared is None:
            raise _lacks(revisions.CLIENT_CAPABILITIES)
        if len(data) <= capabilities.MAX_BYTES and meta.keys() <= _ABOUT_THE_CLIENT:
            if len(self._usual) >= _MAX_USUAL:
                self._usual.clear()
            self._usual[data] = declared
        if revisions.LOG_LEVEL in meta:
            call.log_level = wire.text(meta[revisions.LOG_LEVEL])
            if call.log_level not in revisions.LOG_LEVELS:
                raise errors.invalid_params(f"The log level must be one of {revisions.LOG_LEVELS}")
        take_meta(call, meta)
        return declared

    def _check_headers(self, call: Call) -> None:
        sent = call.headers.get(headers.METHOD)
        if sent != call.method and (sent is None or sent.strip(" \t") != call.method):
            raise headers.mismatch("Mcp-Method", sent)
        kind = methods.USES.get(call.method)
        if kind and (name := wire.text(call.params.get(kind.name_field))) is not None:
            call.params[kind.name_field] = name
            sent = call.headers.get(headers.NAME)
            if sent is None or headers.decode(sent) != name:
                raise headers.mismatch("Mcp-Name", sent)

    async def _serve(self, id: object, call: Call, outlet: Outlet) -> Result:
        self._read(call)
        if self._recorder.tracer:
            self._recorder.trace(call)
        method, params = call.method, call.params
        if method == methods.LISTEN:
            return await self._listen(id, call, outlet)
        if method == methods.INITIALIZE:
            raise errors.method_not_found(method)
        rounds = 0
        if "inputResponses" in params or "requestState" in params:
            rounds = self._read_retry(call)
        sent = params.copy()
        reply = await self._router.handle(call)
        if isinstance(reply, InputRequired):
            result = self._ask(call, sent, reply, rounds + 1)
        else:
            result = reply
            result["resultType"] = "complete"
        if method == methods.DISCOVER:
            result.update(supportedVersions=revisions.ALL, ttlMs=0, cacheScope="private")
        meta = result.get("_meta")
        result["_meta"] = {**meta, **_SIGNED} if meta else _SIGNED_RAW
        return result

    def _read_retry(self, call: Call) -> int:
        responses = call.params.pop("inputResponses", wire.NULL)
        state = call.params.pop("requestState", wire.NULL)
        if call.method not in methods.USES:
            return 0
        if responses != wire.NULL:
            call.responses = found = wire.fields(responses)
            if found is None or any(wire.fields(answer) is None for answer in found.values()):
                raise errors.invalid_params("The inputResponses must be an object of results")
        return 0 if state == wire.NULL else request_state.restore(self._sealer, call, state)

    def _ask(self, call: Call, sent: Fields, asked: InputRequired, rounds: int) -> Result:
        try:
            check_questions(self.config, call, asked, rounds)
            lasts = self.config.timeouts.question
            state = request_state.seal(self._sealer, call, sent, asked, rounds, lasts)
        except Exception:
            if asked.abandon:
                asked.abandon()
            raise
        result = {**asked.extra, "resultType": "input_required", "requestState": state}
        if asked.requests:
            result["inputRequests"] = {
                key: {
                    "method": method,
                    "params": {k: v for k, v in params.items() if k != "elicitationId"},
                }
                for key, (method, params) in asked.requests.items()
            }
        return result

    async def _listen(self, id: object, call: Call, outlet: Outlet) -> Result:
        wanted = wire.value(call.params.pop("notifications", None))
        uris = wanted.get("resourceSubscriptions") or [] if isinstance(wanted, dict) else None
        if not isinstance(uris, list) or not all(isinstance(uri, str) for uri in uris):
            raise errors.invalid_params(f"{call.method} needs a filter as its 'notifications'")
        limit = self.config.limits.subscriptions
        if len(uris) > limit:
            raise errors.too_many_subscriptions(limit)
        router, tag = self._router, {revisions.SUBSCRIPTION_ID: id}
        early: list[tuple[str, Fields]] = []

        def send(method: str, params: Fields) -> None:
            meta = wire.fields(params.get("_meta")) or {}
            outlet.notify(method, {**params, "_meta": {**meta, **tag}})

        kinds = [kind for kind in methods.KINDS if wanted.get(kind.filter) is True]
        if call.endpoint.own is not None:
            offer = await router.handle(call.derive(methods.DISCOVER, {}))
            assert not isinstance(offer, InputRequired)
            kinds = [
                k for k in kinds if "listChanged" in offer["capabilities"].get(k.capability, ())
            ]
        # Nothing may come before the acknowledgement.
        listener = Listener(call, lambda *notice: early.append(notice))
        listener.notices = frozenset(kind.notice for kind in kinds)
        ended = asyncio.get_running_loop().create_future()
        outlet.hold(call)
        self._listening.add(ended)
        try:
            router.notices.add(listener)
            if kinds:
                await router.notices.attend(listener)
            await asyncio.gather(*(self._subscribe(listener, uri) for uri in dict.fromkeys(uris)))
            agreed: Fields = {kind.filter: True for kind in kinds}
            if listener.watches:
                agreed["resourceSubscriptions"] = [uri for uri in uris if uri in listener.watches]
            send(methods.ACKNOWLEDGED, {"notifications": agreed})
            listener.send = send
            for notice in early:
                send(*notice)
            await ended
        finally:
            self._listening.discard(ended)
            router.forget(listener)
        return {"resultType": "complete", "_meta": {**tag, **_SIGNED}}

    async def _subscribe(self, listener: Listener, uri: str) -> None:
        """The acknowledgement leaves out what is refused."""
        with suppress(McpError):
            await self._router.subscriptions.add(listener, uri)

    def end_streams(self) -> None:
        for ended in self._listening:
            if not ended.done():
                ended.set_result(None)
