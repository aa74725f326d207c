"""What the parts that reach one upstream know about it and about the rest of the gateway."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from gateway.config.model import Config, Server
from gateway.protocol.faults import Cause, Fault
from gateway.protocol.methods import Kind
from gateway.protocol.wire import Fields, MalformedError
from gateway.state.interface import Cluster
from gateway.tasks import Tasks
from gateway.telemetry.metrics import Metrics

if TYPE_CHECKING:
    from gateway.upstream.adapters.parking import Parking

Forwarded = tuple[tuple[str, str], ...]
"""The headers that one caller's requests take upstream."""


class Key(NamedTuple):
    """Whom a connection serves. With a `caller`, it may hold that caller's state."""

    forwarded: Forwarded = ()
    capabilities: str | None = None
    """None for a connection that serves all callers."""
    caller: str | None = None
    session: str = ""

    @property
    def spare(self) -> "Key":
        """That of the session that has only listed, and could become this one."""
        return Key(self.forwarded, self.capabilities)


class Audience(Protocol):
    """Who cares about what upstreams announce."""

    def changed(self, upstream: str, kinds: Iterable[Kind], key: Key | None, sure: bool) -> None:
        """Lists of the connection `key`, or of all, have changed, or may have unless `sure`."""

    def left_out(self, upstream: str, kind: Kind, key: Key) -> None:
        """A client got a list without this upstream, which is not down and so will not recover."""

    def recovered(self, upstream: str) -> None: ...

    def updated(self, upstream: str) -> None:
        """Some resource has new contents."""

    def listened(self, upstream: str) -> set[Key]:
        """The connections whose clients have a stream open."""


class Streams(Protocol):
    """Handshake clients' streams, for messages that belong to no call."""

    def tell(self, session: str, method: str, params: Fields) -> None: ...

    async def ask(self, session: str, method: str, params: Fields) -> Fields | None:
        """The client's answer, or None if it has no stream open."""


@dataclass(slots=True)
class Surroundings:
    config: Config
    metrics: Metrics
    cluster: Cluster
    parking: "Parking"
    audience: Audience
    streams: Streams


class Site:
    def __init__(self, name: str, server: Server, around: Surroundings) -> None:
        self.name = name
        self.server = server
        self.around = around
        self.chores = Tasks(Fault)
        """Work that must be finished, not cancelled, when the upstream closes."""
        self.state: Literal["starting", "up", "down"] = "starting"
        """`Health` decides it."""
        self.keeps_roots = False
        """Whether the server has been seen to ask for roots outside any call."""
        self.log_extra = {"upstream": name}

    def forwarded(self, headers: Mapping[str, str]) -> Forwarded:
        wanted = self.server.forward_headers
        if not wanted:
            return ()
        return tuple((to.lower(), headers[name]) for name, to in wanted.items() if name in headers)

    def fault(self, cause: Cause, reason: str) -> Fault:
        return Fault(self.name, cause, reason)

    def disconnected(self) -> Fault:
        return self.fault(Cause.BROKEN, "was disconnected")

    def unreadable(self, error: MalformedError) -> Fault:
        return self.fault(Cause.UNUSABLE, f"sent an unreadable answer. {error.message}")

    def personal(self, fault: Fault) -> bool:
        """Whether a fault concerns only the caller whose headers were sent."""
        refused = fault.about_caller or fault.http_status in (400, 401, 403, 429, 431)
        return refused and bool(self.server.forward_headers)
