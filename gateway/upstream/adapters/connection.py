"""One connection to an upstream whose era is known: what the two eras' adapters share."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Container
from typing import Protocol

from gateway import clock
from gateway.background import BackgroundTasks, wait_at_most, within
from gateway.protocol import methods, revisions
from gateway.protocol.call import Call, Reply, Result, wants_log
from gateway.protocol.capabilities import Offer
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.lenient import own_id
from gateway.protocol.encoding.wire import Fields, Message
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault
from gateway.protocol.methods import Kind
from gateway.routing.backend import Watch
from gateway.upstream.adapters.cancelled import CancelledCalls
from gateway.upstream.adapters.channel import Listen, keep_open
from gateway.upstream.adapters.held_tasks import HeldTasks
from gateway.upstream.key import Key
from gateway.upstream.limiter import Flight
from gateway.upstream.roots import Roots
from gateway.upstream.transports.base import Transport

log = logging.getLogger(__name__)

_CHANNEL_WAIT = 0.25
"""How long opening waits for the notice channel, so that the first list can rely on it."""


class Keeper(Protocol):
    """The pool that a connection is in, which hears what happens outside any call."""

    def changed(self, connection: "Connection", kinds: tuple[Kind, ...], sure: bool) -> None: ...

    def updated(self) -> None: ...

    def bound(self, connection: "Connection", roots: Roots) -> None: ...

    def lost(self, connection: "Connection", fault: Fault) -> None: ...

    def unreachable(self, fault: Fault) -> None: ...


class Connection(ABC):
    """Takes calls in the stateless form, and sends them in its server's era."""

    stateless: bool
    has_state = False
    """Whether the server can keep anything for this connection."""
    offer: Offer
    for_all: bool
    """Whether it can hold nobody's state, or was configured to serve all callers."""

    def __init__(self, chores: BackgroundTasks, transport: Transport) -> None:
        self._chores = chores
        self.settings = transport.settings
        self.transport = transport
        self.key = Key()
        self.keeper: Keeper | None = None
        """Set while the connection is in a pool."""
        self.opened_at = self.used_at = self.needed_at = clock.now()
        """`needed_at` is when it was last seen to have a subscription or an owner's stream."""
        self.called_at = 0.0
        """When it was last given a request that is no list."""
        self.used = False
        self.tools_run = 0
        self.notices = 0
        """How often its lists may have changed."""
        self.watches: dict[str, set[Watch]] = {}
        self.waiting: dict[int, Flight] = {}
        self.held = HeldTasks(self.settings)
        self.cancelled = CancelledCalls()
        self._bare_meta = wire.NULL
        self._quiet: asyncio.Event | None = None
        self._heard: frozenset[str] = frozenset()
        self._tasks = BackgroundTasks(McpError)
        self._attach()

    def _attach(self) -> None:
        self.transport.on_message = self._unrelated
        self.transport.on_lost = self.lose

    @abstractmethod
    async def call(self, flight: Flight) -> Reply: ...

    @abstractmethod
    async def hear_task(self, call: Call, wake: Callable[[], None]) -> None: ...

    @abstractmethod
    async def check(self) -> None:
        """Raise a Fault unless the server answers."""

    @abstractmethod
    async def subscribe(self, uri: str) -> None:
        """Make the server announce a URI that is now in `watches`."""

    @abstractmethod
    async def unsubscribe(self, uri: str) -> None: ...

    @property
    def occupied(self) -> bool:
        """Whether the server may be at work on a call."""
        return bool(self._senders()) or clock.now() < self.cancelled.tools_due

    @property
    def holds_tasks(self) -> bool:
        """Whether a task that it starts can be asked about only through this connection."""
        return not self.stateless or self.transport.multiplexed

    @property
    def in_use(self) -> bool:
        return bool(self.waiting or self.held.clients())

    @property
    def only_lists(self) -> bool:
        """Whether all that it is used for now, if anything, is lists."""
        return not (self._uses() or self.held.clients())

    def tools_due(self) -> Callable[[], float]:
        """Tells when the tools that may be running now are all past their deadlines."""
        running = [each for each in self.waiting.values() if each.call.method == methods.CALL]
        cancelled = self.cancelled.tools_due
        return lambda: max([cancelled, *(each.deadline for each in running if not each.expired)])

    @property
    def has_roots(self) -> bool:
        """Whether it is settled which roots its server gets."""
        return False

    def adopt(self, call: Call | None, roots: Roots | None) -> None:  # noqa: B027
        """From now on the connection is this client's, or with None, nobody's."""

    def takes(self, call: Call, roots: Roots | None) -> bool:
        """Whether the call can be sent now. If not, `prepare` gets nearer to that."""
        return True

    async def prepare(self, call: Call, roots: Roots | None) -> bool:
        """False if the connection will never take the call."""
        return True

    def given(self, call: Call) -> None:
        """The pool has chosen it for this call."""
        self.used = True
        # A stateless program may keep things too, which matters once it can be stopped.
        if (self.has_state or self.settings.lazy) and call.method not in methods.LISTS:
            self.called_at = clock.now()
            self.tools_run += call.method == methods.CALL and self.offer.serves(call.method)

    def needed(self) -> None:
        self.needed_at = clock.now()

    def _changed(self, kinds: tuple[Kind, ...], sure: bool) -> None:
        self.notices += 1
        if self.keeper:
            self.keeper.changed(self, kinds, sure)

    def hears(self, kind: Kind) -> bool:
        return kind.capability in self._heard

    def _announced(self) -> frozenset[str]:
        return frozenset(
            k.capability for k in methods.KINDS if self.offer.has(k.capability, "listChanged")
        )

    def lose(self, fault: Fault) -> None:
        if self.keeper:
            self.keeper.lost(self, fault)

    def forget(self, id: int) -> None:
        self.used_at = clock.now()
        del self.waiting[id]
        if self._quiet and not self.waiting:
            self._quiet.set()
            self._quiet = None

    async def drained(self) -> None:
        if self.waiting:
            self._quiet = self._quiet or asyncio.Event()
            await self._quiet.wait()

    async def watch(self, watch: Watch) -> None:
        self.watches.setdefault(watch.uri, set()).add(watch)
        try:
            await self.subscribe(watch.uri)
        except BaseException as error:
            self.unwatch(watch)
            if isinstance(error, Fault) and error.cause is Cause.REFUSED:
                self.lose(error)
            raise

    def unwatch(self, watch: Watch) -> None:
        watches = self.watches.get(watch.uri, set())
        watches.discard(watch)
        if not watches and self.watches.pop(watch.uri, None) is not None and self.keeper:
            self._tasks.spawn(self.unsubscribe(watch.uri))

    async def close(self) -> None:
        self.held.close()
        try:
            await self._tasks.close()
        finally:
            await self.transport.close()

    def _request_meta(self, id: int, call: Call, meta: Fields) -> Fields:
        if call.meta:
            meta.update(call.meta)
        if call.trace:
            meta.update(call.trace)
        if call.progress:
            meta["progressToken"] = id
        return meta

    def _result(self, message: Message) -> Result:
        if message.error is not None:
            raise wire.error_of(message.error)
        result: Result | None = message.result
        if result is None:
            raise self.settings.fault(Cause.UNUSABLE, "answered with neither a result nor an error")
        if wire.NULL in result.values():
            # A tool's structured result may be null, but no other field may.
            kept = self.stateless and "structuredContent" in result
            result = {
                key: raw
                for key, raw in result.items()
                if raw != wire.NULL or (kept and key == "structuredContent")
            }
        # Most often it is only the server's name, the same each time.
        if "_meta" in result and (sent := result.pop("_meta")) != self._bare_meta:
            meta = wire.fields(sent) or {}
            if meta := {key: raw for key, raw in meta.items() if key not in revisions.HOP_KEYS}:
                result["_meta"] = meta
            else:
                self._bare_meta = sent.copy()
        return result

    def _cancel(self, id: int) -> None:
        self.cancelled.add(self.waiting[id])
        self.send_soon(wire.notification(methods.CANCELLED, {"requestId": id}))

    def send_soon(self, body: bytes) -> None:
        async def send() -> None:
            try:
                await within(self.transport.send(body), self._patience)
            except TimeoutError:
                log.debug("A notification timed out", extra=self.settings.log_extra)

        self._chores.spawn(send())

    @property
    def _patience(self) -> float:
        return self.settings.timeouts.connect

    def _senders(self) -> set[tuple[str, str]]:
        """The callers and sessions whose calls a message without an id could belong to."""
        cancelled = {(each.caller, each.session) for each in self.cancelled.recent()}
        return cancelled | {
            (call.caller.name, call.session) for call in (*self._uses(), *self.held.clients())
        }

    def _uses(self) -> list[Call]:
        return [f.call for f in self.waiting.values() if f.call.method not in methods.LISTS]

    def _related(self, id: int, message: Message) -> None:
        flight, params = self.waiting.get(id), message.params or {}
        if flight is None:
            return
        call = flight.call
        if message.method == methods.PROGRESS:
            if call.progress:
                flight.extend(self.settings.server.call_timeout)
                call.progress.tell(call.notify, id, params)
        elif message.method == methods.LOG:
            self._log_to(call, params)
        else:
            self._unrelated(message)

    def _log_to(self, call: Call, params: Fields) -> None:
        if wants_log(call.log_level, wire.text(params.get("level"))):
            call.notify(methods.LOG, {"data": None, **wire.without_nulls(params)})

    def _unrelated(self, message: Message) -> None:
        params = message.params or {}
        if kinds := methods.NOTICES.get(message.method or ""):
            self._changed(kinds, True)
        elif message.method == methods.PROGRESS:
            # Some servers report it on the session's own stream.
            if type(id := own_id(wire.value(params.get("progressToken")))) is int:
                self._related(id, message)
        elif message.method == methods.UPDATED:
            self._updated(wire.without_nulls(params))
        elif message.method == methods.LOG and len(self._senders()) == 1 and self._uses():
            self._log_to(self._uses()[-1], params)

    def _updated(self, params: Fields, among: Container[str] | None = None) -> None:
        """`among` are the subscribed URIs that the notice is meant for, if not all."""
        if self.keeper:
            self.keeper.updated()
        uri = wire.text(params.get("uri"))
        if uri is None:
            return
        # An update may name a part of the resource that was subscribed to.
        wholes = (
            uri[:end] for at, c in enumerate(uri[:2000]) if c in "/#?" for end in (at, at + 1)
        )
        meant = (whole for whole in (uri, *wholes) if among is None or whole in among)
        for watch in {w for whole in meant for w in self.watches.get(whole, ())}:
            watch.deliver({**params, "uri": uri})

    def _keep_open(self, listen: Listen, switched: Callable[[bool], None]) -> asyncio.Task[None]:
        return self._tasks.spawn(keep_open(self.settings, listen, switched, self._channel_failed))

    async def _channel_failed(self, fault: Fault) -> None:
        if fault.cause is Cause.REFUSED:
            # Some servers refuse a stream only because they take the last one for open.
            try:
                await wait_at_most(self.check(), self._patience)
            except Fault as second:
                if second.cause is Cause.REFUSED:
                    self.lose(second)
        elif self.keeper:
            self.keeper.unreachable(fault)

    async def _open_channel(self, listen: Listen) -> None:
        """Keep the channel for list changes open from now on."""
        tried = asyncio.Event()

        def switched(is_open: bool) -> None:
            tried.set()
            was, self._heard = self._heard, self._announced() if is_open else frozenset()
            if was != self._heard:
                # A notice may have been missed on either side of this moment.
                missed = was | self._heard
                kinds = tuple(kind for kind in methods.KINDS if kind.capability in missed)
                self._changed(kinds, False)

        self._keep_open(listen, switched)
        try:
            await within(tried.wait(), _CHANNEL_WAIT)
        except TimeoutError:
            log.debug("The notice channel is slow to open", extra=self.settings.log_extra)
