"""The adapter for stateless upstreams. The core speaks their form, so it adds little."""

import asyncio
from collections.abc import Callable, Container
from contextlib import suppress
from decimal import Decimal
from functools import partial

from msgspec import Raw
from msgspec.structs import replace

from gateway import clock
from gateway.background import BackgroundTasks, within
from gateway.protocol import capabilities, errors, methods, revisions, tasks
from gateway.protocol.call import Call, InputRequired, Reply, Result, Retry
from gateway.protocol.capabilities import Offer
from gateway.protocol.encoding import headers, wire
from gateway.protocol.encoding.wire import Fields, Message
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault, UndeclaredError
from gateway.upstream.adapters import fixed_roots
from gateway.upstream.adapters.connection import Connection
from gateway.upstream.adapters.uri_groups import UriGroup, UriGroups
from gateway.upstream.limiter import Flight
from gateway.upstream.roots import NO_ROOTS
from gateway.upstream.transports.base import Sink, Transport, discard, next_id

_IDENTITY = Raw(wire.encode(revisions.IDENTITY))
_VERSION = Raw(wire.encode(revisions.STATELESS))
_COMPLETE = Raw(b'"complete"')
_OFFER_LASTS = 30
_LONGEST_TTL = 2**53 - 1
_ANSWERS = (
    *(errors.METHOD_NOT_FOUND, errors.INVALID_PARAMS),
    *(errors.HEADER_MISMATCH, errors.MISSING_CAPABILITY),
)
"""Errors that come with a 4xx status and are a stateless server's answer all the same."""
_OTHER_ERA = (errors.INVALID_REQUEST, -32000, -32001, errors.UNSUPPORTED_VERSION)
_WITH_TASKS = frozenset({methods.TOOLS.list_method, *methods.ABOUT_A_TASK})


def _meta(declared: Raw) -> Fields:
    return {
        revisions.VERSION: _VERSION,
        revisions.CLIENT_INFO: _IDENTITY,
        revisions.CLIENT_CAPABILITIES: declared,
    }


def _headers(call: Call) -> dict[str, str]:
    sent = {headers.VERSION: revisions.STATELESS, headers.METHOD: call.method}
    if field := methods.NAMED_BY.get(call.method):
        sent[headers.NAME] = headers.encode(call.params[field])
    if call.param_headers:
        sent.update(call.param_headers)
    if call.trace:
        sent.update(call.trace)
    return sent


async def own_request(
    transport: Transport, id: int, method: str, params: Fields, sink: Sink = discard
) -> Message:
    """A request that the gateway makes for itself."""
    body = wire.request(id, method, {"_meta": _meta(capabilities.NONE.raw), **params})
    sent = {headers.VERSION: revisions.STATELESS, headers.METHOD: method}
    try:
        return await transport.request(id, body, sent, sink)
    except Fault as fault:
        return _answer_in(fault, id)


def _answer_in(fault: Fault, id: int) -> Message:
    reply = fault.reply
    if fault.cause is Cause.REFUSED and reply and reply.error:
        code = wire.error_of(reply.error).code
        if code in _ANSWERS or (reply.id == id and code not in _OTHER_ERA):
            return reply
    raise fault


class Stateless(Connection):
    """The one connection that all clients with equal forwarded headers share."""

    stateless = True
    for_all = True

    def __init__(
        self, chores: BackgroundTasks, transport: Transport, discovered: Fields | None
    ) -> None:
        super().__init__(chores, transport)
        transport.stateless = True
        self._learn(discovered)
        self._groups = UriGroups()

    def _learn(self, discovered: Fields | None) -> None:
        """A server that does not tell its capabilities is sent everything."""
        self.offer = Offer.read(
            revisions.STATELESS, discovered or {"capabilities": capabilities.ROUTED}
        )
        self._offered_at = clock.now()

    async def start(self) -> None:
        # While the era was open, a handshake may have been tried on the same transport.
        self._attach()
        wanted = {k.filter: True for k in methods.KINDS if k.capability in self._announced()}
        if wanted:
            await self._open_channel(partial(self._listen, wanted))

    async def check(self) -> None:
        message = await own_request(self.transport, next_id(), methods.DISCOVER, {})
        if message.result is not None:
            before = self.offer.capabilities
            self._learn(message.result)
            if self.offer.capabilities != before:
                raise self.settings.fault(Cause.REFUSED, "has other capabilities than before")

    async def call(self, flight: Flight) -> Reply:
        call = flight.call
        if not self.offer.serves(call.method):
            # Nothing tells a client that a stateless server was upgraded.
            if clock.now() - self._offered_at > _OFFER_LASTS:
                self._offered_at = clock.now()
                await self.check()
            raise UndeclaredError(call.method, not self.settings.server.forward_headers)
        id = next_id()
        body = wire.request(id, call.method, self._params(id, call))
        self.waiting[id] = flight
        try:
            message = await self.transport.request(
                id, body, _headers(call), partial(self._related, id), call.claim
            )
        except Fault as fault:
            message = await self._answer_unless_replaced(fault, id)
        except asyncio.CancelledError:
            if self.transport.multiplexed:
                self._cancel(id)
            else:
                self.cancelled.may_run_on(flight)
            raise
        finally:
            self.forget(id)
        result = self._result(message)
        if call.method in methods.ABOUT_A_TASK:
            return await self._about_task(flight, result)
        return self._reply(call, result)

    async def _about_task(self, flight: Flight, result: Result) -> Result:
        roots, call = self.settings.fixed_roots, flight.call
        if call.method != methods.GET_TASK:
            return result
        self.held.note(call.params["taskId"], result, call if self.holds_tasks else None)
        if roots is not None and (answers := fixed_roots.withhold_from_task(result, roots)):
            update = replace(call, method=methods.UPDATE_TASK, retry=Retry(answers))
            await self.call(Flight(update, None, 0))
        return result

    async def hear_task(self, call: Call, wake: Callable[[], None]) -> None:
        if self.offer.serves(call.method):
            wanted = {"taskIds": [call.params["taskId"]]}
            await self._listen(wanted, wake, more={"_meta": _meta(self._declared(call))})

    def _declared(self, call: Call) -> Raw:
        """Without the extension, a list might leave out tools that the gateway can wait for."""
        declared, method = self.settings.declared(call.capabilities), call.method
        concerned = call.task or method in _WITH_TASKS
        return (
            capabilities.with_tasks(declared.key)
            if concerned and self.offer.serves(methods.GET_TASK)
            else declared.raw
        )

    def _params(self, id: int, call: Call) -> Fields:
        meta = self._request_meta(id, call, _meta(self._declared(call)))
        if call.log_level:
            meta[revisions.LOG_LEVEL] = call.log_level
        params = {"_meta": meta, **call.params}
        if retry := call.retry:
            if retry.refusals:
                raise next(iter(retry.refusals.values()))
            responses, state = fixed_roots.answered(retry, self.settings.fixed_roots or NO_ROOTS)
            if responses is not None:
                params["inputResponses"] = responses
            if state is not None:
                params["requestState"] = state
        return params

    def _reply(self, call: Call, result: Result) -> Reply:
        result_type = result.pop("resultType", _COMPLETE)
        if result_type != _COMPLETE and wire.text(result_type) != "complete":
            if call.task and wire.text(result_type) == "task":
                result.pop(tasks.TICKET, None)
                if self.holds_tasks:
                    self.held.note(wire.text(result.get("taskId")) or "", result, call)
                return result | {"resultType": tasks.CREATED}
            return self._questions(call, wire.text(result_type), result)
        if "ttlMs" in result:
            ttl = wire.value(result["ttlMs"])
            number = type(ttl) in (int, Decimal)
            result["ttlMs"] = int(min(max(ttl, 0), _LONGEST_TTL)) if number else 0
        if "cacheScope" in result:
            public = wire.text(result["cacheScope"]) == "public"
            result["cacheScope"] = "public" if public else "private"
        return result

    async def _answer_unless_replaced(self, fault: Fault, id: int) -> Message:
        """A 4xx may refuse the era or only this request, which may have run. Discovery tells."""
        with suppress(Fault):
            return _answer_in(fault, id)
        if fault.cause is not Cause.REFUSED or not fault.http_status:
            raise fault
        told = (await own_request(self.transport, next_id(), methods.DISCOVER, {})).result or {}
        if revisions.STATELESS not in map(
            wire.text, wire.items(told.get("supportedVersions")) or ()
        ):
            raise fault
        if fault.reply is None:
            raise self.settings.fault(Cause.FAILED, fault.what)
        return fault.reply

    def _questions(self, call: Call, result_type: str | None, result: Result) -> InputRequired:
        if result_type != "input_required" or call.method not in methods.USES:
            raise self.settings.fault(
                Cause.UNUSABLE, "sent a resultType that this method cannot have"
            )
        state, requests = wire.text(result.pop("requestState", None)), {}
        for key, raw in (wire.fields(result.pop("inputRequests", None)) or {}).items():
            request = wire.fields(raw) or {}
            method = wire.text(request.get("method")) or ""
            if not capabilities.is_question(method):
                raise self.settings.fault(
                    Cause.UNUSABLE, "asked something that is no known question"
                )
            requests[key] = method, wire.without_nulls(wire.fields(request.get("params")) or {})
        if state is None and not requests:
            raise self.settings.fault(Cause.UNUSABLE, "requires input, but asked nothing")
        result.pop("ttlMs", None)
        result.pop("cacheScope", None)
        asked = InputRequired(requests, state, extra=result)
        return asked if self.settings.fixed_roots is None else fixed_roots.withheld(asked)

    async def _listen(
        self,
        wanted: Fields,
        opened: Callable[[], None],
        group: UriGroup | None = None,
        more: Fields | None = None,
    ) -> None:
        """`opened` also hears of each change to a task."""
        id, transport = next_id(), self.transport

        def sink(message: Message) -> None:
            if message.method == methods.ACKNOWLEDGED:
                if group:
                    agreed = wire.fields((message.params or {}).get("notifications")) or {}
                    uris = wire.items(agreed.get("resourceSubscriptions")) or ()
                    group.agreed = set(map(wire.text, uris))
                opened()
            elif message.method == methods.TASK_CHANGED and "taskIds" in wanted:
                opened()
            elif message.method == methods.CANCELLED:
                request.cancel()
            elif message.method == methods.UPDATED and group:
                # The server tells each stream that an update concerns.
                self._updated(wire.without_nulls(message.params or {}), group.members)
            elif message.method != methods.LOG:
                self._unrelated(message)

        params = {"notifications": wanted, **(more or {})}
        request = self._tasks.spawn(own_request(transport, id, methods.LISTEN, params, sink))
        try:
            await asyncio.wait([request])
        finally:
            if request.cancel() and transport.multiplexed and self.keeper:
                self.send_soon(wire.notification(methods.CANCELLED, {"requestId": id}))
        if not request.cancelled():
            self._result(request.result())

    async def subscribe(self, uri: str) -> None:
        await self._refollow(group := self._groups.join(uri))
        if uri in self.watches and uri not in group.agreed:
            raise McpError(errors.INVALID_PARAMS, "No such resource", source="upstream")

    async def unsubscribe(self, uri: str) -> None:
        if uri not in self.watches and (group := self._groups.leave(uri)):
            await self._refollow(group)

    async def _refollow(self, group: UriGroup) -> None:
        """A stream's successor is open before it closes."""
        async with group.changing:
            wanted = frozenset(uri for uri in group.members if uri in self.watches)
            if wanted == group.followed:
                return
            successor = await self._follow(group, wanted) if wanted else None
            if group.stream:
                group.stream.cancel()
            group.stream, group.followed = successor, wanted

    async def _follow(self, group: UriGroup, uris: frozenset[str]) -> asyncio.Task[None]:
        first: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

        def switched(is_open: bool) -> None:
            if first.done():
                if self.keeper:
                    self.keeper.updated()
                for watch in [w for uri in uris if is_open for w in self.watches.get(uri, ())]:
                    watch.may_have_missed()
            else:
                first.set_result(is_open)

        listen = partial(self._listen, {"resourceSubscriptions": sorted(uris)}, group=group)
        task = self._keep_open(listen, switched)
        # The connection may close, and cancel the task, before the stream has been tried.
        task.add_done_callback(lambda _: None if first.done() else first.set_result(False))
        try:
            if await within(first, self._patience):
                return task
            if task.cancelled() or not task.done():
                raise self.settings.fault(Cause.BROKEN, "broke the connection for a subscription")
            raise McpError(
                errors.INTERNAL_ERROR,
                f"Upstream {self.settings.name!r} did not accept the subscription",
                source="upstream",
            )
        except BaseException as error:
            task.cancel()
            if isinstance(error, TimeoutError):
                raise self.settings.fault(Cause.TIMEOUT, "did not answer a subscription") from None
            raise

    def _updated(self, params: Fields, among: Container[str] | None = None) -> None:
        meta = wire.fields(params.pop("_meta", None)) or {}
        meta.pop(revisions.SUBSCRIPTION_ID, None)
        super()._updated({**params, "_meta": meta} if meta else params, among)
