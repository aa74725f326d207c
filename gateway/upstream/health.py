"""Whether an upstream is up, and getting it back when it is not."""

import asyncio
import logging
from contextlib import suppress

from gateway import clock
from gateway.protocol import methods
from gateway.protocol.call import Call
from gateway.protocol.faults import Cause, Fault
from gateway.tasks import Tasks, backoff
from gateway.upstream.adapters.connection import Connection
from gateway.upstream.pool import Pool
from gateway.upstream.site import Forwarded, Site

log = logging.getLogger(__name__)

_QUICK = (Cause.UNREACHABLE, Cause.FAILED, Cause.DENIED, Cause.BUSY)
_FREE_LOOKS = 10
"""In one outage. Later ones are spaced, since the server has the work of answering them."""
_FLAPPING = 5
"""This many short lives in a row."""
_SECOND_LOOK = 0.1
"""A server that fails quickly is cheap to ask again, so a call waits this long for a new try."""


def _suspect(connection: Connection | None) -> Connection | None:
    """A process or a single stream can hang by itself. Over HTTP it is the whole server."""
    return connection if connection and connection.transport.multiplexed else None


class Health:
    def __init__(self, site: Site, pool: Pool) -> None:
        self._site = site
        self._pool = pool
        self.fault: Fault | None = None
        """Why the upstream is down."""
        self.last_error: str | None = None
        self.pauses: dict[Forwarded, tuple[float, Fault]] = {}
        """`Retry-After`, for each set of forwarded headers."""
        self.settled = asyncio.Event()
        self._witness: Call | None = None
        """A recent caller, whose forwarded headers a check can use."""
        self._witnessed_at = 0.0
        self._attempt = self._crashes = self._looks = 0
        self._kills = 0
        self._up_since = 0.0
        self._reported = ""
        self._looked_at = 0.0
        self._checks: dict[Connection | None, asyncio.Task[None]] = {}
        self._recovery: asyncio.Task[None] | None = None
        self._tasks = Tasks()

    def start(self) -> None:
        self.verify()
        self._tasks.spawn(self._patrol())

    async def admit(self, call: Call) -> None:
        """Raise unless the upstream may be asked now."""
        forwarded = self._site.forwarded(call.headers)
        if forwarded:
            self._note_caller(call)
        if forwarded in self.pauses:
            until, cause = self.pauses[forwarded]
            if clock.now() < until:
                reason = f"answered HTTP {cause.http_status} and asked for a pause"
                reason += f"; try again in {until - clock.now():.1f} s"
                raise self._site.fault(Cause.BUSY, reason)
            del self.pauses[forwarded]
        fault = self.fault
        if fault and fault.cause in _QUICK and self._site.server.url:
            await self._look_again(fault)
        if fault := self.fault:
            raise Fault(self._site.name, fault.cause, fault.reason, http_status=fault.http_status)

    def _note_caller(self, call: Call) -> None:
        self._witness, self._witnessed_at = call.derive("", {}), clock.now()

    def _forget_the_past(self) -> None:
        now = clock.now()
        self.pauses = {key: pause for key, pause in self.pauses.items() if pause[0] > now}
        if now - self._witnessed_at > self._site.around.config.timeouts.idle_connection:
            self._witness = None

    async def _look_again(self, fault: Fault) -> None:
        """The window is shared: a host that drops packets costs one wait, not one a call."""
        free = fault.cause is Cause.UNREACHABLE or self._looks < _FREE_LOOKS
        if not self.checking(None) and (free or clock.now() >= self._looked_at + 2 * _SECOND_LOOK):
            self._looked_at = clock.now()
            self._looks += 1
            self.verify()
        wait = self._looked_at + _SECOND_LOOK - clock.now()
        if wait > 0 and self.checking(None):
            await asyncio.wait([self._checks[None]], timeout=wait)

    def note(self, fault: Fault, call: Call | None) -> None:
        """Record a fault that does not by itself mean that the upstream is down."""
        if fault.retry_after:
            self._forget_the_past()
            forwarded = self._site.forwarded(call.headers) if call else ()
            self.pauses[forwarded] = clock.now() + fault.retry_after, fault
        if not self._site.personal(fault):
            self.last_error = fault.reason + (f": {fault.detail}" if fault.detail else "")

    def report(self, reason: str) -> None:
        """Tell the operator of a failure that a merged list hides from its client."""
        if reason != self._reported:
            log.warning("It %s", reason, extra=self._site.log_extra)
        self.last_error = self._reported = reason

    def succeeded(self) -> None:
        was, self._site.state, self.fault = self._site.state, "up", None
        self._looks = 0
        self.settled.set()
        if was != "up":
            self._up_since = clock.now()
            dialer = self._pool.dialer
            how = f"{dialer.transport}, {dialer.revision}" if dialer.revision else "needs a token"
            log.info("Up (%s)", how, extra=self._site.log_extra)
            audience = self._site.around.audience
            if was == "down":
                audience.changed(self._site.name, methods.KINDS, None, False)
            audience.recovered(self._site.name)

    def failed(self, fault: Fault, call: Call | None) -> None:
        self.note(fault, call)
        if self._site.personal(fault):
            self.succeeded()
            return
        if self.fault is None or self.fault.reason != fault.reason:
            log.warning("Down: %s", self.last_error, extra=self._site.log_extra)
        if self._site.state == "up" and clock.now() - self._up_since > self._longest:
            self._attempt = 0
        self._site.state, self.fault = "down", fault
        if call:
            self._note_caller(call)
        self.settled.set()
        if self._recovery is None or self._recovery.done():
            self._recovery = self._tasks.spawn(self._recover())

    def crashed(self, fault: Fault, connection: Connection) -> None:
        """The last process or stream ended. Replace it, but not in a tight loop."""
        if clock.now() - connection.opened_at > self._longest:
            self._crashes = 0
        self._crashes += 1
        if self._crashes >= _FLAPPING:
            # As a server that is down it has one back-off, whoever else would start it again.
            self._attempt = max(self._attempt, self._crashes)
            self.failed(fault, None)
            return

        async def replace() -> None:
            await asyncio.sleep(backoff(self._crashes - 1, self._longest))
            if not (self._pool.connections or self._pool.opening or self.fault):
                self.verify()

        self._tasks.spawn(replace())

    @property
    def _longest(self) -> float:
        return self._site.around.config.timeouts.retry_max

    async def _recover(self) -> None:
        began = clock.now()
        while self.fault:
            pause = backoff(self._attempt, self._longest) - (clock.now() - began)
            await asyncio.sleep(max(pause, self.fault.retry_after, 0))
            self._attempt += 1
            began = clock.now()
            if self.fault:
                await asyncio.wait([self.verify()])

    def verify(self, connection: Connection | None = None) -> asyncio.Task[None]:
        """Find out in the background whether the upstream, or one connection, still answers."""
        connection = _suspect(connection)
        if connection not in self._checks:
            self._checks[connection] = self._tasks.spawn(self._check(connection))
        return self._checks[connection]

    def checking(self, connection: Connection | None) -> bool:
        return _suspect(connection) in self._checks

    async def _check(self, suspect: Connection | None) -> None:
        pool = self._pool
        try:
            connection = suspect or next(iter(pool.connections.values()), None)
            if connection and await self._answers(connection, kill=suspect is not None):
                self.succeeded()
            elif suspect is None or not pool.connections:
                # The pool reports how this went.
                with suppress(Fault):
                    await pool.probe(self._witness)
        except Fault as fault:
            self.failed(fault, None)
        finally:
            del self._checks[suspect]

    async def _answers(self, connection: Connection, kill: bool) -> bool:
        """False if the connection is of no more use. Raises if the server is at fault."""
        patience = self._site.around.config.timeouts.connect
        # A server that blocks for long whenever it lists gets more time after each replacement.
        patience = max(patience, min(patience * 2**self._kills, self._site.server.call_timeout))
        try:
            await asyncio.wait_for(connection.check(), patience)
            return True
        except TimeoutError:
            fault = self._site.fault(Cause.TIMEOUT, f"did not answer a check within {patience:g} s")
        except Fault as error:
            fault = error
        multiplexed = connection.transport.multiplexed
        if fault.cause is Cause.REFUSED or (multiplexed and (kill or not connection.waiting)):
            self._pool.drop(connection, fault, now=multiplexed)
            self._kills = min(self._kills + (fault.cause is Cause.TIMEOUT), 10)
            if fault.cause is Cause.TIMEOUT and not self._pool.connections:
                self.failed(fault, None)
            return False
        raise fault

    async def _patrol(self) -> None:
        """Close idle connections, and notice an HTTP upstream that went away while idle."""
        pool = self._pool
        while True:
            timeouts = self._site.around.config.timeouts
            await asyncio.sleep(min(timeouts.health_check, timeouts.idle_connection / 4))
            self._forget_the_past()
            now, connections = clock.now(), list(pool.connections.values())
            old = {
                connection
                for connection in connections
                if now - connection.used_at >= timeouts.idle_connection
                and (connection.key.forwarded or not connection.stateless)
            }
            idle = set(pool.idle()) if old else set()
            for connection in old:
                if connection not in idle:
                    connection.needed_at = now
                elif now - connection.needed_at >= timeouts.idle_connection:
                    pool.drop(connection)
            active = any(c.waiting or now - c.used_at < timeouts.health_check for c in connections)
            if self._site.server.url and pool.connections and not (active or self.pauses):
                self.verify()

    async def close(self) -> None:
        await self._tasks.close()
