"""A client that wants to hear of changes."""

from dataclasses import dataclass, field

from gateway.protocol.call import Call, Notify
from gateway.routing.mount import Mount
from gateway.upstream.adapters.connection import Watch
from gateway.upstream.upstream import Upstream


@dataclass(slots=True, eq=False)
class Listener:
    call: Call
    """Who it is, and through which endpoint it looks."""
    send: Notify
    notices: frozenset[str] = frozenset()
    """The list notices that it wants."""
    watches: dict[str, tuple[Upstream, Watch]] = field(default_factory=dict)
    """By the URI that the client used."""
    gone: bool = False

    def sees(self, mount: Mount) -> bool:
        return self.call.endpoint.has(mount.name) and mount.visible_to(self.call.caller)

    def tell_everything_changed(self) -> None:
        for notice in sorted(self.notices):
            self.send(notice, {})
