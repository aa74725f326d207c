"""One handshake client's session, as this replica knows it."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from gateway.downstream.outlet import Outlet
from gateway.protocol.call import UNASKED, Call
from gateway.protocol.capabilities import Capabilities
from gateway.routing.changes.listener import Listener


@dataclass(slots=True, eq=False)
class ClientSession:
    """What its id says, what has been stored since, and what is live on this replica."""

    id: str
    revision: str
    capabilities: Capabilities
    caller: str
    expires: float
    """By `clock.wall`."""
    stored: bool = True
    """False where the session is its connection, and ends with it."""
    client: str = ""
    """The name that the application gave itself."""

    ended: bool = False
    level: str = UNASKED
    uris: set[str] = field(default_factory=set)

    seen_at: float = 0.0
    stream_closed_at: float = -1.0
    stream: Outlet | None = None
    stream_ends: asyncio.Future[None] | None = None
    listener: Listener | None = None
    calls: dict[Call, tuple[object, asyncio.Task[Any] | None]] = field(default_factory=dict)
    """Requests in flight, each with its id. Clients do reuse ids."""

    def cancel(self, id: object = None) -> bool:
        """Cancel the requests with this id, or all. True if there was one."""
        found = [call for call, (own, _) in self.calls.items() if id is None or own == id]
        for call in found:
            if task := self.calls.pop(call)[1]:
                task.cancel()
        return bool(found)

    def end_stream(self) -> None:
        self.stream = None
        if self.stream_ends and not self.stream_ends.done():
            self.stream_ends.set_result(None)
