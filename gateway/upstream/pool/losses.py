"""Telling a client that the state which its tools had built up in a session is gone.

A session that runs a tool leaves a mark in the store, under its key. So when a key gets another
session and its mark is there, state was lost, however that came about: a crash, the idle limit, a
reload, a restart of the gateway, a lost replica, or a session that passed to another client. The
key's next client is told, and so is each one that the mark names as having run a tool.

A lazy program of the stateless era may keep things too. Each replica has its own, so it leaves no
mark, and only its stop is told.
"""

import hashlib
import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from cachetools import LRUCache
from msgspec import Raw

from gateway import clock
from gateway.background import BackgroundTasks
from gateway.protocol import methods
from gateway.protocol.call import Call, InputRequired, Reply
from gateway.protocol.encoding import wire
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Fault
from gateway.protocol.revisions import RESTARTED
from gateway.state.interface import Store
from gateway.telemetry.metrics import Counter
from gateway.upstream.adapters.connection import Connection
from gateway.upstream.key import Key
from gateway.upstream.settings import UpstreamSettings

log = logging.getLogger(__name__)

_LASTS, _RENEW_AFTER = 86400, 3600
_LOST, _TOLD = b"lost", b"told"
"""A mark's first word. Until its session closes, that word names the process that holds it."""
_NEXT = b"next"
"""Stands for whichever client comes next."""
_MOST_CLIENTS = 1000


def _client(call: Call) -> bytes:
    return hashlib.sha256(wire.encode((call.caller.name, call.session))).hexdigest()[:12].encode()


@dataclass(slots=True)
class _Held:
    """The state in one open session."""

    key: Key
    marked_at: float = -math.inf
    clients: LRUCache[tuple[str, str], bytes] = field(
        default_factory=lambda: LRUCache(_MOST_CLIENTS)
    )
    """Those that have run a tool, by caller and handshake session."""


class Losses:
    """Owns the marks of one upstream's sessions."""

    def __init__(
        self, settings: UpstreamSettings, store: Store, count: Counter, chores: BackgroundTasks
    ) -> None:
        self._settings = settings
        self._store = store
        self._durable = settings.marks_last
        self._count = count
        self._chores = chores
        self._own = b"held-by-" + store.replica.encode()
        self._marked: dict[Connection, _Held] = {}
        self._stateless_stopped = False
        self.untold: dict[Connection, set[bytes]] = {}
        """The clients of each session that are yet to be told."""

    def record(self, why: str) -> None:
        log.warning("A session's state was lost: %s", why, extra=self._settings.log_extra)
        self._count[self._settings.name,] += 1

    def _name(self, key: Key) -> str:
        # Marks in memory are one process's own, whatever another has left in the same folder.
        owner = "" if self._durable else self._store.replica
        return "state:" + hashlib.sha256(wire.encode((owner, self._settings.name, key))).hexdigest()

    def _mark(self, connection: Connection, word: bytes) -> None:
        held = self._marked.get(connection)
        ran: Iterable[bytes] = held.clients.values() if held else ()
        clients = dict.fromkeys((*ran, *self.untold.get(connection, ())))
        clients.pop(_NEXT, None)
        key = held.key if held else connection.key
        value = b" ".join((word, *list(clients)[:_MOST_CLIENTS]))
        self._chores.spawn(self._store.put(self._name(key), value, _LASTS, durable=self._durable))

    async def earlier_state(self, key: Key) -> bytes | None:
        """The mark of state that an earlier session had for this key."""
        if key.is_spare:
            return None
        mark = await self._store.get(self._name(key))
        if mark is None and key.roots:
            # These clients may have had a part in a session that was then bound to other roots.
            mark = await self._store.get(self._name(key.unbound))
        return None if mark == _TOLD else mark

    def assigned(self, connection: Connection, earlier: bytes | None) -> None:
        """The connection has a new key, whose `earlier_state` is given."""
        self.closed(connection)
        word, *clients = (earlier or _TOLD).split()
        if word != _TOLD or self._stateless_stopped:
            clients.append(_NEXT)
        if clients:
            self.untold[connection] = set(clients)
        if word not in (_TOLD, _LOST, self._own):
            self.record("it ended with the gateway process that held it")
            self._mark(connection, _LOST)

    def bound(self, connection: Connection, unbound: Key, alone: bool) -> None:
        """A shared session now has roots. Unless `alone`, others' tools may have run in it."""
        if held := self._marked.get(connection):
            held.key = connection.key
            self._mark(connection, self._own)
            if alone:
                self.forget(unbound)

    def holds_state(self, connection: Connection, call: Call) -> None:
        now, client = clock.now(), (call.caller.name, call.session)
        if (held := self._marked.get(connection)) is None:
            held = self._marked[connection] = _Held(connection.key)
        if call.method == methods.CALL and held.clients.get(client) is None:
            held.clients[client] = _client(call)
        elif now - held.marked_at <= _RENEW_AFTER:
            return
        held.marked_at = now
        self._mark(connection, self._own)

    def forget(self, key: Key) -> None:
        self._chores.spawn(self._store.delete(self._name(key)))

    def closed(self, connection: Connection) -> None:
        if connection in self._marked:
            self._mark(connection, _LOST)
            del self._marked[connection]
        self._stateless_stopped |= bool(connection.tools_run) and not connection.has_state
        self.untold.pop(connection, None)

    def _tells(self, connection: Connection, call: Call) -> bool:
        if connection not in self.untold or call.method not in methods.USES:
            return False
        untold, told = self.untold[connection], {_NEXT, _client(call)}
        if untold.isdisjoint(told):
            return False
        untold -= told
        if not untold:
            del self.untold[connection]
        self._stateless_stopped = False
        if connection.has_state and connection not in self._marked:
            self._mark(connection, _TOLD)
        return True

    @property
    def _notice(self) -> str:
        name = self._settings.name
        return f"(Upstream {name!r} was restarted, and the state of earlier calls to it is lost.)"

    def in_reply(self, connection: Connection, call: Call, reply: Reply) -> Reply:
        if isinstance(reply, InputRequired) or not self._tells(connection, call):
            return reply
        reply["_meta"] = {**reply.get("_meta", {}), RESTARTED: True}
        if call.method != methods.CALL:
            # The notice must not be served again from the cache.
            reply["ttlMs"] = 0
        elif reply.get("isError") == wire.TRUE:
            blocks = [
                *(wire.items(reply.get("content")) or ()),
                {"type": "text", "text": self._notice},
            ]
            reply["content"] = Raw(wire.encode(blocks))
        return reply

    def in_error(self, connection: Connection, call: Call, error: McpError) -> McpError:
        """After a fault of the hop, the next result is told instead."""
        if isinstance(error, Fault) or not self._tells(connection, call):
            return error
        message = f"{error.message} {self._notice}"
        return McpError(error.code, message, error.data, source=error.source, reason=error.reason)
