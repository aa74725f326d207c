"""Whether an upstream is up, and getting it back when it is not.

    starting --a connection opens--> up <--a check or a connection succeeds-- down
        `-------------------------------`--------`_failed`-----------------------^

Only `succeeded` and `_failed` change the state. Other parts report what they saw:

| Report | The upstream is down if | Otherwise |
|---|---|---|
| `not_opened` | its URL is unreachable, or no connection is left | the fault is noted |
| `call_failed` | it is unreachable | a refusal ends the session; a 401 or 5xx starts a check |
| `unanswered`, `check_if_hung` | the check that follows fails | a hung process is replaced |
| `missed_deadline` | it has never connected, or a check is unanswered too | the fault is noted |
| `connection_lost` | five processes or streams in a row were short-lived | the last is replaced |

While the upstream is down, calls fail at once and checks repeat with growing pauses.

Where callers send headers or tokens of their own, any error or silence may be about one caller's.
Such a server is down only if it is unreachable, or if a check fails both on several callers'
connections and with nobody's headers. A refusal of the latter, such as a 401, shows that it is up.

An HTTP server that has answered nothing for a while is checked. If it does not answer that soon, it
is `silent`, which the operator sees as down. A tool that blocks its only thread looks the same from
outside, so calls still go to it, until a check fails with no tool left that could be running.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Literal

from gateway import clock
from gateway.background import BackgroundTasks, backoff, within
from gateway.protocol import methods
from gateway.protocol.call import Call
from gateway.protocol.faults import Cause, Fault
from gateway.protocol.reasons import Reason
from gateway.routing.backend import Incident
from gateway.upstream.adapters.connection import Connection
from gateway.upstream.detect import Dialer
from gateway.upstream.limiter import Flight, Limiter
from gateway.upstream.pool.pool import Pool
from gateway.upstream.settings import Forwarded, UpstreamSettings

log = logging.getLogger(__name__)

_QUICK = (Cause.UNREACHABLE, Cause.FAILED, Cause.DENIED, Cause.BUSY)
_FREE_LOOKS = 10
"""How many checks calls may start in one outage, before further ones are spaced out."""
_EARLY = 0.01
"""By how much an event loop's timer may fire too soon."""
_FLAPPING = 5
"""After this many short-lived connections in a row, the upstream is down."""
_SECOND_LOOK = 0.1
"""A server that fails quickly is cheap to ask again, so a call waits this long for a new try."""
_CALLERS_ASKED = 3
"""How many callers' connections one check may try."""


def _suspect(connection: Connection | None) -> Connection | None:
    """A process or a single stream can hang by itself. Over HTTP it is the whole server."""
    return connection if connection and connection.transport.multiplexed else None


async def _any_true(tasks: Iterable[asyncio.Task[bool]], seconds: float | None) -> bool:
    """Whether one of the tasks gives True in this time. One that raises a Fault does not."""
    with suppress(TimeoutError):
        for task in asyncio.as_completed(tasks, timeout=seconds):
            with suppress(Fault):
                if await task:
                    return True
    return False


class Health:
    """Owns an upstream's state, its last error and the pauses that it has asked for."""

    def __init__(
        self,
        settings: UpstreamSettings,
        pool: Pool,
        dialer: Dialer,
        limiter: Limiter,
        came_up: Callable[[bool], None],
    ) -> None:
        self._settings = settings
        self._pool = pool
        self._dialer = dialer
        self._limiter = limiter
        self._came_up = came_up
        """Is told whether the upstream was down before."""
        self.state: Literal["starting", "up", "down"] = "starting"
        self.fault: Fault | None = None
        """Why the upstream is down."""
        self.silent = False
        self._heard_at = clock.now()
        self.last_error: Incident | None = None
        self._pauses: dict[Forwarded, tuple[float, Fault]] = {}
        """`Retry-After`, for each set of forwarded headers."""
        self._witness: Call | None = None
        """A recent caller, whose forwarded headers a check can use."""
        self._witnessed_at = 0.0
        self._personal = bool(settings.server.forward_headers)
        """Whether callers send headers or tokens of their own."""
        self._answers_anonymous = False
        """Whether it has ever accepted, or properly refused, a request with nobody's headers."""
        self._attempt = self._crashes = self._looks = 0
        self._kills = 0
        self._up_since = 0.0
        self._looked_at = 0.0
        self._checks: dict[Connection | None, asyncio.Task[None]] = {}
        self._recovery: asyncio.Task[None] | None = None
        self._tasks = BackgroundTasks(Fault)

    @property
    def troubled(self) -> bool:
        """Whether `admit` could refuse a call."""
        return bool(self.fault or self._pauses)

    def start(self) -> None:
        self._verify()
        self._tasks.spawn(self._patrol())

    async def admit(self, call: Call) -> None:
        """Raise unless the upstream may be asked now."""
        forwarded = self._settings.forwarded(call.headers)
        if forwarded:
            self._note_caller(call)
        if forwarded in self._pauses:
            until, cause = self._pauses[forwarded]
            if clock.now() < until:
                what = f"answered HTTP {cause.http_status} and asked for a pause"
                what += f"; try again in {until - clock.now():.1f} s"
                raise self._settings.fault(Cause.BUSY, what)
            del self._pauses[forwarded]
        fault = self.fault
        if fault and fault.cause in _QUICK and self._settings.server.url:
            await self._look_again(fault)
        if fault := self.fault:
            raise fault.again()

    def _note_caller(self, call: Call) -> None:
        self._witness, self._witnessed_at = call.derive("", {}), clock.now()

    def _forget_the_past(self) -> None:
        now = clock.now()
        self._pauses = {key: pause for key, pause in self._pauses.items() if pause[0] > now}
        if now - self._witnessed_at > self._settings.timeouts.idle_connection:
            self._witness = None

    async def _look_again(self, fault: Fault) -> None:
        """The window is shared: a host that drops packets costs one wait, not one a call."""
        free = fault.cause is Cause.UNREACHABLE or self._looks < _FREE_LOOKS
        if not self._checking(None) and (free or clock.now() >= self._looked_at + 2 * _SECOND_LOOK):
            self._looked_at = clock.now()
            self._looks += 1
            self._verify()
        wait = self._looked_at + _SECOND_LOOK - clock.now()
        if wait > 0 and self._checking(None):
            await asyncio.wait([self._checks[None]], timeout=wait)

    def _note(self, fault: Fault, call: Call | None) -> None:
        """Record a fault that does not by itself mean that the upstream is down."""
        if fault.retry_after:
            self._forget_the_past()
            forwarded = self._settings.forwarded(call.headers) if call else ()
            self._pauses[forwarded] = clock.now() + fault.retry_after, fault
        if not fault.about_caller:
            text = fault.what + (f": {fault.detail}" if fault.detail else "")
            self.last_error = Incident(text, fault.reason, clock.wall())

    def answered(self) -> None:
        """The server has answered a call or a check, even if with an error."""
        self._heard_at = clock.now()
        if self.silent:
            self.silent = False
            log.info("It answers again", extra=self._settings.log_extra)

    def restarted(self, reopen: bool) -> None:
        """The server gets a new chance at once, with its past crashes forgotten."""
        self._attempt = self._crashes = self._kills = 0
        if (reopen or self.fault) and not self._pool.opening:
            self._tasks.spawn(self._opens() if self._personal else self._pool.probe(self._witness))

    def succeeded(self) -> None:
        self.answered()
        was, self.state, self.fault = self.state, "up", None
        self._looks = 0
        if was != "up":
            self._up_since = clock.now()
            dialer = self._dialer
            how = f"{dialer.transport}, {dialer.revision}" if dialer.revision else "needs a token"
            log.info("Up (%s)", how, extra=self._settings.log_extra)
            self._came_up(was == "down")

    def _failed(self, fault: Fault, call: Call | None) -> None:
        self._note(fault, call)
        if fault.about_caller:
            # Without a token nothing was sent, so nothing is known about the server.
            if fault.reason is not Reason.NO_TOKEN:
                self.succeeded()
            return
        if self.fault is None or self.fault.what != fault.what:
            self._log(logging.WARNING, "Down")
        if self.state == "up" and clock.now() - self._up_since > self._longest:
            self._attempt = 0
        self.state, self.fault, self.silent = "down", fault, False
        if call:
            self._note_caller(call)
        if self._recovery is None or self._recovery.done():
            self._recovery = self._tasks.spawn(self._recover())

    def _log(self, level: int, heading: str) -> None:
        text = self.last_error and self.last_error.text
        log.log(level, "%s: %s", heading, text, extra=self._settings.log_extra)

    def not_opened(self, fault: Fault, call: Call | None) -> None:
        gone = fault.cause is Cause.UNREACHABLE and self._settings.server.url
        if gone:
            self._failed(fault, call)
        elif self._pool.connections:
            self._note(fault, call)
        elif call and self._personal and not fault.about_caller:
            self._note(fault, call)
            self._verify()
        else:
            self._failed(fault, call)

    def call_failed(self, fault: Fault, call: Call, connection: Connection) -> None:
        if fault.cause is Cause.UNREACHABLE:
            self._failed(fault, call)
        elif fault.cause is Cause.REFUSED:
            connection.lose(fault)
        else:
            self._note(fault, call)
            if fault.cause in (Cause.FAILED, Cause.DENIED) and not fault.about_caller:
                self._verify()

    def timed_out(self, fault: Fault, call: Call) -> None:
        self._note(fault, call)

    def unanswered(self, flight: Flight, connection: Connection) -> None:
        """A call on this connection has been cancelled, or has reached its deadline."""
        if flight.expired:
            self._verify(connection)

    def check_if_hung(self, call: Call) -> None:
        """A list is taking long. A check tells whether that is the list or the whole server."""
        if connection := self._unoccupied(call):
            self._verify(connection)

    def _unoccupied(self, call: Call) -> Connection | None:
        """The connection that lists for a client, unless a call may be what keeps it silent."""
        connection = self._pool.directory.lister(call)
        if connection is None or connection.occupied:
            return None
        if connection.transport.multiplexed:
            return connection
        # Over HTTP, any session's call may be what blocks the server.
        calling = any(flight.call.method in methods.USES for flight in self._limiter.flights)
        return (
            None
            if calling or any(c.occupied for c in self._pool.connections.values())
            else connection
        )

    def missed_deadline(self, call: Call, seconds: float) -> Fault:
        what = f"did not answer {call.method} within {seconds:g} s"
        fault = self._settings.fault(Cause.TIMEOUT, what, Reason.LIST_TIMEOUT)
        pool, connection = self._pool, self._unoccupied(call)
        others = len(pool.connections) > 1 and self._dialer.transport != "http"
        hung = connection and self._checking(connection) and not others
        conclusive = self.state == "starting" or (self.state == "up" and not self._personal)
        if conclusive and (hung or (pool.opening and not pool.connections)):
            self._failed(fault, call)
        else:
            self._note(fault, call)
            if self._dialer.transport == "http":
                self._verify()
        return fault

    async def responds(self, call: Call) -> bool:
        """Whether the connection that supplies this client's lists answers a check."""
        if connection := self._pool.directory.lister(call):
            with suppress(Fault, TimeoutError):
                await within(connection.check(), self._settings.timeouts.connect)
                return True
        return False

    def connection_lost(self, fault: Fault, connection: Connection) -> None:
        self._note(fault, None)
        self._log(logging.INFO, "Connection lost")
        if connection.transport.multiplexed and not (self._pool.connections or self._personal):
            self._crashed(fault, connection)

    def _crashed(self, fault: Fault, connection: Connection) -> None:
        """The last process or stream ended. Replace it, but not in a tight loop."""
        if clock.now() - connection.opened_at > self._longest:
            self._crashes = 0
        self._crashes += 1
        if self._crashes >= _FLAPPING:
            # As a server that is down it has one back-off, whoever else would start it again.
            self._attempt = max(self._attempt, self._crashes)
            self._failed(fault, None)
            return

        async def replace() -> None:
            await asyncio.sleep(backoff(self._crashes - 1, self._longest))
            if not (self._pool.connections or self._pool.opening or self.fault):
                self._verify()

        if not self._settings.lazy:
            self._tasks.spawn(replace())

    @property
    def _longest(self) -> float:
        return self._settings.timeouts.retry_max

    async def _recover(self) -> None:
        began = clock.now()
        while self.fault:
            pause = backoff(self._attempt, self._longest) - (clock.now() - began)
            await asyncio.sleep(max(pause, self.fault.retry_after, 0))
            self._attempt += 1
            began = clock.now()
            if self.fault:
                await asyncio.wait([self._verify()])

    def _verify(self, connection: Connection | None = None) -> asyncio.Task[None]:
        """Find out in the background whether the upstream, or one connection, still answers."""
        connection = _suspect(connection)
        if connection not in self._checks:
            self._checks[connection] = self._tasks.spawn(self._check(connection))
        return self._checks[connection]

    def _checking(self, connection: Connection | None) -> bool:
        return _suspect(connection) in self._checks

    async def _check(self, suspect: Connection | None) -> None:
        pool = self._pool
        try:
            oldest = None if self._personal else next(iter(pool.connections.values()), None)
            connection = suspect or oldest
            if connection and await self._answers(connection, kill=suspect is not None):
                self.succeeded()
            elif suspect and pool.connections:
                return
            elif self._personal:
                await self._check_as_anybody()
            else:
                # The pool reports how this went.
                with suppress(Fault):
                    await pool.probe(self._witness)
        except Fault as fault:
            self._failed(fault, None)
        finally:
            del self._checks[suspect]

    async def _check_as_anybody(self) -> None:
        """Try some callers' connections and then a new one, each once the last has failed or is
        late. One answer is enough. Raises if the server is at fault."""
        tries: list[asyncio.Task[bool]] = []
        try:
            for connection in (*self._of_recent_callers(), None):
                asking = self._answers(connection, kill=False) if connection else self._opens()
                tries.append(self._tasks.spawn(asking))
                late = self._settings.timeouts.connect / 10 if connection else None
                if await _any_true(tries, late):
                    self.succeeded()
                    return
        finally:
            for task in tries:
                task.cancel()
        for task in reversed(tries):
            if isinstance(fault := task.exception(), Fault):
                busy = fault.cause is Cause.TIMEOUT and self._may_run_tools()
                if fault.cause is Cause.UNREACHABLE or (task is tries[-1] and not busy):
                    raise fault

    def _of_recent_callers(self) -> list[Connection]:
        """One connection for each of the sets of headers that were used last."""
        latest: dict[Forwarded, Connection] = {}
        for each in sorted(self._pool.connections.values(), key=lambda each: -each.used_at):
            if each.key.forwarded not in self._pauses:
                latest.setdefault(each.key.forwarded, each)
        return list(latest.values())[:_CALLERS_ASKED]

    async def _opens(self) -> bool:
        """Connect with nobody's headers. False for a server that has always failed at that."""
        if self.state == "up" and not self._answers_anonymous:
            return False
        try:
            await self._pool.probe(None)
        except Fault as fault:
            if not fault.about_caller:
                if self.fault and self._witness and fault.cause is not Cause.UNREACHABLE:
                    # Only a caller's headers can bring such a server up.
                    with suppress(Fault):
                        await self._pool.probe(self._witness)
                    if not self.fault:
                        return True
                raise
        self._answers_anonymous = True
        return True

    async def _answers(self, connection: Connection, kill: bool) -> bool:
        """False if the connection is of no more use. Raises if the server is at fault."""
        patience = self._settings.timeouts.connect
        # A server that blocks for long whenever it lists gets more time after each replacement.
        patience = max(patience, min(patience * 2**self._kills, self._settings.server.call_timeout))
        try:
            await self._ask(connection, patience)
            return True
        except TimeoutError:
            fault = self._settings.fault(
                Cause.TIMEOUT, f"did not answer a check within {patience:g} s"
            )
        except Fault as error:
            fault = error
        multiplexed = connection.transport.multiplexed
        if fault.cause is Cause.REFUSED or (multiplexed and (kill or not connection.waiting)):
            self._pool.drop(connection, fault, now=multiplexed)
            self._kills = min(self._kills + (fault.cause is Cause.TIMEOUT), 10)
            if fault.cause is Cause.TIMEOUT and not (self._pool.connections or self._personal):
                self._failed(fault, None)
            return False
        raise fault

    def _tools_due(self, connection: Connection) -> list[Callable[[], float]]:
        """A URL is one server, which any session's tool may keep busy."""
        others = self._pool.all_open() if self._settings.server.url else ()
        return [due for c in {connection, *others} for due in (c.tools_due(), c.held.deadline)]

    def _may_run_tools(self) -> bool:
        connection = next(iter(self._pool.all_open()), None)
        return bool(connection and any(clock.now() < due() for due in self._tools_due(connection)))

    async def _ask(self, connection: Connection, patience: float) -> None:
        """A server that runs tools on its only thread cannot answer until they end."""
        dues, checking = self._tools_due(connection), self._tasks.spawn(connection.check())
        try:
            await asyncio.wait([checking], timeout=patience)
            while not checking.done() and any(clock.now() < due() for due in dues):
                await asyncio.wait([checking], timeout=_SECOND_LOOK)
            if not checking.done():
                raise TimeoutError
            checking.result()
        finally:
            checking.cancel()

    async def _patrol(self) -> None:
        """Notice an HTTP upstream that has died or frozen, with or without calls in flight."""
        while self._settings.server.url:
            every = self._settings.timeouts.health_check
            left = self._heard_at + every - clock.now()
            await asyncio.sleep(left if left > 0 else every)
            self._forget_the_past()
            connection = next(iter(self._pool.connections.values()), None)
            quiet = clock.now() - self._heard_at >= every - _EARLY
            if not quiet or self.state != "up" or self._pauses:
                continue
            if self._personal:
                await self._check_anybody_for_silence()
            elif connection:
                await self._check_for_silence(connection)

    async def _check_for_silence(self, connection: Connection) -> None:
        asked_at = clock.now()
        try:
            await within(connection.check(), self._settings.timeouts.connect / 2)
        except TimeoutError:
            if self._heard_at >= asked_at or self.fault:
                return
            self._fell_silent()
        except Fault:
            pass
        else:
            self.answered()
            return
        await asyncio.wait([self._verify()])

    async def _check_anybody_for_silence(self) -> None:
        asked_at, check = clock.now(), self._verify()
        await asyncio.wait([check], timeout=self._settings.timeouts.connect / 2)
        if not (check.done() or self._heard_at >= asked_at or self.fault):
            self._fell_silent()
        await asyncio.wait([check])

    def _fell_silent(self) -> None:
        if not self.silent:
            self.silent = True
            seconds = clock.now() - self._heard_at
            what = f"has answered nothing for {seconds:.0f} s, not even a check"
            if self._may_run_tools():
                what += "; a tool may be blocking it, so calls still go to it"
            self._note(self._settings.fault(Cause.TIMEOUT, what), None)
            self._log(logging.WARNING, "Down")

    async def close(self) -> None:
        await self._tasks.close()
