"""One server behind the gateway, as routing sees it: it takes a call and gives a reply."""

import asyncio
import logging
from collections.abc import Hashable, Iterable
from typing import Any

from gateway import clock
from gateway.config.model import Server
from gateway.protocol import methods, revisions, wire
from gateway.protocol.call import Call, Reply
from gateway.protocol.capabilities import Offer
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault, UndeclaredError
from gateway.protocol.methods import Kind
from gateway.replicas.affinity import Affinity
from gateway.telemetry.recorder import CANCELLED, TOOL_ERROR
from gateway.upstream.adapters import url_flow
from gateway.upstream.adapters.connection import Connection, Watch
from gateway.upstream.adapters.handshake import Session
from gateway.upstream.health import Health
from gateway.upstream.limiter import Gate
from gateway.upstream.pool import Pool
from gateway.upstream.site import Key, Site, Surroundings
from gateway.upstream.watches import Watches, watch_on

log = logging.getLogger(__name__)

REACH = frozenset({
    "url", "command", "args", "env", "cwd", "headers", "forward_headers", "ca_file", "oauth",
    "transport", "protocol", "isolation",
})  # fmt: skip
"""The settings whose change needs new connections."""

_RETRIED = frozenset({Cause.REFUSED, Cause.BROKEN})
"""Each at most once."""
_CHORES_GRACE = 3.5


class Upstream:
    def __init__(self, name: str, server: Server, around: Surroundings) -> None:
        self.name = name
        self.site = Site(name, server, around)
        self.pool = Pool(self.site, self)
        self.health = Health(self.site, self.pool)
        self.gate = Gate(self.site)
        self.watches = Watches(self.site, self._place)
        self.affinity = Affinity(self) if around.cluster.shared else None
        self._durations = around.metrics.fetched

    @property
    def stateless(self) -> bool:
        return self.pool.dialer.revision == revisions.STATELESS

    def private_scope(self, call: Call) -> Hashable:
        """Two calls may share a private answer only if this is equal."""
        caller = call.caller
        return self.pool.own_key(call), caller.name, caller.credential, call.capabilities.key

    def list_scope(self, call: Call) -> Hashable:
        """A handshake upstream's list belongs to its connection."""
        return self.private_scope(call) if self.stateless else self.pool.list_key(call)

    async def locate(self, call: Call) -> None:
        """Learn what the scopes depend on: the era, and which replica holds the session."""
        if self.pool.dialer.revision is None:
            await self.connect(call)
        if self.affinity:
            await self.affinity.holder(call)

    async def connect(self, call: Call) -> Connection:
        """The connection that supplies this client's lists and notices."""
        await self.health.admit(call)
        return await self.pool.acquire(call.derive(methods.PROMPTS.list_method, {}))

    def offer(self, call: Call) -> Offer | None:
        """What the server last said of itself to this caller, which may be meant for no other."""
        return self.pool.offers.get(self.site.forwarded(call.headers))

    async def call(self, call: Call) -> Reply:
        health, gate, began = self.health, self.gate, clock.now()
        call.upstream = self.name
        if call.ticket == url_flow.TICKET:
            url_flow.begin_retry(call)
        if (health.fault or health.pauses) and call.ticket is None:
            await health.admit(call)
        turn = gate.enter(call, began)
        span = outcome = None
        try:
            if turn is not None:
                await turn
                await health.admit(call)
            if call.span is not None:
                target = call.params.get("name") or call.params.get("uri") or ""
                transport = self.pool.dialer.transport
                span = call.span.child(call.method, target, self.name, transport)
                call.trace = span.carrier()
            if self.affinity and (reply := await self.affinity.forward(call)) is not None:
                return reply
            if call.ticket is not None:
                return await self.site.around.parking.resume(call)
            reply = await self._send(call)
            if span is not None and type(reply) is dict and reply.get("isError") == wire.TRUE:
                outcome = TOOL_ERROR
            return reply
        except asyncio.CancelledError:
            outcome = CANCELLED
            if (fault := gate.timeout(call)) is None:
                raise
            outcome = str(fault.code)
            health.note(fault, call)
            if connection := self.pool.connections.get(self.pool.key_for(call)):
                health.verify(connection)
            raise fault from None
        except UndeclaredError:
            outcome = "unsent"
            raise
        except McpError as error:
            outcome = str(error.code)
            return url_flow.as_questions(call, error)
        finally:
            gate.leave(call)
            seconds = clock.now() - began
            call.waited += seconds
            if outcome != "unsent":
                self._durations[self.name, call.method].observe(seconds)
            if span is not None:
                error_type = None if outcome == "unsent" else outcome
                span.end(revision=self.pool.dialer.revision or "", error=error_type)

    async def _send(self, call: Call) -> Reply:
        pool, retries = self.pool, _RETRIED
        while True:
            key = pool.key_for(call)
            connection = pool.connections.get(key)
            if connection is None:
                connection = await pool.acquire(call)
                key = connection.key
            connection.used = True
            try:
                reply = await connection.call(call)
            except Fault as fault:
                self._blame(fault, call, connection)
                may_have_run = fault.cause is Cause.BROKEN and call.method == methods.CALL
                if fault.cause not in retries or may_have_run or call.state is not None:
                    raise
                retries -= {fault.cause}
                continue
            # A list from a spare that someone took over meanwhile may show their state.
            if connection.key == key:
                return reply

    def _blame(self, fault: Fault, call: Call, connection: Connection) -> None:
        if fault.cause is Cause.UNREACHABLE:
            self.health.failed(fault, call)
        elif fault.cause is Cause.REFUSED:
            self.pool.drop(connection, fault)
        else:
            self.health.note(fault, call)
            if fault.cause in (Cause.FAILED, Cause.DENIED) and not self.site.personal(fault):
                self.health.verify()

    async def _place(self, watch: Watch) -> None:
        await self.health.admit(watch.call)
        if not (self.affinity and await self.affinity.forward_watch(watch)):
            await watch_on(await self.pool.acquire(watch.call), watch)

    def roots_changed(self, call: Call) -> None:
        session = self.pool.connections.get(self.pool.own_key(call))
        if isinstance(session, Session) and not session.for_all:
            session.roots_changed()

    def session_ended(self, call: Call) -> None:
        key = self.pool.own_key(call)
        if key.session and (connection := self.pool.connections.get(key)):
            self.pool.drop(connection)

    def opened(self) -> None:
        if self.health.fault:
            self.watches.upstream_is_back()
        self.health.succeeded()

    def not_opened(self, fault: Fault, call: Call | None) -> None:
        gone = fault.cause is Cause.UNREACHABLE and self.site.server.url
        if gone or not self.pool.connections:
            self.health.failed(fault, call)
        else:
            self.health.note(fault, call)

    def changed(self, key: Key, kinds: Iterable[Kind], sure: bool) -> None:
        self.site.around.audience.changed(self.name, kinds, key, sure)
        if self.affinity and sure:
            self.affinity.changed(key, kinds)

    def dropped(self, connection: Connection, fault: Fault | None) -> None:
        if fault:
            self.health.note(fault, None)
            log.info("Connection lost: %s", self.health.last_error, extra=self.site.log_extra)
            if not connection.stateless:
                self.site.around.metrics.lost_sessions[self.name,] += 1
            if connection.transport.multiplexed and not self.pool.connections:
                self.health.crashed(fault, connection)
        if self.affinity:
            self.affinity.release(connection.key)
        if connection.used:
            self.changed(connection.key, methods.KINDS, False)
        self.watches.restore([w for watches in connection.watches.values() for w in watches])

    def status(self) -> dict[str, Any]:
        dialer = self.pool.dialer
        return {
            "state": self.site.state,
            "transport": "http" if dialer.transport == "auto" else dialer.transport,
            "era": dialer.revision and ("stateless" if self.stateless else "handshake"),
            "revision": dialer.revision,
            "last_error": self.health.last_error,
            "connections": len(self.pool.connections),
            "in_flight": self.gate.in_flight,
            "queued": len(self.gate.queue),
            "parked": self.site.around.parking.counts[self.name],
        }

    @property
    def busy(self) -> bool:
        return bool(self.gate.calls) or any(c.waiting for c in self.pool.connections.values())

    async def close(self) -> None:
        await self.health.close()
        await self.watches.close()
        if self.affinity:
            await self.affinity.close()
        await self.pool.close()
        await self.site.chores.close(_CHORES_GRACE)
        await self.pool.dialer.close()
