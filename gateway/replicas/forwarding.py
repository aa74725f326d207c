"""A session that may hold state lives on one replica, and its calls are sent there."""

import asyncio
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

from msgspec import structs

from gateway.background import BackgroundTasks, backoff
from gateway.protocol import errors, methods, tasks
from gateway.protocol.call import Call, InputRequired, Reply
from gateway.protocol.encoding import wire
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause
from gateway.protocol.methods import Kind
from gateway.replicas import relay
from gateway.replicas.holders import Holders
from gateway.replicas.replication import MOVED, Replication
from gateway.routing.backend import ANNOUNCED, Audience, Change, Status, Watch
from gateway.routing.wrapper import Wrapper
from gateway.state import names
from gateway.state.interface import Emit, Handler, ReplicaGoneError
from gateway.upstream.key import Key
from gateway.upstream.settings import UpstreamSettings
from gateway.upstream.upstream import Upstream


class _Elsewhere(NamedTuple):
    """The cache scope of the lists that another replica gives for a key."""

    key: Key
    client: Hashable = None


class Forwarding(Wrapper):
    """An upstream among replicas. A call runs here unless another replica holds its state."""

    def __init__(
        self,
        upstream: Upstream,
        settings: UpstreamSettings,
        replication: Replication,
        audience: Audience,
    ) -> None:
        super().__init__(upstream)
        self._upstream = upstream
        self._settings = settings
        self._replication = replication
        self._audience = audience
        lifetime = settings.timeouts.idle_connection
        self._holders = Holders(self.name, replication, lifetime, self._moved)
        self._watches: dict[Watch, asyncio.Task[None]] = {}
        """Each subscription's task runs for as long as another replica serves it."""
        self._serving = 0
        """The calls in flight that came from other replicas."""
        self._closed = asyncio.Event()
        self._tasks = BackgroundTasks(ReplicaGoneError, McpError)
        self.handlers: dict[str, Handler] = {
            "call": self._on_call,
            "abandon": self._on_abandon,
            "watch": self._on_watch,
            "changed": self._on_changed,
            "needed": self._on_needed,
            "holder": self._holders.on_announced,
        }

    def start(self) -> None:
        self._upstream.observer = self
        self._replication.join(self)
        self._tasks.spawn(self._keep_remote_sessions_alive())
        super().start()

    # Where a client's state is.

    async def _holder(self, call: Call) -> tuple[Key | None, str]:
        await self._upstream.locate(call)
        key = self._upstream.state_key(call)
        return key, await self._holders.find(key, call.method == methods.CALL) if key else ""

    def located(self, call: Call) -> bool:
        key = self._upstream.state_key(call)
        return super().located(call) and (key is None or self._holders.knows(key))

    async def locate(self, call: Call) -> None:
        await self._holder(call)

    async def wake(self, call: Call) -> None:
        key = self._upstream.state_key(call)
        if not (key and self._holders.other(key)):
            await super().wake(call)

    def list_scopes(self, call: Call) -> tuple[Hashable, ...]:
        local, key = super().list_scopes(call), self._upstream.state_key(call)
        if key is None:
            return local
        remote = _Elsewhere(key, self.scope(call)), _Elsewhere(key)
        return (*remote, *local) if self._holders.other(key) else (*local, *remote)

    def attend(self, call: Call) -> asyncio.Task[Any] | None:
        key = self._upstream.state_key(call)
        return None if key and self._holders.other(key) else super().attend(call)

    def _moved(self, key: Key, holder: str) -> None:
        if holder:
            self._move_watches(key)
            self._upstream.give_up(key)
        self._audience.changed(self.name, Change(scope=_Elsewhere(key)))

    def distrust(self) -> None:
        self._holders.distrust()
        self._audience.changed(self.name, Change())

    def released(self, key: Key) -> None:
        self._holders.release(key)

    async def _keep_remote_sessions_alive(self) -> None:
        """An owner's stream on this replica keeps its session on another from idling."""
        while True:
            await asyncio.sleep(self._settings.timeouts.idle_connection / 4)
            upstream, calls = self._upstream, self._audience.listening(self.name)
            keys = {upstream.client_key(call): upstream.state_key(call) for call in calls}
            if held := [client for client, key in keys.items() if key and self._holders.renew(key)]:
                await self._replication.tell_others(self.name, "needed", wire.encode(held))

    async def _on_needed(self, payload: bytes, emit: Emit) -> bytes:
        for key in relay.unpack(payload, list[Key]):
            self._upstream.keep(key)
        return b""

    # Calls.

    async def call(self, call: Call) -> Reply:
        if ticket := call.parked:
            replica = names.held_elsewhere(self._replication.cluster, ticket)
            return await (self._resume(replica, call) if replica else super().call(call))
        if call.method in methods.LISTS and type(call.scope) is not _Elsewhere:
            return await super().call(call)
        for _ in range(2):
            key, holder = await self._holder(call)
            if key is None or not holder:
                return await super().call(call)
            try:
                if (reply := await self._ask(holder, call)) is not None:
                    return reply
            except ReplicaGoneError as gone:
                if gone.delivered and call.method == methods.CALL:
                    what = "was being called through a replica that has gone"
                    raise self._settings.fault(Cause.BROKEN, what) from None
            if await self._holders.look_up(key) == holder:
                break
        if call.method != methods.CALL:
            return await super().call(call)
        # In a new session the tool would run without its state.
        what = "has this client's session on a replica that cannot be reached; try again"
        raise self._settings.fault(Cause.UNREACHABLE, what)

    async def _resume(self, replica: str, call: Call) -> Reply:
        try:
            if (reply := await self._ask(replica, call)) is not None:
                return reply
        except ReplicaGoneError:
            pass
        if call.method in methods.ABOUT_A_TASK:
            if self.shares_answers:
                return await super().call(call)
            if await self._replication.cluster.has_ended(replica):
                raise tasks.lost()
            what = "runs this task through a replica that cannot be reached"
            raise self._settings.fault(Cause.UNREACHABLE, what)
        message = "The replica that held this call has gone; send it again without requestState"
        raise McpError(errors.INTERNAL_ERROR, message, source="gateway")

    async def _ask(self, replica: str, call: Call) -> Reply | None:
        """None if the replica no longer takes such calls."""

        def told(event: bytes) -> None:
            message = wire.parse(event)
            call.notify(message.method or "", message.params or {})

        payload = relay.pack_call(call, self._settings.server)
        answer = await self._replication.ask(replica, self.name, "call", payload, told)
        if answer == MOVED:
            return None
        reply = relay.unpack_reply(answer)
        if not isinstance(reply, InputRequired):
            # This replica would not hear when the holder's notice channel breaks.
            reply.pop(ANNOUNCED, None)
        elif reply.ticket and not reply.url_error:
            ticket = reply.ticket.encode()

            def abandon() -> None:
                self._tasks.spawn(self._replication.ask(replica, self.name, "abandon", ticket))

            reply.abandon = abandon
        return reply

    async def _on_call(self, payload: bytes, emit: Emit) -> bytes:
        call = relay.unpack_call(payload, lambda *notice: emit(wire.notification(*notice)))
        key = self._upstream.state_key(call)
        if key and call.parked is None and not await self._may_serve(key, call):
            return MOVED
        budget = self._replication.budget
        claim = budget.claim(call.caller.name)
        self._serving += 1
        try:
            # It has arrived whole, so waiting for room would only hold it for longer.
            if not claim.request(len(payload)):
                raise budget.refusal(call.caller.name, for_reply=False)
            return relay.pack_reply(await self._upstream.call(structs.replace(call, claim=claim)))
        except McpError as error:
            return relay.pack_reply(error)
        finally:
            self._serving -= 1
            claim.release()

    async def _may_serve(self, key: Key, call: Call) -> bool:
        if self._replication.leaving:
            await self._holders.hand_back(key)
            return False
        return not await self._holders.find(key, call.method == methods.CALL)

    async def _on_abandon(self, ticket: bytes, emit: Emit) -> bytes:
        self._upstream.abandon(ticket.decode())
        return b""

    # Notices and subscriptions.

    def noticed(self, key: Key, kinds: tuple[Kind, ...]) -> None:
        """The owner's stream may be on a replica that does not hear this session."""
        if self._holders.holds(key):
            payload = wire.encode((key, [kind.list_method for kind in kinds]))
            self._tasks.spawn(self._replication.tell_others(self.name, "changed", payload))

    async def _on_changed(self, payload: bytes, emit: Emit) -> bytes:
        key, lists = relay.unpack(payload, tuple[Key, list[str]])
        kinds = tuple(methods.LISTS[method] for method in lists)
        self._audience.changed(self.name, Change(kinds, True, _Elsewhere(key)))
        return b""

    async def subscribe(self, watch: Watch) -> None:
        """Raises if the upstream refuses. The watch then follows its client's state."""
        placed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        following = self._watches[watch] = self._tasks.spawn(self._follow(watch, placed))
        await asyncio.wait([placed, following], return_when=asyncio.FIRST_COMPLETED)
        if following.done() and not following.cancelled():
            following.result()

    def _move_watches(self, key: Key) -> None:
        """Subscriptions that were placed here belong on the session that holds the state."""
        placed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        placed.set_result(None)
        for watch, following in list(self._watches.items()):
            if following.done() and self._upstream.state_key(watch.call) == key:
                self._upstream.unsubscribe(watch)
                self._watches[watch] = self._tasks.spawn(self._follow(watch, placed))

    async def _follow(self, watch: Watch, placed: asyncio.Future[None]) -> None:
        def told(event: bytes) -> None:
            if event:
                watch.deliver(wire.value(wire.parse(event).params) or {})
            elif placed.done():
                watch.may_have_missed()
            else:
                placed.set_result(None)

        key, attempt = self._upstream.state_key(watch.call), 0
        holder = await self._holders.find(key, claim=False) if key else ""
        while key and holder:
            payload = relay.pack_call(watch.call, self._settings.server)
            try:
                refusal = await self._replication.ask(holder, self.name, "watch", payload, told)
                if refusal != MOVED:
                    relay.unpack_reply(refusal)
            except ReplicaGoneError:
                if not placed.done():
                    placed.set_result(None)
            await asyncio.sleep(backoff(attempt, 1))
            holder, attempt = await self._holders.look_up(key), attempt + 1
        await self._upstream.subscribe(watch)
        told(b"")

    def unsubscribe(self, watch: Watch) -> None:
        if following := self._watches.pop(watch, None):
            following.cancel()
        super().unsubscribe(watch)

    async def _on_watch(self, payload: bytes, emit: Emit) -> bytes:
        call = relay.unpack_call(payload)

        def deliver(params: wire.Fields) -> None:
            emit(wire.notification(methods.UPDATED, params))

        watch = Watch(call.params["uri"], call, deliver)
        try:
            await self._upstream.subscribe(watch)
            emit(b"")
            await self._closed.wait()
            return MOVED
        except McpError as error:
            return relay.pack_reply(error)
        finally:
            self._upstream.unsubscribe(watch)

    def status(self) -> Status:
        status = super().status()
        return replace(status, serving=True) if self._serving else status

    async def close(self, patience: float = 0) -> None:
        successor = self._replication.answers_for(self.name)
        if isinstance(successor, Forwarding) and successor is not self:
            self._holders.pass_to(successor._holders)
        await super().close(patience)
        self._replication.part(self)
        self._closed.set()
        await self._tasks.close()
        await self._holders.close()
