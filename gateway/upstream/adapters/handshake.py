"""The adapter for handshake upstreams: one session, made to look stateless."""

import asyncio
from contextlib import suppress
from functools import partial

from msgspec import UNSET

from gateway.protocol import capabilities, errors, headers, methods, revisions, wire
from gateway.protocol.call import UNASKED, Call, Reply, Result
from gateway.protocol.capabilities import Capabilities, Offer
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault, UndeclaredError
from gateway.protocol.wire import Fields, Message
from gateway.routing.backend import ANNOUNCED
from gateway.tasks import Tasks
from gateway.upstream.adapters.connection import Connection
from gateway.upstream.adapters.live_call import LiveCall, Question, likeliest_to_ask
from gateway.upstream.adapters.owner import Owner, Streams
from gateway.upstream.adapters.parking import Parking
from gateway.upstream.adapters.url_flow import url_questions
from gateway.upstream.limiter import Flight
from gateway.upstream.transports.base import Transport, next_id
from gateway.upstream.transports.streamable import Streamable

_NOT_THIS_ERA = (errors.HEADER_MISMATCH, errors.UNSUPPORTED_VERSION)
_MAX_QUESTIONS = 100
"""Unanswered at one time, for one call or outside all calls."""


class Shared:
    keeps_roots = False
    """Whether the server has been seen to ask for roots outside any call."""


class Session(Connection):
    stateless = False
    has_state = True

    def __init__(
        self,
        chores: Tasks,
        streams: Streams,
        parking: Parking,
        shared: Shared,
        transport: Transport,
        declared: Capabilities,
    ) -> None:
        super().__init__(chores, transport)
        self.parking = parking
        self._shared = shared
        self._loop = asyncio.get_running_loop()
        self.capabilities = declared
        self.live: dict[int, LiveCall] = {}
        self.owner = Owner(streams)
        self._outside: dict[str, asyncio.Task[None]] = {}
        """Questions outside any call, while the owner is being asked."""
        self._level: str | None = None
        self._subscriptions: dict[str, asyncio.Task[Result]] = {}
        self._leaving: dict[str, asyncio.Task[Result]] = {}

    async def initialize(self, revision: str) -> None:
        params = {
            "protocolVersion": revision,
            "capabilities": self.capabilities.for_handshake(),
            "clientInfo": revisions.IDENTITY,
        }
        result = await self._own(methods.INITIALIZE, params)
        agreed = wire.text(result.get("protocolVersion")) or ""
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
        self.for_all = not self.has_state or self.settings.server.isolation == "shared"
        await transport.send(wire.notification(methods.INITIALIZED))
        if not isinstance(transport, Streamable):
            self._heard = self._announced()
        elif self.has_state or self._announced() or self.offer.has("resources", "subscribe"):
            await self._open_channel(partial(transport.listen, transport.events()))

    def adopt(self, call: Call, fresh: bool) -> None:
        """From now on the session is this client's, and the server should learn its roots."""
        self.owner.called(call)
        if self.capabilities.roots and (self._shared.keeps_roots or not fresh):
            if call.method in methods.USES:
                self.owner.unsettled = True
            else:
                self.roots_changed()

    def roots_changed(self) -> None:
        self._send_soon(wire.notification(methods.ROOTS_CHANGED))

    def remember_roots(self, roots: Fields) -> None:
        if not self.for_all:
            self.owner.roots = roots

    async def _own(self, method: str, params: Fields) -> Result:
        id = next_id()
        body = wire.request(id, method, params)
        return self._result(await self.transport.request(id, body, {}, self._unrelated))

    async def check(self) -> None:
        try:
            await self._own(methods.PING, {})
        except McpError as error:
            if isinstance(error, Fault):
                raise

    async def call(self, flight: Flight) -> Reply:
        call = flight.call
        if methods.CAPABILITY[call.method] not in self.offer.capabilities:
            raise UndeclaredError(call.method)
        id = next_id()
        self.waiting[id] = flight
        if kind := methods.LISTS.get(call.method):
            heard = self.hears(kind)
            try:
                return {**await self._exchange(id, call), ANNOUNCED: heard}
            except McpError as error:
                if error.code != errors.METHOD_NOT_FOUND or call.params:
                    raise
                return {ANNOUNCED: heard}
            finally:
                self.forget(id)
        if not self.for_all:
            self.owner.called(call)
        if call.method not in methods.USES:
            try:
                return await self._exchange(id, call)
            finally:
                self.forget(id)
        task = self._loop.create_task(self._exchange(id, call))
        live = self.live[id] = LiveCall(self, id, flight, task)
        task.add_done_callback(partial(self._finished, live))
        return await live.reply()

    def _finished(self, live: LiveCall, task: asyncio.Task[Result]) -> None:
        self.live.pop(live.id, None)
        self.forget(live.id)
        if not task.cancelled():
            task.exception()
        live.finished()

    async def _exchange(self, id: int, call: Call) -> Result:
        if self.owner.unsettled and call.method in methods.USES:
            await self.owner.settle_roots(self.roots_changed, self._shared.keeps_roots)
        # A client that set no level gets a server's usual one, whatever another client has set.
        level = "info" if call.log_level == UNASKED and self._level else call.log_level
        if level and level != self._level:
            await self._lower_level(level)
        meta = self._request_meta(id, call, {})
        body = wire.request(
            id, call.method, {"_meta": meta, **call.params} if meta else call.params
        )
        try:
            sink = partial(self._related, id)
            message = await self.transport.request(id, body, call.trace or {}, sink)
        except Fault as fault:
            message = await self._answer_in(fault, id)
        except asyncio.CancelledError:
            self._cancel(id, call)
            raise
        if message.error is not None:
            for asked in url_questions(wire.error_of(message.error)):
                self.owner.expect_completion(asked, call.session)
        result = self._result(message)
        for hint in ("resultType", "ttlMs", "cacheScope"):
            result.pop(hint, None)
        return result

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
            request = self._tasks.spawn(self._own(methods.SUBSCRIBE, {"uri": uri}))
            self._subscriptions[uri] = request
        await asyncio.wait([request])
        if request.cancelled():
            raise self.settings.disconnected()
        if error := request.exception():
            self._subscriptions.pop(uri, None)
            raise error

    async def unsubscribe(self, uri: str) -> None:
        if uri not in self.watches and self._subscriptions.pop(uri, None) is not None:
            self._leaving[uri] = self._tasks.spawn(self._own(methods.UNSUBSCRIBE, {"uri": uri}))
            await asyncio.wait([self._leaving[uri]])
            self._leaving.pop(uri, None)

    def _related(self, id: int, message: Message) -> None:
        live = self.live.get(id)
        if live and (question := self._question(message, certain=True)):
            self._give(live, question)
        elif live and live.call.session and message.method == methods.ELICITED:
            live.call.notify(methods.ELICITED, message.params or {})
        else:
            super()._related(id, message)

    def _question(self, message: Message, certain: bool) -> Question | None:
        id, method = message.id, message.method or ""
        if id is UNSET or id is None or not capabilities.is_question(method):
            return None
        params = wire.without_nulls(message.params or {})
        params.pop("task", None)
        return Question(id, method, params, certain)

    def _unrelated(self, message: Message) -> None:
        params = message.params or {}
        if question := self._question(message, certain=False):
            self.place(question)
        elif message.id is not UNSET:
            unknown = errors.method_not_found(message.method or "")
            pong = message.method == methods.PING
            self._send_soon(
                wire.response(message.id, {}) if pong else wire.failure(message.id, unknown)
            )
        elif message.method == methods.CANCELLED:
            key = str(wire.value(params.get("requestId")))
            if key in self._outside:
                self._outside[key].cancel()
            for live in self.live.values():
                if withdrawn := live.asked.pop(key, None):
                    self.owner.closed(withdrawn)
                    live.wake()
        elif message.method == methods.ELICITED:
            self.owner.completed(params)
        elif message.method == methods.LOG and not self._uses():
            self.owner.log(params)
        else:
            super()._unrelated(message)

    def _give(self, live: LiveCall, question: Question) -> None:
        if len(live.asked) >= _MAX_QUESTIONS:
            self.refuse(question, "Too many questions are unanswered")
        else:
            self.owner.expect_completion(question.params, live.call.session)
            live.take(question)

    def place(self, question: Question) -> None:
        """Find whom to ask a question that does not say which call it belongs to."""
        calls = list(self.live.values())
        roots = question.method == methods.ROOTS
        if roots:
            # Servers ask for roots unprompted, so this is no what to fail a call.
            self._shared.keeps_roots |= not calls
            self.owner.roots_asked()
            calls = [live for live in calls if live.call.capabilities.roots]
        if calls and len({caller for caller, _ in self._senders()}) > 1:
            self.refuse(question, "Calls of several people are waiting, and any may have asked")
        elif calls:
            self._give(likeliest_to_ask(calls), question)
        elif len(self._outside) >= _MAX_QUESTIONS:
            self.refuse(question, "Too many questions are unanswered")
        else:
            key = str(question.id)
            self._outside[key] = self._tasks.spawn(self.owner.ask(question, self.answer))
            self._outside[key].add_done_callback(lambda _: self._outside.pop(key, None))

    def pace(self) -> None:
        """Any live call may have asked a question that names none, so all their deadlines pause."""
        asking = any(not q.certain for live in self.live.values() for q in live.asked.values())
        pause = self.settings.timeouts.question if asking else 0
        for live in self.live.values():
            live.flight.extend(pause + self.settings.server.call_timeout)

    def refuse(self, question: Question, why: str) -> None:
        self.owner.closed(question)
        self._send_soon(wire.failure(question.id, McpError(errors.INTERNAL_ERROR, why)))

    async def answer(self, body: bytes) -> None:
        try:
            await self.transport.send(body)
        except Fault as fault:
            # The call has begun, whatever kept the answer from it.
            raise self.settings.fault(Cause.BROKEN, fault.what) from None

    async def close(self) -> None:
        tasks = [live.task for live in self.live.values()]
        for task in tasks:
            task.cancel()
        try:
            if tasks:
                await asyncio.wait(tasks)
        finally:
            await super().close()
