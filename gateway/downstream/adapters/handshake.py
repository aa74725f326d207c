"""The adapter for handshake clients: sessions on the outside, stateless calls on the inside."""

import asyncio
from collections.abc import Callable
from functools import partial

from msgspec import UNSET
from msgspec.structs import replace

from gateway import clock
from gateway.config.settings import Settings
from gateway.downstream import reading
from gateway.downstream.adapters import handshake_tasks, questions
from gateway.downstream.adapters.base import Adapter, Answer, check_questions, split_meta
from gateway.downstream.handshake_sessions.session import ClientSession
from gateway.downstream.handshake_sessions.sessions import Sessions
from gateway.downstream.handshake_sessions.streams import Streams
from gateway.downstream.outlet import Outlet
from gateway.protocol import capabilities, errors, methods, older, revisions
from gateway.protocol.call import Call, InputRequired, Result, Retry
from gateway.protocol.capabilities import Capabilities
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import MalformedError, Message
from gateway.protocol.errors import McpError, NoResourceError
from gateway.routing.calls.checks import required_text
from gateway.routing.router import Router
from gateway.telemetry.records.recorder import Recorder
from gateway.telemetry.trail import Trail

_ALL_NOTICES = frozenset(methods.NOTICES)
_NOT_PASSED = frozenset({"_meta", "inputResponses", "requestState", "task"})
_POLL_PAUSE = 0.05
"""A server that asks nothing and wants a retry is not yet ready, and is not hurried."""


def batching(session: ClientSession | None) -> ClientSession:
    """Raises unless there is a session, and its revision has batches."""
    if session is None or session.revision not in revisions.WITH_BATCHES:
        message = f"A batch needs a session of revision {', '.join(revisions.WITH_BATCHES)}"
        raise MalformedError(errors.INVALID_REQUEST, message)
    return session


def _declared(revision: str, greeting: Call) -> Capabilities:
    declared = wire.value(greeting.params.get("capabilities")) or {}
    if not isinstance(declared, dict):
        raise errors.invalid_params("The capabilities must be an object")
    expressible = wire.encode(older.capabilities_from(revision, declared))
    return capabilities.read(expressible) or capabilities.NONE


class HandshakeAdapter(Adapter):
    """Adds what a session knows to each request, and puts questions to its client as requests."""

    def __init__(
        self,
        settings: Settings,
        router: Router,
        sessions: Sessions,
        streams: Streams,
        recorder: Recorder,
    ) -> None:
        super().__init__(settings, router, recorder)
        self._sessions = sessions
        self._streams = streams
        self._tasks = handshake_tasks.HandshakeTasks(router, streams)
        self._loop = asyncio.get_running_loop()

    def _in_era(self, call: Call, error: McpError) -> McpError:
        if isinstance(error, NoResourceError) and call.method != methods.COMPLETE:
            return error.recoded(errors.RESOURCE_NOT_FOUND)
        if error.code in errors.STATELESS_CODES:
            return error.recoded(errors.INTERNAL_ERROR)
        return error

    async def initialize(
        self,
        id: object,
        call: Call,
        stored: bool,
        created: Callable[[ClientSession], None] | None = None,
    ) -> tuple[ClientSession | None, Answer]:
        """`created` is given the session before any wait for upstreams that are starting."""
        wanted = wire.text(call.params.get("protocolVersion"))
        revision = wanted if wanted in revisions.HANDSHAKE else revisions.HANDSHAKE[0]
        session, trail = None, Trail(reading.client_name(call.params.get("clientInfo")))

        async def greet() -> Result:
            nonlocal session
            required_text(call.params, "protocolVersion", call.method)
            declared = _declared(revision, call)
            self._recorder.trace(call, wire.fields(call.params.get("_meta")), trail)
            greeting = replace(
                call, method=methods.DISCOVER, params={}, capabilities=declared, span=trail.span
            )
            new = self._sessions.create(revision, greeting, stored, trail.client)
            if created:
                created(new)
            try:
                offer = await self._router.handle(greeting, trail)
            except BaseException:
                self._sessions.forget(new)
                raise
            assert not isinstance(offer, InputRequired)
            session = new
            offer["capabilities"] = handshake_tasks.capabilities(revision, offer["capabilities"])
            return {"protocolVersion": revision, "serverInfo": revisions.IDENTITY, **offer}

        answer = await self._answer(id, call, revision, trail, greet())
        return session, answer

    async def receive(
        self, session: ClientSession, message: Message, call: Call, outlet: Outlet
    ) -> Answer | None:
        """Any message of a session. None if it has no answer."""
        id = message.id
        if message.method is None:
            await self._streams.answered(session.id, message)
            return None
        if id is UNSET:
            await self._notified(session, call)
            return None
        limit = self._settings.config.limits.session_requests
        if len(session.calls) >= limit:
            error = errors.too_many_requests(limit)
            self._recorder.finish(id, call, session.revision, Trail(session.client), error)
            return 200, wire.failure(id, error)
        task = asyncio.current_task(self._loop)
        session.calls[call] = id, task
        try:
            trail = Trail(session.client)
            work = self._serve(session, call, outlet, trail)
            return await self._answer(id, call, session.revision, trail, work)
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

    async def _notified(self, session: ClientSession, call: Call) -> None:
        if call.method == methods.ROOTS_CHANGED:
            await self._sessions.announce(session, roots=True)
        elif call.method == methods.CANCELLED:
            id = wire.value(call.params.get("requestId"))
            if type(id) in (int, str) and not session.cancel(id):
                await self._sessions.announce(session, cancel=id)

    def _read(self, session: ClientSession, call: Call, trail: Trail) -> Call:
        """The call as the router takes it."""
        params, meta, progress = call.params, None, None
        if not _NOT_PASSED.isdisjoint(params):
            meta, progress = split_meta(wire.fields(params.get("_meta")) or {})
            params = {key: raw for key, raw in params.items() if key not in _NOT_PASSED}
        if self._recorder.tracer:
            self._recorder.trace(call, meta, trail)
        return replace(
            call,
            params=params,
            capabilities=session.capabilities,
            session=session.id,
            span=trail.span,
            meta=meta,
            progress=progress,
            log_level=session.level,
            task=handshake_tasks.wish(session.revision, call),
        )

    async def _serve(
        self, session: ClientSession, call: Call, outlet: Outlet, trail: Trail
    ) -> Result:
        call = self._read(session, call, trail)
        if session.listener:
            session.listener.renew_headers(call.headers)
        if call.method not in methods.CAPABILITY:
            return await self._housekeeping(session, call, trail)
        if call.task:
            return await self._tasks.serve(
                session, call, partial(self._complete, session, outlet, trail)
            )
        return older.result_for(
            session.revision, call, await self._complete(session, outlet, trail, call)
        )

    async def _complete(
        self, session: ClientSession, outlet: Outlet, trail: Trail, call: Call
    ) -> Result:
        while isinstance(reply := await self._router.handle(call, trail), InputRequired):
            if reply.url_error and session.revision >= revisions.RICH_QUESTIONS_SINCE:
                raise reply.url_error
            handshake_tasks.tag_questions(call, reply)
            call = replace(call, retry=await self._ask(call, reply, outlet, trail))
        return reply

    async def _ask(self, call: Call, asked: InputRequired, outlet: Outlet, trail: Trail) -> Retry:
        try:
            rounds = check_questions(self._settings.config, call, asked)
            with trail.waiting():
                if not asked.requests:
                    await asyncio.sleep(_POLL_PAUSE * rounds)
                return await questions.put(self._streams, call, asked, outlet, rounds)
        except BaseException:
            if asked.abandon:
                asked.abandon()
            raise

    async def _housekeeping(self, session: ClientSession, call: Call, trail: Trail) -> Result:
        method, sessions = call.method, self._sessions
        if method == methods.SET_LEVEL:
            level = wire.text(call.params.get("level"))
            if level not in revisions.LOG_LEVELS:
                raise errors.invalid_params(f"The level must be one of {revisions.LOG_LEVELS}")
            await sessions.change(session, level=level)
        elif method == methods.SUBSCRIBE:
            uri = trail.target = required_text(call.params, "uri", method)
            reading.check_subscriptions(session.uris | {uri}, self._settings.config.limits)
            with trail.waiting():
                await self._router.subscriptions.add(sessions.listener(session, call), uri, call)
            await sessions.change(session, subscribe=[uri])
        elif method == methods.UNSUBSCRIBE:
            uri = trail.target = required_text(call.params, "uri", method)
            await sessions.change(session, unsubscribe=[uri])
        elif method == methods.INITIALIZE:
            raise McpError(errors.INVALID_REQUEST, "This session is initialized already")
        elif method != methods.PING:
            raise errors.method_not_found(method)
        return {}

    async def stream(self, session: ClientSession, call: Call, outlet: Outlet) -> None:
        """Send the session's notices through `outlet`, until another stream or the end comes."""
        call = replace(call, capabilities=session.capabilities, session=session.id)
        session.end_stream()
        listener, notices = self._sessions.listener(session, call), self._router.notices
        listener.notices, listener.stream = _ALL_NOTICES, outlet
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
                session.stream_closed_at = clock.now()
                notices.remove(listener)
