"""The adapter for stateless clients."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial

from cachetools import FIFOCache
from msgspec import Raw, Struct
from msgspec.structs import replace

from gateway.background import paced
from gateway.config.model import Limits
from gateway.config.settings import Settings
from gateway.downstream import reading
from gateway.downstream.adapters import request_state, stateless_tasks
from gateway.downstream.adapters.base import Adapter, Answer, check_questions, split_meta
from gateway.downstream.outlet import Outlet
from gateway.protocol import capabilities, errors, methods, revisions, tasks
from gateway.protocol.call import Call, InputRequired, Progress, Result, Retry
from gateway.protocol.capabilities import Capabilities
from gateway.protocol.encoding import headers, wire
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.errors import McpError
from gateway.routing.changes.listener import Listener
from gateway.routing.router import Router
from gateway.state.seal import Sealer
from gateway.telemetry.records.recorder import Recorder
from gateway.telemetry.trail import Trail

_ABOUT_THE_CLIENT = {revisions.VERSION, revisions.CLIENT_INFO, revisions.CLIENT_CAPABILITIES}
_MAX_USUAL = 512
_SIGNED = {revisions.SERVER_INFO: revisions.IDENTITY}
_SIGNED_RAW = Raw(wire.encode(_SIGNED))
_STATUS = {errors.METHOD_NOT_FOUND: 404, **dict.fromkeys(errors.STATELESS_CODES, 400)}
_TAKES_A_TASK = tasks.Wish()


def unsupported(version: str) -> McpError:
    data = {"supported": revisions.ALL, "requested": version[:100]}
    message = f"Unsupported protocol version {errors.quoted(version)}"
    if version in revisions.HANDSHAKE:
        message = f"Revision {version} begins with initialize, and has no version in _meta"
    return McpError(errors.UNSUPPORTED_VERSION, message, data, status=400)


def _lacks(key: str) -> McpError:
    message = f"The request's _meta needs {key}. A handshake client begins with initialize"
    return McpError(errors.INVALID_PARAMS, message, status=400)


def _check_headers(call: Call) -> None:
    sent = call.headers.get(headers.METHOD)
    if sent != call.method and (sent is None or sent.strip(" \t") != call.method):
        raise headers.mismatch("Mcp-Method", sent)
    field = methods.NAMED_BY.get(call.method)
    if field and (name := wire.text(call.params.get(field))) is not None:
        sent = call.headers.get(headers.NAME)
        if sent is None or headers.decode(sent) != name:
            raise headers.mismatch("Mcp-Name", sent)


def _read_filter(call: Call, limits: Limits) -> tuple[set[str], list[str]]:
    """The flags that a listen sets, and the URIs that it subscribes to."""
    wanted = wire.value(call.params.get("notifications"))
    uris = wanted.get("resourceSubscriptions") or [] if isinstance(wanted, dict) else None
    if not isinstance(uris, list) or not all(isinstance(uri, str) for uri in uris):
        raise errors.invalid_params(f"{call.method} needs a filter as its 'notifications'")
    reading.check_subscriptions(uris, limits)
    return {flag for flag, value in wanted.items() if value is True}, uris


class _Said(Struct, frozen=True):
    """What a request's `_meta` says."""

    capabilities: Capabilities
    client: str
    meta: Fields | None = None
    progress: Progress | None = None
    log_level: str | None = None


class StatelessAdapter(Adapter):
    """Checks each request's `_meta` and headers, seals questions' state, and serves listens."""

    def __init__(
        self, settings: Settings, router: Router, sealer: Sealer, recorder: Recorder
    ) -> None:
        super().__init__(settings, router, recorder)
        self._sealer = sealer
        self._usual: FIFOCache[bytes, _Said] = FIFOCache(_MAX_USUAL)
        self._listening: set[asyncio.Future[None]] = set()

    def answer(
        self, id: object, call: Call, outlet: Outlet, mirrored: bool = False
    ) -> Awaitable[Answer]:
        """With `mirrored`, the request's headers must repeat parts of its body, as over HTTP."""
        trail = Trail()
        work = self._serve(id, call, outlet, mirrored, trail)
        return self._answer(id, call, revisions.STATELESS, trail, work)

    def _in_era(self, call: Call, error: McpError) -> McpError:
        if error.code in errors.FOR_STATELESS:
            return error.recoded(errors.FOR_STATELESS[error.code])
        if error.status is None and error.code in _STATUS:
            error.status = _STATUS[error.code]
        return error

    def _read(self, call: Call, mirrored: bool, trail: Trail) -> Call:
        """The call as the router takes it."""
        params = call.params.copy()
        raw = params.pop("_meta", wire.NULL)
        # A client says the same of itself in each request, unless it adds a token or a trace.
        said = self._usual.get(bytes(raw))
        if said is None or (mirrored and call.headers.get(headers.VERSION) != revisions.STATELESS):
            said = self._read_meta(call, raw, mirrored)
        trail.client = said.client
        if call.method in methods.ABOUT_A_TASK:
            stateless_tasks.check(call.method, said.capabilities)
        if mirrored:
            _check_headers(call)
        if self._recorder.tracer:
            self._recorder.trace(call, said.meta, trail)
        retry = None
        if "inputResponses" in params or "requestState" in params:
            responses = params.pop("inputResponses", wire.NULL)
            retry = self._read_retry(call, responses, params.pop("requestState", wire.NULL))
        return replace(
            call,
            params=params,
            mirrored=mirrored,
            capabilities=said.capabilities,
            span=trail.span,
            meta=said.meta,
            progress=said.progress,
            log_level=said.log_level,
            retry=retry,
            task=_TAKES_A_TASK if said.capabilities.tasks and call.method == methods.CALL else None,
        )

    def _read_meta(self, call: Call, raw: Raw, mirrored: bool) -> _Said:
        meta = wire.fields(raw) or {}
        named = wire.text(meta.get(revisions.VERSION))
        if named is None:
            raise _lacks(revisions.VERSION)
        if mirrored and (sent := call.headers.get(headers.VERSION)) != named:
            raise headers.mismatch("MCP-Protocol-Version", sent)
        if named != revisions.STATELESS:
            raise unsupported(named)
        declared = capabilities.read(bytes(meta.get(revisions.CLIENT_CAPABILITIES, wire.NULL)))
        if declared is None:
            raise _lacks(revisions.CLIENT_CAPABILITIES)
        level = wire.text(meta.get(revisions.LOG_LEVEL))
        if revisions.LOG_LEVEL in meta and level not in revisions.LOG_LEVELS:
            raise errors.invalid_params(f"The log level must be one of {revisions.LOG_LEVELS}")
        client = reading.client_name(meta.get(revisions.CLIENT_INFO))
        said = _Said(declared, client, *split_meta(meta), level)
        if len(raw) <= capabilities.MAX_BYTES and meta.keys() <= _ABOUT_THE_CLIENT:
            self._usual[bytes(raw)] = said
        return said

    def _read_retry(self, call: Call, responses: Raw, state: Raw) -> Retry | None:
        if call.method not in methods.USES and call.method != methods.UPDATE_TASK:
            return None
        found = None
        if responses != wire.NULL:
            found = wire.fields(responses)
            if found is None or any(memoryview(each)[0] != ord("{") for each in found.values()):
                raise errors.invalid_params("The inputResponses must be an object of results")
        if state != wire.NULL:
            return request_state.restore(self._sealer, call, state, found)
        return None if found is None else Retry(found)

    async def _serve(
        self, id: object, call: Call, outlet: Outlet, mirrored: bool, trail: Trail
    ) -> Result:
        call = self._read(call, mirrored, trail)
        method = call.method
        if method == methods.LISTEN:
            return await self._listen(id, call, outlet)
        reply = await self._router.handle(call, trail)
        if isinstance(reply, InputRequired):
            result = self._ask(call, reply)
        else:
            result = stateless_tasks.shown(reply) if method == methods.GET_TASK else reply
            result.setdefault("resultType", "complete")
        if method == methods.DISCOVER:
            result.update(supportedVersions=revisions.ALL, ttlMs=0, cacheScope="private")
        meta = result.get("_meta")
        result["_meta"] = {**meta, **_SIGNED} if meta else _SIGNED_RAW
        return result

    def _ask(self, call: Call, asked: InputRequired) -> Result:
        config = self._settings.config
        try:
            rounds = check_questions(config, call, asked)
            state = request_state.seal(self._sealer, call, asked, rounds, config.timeouts.question)
        except Exception:
            if asked.abandon:
                asked.abandon()
            raise
        result = {**asked.extra, "resultType": "input_required", "requestState": state}
        if asked.requests:
            result["inputRequests"] = capabilities.input_requests(asked.requests)
        return result

    async def _listen(self, id: object, call: Call, outlet: Outlet) -> Result:
        wanted, uris = _read_filter(call, self._settings.config.limits)
        task_ids = stateless_tasks.wanted_ids(call, self._settings.config.limits.subscriptions)
        router, tag = self._router, {revisions.SUBSCRIPTION_ID: id}
        early: list[tuple[str, Fields]] = []

        def send(method: str, params: Fields) -> None:
            meta = wire.fields(params.get("_meta")) or {}
            outlet.notify(method, {**params, "_meta": {**meta, **tag}})

        kinds = await self._announced_kinds(call, wanted)
        # Nothing may come before the acknowledgement.
        notices = frozenset(kind.notice for kind in kinds)
        listener = Listener(call, lambda *notice: early.append(notice), notices, outlet)
        ended = asyncio.get_running_loop().create_future()
        outlet.hold()
        self._listening.add(ended)
        watching = stateless_tasks.watch(router, listener, task_ids)
        try:
            router.notices.add(listener)
            if kinds:
                await router.notices.attend(listener)
            await paced(partial(self._subscribe, listener), dict.fromkeys(uris))
            agreed: Fields = {kind.filter: True for kind in kinds}
            if listener.watches:
                agreed["resourceSubscriptions"] = [uri for uri in uris if uri in listener.watches]
            if watching:
                agreed["taskIds"] = list(watching)
            send(methods.ACKNOWLEDGED, {"notifications": agreed})
            listener.send = send
            for notice in early:
                send(*notice)
            await ended
        finally:
            self._listening.discard(ended)
            router.forget(listener)
            for watch in watching.values():
                watch.cancel()
        return {"resultType": "complete", "_meta": {**tag, **_SIGNED}}

    async def _announced_kinds(self, call: Call, wanted: set[str]) -> list[methods.Kind]:
        """The wanted kinds whose changes the endpoint announces. The merged one announces all."""
        kinds = [kind for kind in methods.KINDS if kind.filter in wanted]
        if call.endpoint.own is None:
            return kinds
        offer = await self._router.handle(call.derive(methods.DISCOVER, {}), Trail())
        assert not isinstance(offer, InputRequired)
        declared = offer["capabilities"]
        return [kind for kind in kinds if "listChanged" in declared.get(kind.capability, ())]

    async def _subscribe(self, listener: Listener, uri: str) -> None:
        """The acknowledgement leaves out what is refused."""
        with suppress(McpError):
            await self._router.subscriptions.add(listener, uri)

    def end_streams(self) -> None:
        for ended in self._listening:
            if not ended.done():
                ended.set_result(None)
