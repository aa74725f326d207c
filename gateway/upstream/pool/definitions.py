"""Keeps a guarded call from a session that does not itself list what routing has vetted.

Routing's list may come from another session, or be remembered. The process that gets the call may
have started later, from an upgraded program. So it is asked once, and again after each notice.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from msgspec import Raw

from gateway.protocol import errors, methods
from gateway.protocol.call import Call, InputRequired
from gateway.protocol.encoding import bounds, wire
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault
from gateway.protocol.methods import Kind
from gateway.routing.backend import DEFINED, fingerprint
from gateway.upstream.adapters.connection import Connection
from gateway.upstream.limiter import Flight
from gateway.upstream.settings import UpstreamSettings


@dataclass(slots=True)
class _Listed:
    """The fingerprints of the entries that a connection has listed since that many notices."""

    notices: int
    entries: set[bytes] = field(default_factory=set)
    reading: asyncio.Lock = field(default_factory=asyncio.Lock)


class Definitions:
    """Owns what each connection that has had a guarded call is known to list."""

    def __init__(
        self, settings: UpstreamSettings, differs: Callable[[Connection, Kind], None]
    ) -> None:
        self._settings = settings
        self._differs = differs
        self._listed: WeakKeyDictionary[Connection, _Listed] = WeakKeyDictionary()

    def in_doubt(self, connection: Connection, call: Call) -> bool:
        """A remote server without sessions has none that could differ from its list."""
        if not (connection.has_state or self._settings.server.command):
            return False
        if call.method not in methods.USES or not connection.offer.serves(call.method):
            return False
        return call.vetted not in self._of(connection).entries

    def _of(self, connection: Connection) -> _Listed:
        listed = self._listed.get(connection)
        if listed is None or listed.notices != connection.notices:
            listed = self._listed[connection] = _Listed(connection.notices)
        return listed

    async def confirm(self, connection: Connection, call: Call) -> None:
        """Raise unless the connection lists the definition that the call was vetted by."""
        listed, kind = self._of(connection), methods.USES[call.method]
        async with listed.reading:
            if call.vetted in listed.entries:
                return
            entry = await self._find(connection, kind, call, listed.entries)
        if fingerprint(entry) != call.vetted:
            self._differs(connection, kind)
            message = f"Upstream {self._settings.name!r} is changing this {kind.noun}; try again"
            raise McpError(errors.INTERNAL_ERROR, message, {DEFINED: entry}, source="gateway")

    async def _find(self, connection: Connection, kind: Kind, call: Call, seen: set[bytes]) -> Raw:
        """Read pages until one has the call's name. Gives null if none has."""
        limits, cursors = self._settings.limits, set[object]()
        asking = call.derive(kind.list_method, {})
        if len(seen) > limits.list_entries:
            seen.clear()
        for _ in range(limits.list_pages):
            entries, cursor = await self._page(connection, kind, asking)
            seen.update(map(fingerprint, entries))
            for entry in entries:
                if wire.text((wire.fields(entry) or {}).get("name")) == call.params["name"]:
                    return entry.copy()
            if type(cursor) not in (str, int) or cursor in cursors:
                break
            cursors.add(cursor)
            asking = call.derive(kind.list_method, {"cursor": cursor})
        return wire.NULL

    async def _page(
        self, connection: Connection, kind: Kind, asking: Call
    ) -> tuple[list[Raw], object]:
        """Gives the cursor of the next page too."""
        unlisted = "did not list, so this request cannot be checked"
        try:
            page = await connection.call(Flight(asking, None, 0))
        except Fault:
            raise
        except McpError:
            raise self._settings.fault(Cause.FAILED, unlisted) from None
        assert not isinstance(page, InputRequired)
        array = page.get(kind.key, wire.NULL)
        if bounds.longer_than(array, self._settings.limits.list_entries):
            raise self._settings.fault(Cause.UNUSABLE, unlisted)
        return wire.items(array) or [], wire.value(page.get("nextCursor"))
