"""All that routing knows about what serves it.

A backend takes calls in the stateless form, under its own names. Routing never learns its era, its
transport, or how it keeps connections. The simplest backend implements `call`, `offer` and
`status`; the other methods have defaults for one that is always ready and the same for everybody.
"""

import asyncio
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from msgspec import Raw

from gateway.config.model import ServerConfig
from gateway.protocol import methods
from gateway.protocol.call import Call, Reply
from gateway.protocol.capabilities import Offer
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.faults import Fault, UndeclaredError
from gateway.protocol.methods import Kind
from gateway.protocol.reasons import Reason

T = TypeVar("T")

Fetch = Callable[[bool], asyncio.Task[T]]
"""Starts to fetch a list. With True, it does so whatever the cache holds."""

ANNOUNCED = "prompt-gateway/announced"
"""In a list result without hints: whether the backend would announce a change to it."""
PLACEHOLDER = "prompt-gateway/placeholder"
"""In a list result that only stands in for the real list: what the caller must do to get that."""
DEFINED = "prompt-gateway/defined"
"""In the data of the gateway's own error, for a call that was not sent because its session does
not list what was `vetted`: the entry that the session lists under that name, or null."""


def fingerprint(entry: Raw) -> bytes:
    """Identifies one entry of a list, exactly as the backend wrote it."""
    return hashlib.blake2s(entry).digest()


class Incident(NamedTuple):
    """A failure as the operator sees it."""

    text: str
    reason: Reason
    at: float
    """By `clock.wall`."""


@dataclass(frozen=True, slots=True)
class Status:
    """A backend's condition, for `/status`, the gauges and spans."""

    state: Literal["starting", "up", "down"]
    transport: str
    revision: str | None = None
    last_error: Incident | None = None
    slow: bool = False
    connections: int = 0
    in_flight: int = 0
    queued: int = 0
    parked: int = 0
    serving: bool = False
    """Whether a client waits for one of the calls in flight, so that a stop should wait too."""
    output: Iterable[str] = ()
    """The last lines that its program printed, not yet redacted. False if there are none."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """Further fields for `/status`."""


class Change(NamedTuple):
    """Some lists of a backend are out of date."""

    kinds: tuple[Kind, ...] = methods.KINDS
    sure: bool = False
    """False if they only may have changed, as when a notice could have been missed."""
    scope: Hashable = None
    """Only the clients that have this among their `list_scopes` are concerned. None is all."""
    only_scope: bool = False
    """Whether the cached lists of all other scopes are still right."""


class ClientEvent(Enum):
    """What a handshake client has done that belongs to no call."""

    ROOTS_CHANGED = auto()
    ENDED = auto()


@dataclass(eq=False, slots=True)
class Watch:
    """One client's subscription to one resource."""

    uri: str
    call: Call
    deliver: Callable[[Fields], None]

    def may_have_missed(self) -> None:
        """Nobody was listening for a while, so the client should read the resource again."""
        self.deliver({"uri": self.uri})


class Audience(Protocol):
    """What a backend can tell routing of its own accord. Each method takes the backend's name."""

    def changed(self, backend: str, change: Change) -> None: ...

    def replaced(self, backend: str, scope: Hashable) -> None:
        """The clients that have this among their `list_scopes` now get their lists from another
        scope, so there is nothing to compare and all of them are told."""

    def updated(self, backend: str) -> None:
        """Some resource has new contents."""

    def recovered(self, backend: str) -> None:
        """The backend answers again, so the clients that missed its lists should be told."""

    def left_out(self, backend: str, kind: Kind, scope: Hashable) -> None:
        """Clients got a list without this backend's part, and it could be had now."""

    def listening(self, backend: str) -> Iterable[Call]:
        """The clients that have a stream open for this backend's notices."""


class Backend(ABC):
    """One named source of prompts, tools and resources."""

    name: str

    @abstractmethod
    async def call(self, call: Call) -> Reply:
        """The reply is the caller's own to change. Raises McpError."""

    @abstractmethod
    def offer(self, call: Call) -> Offer | None:
        """What the backend says of itself to this client, if that is known yet."""

    async def await_offer(self, call: Call, briefly: bool) -> None:  # noqa: B027
        """Wait until `offer` is known, or raise why it cannot be. `briefly` may give up sooner."""

    # The cache.

    def scope(self, call: Call) -> Hashable:
        """Two gets or reads may share a private answer only if this is equal."""
        return call.caller.name, call.caller.credential, call.capabilities.key

    def list_scopes(self, call: Call) -> tuple[Hashable, ...]:
        """The scope of this client's list, and then any others that its last list may be in."""
        return (self.scope(call),)

    def located(self, call: Call) -> bool:
        """Whether the scopes can be relied on. If not, `locate` finds out what they depend on."""
        return True

    async def locate(self, call: Call) -> None:  # noqa: B027
        pass

    async def wake(self, call: Call) -> None:  # noqa: B027
        """A list is about to refuse this call. If it was only remembered, check it now."""

    @property
    def shares_answers(self) -> bool:
        """Whether replicas gain by passing its public answers to each other."""
        return False

    async def in_time(self, call: Call, fetch: Fetch[T]) -> asyncio.Task[T]:
        """Start a fetch of the list that `call` asks for, and give it once it is done.

        Raises a Fault instead when a merged list should wait no longer. The fetch then goes on.
        """
        task = fetch(False)
        await asyncio.wait([task])
        return task

    # Notices and subscriptions.

    def attend(self, call: Call) -> asyncio.Task[Any] | None:
        """Get ready to hear the changes that concern this client. Gives the work, if any."""
        return None

    async def subscribe(self, watch: Watch) -> None:
        raise UndeclaredError(methods.SUBSCRIBE)

    def unsubscribe(self, watch: Watch) -> None:  # noqa: B027
        pass

    async def hear_task(self, call: Call, wake: Callable[[], None]) -> None:  # noqa: B027
        """Until cancelled, call `wake` whenever the task that `call` asks for may have changed.

        A backend that cannot tell returns, since routing also asks from time to time.
        """

    def client_did(self, session: str, event: ClientEvent) -> None:  # noqa: B027
        pass

    def withdraw(self, header: str, value: str) -> None:  # noqa: B027
        """No call will forward this value again, so nothing that it opened should stay open."""

    # Its life.

    def start(self) -> None:  # noqa: B027
        """Begin any work in the background."""

    @property
    def fault(self) -> Fault | None:
        """Why the backend is down. It tries again by itself, and says when it has recovered."""
        return None

    @abstractmethod
    def status(self) -> Status: ...

    def restart(self) -> None:  # noqa: B027
        """Serve later calls from a fresh start, and let the calls in flight end as they began."""

    def reconfigure(self, server: ServerConfig) -> bool:
        """Carry on under a changed entry. False if the change needs a new backend."""
        return False

    async def close(self, patience: float = 0) -> None:  # noqa: B027
        """End all work, after waiting at most `patience` seconds for the calls in flight."""
