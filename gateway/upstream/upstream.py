"""The backend that is an MCP server."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterable
from functools import partial
from typing import Any, Protocol

from gateway import clock
from gateway.background import BackgroundTasks, wait_while
from gateway.config.model import ServerConfig
from gateway.protocol import methods, revisions, tasks
from gateway.protocol.call import Call, Reply
from gateway.protocol.capabilities import Offer
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault
from gateway.protocol.methods import Kind
from gateway.protocol.reasons import Reason
from gateway.routing.backend import Audience, Backend, Change, ClientEvent, Fetch, Status, T, Watch
from gateway.state.interface import Store
from gateway.telemetry.metrics import Metrics
from gateway.upstream import roots
from gateway.upstream.adapters.connection import Connection
from gateway.upstream.adapters.handshake import url_flow
from gateway.upstream.adapters.handshake.owner import ClientStreams
from gateway.upstream.adapters.handshake.parking import Parking
from gateway.upstream.adapters.handshake.session import Session
from gateway.upstream.adapters.task_holders import TaskHolders
from gateway.upstream.detect import Dialer
from gateway.upstream.habits import Habits
from gateway.upstream.health import Health
from gateway.upstream.key import Key
from gateway.upstream.limiter import Flight, Limiter
from gateway.upstream.pool.definitions import Definitions
from gateway.upstream.pool.losses import Losses
from gateway.upstream.pool.on_demand import OnDemand
from gateway.upstream.pool.pool import Pool
from gateway.upstream.pool.remembered_lists import RememberedLists
from gateway.upstream.pool.stand_ins import StandIns
from gateway.upstream.pool.watches import Watches
from gateway.upstream.roots import Roots
from gateway.upstream.settings import UpstreamSettings
from gateway.upstream.slow_lists import SlowLists
from gateway.upstream.transports.remote import Remote

_RETRIED = frozenset({Cause.REFUSED, Cause.BROKEN})
"""A call may be sent again once for each of these causes."""
_CHORES_GRACE = 3.5
_STARTING = 5
_PERSONAL_WAIT = 1.0
"""How long a greeting waits for a running server's word to a caller with headers of its own."""


class SessionObserver(Protocol):
    """Follows the sessions that hold a caller's state. Keys are those of `state_key`."""

    def noticed(self, key: Key, kinds: tuple[Kind, ...]) -> None: ...

    def released(self, key: Key) -> None: ...


class Upstream(Backend):
    """Joins the parts that reach one server, and takes a call through them in turn."""

    def __init__(
        self,
        settings: UpstreamSettings,
        remote: Remote | None,
        audience: Audience,
        streams: ClientStreams,
        parking: Parking,
        task_holders: TaskHolders,
        store: Store,
        metrics: Metrics,
    ) -> None:
        self.name = settings.name
        self.observer: SessionObserver | None = None
        self._settings = settings
        self._audience = audience
        self._parking = parking
        self._task_holders = task_holders
        self._notices = metrics.notices
        self._chores = chores = BackgroundTasks(Fault)
        """Work that must be finished, not cancelled, when the upstream closes."""
        habits = Habits(settings, None if settings.one_off else store, chores)
        new_session = partial(Session, chores, streams, parking, habits)
        self._limiter = Limiter(settings)
        self._dialer = Dialer(settings, remote, chores, new_session, lambda: bool(self.fault))
        self._losses = Losses(settings, store, metrics.lost_sessions, chores)
        self._pool = pool = Pool(
            settings, self._dialer, chores, habits, self._losses, streams, self
        )
        self._directory = pool.directory
        self._lists = RememberedLists(settings, store, chores)
        stand_ins = OnDemand if settings.lazy else StandIns
        self._stand_ins = stand_ins(settings, pool, self._lists, self._exact_list_came)
        self._definitions = Definitions(settings, self._lists_otherwise)
        self._health = Health(settings, pool, self._dialer, self._limiter, self._came_up)
        self._slow = SlowLists(settings, pool, self._health, audience)
        self._watches = Watches(settings, pool.directory, streams, self._connection_for)
        self._tasks = BackgroundTasks(McpError)

    def start(self) -> None:
        self._pool.start()
        self._stand_ins.start()
        self._tasks.spawn(self._begin())

    async def _begin(self) -> None:
        """A lazy program that has listed before is not started. What it was then is expected."""
        lazy = self._settings.lazy
        if not lazy:
            self._health.start()
        await self._lists.recall()
        if (offer := self._lists.offer) and self._dialer.revision is None:
            self._pool.expect(offer)
        if lazy and offer:
            self._health.succeeded()
        elif lazy:
            self._health.start()

    def restart(self) -> None:
        running = bool(self._pool.connections)
        self._lists.forget()
        self._slow.clear()
        self._pool.restart()
        self._health.restarted(reopen=running)

    def reconfigure(self, server: ServerConfig) -> bool:
        return self._settings.take(server)

    @property
    def fault(self) -> Fault | None:
        return self._health.fault.again() if self._health.fault else None

    # Calls.

    async def call(self, call: Call) -> Reply:
        given, holder, ticket = None, None, call.retry and call.retry.ticket
        if ticket == url_flow.TICKET:
            call, ticket = url_flow.sent_anew(call), None
        elif ticket == roots.TICKET:
            (call, given), ticket = roots.answer_in(call), None
        elif ticket and call.method in methods.ABOUT_A_TASK:
            holder, ticket = await self._holder_of_task(call, ticket), None
        health = self._health
        if health.troubled and not (ticket or holder):
            await health.admit(call)
        flight = self._limiter.enter(call)
        try:
            if flight.turn is not None:
                await flight.turn
                await health.admit(call)
            if holder:
                return await holder.call(flight)
            if not ticket:
                return await self._send(flight, given)
            parked = self._parking.take(ticket)
            return await self._await_reply(parked.connection, flight, parked.resume(flight))
        except asyncio.CancelledError:
            if (fault := self._limiter.timeout(flight)) is None:
                raise
            health.timed_out(fault, call)
            raise fault from None
        except McpError as error:
            return url_flow.as_questions(call, error)
        finally:
            self._limiter.leave(flight)

    async def _holder_of_task(self, call: Call, ticket: str) -> Connection | None:
        if (holder := self._task_holders.find(ticket)) is None:
            await self.locate(call)
            # A stateless program may have stored the task where its next process finds it.
            if not self.shares_answers:
                raise tasks.lost()
        return holder

    async def _send(self, flight: Flight, given: Roots | None) -> Reply:
        """Send a call, and send it again if that is safe."""
        pool, call, retries = self._pool, flight.call, _RETRIED
        confirmed = None
        while True:
            if (connection := pool.ready_for(call, given)) is None:
                if (listed := await self._stand_ins.instead(call)) is not None:
                    return listed
                if (connection := await pool.acquire(call, given)) is None:
                    return roots.question()
            key, notices, sent = connection.key, connection.notices, False
            try:
                if call.vetted and connection is not confirmed:
                    confirmed = await self._confirm(connection, flight)
                    # It may have closed or passed to another client meanwhile.
                    continue
                pool.use(connection, call)
                sent = True
                reply = await self._await_reply(connection, flight, connection.call(flight))
            except Fault as fault:
                self._health.call_failed(fault, call, connection)
                may_have_run = fault.cause is Cause.BROKEN and call.method == methods.CALL
                once_only = may_have_run or (call.retry and call.retry.state)
                if fault.cause not in retries or (sent and once_only):
                    raise
                retries -= {fault.cause}
                continue
            if call.method not in methods.LISTS:
                return reply
            # A list from a spare that someone took over meanwhile may show their state.
            if connection.key == key or not key.is_spare:
                self._stand_ins.listed(connection, call, reply, notices)
                return reply

    async def _confirm(self, connection: Connection, flight: Flight) -> Connection:
        """Gives the connection once it has listed what routing vetted the call by."""
        try:
            if self._definitions.in_doubt(connection, flight.call):
                await self._definitions.confirm(connection, flight.call)
        except asyncio.CancelledError:
            self._health.unanswered(flight, connection)
            raise
        return connection

    async def _await_reply(
        self, connection: Connection, flight: Flight, sending: Awaitable[Reply]
    ) -> Reply:
        try:
            reply = await sending
        except asyncio.CancelledError:
            self._health.unanswered(flight, connection)
            raise
        except McpError as error:
            if error.reason is Reason.UPSTREAM_ERROR:
                self._health.answered()
            raise self._losses.in_error(connection, flight.call, error) from None
        self._health.answered()
        if flight.call.task and tasks.is_created(reply) and connection.holds_tasks:
            reply[tasks.TICKET] = self._task_holders.ticket_for(connection)
        return (
            self._losses.in_reply(connection, flight.call, reply) if self._losses.untold else reply
        )

    async def _connection_for(self, call: Call) -> Connection:
        """For a request that is no get, call or read, and so needs no roots."""
        await self._health.admit(call)
        connection = await self._pool.acquire(call)
        assert connection is not None
        self._pool.use(connection, call)
        return connection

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
        return self._directory.own_key(call), caller.name, caller.credential, call.capabilities.key

    def list_scopes(self, call: Call) -> tuple[Hashable, ...]:
        """A handshake upstream's list belongs to its session."""
        if self.shares_answers:
            return self.scope(call), self._directory.own_key(call)
        return self._directory.list_keys(call)

    def located(self, call: Call) -> bool:
        return self._dialer.revision is not None

    async def locate(self, call: Call) -> None:
        if self._dialer.revision is None:
            await self._connect(call)

    async def wake(self, call: Call) -> None:
        if not self._health.fault:
            await self._stand_ins.wake(call)

    async def in_time(self, call: Call, fetch: Fetch[T]) -> asyncio.Task[T]:
        return await self._slow.in_time(call, fetch)

    def attend(self, call: Call) -> asyncio.Task[Any] | None:
        directory, key = self._directory, self._directory.list_key(call)
        if self._health.fault or self._settings.lazy or directory.any_with(key.forwarded):
            return None
        offer = self.offer(call)
        if offer and not any(offer.has(k.capability, "listChanged") for k in methods.KINDS):
            return None
        return self._tasks.spawn(self._connect(call))

    async def subscribe(self, watch: Watch) -> None:
        await self._watches.add(watch)

    def unsubscribe(self, watch: Watch) -> None:
        self._watches.remove(watch)

    async def hear_task(self, call: Call, wake: Callable[[], None]) -> None:
        if call.ticket is None:
            await (await self._connection_for(call)).hear_task(call, wake)
        elif holder := self._task_holders.find(call.ticket):
            await holder.hear_task(call, wake)

    def client_did(self, session: str, event: ClientEvent) -> None:
        self._pool.client_did(session, event)

    def withdraw(self, header: str, value: str) -> None:
        self._pool.drop_where(lambda key: (header, value) in key.forwarded, "")

    # For replicas, of which only one may hold a caller's state.

    def client_key(self, call: Call) -> Key:
        return self._directory.own_key(call)

    def state_key(self, call: Call) -> Key | None:
        """Names the sessions that this call may reach. None if the server can keep no state."""
        return self._state_key(self.client_key(call)) if self._directory.has_state else None

    def _state_key(self, key: Key) -> Key:
        """A session can pass between a caller's clients, so they all belong together."""
        alone = self._settings.server.isolation == "session"
        return Key(key.forwarded, None, key.caller, key.session if alone else "")

    def abandon(self, ticket: str) -> None:
        self._parking.abandon(ticket)

    def give_up(self, state: Key) -> None:
        if state.caller is not None:
            why = "another replica holds the caller's sessions"
            self._pool.drop_where(lambda key: self._state_key(key) == state, why)

    def keep(self, client: Key) -> None:
        for connection in self._directory.of_clients(client):
            connection.needed()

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

    def listeners(self) -> Iterable[Call]:
        return self._audience.listening(self.name)

    def assigned(self, connection: Connection) -> None:
        self._watches.assigned(connection)
        self._stand_ins.assigned(connection)

    def released(self, connection: Connection, key: Key, fault: Fault | None) -> None:
        if fault:
            self._health.connection_lost(fault, connection)
        state = self._state_key(key)
        if (
            self.observer
            and not key.is_spare
            and not self._pool.has(key.caller, lambda k: self._state_key(k) == state)
        ):
            self.observer.released(state)
        last = not self._directory.any_with(key.forwarded)
        # A spare that closes in good order leaves its lists, which the others' notices outdate.
        if connection.used and (fault or last or not key.is_spare):
            self._tell(key, methods.KINDS, False)
        if connection.has_state and last:
            self._tell_those_without_a_session(key, methods.KINDS, False)
        self._watches.released(connection)

    def changed(self, connection: Connection, kinds: tuple[Kind, ...], sure: bool) -> None:
        key = connection.key
        self._tell(key, kinds, sure)
        if not sure:
            return
        self._notices[self.name,] += 1
        if self.observer and not key.is_spare:
            self.observer.noticed(self._state_key(key), kinds)
        # Many servers announce changes as they start. Taking those for news would start others.
        settled = clock.now() - connection.opened_at > _STARTING
        self._stand_ins.noticed(connection, kinds, settled)
        if not connection.for_all and (settled or self._directory.is_oldest(connection)):
            self._tell_those_without_a_session(key, kinds, True)

    def _tell(self, key: Key, kinds: tuple[Kind, ...], sure: bool) -> None:
        self._audience.changed(self.name, Change(kinds, sure, key, not self.shares_answers))

    def _tell_those_without_a_session(
        self, sender: Key, kinds: tuple[Kind, ...], sure: bool
    ) -> None:
        for key in self._lists.outdate(sender, kinds) - self._pool.connections.keys():
            self._tell(key, kinds, False)
        self._tell(Key(sender.forwarded), kinds, sure)

    def _exact_list_came(self, key: Key, kind: Kind) -> None:
        self._tell(key, (kind,), False)

    def _lists_otherwise(self, connection: Connection, kind: Kind) -> None:
        key = connection.key
        self._tell(key, (kind,), False)
        if not connection.tools_run:
            # No state explains the difference, so the server itself has probably changed.
            self._lists.doubt(key, (kind,))
            self._tell_those_without_a_session(key, (kind,), False)

    def updated(self) -> None:
        self._audience.updated(self.name)

    def status(self) -> Status:
        dialer, limiter = self._dialer, self._limiter
        era = dialer.revision and ("stateless" if self.shares_answers else "handshake")
        return Status(
            "down" if self._health.silent else self._health.state,
            "http" if dialer.transport == "auto" else dialer.transport,
            dialer.revision,
            self._health.last_error,
            slow=bool(self._slow),
            connections=len(self._pool.connections),
            in_flight=limiter.in_flight,
            queued=limiter.queued,
            parked=self._parking.count(self.name),
            serving=any(flight.call.method in methods.USES for flight in limiter.flights),
            output=dialer.last_lines,
            details={"era": era, "lazy": self._settings.lazy},
        )

    async def close(self, patience: float = 0) -> None:
        if patience:
            self._pool.retire()
            await wait_while(lambda: self._limiter.flights or self._pool.busy, patience)
        for part in (self._tasks, self._slow, self._stand_ins, self._health, self._watches):
            await part.close()
        await self._pool.close()
        await self._chores.close(_CHORES_GRACE)
        await self._dialer.close()
