"""A handshake upstream asks its questions while a call is live. This is such a call."""

import asyncio
from collections.abc import Hashable
from dataclasses import dataclass, field

from msgspec import UNSET

from gateway.protocol import capabilities
from gateway.protocol.call import Call, Result
from gateway.protocol.claim import Claim
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields, Id, Message
from gateway.protocol.errors import McpError
from gateway.upstream.limiter import Flight


@dataclass(slots=True, eq=False)
class Question:
    """A request from the server to a client."""

    id: Id
    method: str
    params: Fields
    certain: bool
    """Whether it came on a call's own stream, and so is known to be that call's."""
    causes: list["LiveCall"] = field(default_factory=list)
    """The calls that may have asked it, and have not ended since."""
    unlikely: frozenset["LiveCall"] = frozenset()
    """Those of them that were waiting for another answer when it arrived."""
    carrier: "LiveCall | None" = None
    """The call whose reply takes it to the client. None while it is held."""
    shown: bool = False
    sifted: bool = False
    """Whether its unlikely causes have been ruled out."""

    @classmethod
    def read(cls, message: Message, certain: bool) -> "Question | None":
        id, method = message.id, message.method or ""
        if id is UNSET or id is None or not capabilities.is_question(method):
            return None
        params = wire.without_nulls(message.params or {})
        # The gateway declares no tasks of its own, so it answers as to an ordinary request.
        params.pop("task", None)
        return cls(id, method, params, certain)

    @property
    def likely(self) -> list["LiveCall"]:
        return [live for live in self.causes if live not in self.unlikely] or self.causes

    @property
    def key(self) -> str:
        return str(self.id)


class LiveCall:
    """A get, call or read on a handshake connection, over all its rounds."""

    __slots__ = (
        "_claims",
        "_wake",
        "asked",
        "client",
        "flight",
        "id",
        "refusal",
        "task",
        "withdrawn",
    )

    def __init__(self, id: int, flight: Flight, task: asyncio.Task[Result]) -> None:
        self.id = id
        self.flight = flight
        """The flight of its latest round."""
        self.task = task
        self.client: Hashable = flight.call.session or id
        """Nothing tells stateless clients apart, so each of their calls counts as another's."""
        self.asked: dict[str, Question] = {}
        self.refusal: McpError | None = None
        """Why a question of its could not be put to its client."""
        self.withdrawn: asyncio.Future[None] | None = None
        """Set while the call is parked. It is done when no answer is wanted any more."""
        self._wake: asyncio.Future[None] | None = None
        self._claims: list[Claim] = []

    @property
    def call(self) -> Call:
        return self.flight.call

    def keep_counted(self) -> None:
        """A parked call outlives its requests, and holds the first and the latest of them."""
        self.release(keep=1)
        self.call.claim.retain()
        self._claims.append(self.call.claim)

    def release(self, keep: int = 0) -> None:
        while len(self._claims) > keep:
            self._claims.pop().release()

    def changed(self) -> asyncio.Future[None]:
        """Done when the call has a question or its result."""
        self._wake = self.task.get_loop().create_future()
        return self._wake

    def wake(self) -> None:
        waiter = self._wake if self.withdrawn is None else None if self.asked else self.withdrawn
        if waiter is not None and not waiter.done():
            waiter.set_result(None)
