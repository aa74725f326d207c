"""The backend that is an MCP server."""

import asyncio
from collections.abc import Hashable
from typing import Any, Protocol

from gateway import clock
from gateway.config.model import Server
from gateway.protocol import methods, revisions
from gateway.protocol.call import Call, Reply
from gateway.protocol.capabilities import Offer
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault
from gateway.protocol.methods import Kind
from gateway.routing.backend import Audience, Backend, Change, ClientEvent, Fetch, Status, T, Watch
from gateway.tasks import Tasks, wait_while
from gateway.telemetry.metrics import Metrics
from gateway.upstream.adapters import url_flow
from gateway.upstream.adapters.connection import Connection
from gateway.upstream.adapters.owner import Streams
from gateway.upstream.adapters.parking import Parking
from gateway.upstream.detect import Dialer
from gateway.upstream.health import Health
from gateway.upstream.key import Key
from gateway.upstream.last_capabilities import LastCapabilities
from gateway.upstream.limiter import Flight, Limiter
from gateway.upstream.pool import Pool
from gateway.upstream.settings import UpstreamSettings
from gateway.upstream.slow_lists import SlowLists
from gateway.upstream.transports.remote import Remote
from gateway.upstream.watches import Watches

_RETRIED = frozenset({Cause.REFUSED, Cause.BROKEN})
"""Each at most once."""
_PERSONAL_WAIT = 1.0
"""How long a greeting waits for a running server's word to a caller with headers of its own."""


class SessionObserver(Protocol):
    """Follows the sessions that hold a client's state."""

    def noticed(self, key: Key, kinds: tuple[Kind, ...]) -> None: ...

    def released(self, key: Key) -> None: ...


class Upstream(Backend):
    """Joins the parts that reach one server, and takes a call through them in turn."""

    def __init__(
        self,
        settings: UpstreamSettings,
        remote: Remote | None,
        audience: Audience,
        streams: Streams,
        parking: Parking,
        remembered: LastCapabilities,
        metrics: Metrics,
    ) -> None:
        self.name = settings.name
        self.observer: SessionObserver | None = None
        self._settings = settings
        self._audience = audience
        self._parking = parking
        self._metrics = metrics
        self._limiter = Limiter(settings)
        self._dialer = Dialer(settings, remote, streams, parking, lambda: bool(self.fault))
        self._pool = Pool(settings, self._dialer, remembered, self, audience)
        self._health = Health(settings, self._pool, self._limiter, self._came_up)
        self._slow = SlowLists(settings, self._pool, self._health, audience)
        self._watches = Watches(settings, self._connection_for)
        self._tasks = Tasks(McpError)

    def start(self) -> None:
        self._pool.start()
        self._health.start()

    def reconfigure(self, server: Server) -> bool:
        return self._settings.take(server)

    @property
    def fault(self) -> Fault | None:
        return self._health.fault.again() if self._health.fault else None

    # Calls.

    async def call(self, call: Call) -> Reply:
        if call.retry and call.ticket == url_flow.TICKET:
            call = url_flow.sent_anew(call)
        health, resumes = self._health, call.retry and call.retry.ticket
        if health.troubled and not resumes:
            await health.admit(call)
        flight = self._limiter.enter(call)
        try:
            if flight.turn is not None:
                await flight.turn
                await health.admit(call)
            return await (self._parking.resume(flight) if resumes else self._send(flight))
        except asyncio.CancelledError:
            if (fault := self._limiter.timeout(flight)) is None:
                raise
            health.timed_out(fault, call)
            raise fault from None
        except McpError as error:
            return url_flow.as_questions(call, error)
        finally:
            self._limiter.leave(flight)

    async def _send(self, flight: Flight) -> Reply:
        """Send a call again if that is safe."""
        pool, call, retries = self._pool, flight.call, _RETRIED
        while True:
            connection = pool.ready_for(call) or await pool.acquire(call)
            key = connection.key
            try:
                reply = await connection.call(flight)
            except Fault as fault:
                self._health.call_failed(fault, call, connection)
                may_have_run = fault.cause is Cause.BROKEN and call.method == methods.CALL
                if fault.cause not in retries or may_have_run or (call.retry and call.retry.state):
                    raise
                retries -= {fault.cause}
                continue
            # A list from a spare that someone took over meanwhile may show their state.
            if connection.key == key:
                return reply

    async def _connection_for(self, call: Call) -> Connection:
        await self._health.admit(call)
        return await self._pool.acquire(call)

    async def _connect(self, call: Call) -> None:
        """Open the connection that supplies this client's lists and notices."""
        await self._connection_for(call.derive(methods.PROMPTS.list_method, {}))

    # What routing asks beside calls.

    def offer(self, call: Call) -> Offer | None:
        return self._pool.offers.get(self._settings.forwarded(call.headers))

    async def await_offer(self, call: Call, briefly: bool) -> None:
        if not briefly:
            await self._connect(call)
            return
        self._pool.wish(call)
        if self._health.fault:
            return
        # An upstream that is starting gets a list's time, counted from its launch.
        list_wait, starting = self._settings.timeouts.list_wait, self._health.state == "starting"
        left = self._pool.launched_at + list_wait - clock.now() if starting else _PERSONAL_WAIT
        connecting = self._tasks.spawn(self._connect(call))
        late = left > 0 and (await asyncio.wait([connecting], timeout=left))[1]
        if late and self._health.state == "starting" and self._settings.server.url:
            # It has had its time, so the client's first list need not wait again.
            self._health.missed_deadline(call, list_wait)

    @property
    def shares_answers(self) -> bool:
        return self._dialer.revision == revisions.STATELESS

    def scope(self, call: Call) -> Hashable:
        caller = call.caller
        return self._pool.own_key(call), caller.name, caller.credential, call.capabilities.key

    def list_scopes(self, call: Call) -> tuple[Hashable, ...]:
        """A handshake upstream's list belongs to its session."""
        if self.shares_answers:
            return self.scope(call), self._pool.own_key(call)
        return self._pool.list_keys(call)

    def located(self, call: Call) -> bool:
        return self._dialer.revision is not None

    async def locate(self, call: Call) -> None:
        if self._dialer.revision is None:
            await self._connect(call)

    async def in_time(self, call: Call, fetch: Fetch[T]) -> asyncio.Task[T]:
        return await self._slow.in_time(call, fetch)

    def attend(self, call: Call) -> asyncio.Task[Any] | None:
        if self._health.fault or self._pool.lister(call):
            return None
        offer = self.offer(call)
        if offer and not any(offer.has(k.capability, "listChanged") for k in methods.KINDS):
            return None
        return self._tasks.spawn(self._connect(call))

    async def subscribe(self, watch: Watch) -> None:
        await self._watches.add(watch)

    def unsubscribe(self, watch: Watch) -> None:
        self._watches.remove(watch)

    def client_did(self, session: str, event: ClientEvent) -> None:
        self._pool.client_did(session, event)

    # For replicas, of which only one may hold a client's state.

    def state_key(self, call: Call) -> Key | None:
        """Names the state that this call may reach. None if the server can keep none."""
        return self._pool.own_key(call) if self._pool.has_state else None

    def abandon(self, ticket: str) -> None:
        self._parking.abandon(ticket)

    def give_up(self, key: Key) -> None:
        self._pool.give_up(key)

    def keep(self, key: Key) -> None:
        self._pool.keep(key)

    def lost_elsewhere(self, key: Key) -> None:
        self._metrics.lost_sessions[self.name,] += 1

    # What the pool and the health check report.

    def _came_up(self, was_down: bool) -> None:
        self._slow.clear()
        if was_down:
            self._watches.upstream_is_back()
            self._audience.changed(self.name, Change())
        self._audience.recovered(self.name)

    def opened(self) -> None:
        self._health.succeeded()

    def not_opened(self, fault: Fault, call: Call | None) -> None:
        self._health.not_opened(fault, call)

    def changed(self, key: Key, kinds: tuple[Kind, ...], sure: bool) -> None:
        self._audience.changed(self.name, Change(kinds, sure, key, not self.shares_answers))
        if sure:
            self._metrics.notices[self.name,] += 1
            if self.observer:
                self.observer.noticed(key, kinds)

    def updated(self) -> None:
        self._audience.updated(self.name)

    def dropped(self, connection: Connection, fault: Fault | None) -> None:
        if fault:
            self._health.connection_lost(fault, connection)
            if not connection.stateless:
                self._metrics.lost_sessions[self.name,] += 1
        if self.observer:
            self.observer.released(connection.key)
        if connection.used:
            self.changed(connection.key, methods.KINDS, False)
        self._watches.restore([w for watches in connection.watches.values() for w in watches])

    def status(self) -> Status:
        dialer, limiter = self._dialer, self._limiter
        era = dialer.revision and ("stateless" if self.shares_answers else "handshake")
        return Status(
            self._health.state,
            "http" if dialer.transport == "auto" else dialer.transport,
            dialer.revision,
            self._health.last_error,
            slow=bool(self._slow),
            connections=len(self._pool.connections),
            in_flight=limiter.in_flight,
            queued=limiter.queued,
            parked=self._parking.count(self.name),
            serving=any(flight.call.method in methods.USES for flight in limiter.flights),
            details={"era": era},
        )

    async def close(self, patience: float = 0) -> None:
        if patience:
            await wait_while(lambda: self._limiter.flights or self._pool.busy, patience)
        for part in (self._tasks, self._slow, self._health, self._watches, self._pool):
            await part.close()
        await self._dialer.close()
