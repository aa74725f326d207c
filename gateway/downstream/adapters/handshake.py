"""The adapter for handshake clients: sessions on the outside, stateless calls on the inside."""

import asyncio

from msgspec import UNSET

from gateway import clock
from gateway.config.model import Config
from gateway.downstream.adapters import questions
from gateway.downstream.adapters.base import Adapter, Answer, check_questions, take_meta
from gateway.downstream.handshake_sessions.session import Session
from gateway.downstream.handshake_sessions.sessions import Sessions
from gateway.downstream.handshake_sessions.streams import Streams
from gateway.downstream.outlet import Outlet
from gateway.protocol import capabilities, errors, methods, older, revisions, wire
from gateway.protocol.call import Call, InputRequired, Result
from gateway.protocol.errors import McpError, NoResourceError
from gateway.protocol.wire import MalformedError, Message
from gateway.routing.calls.dispatch import required_text
from gateway.routing.router import Router
from gateway.telemetry.recorder import Recorder

_ALL_NOTICES = frozenset(methods.NOTICES)
_NOT_FROM_CLIENTS = frozenset({"inputResponses", "requestState", "task"})
_POLL_PAUSE = 0.05
"""A server that asks nothing and wants a retry is not yet ready, and is not hurried."""


def batching(session: Session | None) -> Session:
    """Raises unless there is a session, and its revision has batches."""
    if session is None or session.revision not in revisions.WITH_BATCHES:
        message = f"A batch needs a session of revision {', '.join(revisions.WITH_BATCHES)}"
        raise MalformedError(errors.INVALID_REQUEST, message)
    return session


class HandshakeAdapter(Adapter):
    def __init__(
        self,
        config: Config,
        router: Router,
        sessions: Sessions,
        streams: Streams,
        recorder: Recorder,
    ) -> None:
        super().__init__(recorder)
        self.config = config
        self._router = router
        self._sessions = sessions
        self._streams = streams
        self._loop = asyncio.get_running_loop()

    def _in_era(self, call: Call, error: McpError) -> McpError:
        if isinstance(error, NoResourceError) and call.method != methods.COMPLETE:
            return error.recoded(errors.RESOURCE_NOT_FOUND)
        if error.code in errors.STATELESS_CODES:
            return error.recoded(errors.INTERNAL_ERROR)
        return error

    async def initialize(
        self, id: object, call: Call, outlet: Outlet, stored: bool
    ) -> tuple[Session | None, Answer]:
        wanted = wire.text(call.params.get("protocolVersion"))
        revision = wanted if wanted in revisions.HANDSHAKE else revisions.HANDSHAKE[0]
        call.params["protocolVersion"] = wanted and revision
        answer = await self._answer(id, call, outlet, revision)
        if not call.session:
            return None, answer
        return self._sessions.create(revision, call, stored), answer

    async def _initialize(self, call: Call) -> Result:
        revision = required_text(call.params, "protocolVersion", call.method)
        declared = wire.value(call.params.get("capabilities")) or {}
        if not isinstance(declared, dict):
            raise errors.invalid_params("The capabilities must be an object")
        expressible = wire.encode(older.capabilities_from(revision, declared))
        call.capabilities = capabilities.read(expressible) or capabilities.NONE
        offer = await self._router.handle(call)
        assert not isinstance(offer, InputRequired)
        call.session = self._sessions.new_id()
        return {"protocolVersion": revision, "serverInfo": revisions.IDENTITY, **offer}

    def join(self, session: Session, call: Call) -> None:
        call.session, call.capabilities = session.id, session.capabilities
        call.log_level = session.level

    async def receive(
        self, session: Session, message: Message, call: Call, outlet: Outlet
    ) -> Answer | None:
        """Any message of a session. None if it has no answer."""
        self.join(session, call)
        id = message.id
        if message.method is None:
            await self._streams.answered(session.id, message)
            return None
        if id is UNSET:
            await self._notified(session, call)
            return None
        limit = self.config.limits.session_requests
        if len(session.calls) >= limit:
            error = errors.too_many_requests(limit)
            self._recorder.finish(call, session.revision, clock.now(), error)
            return 200, wire.failure(id, error)
        task = asyncio.current_task(self._loop)
        session.calls[call] = id, task
        try:
            return await self._answer(id, call, outlet, session.revision)
        except asyncio.CancelledError:
            # The client's own cancellation has taken the call off the list, and gets no answer.
            if call in session.calls or task is None or task.uncancel():
                raise
            if session.ended:
                ended = McpError(errors.INTERNAL_ERROR, "The session has ended")
                return 200, wire.failure(id, ended)
            return None
        finally:
            session.calls.pop(call, None)
            session.seen_at = clock.now()

    async def _notified(self, session: Session, call: Call) -> None:
        if call.method == methods.ROOTS_CHANGED:
            session.latest = call.derive("", {})
            await self._sessions.announce(session, roots=True)
        elif call.method == methods.CANCELLED:
            id = wire.value(call.params.get("requestId"))
            if type(id) in (int, str) and not session.cancel(id):
                await self._sessions.announce(session, cancel=id)

    async def _serve(self, id: object, call: Call, outlet: Outlet) -> Result:
        method, params = call.method, call.params
        if "_meta" in params:
            take_meta(call, wire.fields(params.pop("_meta")) or {})
        if self._recorder.tracer:
            self._recorder.trace(call)
        if method == methods.INITIALIZE and not call.session:
            return await self._initialize(call)
        session = self._sessions.known[call.session]
        if session.listener:
            # A stream outlives the forwarded token that it was opened with.
            session.listener.call.headers = call.headers
        if method not in methods.CAPABILITY:
            return await self._housekeeping(session, call)
        if not _NOT_FROM_CLIENTS.isdisjoint(params):
            call.params = params = {k: v for k, v in params.items() if k not in _NOT_FROM_CLIENTS}
        session.note_first(call)
        rounds = 0
        while True:
            call.params = params.copy()
            reply = await self._router.handle(call)
            if not isinstance(reply, InputRequired):
                return older.result_for(session.revision, call, reply)
            rounds += 1
            await self._ask(session, call, reply, outlet, rounds)

    async def _ask(
        self, session: Session, call: Call, asked: InputRequired, outlet: Outlet, rounds: int
    ) -> None:
        if asked.url_error and session.revision >= revisions.RICH_QUESTIONS_SINCE:
            raise asked.url_error
        began = clock.now()
        try:
            check_questions(self.config, call, asked, rounds)
            if not asked.requests:
                await asyncio.sleep(_POLL_PAUSE * rounds)
            await questions.put(self._streams, call, asked, outlet)
        except BaseException:
            if asked.abandon:
                asked.abandon()
            raise
        finally:
            call.waited += clock.now() - began

    async def _housekeeping(self, session: Session, call: Call) -> Result:
        method, sessions = call.method, self._sessions
        if method == methods.SET_LEVEL:
            level = wire.text(call.params.get("level"))
            if level not in revisions.LOG_LEVELS:
                raise errors.invalid_params(f"The level must be one of {revisions.LOG_LEVELS}")
            await sessions.change(session, level=level)
        elif method == methods.SUBSCRIBE:
            uri = call.target = required_text(call.params, "uri", method)
            session.note_first(call)
            await self._router.subscriptions.add(sessions.listener(session, call), uri, call)
            await sessions.change(session, subscribe=[uri])
        elif method == methods.UNSUBSCRIBE:
            uri = call.target = required_text(call.params, "uri", method)
            await sessions.change(session, unsubscribe=[uri])
        elif method == methods.INITIALIZE:
            raise McpError(errors.INVALID_REQUEST, "This session is initialized already")
        elif method != methods.PING:
            raise errors.method_not_found(method)
        return {}

    async def stream(self, session: Session, call: Call, outlet: Outlet) -> None:
        """Send the session's notices through `outlet`, until another stream or the end comes."""
        self.join(session, call)
        session.end_stream()
        session.note_first(call)
        listener, notices = self._sessions.listener(session, call), self._router.notices
        listener.notices = _ALL_NOTICES
        ended = session.stream_ends = asyncio.get_running_loop().create_future()
        session.stream = outlet
        notices.add(listener)
        try:
            await self._streams.opened(session)
            await self._sessions.resubscribe(session)
            outlet.begin()
            await notices.attend(listener)
            await ended
        finally:
            session.seen_at = clock.now()
            if session.stream_ends is ended:
                session.stream = session.stream_ends = None
                notices.listeners.discard(listener)
