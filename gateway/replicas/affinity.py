"""Between replicas: a session that may hold state lives on one, and its calls are sent there."""

import asyncio
import hashlib
import logging
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from cachetools import TTLCache

from gateway import clock
from gateway.protocol import errors, methods, wire
from gateway.protocol.call import Call, InputRequired, Reply
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause
from gateway.protocol.methods import Kind
from gateway.replicas import relay
from gateway.state import names
from gateway.state.interface import Emit, ReplicaGoneError
from gateway.tasks import Tasks
from gateway.upstream.adapters.connection import Watch
from gateway.upstream.site import Key

if TYPE_CHECKING:
    from gateway.upstream.upstream import Upstream

log = logging.getLogger(__name__)

_MOVED = b"moved"
_MAX_KNOWN = 50_000


class Affinity:
    def __init__(self, upstream: "Upstream") -> None:
        self._upstream = upstream
        self._site = site = upstream.site
        self._cluster = cluster = site.around.cluster
        lifetime = site.around.config.timeouts.idle_connection
        self._holders: TTLCache[Key, str] = TTLCache(_MAX_KNOWN, lifetime, lambda: clock.now())
        """Another replica, or "" if it is known that no other holds the key."""
        upstream.pool.holders = self._holders
        self._held: set[Key] = set()
        self._tasks = Tasks(ReplicaGoneError, McpError)
        self.leaving = False
        for verb in ("call", "watch", "abandon", "holder", "changed", "needed"):
            cluster.serve(self._topic(verb), getattr(self, f"_on_{verb}"))
        self._tasks.spawn(self._vouch(lifetime))

    async def _vouch(self, lifetime: float) -> None:
        """An owner's stream on this replica keeps its session on another from idling."""
        while True:
            await asyncio.sleep(lifetime / 4)
            listened = self._site.around.audience.listened(self._site.name)
            if held := {key: holder for key in listened if (holder := self._holders.get(key))}:
                self._holders.update(held)
                await self._cluster.tell_others(self._topic("needed"), wire.encode(list(held)))

    async def _on_needed(self, payload: bytes, emit: Emit) -> bytes:
        for key in relay.unpack(payload, list[Key]):
            if connection := self._upstream.pool.connections.get(key):
                connection.needed_at = clock.now()
        return b""

    def _topic(self, verb: str) -> str:
        return f"{verb}:{self._site.name}"

    def _claim_name(self, key: Key) -> str:
        return "owner:" + hashlib.sha256(wire.encode((self._site.name, key))).hexdigest()

    def forget_holders(self) -> None:
        self._holders.clear()
        for key in self._held:
            self._tasks.spawn(self._confirm(key))

    async def _confirm(self, key: Key) -> None:
        """While Redis was away, several replicas may each have taken the session for their own."""
        cluster = self._cluster
        holder = await cluster.holder(self._claim_name(key))
        if holder == cluster.replica:
            await cluster.tell_others(self._topic("holder"), wire.encode((key, holder)))
        elif holder and key in self._held:
            self._held.remove(key)
            log.warning("A session was lost to replica %s", holder, extra=self._site.log_extra)
            self._site.around.metrics.lost_sessions[self._site.name,] += 1
            self._learn(key, holder)

    def knows(self, call: Call) -> bool:
        """Whether `holder` would answer for a list without asking."""
        pool = self._upstream.pool
        key = pool.own_key(call)
        return not pool.has_state or key in self._held or key in self._holders

    async def holder(self, call: Call) -> str:
        """The other replica that holds this client's session, if one does."""
        pool, cluster = self._upstream.pool, self._cluster
        if not pool.has_state:
            return ""
        key = pool.own_key(call)
        if key in self._held:
            return ""
        holder = self._holders.get(key)
        if not holder and call.method == methods.CALL and not self.leaving:
            holder = await cluster.claim(self._claim_name(key))
            if holder == cluster.replica and key not in self._held:
                self._held.add(key)
                await cluster.tell_others(self._topic("holder"), wire.encode((key, holder)))
        elif holder is None:
            holder = await cluster.holder(self._claim_name(key))
        else:
            return holder
        return self._learn(key, holder or "")

    def _learn(self, key: Key, holder: str) -> str:
        holder = "" if holder == self._cluster.replica else holder
        before, self._holders[key] = self._holders.get(key), holder
        if holder != (before or ""):
            pool = self._upstream.pool
            if holder and key.caller is not None and key in pool.connections:
                pool.drop(pool.connections[key])
            self._site.around.audience.changed(self._site.name, methods.KINDS, key, False)
        return holder

    def release(self, key: Key) -> None:
        if key in self._held:
            self._held.remove(key)
            self._tasks.spawn(self._release(key))

    async def _release(self, key: Key) -> None:
        await self._cluster.release(self._claim_name(key))
        await self._cluster.tell_others(self._topic("holder"), wire.encode((key, "")))

    async def forward(self, call: Call) -> Reply | None:
        """The reply of the replica that the call belongs on, or None if it belongs here."""
        if call.ticket is not None:
            replica = names.held_elsewhere(self._cluster, call.ticket)
            return await self._resume(call, replica) if replica else None
        pool = self._upstream.pool
        if pool.dialer.revision is None:
            await self._upstream.connect(call)
        if call.method in methods.LISTS and pool.key_for(call) != pool.own_key(call):
            return None
        for _ in range(2):
            holder = await self.holder(call)
            if not holder or call.relayed:
                return None
            try:
                if (reply := await self._ask(holder, call)) is not None:
                    return reply
            except ReplicaGoneError as gone:
                if gone.delivered and call.method == methods.CALL:
                    self._lose(pool.own_key(call), holder)
                    reason = "was being called through a replica that has gone"
                    raise self._site.fault(Cause.BROKEN, reason) from None
            self._lose(pool.own_key(call), holder)
        return None

    def _lose(self, key: Key, holder: str) -> None:
        if self._holders.get(key) == holder:
            log.warning("A session was lost with replica %s", holder, extra=self._site.log_extra)
            self._site.around.metrics.lost_sessions[self._site.name,] += 1
            self._learn(key, "")

    async def _resume(self, call: Call, replica: str) -> Reply | None:
        try:
            return await self._ask(replica, call)
        except ReplicaGoneError:
            message = "The replica that held this call has gone; send it again without requestState"
            raise McpError(errors.INTERNAL_ERROR, message, source="gateway") from None

    async def _ask(self, replica: str, call: Call) -> Reply | None:
        def told(event: bytes) -> None:
            message = wire.parse(event)
            if message.method == methods.PROGRESS:
                call.deadline = clock.now() + self._site.server.call_timeout
            call.notify(message.method or "", message.params or {})

        payload = relay.pack_call(call, self._site)
        answer = await self._cluster.ask(replica, self._topic("call"), payload, told)
        if answer == _MOVED:
            return None
        reply = relay.unpack_reply(answer)
        if isinstance(reply, InputRequired) and reply.ticket and not reply.url_error:
            ticket = reply.ticket.encode()

            def abandon() -> None:
                self._tasks.spawn(self._cluster.ask(replica, self._topic("abandon"), ticket))

            reply.abandon = abandon
        return reply

    async def _on_call(self, payload: bytes, emit: Emit) -> bytes:
        call = relay.unpack_call(payload)
        if self.leaving and call.ticket is None:
            key = self._upstream.pool.own_key(call)
            self._held.discard(key)
            await self._cluster.release(self._claim_name(key))
            return _MOVED
        call.notify = lambda method, params: emit(wire.notification(method, params))
        try:
            return relay.pack_reply(await self._upstream.call(call))
        except McpError as error:
            return relay.pack_reply(error)

    async def _on_abandon(self, ticket: bytes, emit: Emit) -> bytes:
        self._site.around.parking.abandon(ticket.decode())
        return b""

    async def forward_watch(self, watch: Watch) -> bool:
        """Subscribe through the replica that holds the session, if another one does."""
        holder = "" if watch.call.relayed else await self.holder(watch.call)
        if not holder:
            return False
        placed: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

        def told(event: bytes) -> None:
            if event:
                watch.deliver(wire.value(wire.parse(event).params) or {})
            elif not placed.done():
                placed.set_result(None)

        async def follow() -> bytes:
            payload = relay.pack_call(watch.call, self._site)
            try:
                return await self._cluster.ask(holder, self._topic("watch"), payload, told)
            except ReplicaGoneError:
                self._lose(self._upstream.pool.own_key(watch.call), holder)
                self._upstream.watches.restore([watch])
                return b""

        following = self._tasks.spawn(follow())
        watch.end = following.cancel
        await asyncio.wait([placed, following], return_when=asyncio.FIRST_COMPLETED)
        if following.done() and not following.cancelled() and following.result():
            relay.unpack_reply(following.result())
        return True

    async def _on_watch(self, payload: bytes, emit: Emit) -> bytes:
        call = relay.unpack_call(payload)

        def deliver(params: wire.Fields) -> None:
            emit(wire.notification(methods.UPDATED, params))

        watch = Watch(call.params["uri"], call, deliver)
        try:
            await self._upstream.watches.add(watch)
            emit(b"")
            return await asyncio.get_running_loop().create_future()  # type: ignore[no-any-return]
        except McpError as error:
            return relay.pack_reply(error)
        finally:
            self._upstream.watches.remove(watch)

    async def _on_holder(self, payload: bytes, emit: Emit) -> bytes:
        key, holder = relay.unpack(payload, tuple[Key, str])
        if key not in self._held:
            self._learn(key, holder)
        return b""

    def changed(self, key: Key, kinds: Iterable[Kind]) -> None:
        """The owner's stream may be on a replica that does not hear this session."""
        if key in self._held:
            payload = wire.encode((key, [kind.list_method for kind in kinds]))
            self._tasks.spawn(self._cluster.tell_others(self._topic("changed"), payload))

    async def _on_changed(self, payload: bytes, emit: Emit) -> bytes:
        key, lists = relay.unpack(payload, tuple[Key, list[str]])
        with suppress(KeyError):
            kinds = [methods.LISTS[method] for method in lists]
            self._site.around.audience.changed(self._site.name, kinds, key, True)
        return b""

    async def close(self) -> None:
        self.leaving = True
        await self._tasks.close()
