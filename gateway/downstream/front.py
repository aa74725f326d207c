"""What every transport does with a client's messages: choose the era's adapter."""

from msgspec import Raw

from gateway.background import paced
from gateway.config.settings import Settings
from gateway.downstream import reading
from gateway.downstream.adapters.handshake import HandshakeAdapter, batching
from gateway.downstream.adapters.stateless import StatelessAdapter
from gateway.downstream.handshake_sessions.session import ClientSession
from gateway.downstream.handshake_sessions.sessions import Sessions
from gateway.downstream.handshake_sessions.streams import Streams
from gateway.downstream.outlet import Outlet
from gateway.protocol import methods, revisions
from gateway.protocol.call import Call
from gateway.protocol.caller import LOCAL, Caller
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import MalformedError, Message
from gateway.protocol.errors import McpError
from gateway.routing.router import Router
from gateway.state.interface import Cluster
from gateway.state.seal import Sealer
from gateway.telemetry.records.recorder import Recorder
from gateway.telemetry.trail import Trail


def is_stateless(message: Message) -> bool:
    """Whether a message's body shows that its client is stateless."""
    meta = wire.fields((message.params or {}).get("_meta")) or {}
    return revisions.VERSION in meta or message.method in (methods.DISCOVER, methods.LISTEN)


class Front:
    """The clients' side that all transports share: the two adapters, and handshake sessions."""

    def __init__(
        self,
        settings: Settings,
        router: Router,
        streams: Streams,
        cluster: Cluster,
        sealer: Sealer,
        recorder: Recorder,
    ) -> None:
        self._settings = settings
        self._router = router
        self._streams = streams
        self._recorder = recorder
        self.sessions = Sessions(settings, router, sealer, cluster, streams.sessions)
        self.stateless = StatelessAdapter(settings, router, sealer, recorder)
        self.handshake = HandshakeAdapter(settings, router, self.sessions, streams, recorder)

    @property
    def asking(self) -> bool:
        """Whether a question waits for a client's answer."""
        return bool(self._streams.asked) or self._router.asking

    @property
    def asking_in_session(self) -> bool:
        """Whether such a question keeps a handshake client's request open."""
        return bool(self._streams.asked)

    @property
    def busy(self) -> bool:
        return self._router.busy

    def refusal(
        self, error: McpError, message: Message | None = None, caller: Caller = LOCAL
    ) -> bytes:
        """The answer to something that never became a request."""
        asked = message if message and message.method else Message()
        params = asked.params or {}
        meta = wire.fields(params.get("_meta")) or {}
        trail = Trail(reading.client_name(meta.get(revisions.CLIENT_INFO)))
        if kind := methods.USES.get(asked.method or ""):
            trail.target = wire.text(params.get(kind.name_field)) or ""
        self._recorder.refuse(caller.name, asked.method or "", trail, error)
        return wire.failure(error.id if isinstance(error, MalformedError) else asked.id, error)

    async def batch(
        self, session: ClientSession | None, members: list[Raw], origin: Call, outlet: Outlet
    ) -> bytes | None:
        session = batching(session)

        async def one(member: Raw) -> bytes | None:
            message = None
            try:
                message = reading.message(member, self._settings.config.limits)
                call = call_for(message, origin, outlet)
                answer = await self.handshake.receive(session, message, call, outlet)
            except McpError as error:
                return self.refusal(error, message, origin.caller)
            return answer[1] if answer else None

        answers = [answer for answer in await paced(one, members) if answer]
        return b"[%b]" % b",".join(answers) if answers else None

    def end_streams(self) -> None:
        self.stateless.end_streams()
        for session in self.sessions.known.values():
            if session.stored:
                session.end_stream()


def call_for(message: Message, origin: Call, outlet: Outlet) -> Call:
    """The call for a message that came with `origin`'s caller, headers, endpoint and claim."""
    method, params = message.method or "", message.params or {}
    return Call(
        method, params, origin.caller, origin.headers, origin.endpoint, outlet.notify, origin.claim
    )
