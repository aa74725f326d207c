"""A client that wants to hear of changes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from gateway.protocol.call import Call, Notify
from gateway.protocol.caller import Caller
from gateway.routing.backend import Backend, Watch
from gateway.routing.mount import Mount


@dataclass(slots=True, eq=False)
class Listener:
    """One client's wish for list notices and resource updates, and the way to send them."""

    call: Call
    """Who it is, and through which endpoint it looks."""
    send: Notify
    notices: frozenset[str] = frozenset()
    """The list notices that it wants."""
    stream: object = None
    """The open stream that it listens on, by which a reload finds it."""
    watches: dict[str, tuple[Backend, Watch]] = field(default_factory=dict)
    """By the URI that the client used."""
    gone: bool = False

    def sees(self, mount: Mount) -> bool:
        return self.call.endpoint.has(mount.name) and mount.names.visible_to(self.call.caller)

    def tell_everything_changed(self) -> None:
        for notice in sorted(self.notices):
            self.send(notice, {})

    def renew_caller(self, caller: Caller) -> None:
        """A reload may have changed what the caller may use."""
        before, self.call = self.call.caller, replace(self.call, caller=caller)
        if before.rules != caller.rules:
            self.tell_everything_changed()

    def renew_headers(self, headers: Mapping[str, str]) -> None:
        """A stream outlives the forwarded token that it was opened with."""
        self.call = replace(self.call, headers=headers)

    def leave(self) -> None:
        self.gone = True
