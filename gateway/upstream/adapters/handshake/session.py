"""The adapter for handshake upstreams: one session, made to look stateless."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec import UNSET

from gateway.background import BackgroundTasks
from gateway.protocol import errors, methods, revisions, tasks
from gateway.protocol.call import UNASKED, Call, Reply, Result
from gateway.protocol.capabilities import Capabilities, Offer
from gateway.protocol.claim import UNCOUNTED, Claim
from gateway.protocol.encoding import headers, wire
from gateway.protocol.encoding.wire import Fields, Message
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault, UndeclaredError
from gateway.protocol.methods import Kind
from gateway.routing.backend import ANNOUNCED
from gateway.upstream.adapters.connection import Connection
from gateway.upstream.adapters.handshake.conversation import Conversation
from gateway.upstream.adapters.handshake.live_call import Question
from gateway.upstream.adapters.handshake.owner import ClientStreams, Owner
from gateway.upstream.adapters.handshake.parking import Parking
from gateway.upstream.adapters.handshake.roots import SessionRoots
from gateway.upstream.adapters.handshake.tasks import SessionTasks
from gateway.upstream.adapters.handshake.url_flow import url_questions
from gateway.upstream.habits import Habits
from gateway.upstream.limiter import Flight
from gateway.upstream.roots import Roots
from gateway.upstream.transports.base import Sink, Transport, next_id
from gateway.upstream.transports.streamable import Streamable

_NOT_THIS_ERA = (errors.HEADER_MISMATCH, errors.UNSUPPORTED_VERSION)
_FOR_UNKNOWN_METHODS = (200, 202, 204, 400, 403, 404, 405, 500, 501)
"""Statuses that servers and firewalls give in place of an answer to a method that they lack."""
_TURN_POLL = 0.01


class Session(Connection):
    """One session with a handshake server. For a program, that is one process."""

    stateless = False
    has_state = True

    def __init__(
        self,
        chores: BackgroundTasks,
        streams: ClientStreams,
        parking: Parking,
        habits: Habits,
        transport: Transport,
        declared: Capabilities,
    ) -> None:
        super().__init__(chores, transport)
        self._loop = asyncio.get_running_loop()
        self.capabilities = declared
        self._owner = Owner(streams)
        fixed = self.settings.fixed_roots
        self._roots = SessionRoots(habits, declared.roots, fixed, self.send_soon, self._ping)
        self._conversation = Conversation(self, habits, self._roots, self._owner, parking)
        self._tool_tasks = SessionTasks(self, self._about_task, self._conversation, self._owner)
        self._level: str | None = None
        self._subscriptions: dict[str, asyncio.Task[None]] = {}
        self._leaving: dict[str, asyncio.Task[None]] = {}

    async def initialize(self, revision: str) -> None:
        params = {
            "protocolVersion": revision,
            "capabilities": self.capabilities.for_handshake(),
            "clientInfo": revisions.IDENTITY,
        }
        result = await self._own(methods.INITIALIZE, params)
        agreed = wire.text(result.get("protocolVersion")) or ""
        agreed = revisions.SERVED_AS.get(agreed, agreed)
        if agreed not in revisions.HANDSHAKE:
            what = f"answered initialize with the unknown revision {errors.quoted(agreed)}"
            raise self.settings.fault(Cause.UNUSABLE, what)
        self.offer = Offer.read(agreed, result)

    async def start(self) -> None:
        transport = self.transport
        if isinstance(transport, Streamable):
            transport.opening = False
            transport.headers[headers.VERSION] = self.offer.revision
            self.has_state = headers.SESSION in transport.headers
        if not self.has_state:
            self._roots.cannot_be_kept()
        self.for_all = not self.has_state or self.settings.server.isolation == "shared"
        self._roots.opened()
        try:
            await transport.send(wire.notification(methods.INITIALIZED))
        except Fault as fault:
            if fault.http_status not in _FOR_UNKNOWN_METHODS:
                raise
            await self.check()
        if not isinstance(transport, Streamable):
            self._heard = self._announced()
        elif self.has_state or self._announced() or self.offer.has("resources", "subscribe"):
            await self._open_channel(partial(transport.listen, transport.events()))

    # What the pool asks before it gives the session to a call.

    @property
    def has_roots(self) -> bool:
        return self._roots.known

    @property
    def binding(self) -> bool:
        return self._conversation.binding

    def suits(self, roots: Roots | None) -> bool:
        return self._roots.suits(roots)

    def adopt(self, call: Call | None, roots: Roots | None) -> None:
        if call is None:
            self._roots.has_no_owner()
        else:
            self._owner.changed(call)
            self._roots.owner_came(brings_roots=roots is not None)

    def takes(self, call: Call, roots: Roots | None) -> bool:
        if call.method not in methods.USES:
            return True
        return self._roots.ready_for(roots) and not self._conversation.must_wait(call)

    async def prepare(self, call: Call, roots: Roots | None) -> bool:
        if not self._roots.ready_for(roots):
            return await self._roots.settle(roots)
        await asyncio.sleep(_TURN_POLL)
        return True

    def roots_changed(self) -> None:
        self._roots.owner_changed()

    # Requests.

    async def _own(self, method: str, params: Fields) -> Result:
        id = next_id()
        body = wire.request(id, method, params)
        return self._result(await self.transport.request(id, body, {}, self._unrelated))

    async def _acknowledged(self, method: str, params: Fields) -> None:
        """A request whose result says nothing, and so may have any form. PHP writes `[]`."""
        try:
            await self._own(method, params)
        except Fault as fault:
            if fault.cause is not Cause.UNUSABLE or fault.http_status:
                raise

    async def _answers(self, method: str) -> None:
        """Raise a Fault unless the server answers. Its own error is an answer too."""
        try:
            await self._acknowledged(method, {})
        except McpError as error:
            if isinstance(error, Fault):
                raise

    async def _about_task(
        self, method: str, task: str, sink: Sink | None = None, claim: Claim = UNCOUNTED
    ) -> Result:
        """It is never cancelled: the Python SDK 1.x exits if a cancellation crosses its answer."""
        id = next_id()
        body = wire.request(id, method, {"taskId": task})
        return self._result(await self._request(id, body, {}, sink or self._unrelated, claim))

    async def check(self) -> None:
        try:
            await self._answers(methods.PING)
        except Fault as fault:
            listed = next(filter(self.offer.serves, methods.LISTS), None)
            if listed is None or fault.http_status not in _FOR_UNKNOWN_METHODS:
                raise
            await self._answers(listed)

    async def _ping(self) -> None:
        """Only shows that the server has read what was sent before."""
        with suppress(Fault):
            await self.check()

    async def call(self, flight: Flight) -> Reply:
        call = flight.call
        if call.method in methods.ABOUT_A_TASK:
            return await self._tool_tasks.call(call)
        if not self.offer.serves(call.method):
            raise UndeclaredError(call.method)
        id = next_id()
        self.waiting[id] = flight
        kind = methods.LISTS.get(call.method)
        if not (kind or self.for_all):
            self._owner.called(call)
        if call.method in methods.USES:
            request = self._loop.create_task(self._exchange(id, call))
            return await self._conversation.follow(id, flight, request)
        try:
            return await (self._list(id, call, kind) if kind else self._exchange(id, call))
        finally:
            self.forget(id)

    async def hear_task(self, call: Call, wake: Callable[[], None]) -> None:
        await self._tool_tasks.hear(call.params["taskId"], wake)

    async def _list(self, id: int, call: Call, kind: Kind) -> Result:
        announced = {ANNOUNCED: self.hears(kind)}
        try:
            return await self._exchange(id, call) | announced
        except McpError as error:
            if error.code != errors.METHOD_NOT_FOUND or call.params:
                raise
            return announced

    async def _exchange(self, id: int, call: Call) -> Result:
        # A client that set no level gets a server's usual one, whatever another client has set.
        level = "info" if call.log_level == UNASKED and self._level else call.log_level
        if level and level != self._level:
            await self._lower_level(level)
        meta = self._request_meta(id, call, {})
        params = {"_meta": meta, **call.params} if meta else call.params
        wish = call.task
        as_task = wish and self.offer.task_support(wish.support) != tasks.FORBIDDEN
        if wish and as_task:
            params = {**params, "task": wire.without_nulls({"ttl": wish.ttl})}
        body, sink = wire.request(id, call.method, params), partial(self._related, id)
        try:
            message = await self._request(id, body, call.trace or {}, sink, call.claim)
        except asyncio.CancelledError:
            self.send_soon(wire.notification(methods.CANCELLED, {"requestId": id}))
            raise
        if message.error is not None:
            for asked in url_questions(wire.error_of(message.error)):
                self._owner.expect_completion(asked, call.session)
        result = self._result(message)
        for hint in ("resultType", "ttlMs", "cacheScope"):
            result.pop(hint, None)
        return self._tool_tasks.created(id, call, result) if as_task else result

    async def _request(
        self, id: int, body: bytes, sent: dict[str, str], sink: Sink, claim: Claim
    ) -> Message:
        try:
            return await self.transport.request(id, body, sent, sink, claim)
        except Fault as fault:
            return await self._answer_in(fault, id)

    async def _answer_in(self, fault: Fault, id: int) -> Message:
        """A 4xx may refuse the session or only this request. A ping tells which."""
        reply = fault.reply
        forgotten = fault.http_status == 404 and not (reply and reply.id == id)
        if fault.cause is not Cause.REFUSED or not fault.http_status or forgotten:
            raise fault
        if reply and reply.error and wire.error_of(reply.error).code in _NOT_THIS_ERA:
            raise fault
        await self.check()
        if reply is None:
            raise self.settings.fault(Cause.FAILED, fault.what)
        return reply

    async def _lower_level(self, level: str) -> None:
        """The session has the lowest level that any call asked for; each call is filtered."""
        levels = revisions.LOG_LEVELS
        if "logging" in self.offer.capabilities and (
            self._level is None or levels.index(level) < levels.index(self._level)
        ):
            with suppress(McpError):
                await self._own(methods.SET_LEVEL, {"level": level})
            self._level = level

    async def subscribe(self, uri: str) -> None:
        if leaving := self._leaving.get(uri):
            # Over HTTP the new subscription could overtake the end of the old.
            await asyncio.wait([leaving], timeout=self._patience / 2)
        request = self._subscriptions.get(uri)
        if request is None:
            request = self._tasks.spawn(self._acknowledged(methods.SUBSCRIBE, {"uri": uri}))
            self._subscriptions[uri] = request
        await asyncio.wait([request])
        if request.cancelled():
            raise self.settings.disconnected()
        if error := request.exception():
            self._subscriptions.pop(uri, None)
            raise error

    async def unsubscribe(self, uri: str) -> None:
        if uri not in self.watches and self._subscriptions.pop(uri, None) is not None:
            leaving = self._acknowledged(methods.UNSUBSCRIBE, {"uri": uri})
            self._leaving[uri] = self._tasks.spawn(leaving)
            await asyncio.wait([self._leaving[uri]])
            self._leaving.pop(uri, None)

    # What the server sends of its own accord.

    def _related(self, id: int, message: Message) -> None:
        if self._tool_tasks.heard(message, certain=True):
            return
        live = self._conversation.live.get(id)
        if live and (question := Question.read(message, certain=True)):
            self._conversation.asked(question, live)
        elif live and live.call.session and message.method == methods.ELICITED:
            live.call.notify(methods.ELICITED, message.params or {})
        else:
            super()._related(id, message)

    def _unrelated(self, message: Message) -> None:
        if self._tool_tasks.heard(message, certain=False):
            return
        params = message.params or {}
        if question := Question.read(message, certain=False):
            self._conversation.asked(question, None)
        elif message.id is not UNSET:
            unknown = errors.method_not_found(message.method or "")
            pong = message.method == methods.PING
            self.send_soon(
                wire.response(message.id, {}) if pong else wire.failure(message.id, unknown)
            )
        elif message.method == methods.CANCELLED:
            self._conversation.withdrawn(str(wire.value(params.get("requestId"))))
        elif message.method == methods.ELICITED:
            self._owner.completed(params)
        elif message.method == methods.LOG and not self._uses():
            self._owner.log(params)
        else:
            super()._unrelated(message)

    async def close(self) -> None:
        try:
            await self._tool_tasks.close()
            await self._conversation.close()
        finally:
            await super().close()
