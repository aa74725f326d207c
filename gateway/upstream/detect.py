"""Opening a connection: which transport and which era does this server speak?"""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from gateway.background import BackgroundTasks
from gateway.protocol import errors, methods, revisions
from gateway.protocol.capabilities import Capabilities
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Message
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault
from gateway.protocol.reasons import Reason
from gateway.telemetry.redact import excerpt
from gateway.upstream.adapters.handshake.session import Session
from gateway.upstream.adapters.stateless import Stateless, own_request
from gateway.upstream.greeting import Greeting, plainer
from gateway.upstream.settings import Forwarded, UpstreamSettings
from gateway.upstream.transports.base import Transport, next_id
from gateway.upstream.transports.last_lines import LastLines
from gateway.upstream.transports.remote import Remote
from gateway.upstream.transports.sse import Sse
from gateway.upstream.transports.stdio import Stdio
from gateway.upstream.transports.streamable import Streamable

log = logging.getLogger(__name__)

Opened = Stateless | Session
Declare = Callable[[], Capabilities]
"""Asked as late as possible, since a first client may arrive while a server is starting."""
T = TypeVar("T", bound=Transport)


class Dialer:
    """Opens an upstream's connections, and remembers the transport and revision that worked."""

    def __init__(
        self,
        settings: UpstreamSettings,
        remote: Remote | None,
        chores: BackgroundTasks,
        new_session: Callable[[Transport, Capabilities], Session],
        is_down: Callable[[], bool],
    ) -> None:
        self.settings = settings
        self.remote = remote
        self.chores = chores
        self.last_lines = LastLines()
        self.new_process = partial(Stdio, settings, is_down, self.last_lines)
        self.new_session = new_session
        self.transport: str = "stdio" if self.remote is None else settings.server.transport
        self.revision: str | None = None
        self.era_is_certain = True
        """False while it is only expected, or `server/discover` has failed in a way that may
        pass."""

    def expect(self, revision: str) -> None:
        self.revision, self.era_is_certain = revision, False

    async def open(self, declare: Declare, forwarded: Forwarded) -> Opened:
        settings = self.settings
        timeouts = settings.timeouts
        setting = "connect" if self.remote else "launch"
        patience = getattr(timeouts, setting)
        remembered = self.revision if self.era_is_certain else None
        try:
            async with asyncio.timeout(patience):
                try:
                    opened = await _Attempt(self, declare, forwarded).run(remembered)
                except McpError as error:
                    if remembered is None or not _wrong_way(error):
                        raise
                    opened = await _Attempt(self, declare, forwarded).run(None)
        except TimeoutError:
            what = f"did not answer within {patience:g} s (timeouts.{setting})"
            reason = Reason.CONNECT_TIMEOUT if self.remote else Reason.LAUNCH_TIMEOUT
            raise settings.fault(Cause.TIMEOUT, what, reason) from None
        except Fault:
            raise
        except McpError as error:
            what = f"refused to connect: {excerpt(error.message, 200)} ({error.code})"
            raise Fault(settings.name, Cause.FAILED, what, about_caller=bool(forwarded)) from None
        except Exception as error:
            # Anything else would leave the upstream starting for ever.
            log.debug("Opening a connection failed", exc_info=True, extra=settings.log_extra)
            what = f"cannot be opened: {type(error).__name__}"
            raise Fault(
                settings.name, Cause.FAILED, what, detail=excerpt(str(error), 200)
            ) from None
        self.transport, self.revision = opened.transport.name, opened.offer.revision
        self.era_is_certain |= self.remote is None
        return opened

    async def close(self) -> None:
        if self.remote:
            await self.remote.close()


def _wrong_way(error: McpError) -> bool:
    return not isinstance(error, Fault) or error.cause in (Cause.REFUSED, Cause.UNUSABLE)


def _code(fault: Fault) -> int | None:
    return wire.error_of(fault.reply.error).code if fault.reply and fault.reply.error else None


class _Attempt:
    """Owns the transports that it tries, and closes all but the one that works."""

    def __init__(self, dialer: Dialer, declare: Declare, forwarded: Forwarded) -> None:
        self._dialer = dialer
        self._settings = dialer.settings
        self._declare = declare
        self._forwarded = forwarded
        self._tried: list[Transport] = []
        self._greeted = False

    async def run(self, remembered: str | None) -> Opened:
        server, remote = self._settings.server, self._dialer.remote
        known = remembered if server.protocol == "auto" else server.protocol
        handshake = known in revisions.HANDSHAKE
        try:
            if remote is None:
                opened = await self._stdio(handshake)
            elif server.transport == "sse" or (remembered and self._dialer.transport == "sse"):
                opened = await self._sse(remote)
            else:
                opened = await self._http(remote, handshake)
            try:
                await opened.start()
            except BaseException:
                await opened.close()
                raise
            self._tried.remove(opened.transport)
            return opened
        finally:
            for transport in self._tried:
                self._dialer.chores.spawn(transport.close())

    def _try(self, transport: T) -> T:
        self._tried.append(transport)
        return transport

    async def _initialize(self, new_transport: Callable[[], Transport]) -> Session:
        """If the server refuses, plainer greetings are tried. Its first refusal is the error."""
        asked, wanted = self._declare(), self._settings.server.protocol
        forced = wanted in revisions.HANDSHAKE
        greeting: Greeting | None = Greeting(wanted if forced else revisions.HANDSHAKE[0], asked)
        refusals: list[McpError] = []
        while greeting:
            session = self._dialer.new_session(new_transport(), greeting.capabilities)
            try:
                await session.initialize(greeting.revision)
            except McpError as error:
                refusals.append(error)
                greeting = plainer(greeting, error, forced)
                continue
            if greeting.capabilities is not asked:
                text = "It refused the capabilities %s, and was told %s"
                log.warning(
                    text, asked.key, greeting.capabilities.key, extra=self._settings.log_extra
                )
                # The session still serves the clients that it was opened for.
                session.capabilities = asked
            return session
        raise refusals[0]

    async def _discover(self, transport: Transport, again: bool = True) -> Stateless | None:
        """None means that the server speaks a handshake revision."""
        forced = self._settings.server.protocol == revisions.STATELESS
        try:
            message = await own_request(transport, next_id(), methods.DISCOVER, {})
        except Fault as fault:
            neither = fault.http_status == 408 or fault.http_status >= 500
            if neither or fault.cause in (Cause.UNREACHABLE, Cause.DENIED, Cause.BUSY):
                raise
            if transport.multiplexed or (forced and fault.reply is None):
                raise
            message = fault.reply or Message()
        error = wire.error_of(message.error) if message.error is not None else None
        if error and error.code == errors.INTERNAL_ERROR and not transport.multiplexed:
            self._dialer.era_is_certain = False
        told = (wire.fields(error.data) if error else message.result) or {}
        offered = wire.value(told.get("supported" if error else "supportedVersions"))
        offered = offered if isinstance(offered, list) else []
        if offered and revisions.STATELESS not in offered:
            if not forced and any(revision in offered for revision in revisions.HANDSHAKE):
                return None
            named = excerpt(", ".join(map(str, offered)), 100)
            raise self._settings.fault(Cause.FAILED, f"speaks only the revisions {named}")
        if error and error.code == errors.UNSUPPORTED_VERSION and offered and again:
            return await self._discover(transport, again=False)
        # Some handshake servers answer any method with an empty result, or with their greeting.
        discovered = offered or ("capabilities" in told and "protocolVersion" not in told)
        if forced or (error.code in errors.STATELESS_CODES if error else discovered):
            return Stateless(self._dialer.chores, transport, message.result)
        return None

    async def _http(self, remote: Remote, handshake: bool) -> Opened:
        if handshake:
            return await self._greet(remote)
        dialer, server = self._dialer, self._settings.server
        dialer.era_is_certain = True
        try:
            opened = await self._probe(self._discover_http(remote), partial(self._greet, remote))
        except Fault as fault:
            # Handshake servers, and firewalls before them, refuse an unknown method in these ways.
            doubtful = fault.http_status in (500, 501) or (
                fault.http_status == 403 and not server.oauth
            )
            if self._greeted or not doubtful or server.protocol != "auto":
                raise
            dialer.era_is_certain = False
            try:
                opened = await self._initialize(partial(self._streamable, remote))
            except McpError:
                raise fault from None
        if isinstance(opened, Session) and not dialer.era_is_certain:
            # The server is answering now, so a failure that has passed shows itself here.
            with suppress(Fault, TimeoutError):
                async with asyncio.timeout(self._settings.timeouts.probe_silence):
                    return await self._discover_http(remote) or opened
        return opened

    def _streamable(self, remote: Remote) -> Streamable:
        return self._try(Streamable(remote, self._forwarded))

    async def _discover_http(self, remote: Remote) -> Stateless | None:
        # Some handshake servers open a session even for this, which closing then ends.
        probe = self._streamable(remote)
        if stateless := await self._discover(probe):
            probe.drop_session()
            self._dialer.era_is_certain = True
        return stateless

    async def _greet(self, remote: Remote) -> Session:
        self._greeted = True
        try:
            return await self._initialize(partial(self._streamable, remote))
        except Fault as fault:
            old = fault.cause is Cause.REFUSED and _code(fault) not in errors.STATELESS_CODES
            if not old or self._settings.server.transport == "http":
                raise
            try:
                return await self._sse(remote)
            except Fault as second:
                raise (fault if second.cause is Cause.REFUSED else second) from None

    async def _sse(self, remote: Remote) -> Session:
        transport = self._try(Sse(remote, self._forwarded))
        await transport.start()
        return await self._initialize(lambda: transport)

    async def _stdio(self, handshake: bool) -> Opened:
        process = self._try(self._dialer.new_process())
        await process.start()
        greet = partial(self._initialize, lambda: process)
        if handshake:
            return await greet()
        try:
            process.output.probing = self._settings.server.protocol == "auto"
            opened = await self._probe(self._discover(process), greet)
            process.output.probing = False
            return opened
        except Fault as fault:
            forced = self._settings.server.protocol != "auto"
            if forced or fault.cause not in (Cause.BROKEN, Cause.REFUSED):
                raise
        # Some servers die of a method that they do not know.
        await process.close()
        return await self._stdio(handshake=True)

    async def _probe(
        self,
        discover: Coroutine[Any, Any, Stateless | None],
        greet: Callable[[], Coroutine[Any, Any, Session]],
    ) -> Opened:
        """Some handshake servers never answer the probe, so after a silence both are sent."""
        tasks = BackgroundTasks(McpError)
        try:
            discovery = tasks.spawn(discover)
            forced = self._settings.server.protocol != "auto"
            silence = None if forced else self._settings.timeouts.probe_silence
            await asyncio.wait([discovery], timeout=silence)
            if discovery.done():
                return discovery.result() or await greet()
            greeting = tasks.spawn(greet())
            await asyncio.wait([discovery, greeting], return_when=asyncio.FIRST_COMPLETED)
            if not discovery.done() and (error := greeting.exception()):
                # A stateless server refuses the greeting, and may answer the two in any order.
                stateless = isinstance(error, McpError) and error.code in errors.STATELESS_CODES
                await asyncio.wait([discovery], timeout=None if stateless else silence)
            return (discovery.result() if discovery.done() else None) or await greeting
        finally:
            await tasks.close()
