"""A request as the core sees it, whatever its revision and transport, and what it can come to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from gateway.protocol import capabilities, methods, revisions
from gateway.protocol.caller import LOCAL, Caller
from gateway.protocol.capabilities import Capabilities
from gateway.protocol.claim import UNCOUNTED, Claim
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.errors import McpError
from gateway.protocol.tasks import Wish

Notify = Callable[[str, Fields], None]

Result = Fields
"""It has plain values for `ttlMs`, `cacheScope` and `_meta`. Only a new task has a `resultType`."""

UNASKED = ""
"""The log level of a handshake client that has set none: it gets what the server sends anyway."""

_LEAST_PROGRESS = Decimal("0.001")


def as_result(packed: Fields) -> Result:
    """A result that has been encoded and read again one level deep."""
    plain = {key: wire.value(packed[key]) for key in packed.keys() & {"ttlMs", "cacheScope"}}
    if "_meta" in packed:
        plain["_meta"] = wire.fields(packed["_meta"])
    return packed | plain


def wants_log(wanted: str | None, level: str | None) -> bool:
    levels = revisions.LOG_LEVELS
    if wanted is None or level not in levels:
        return False
    return wanted == UNASKED or levels.index(level) >= levels.index(wanted)


class Endpoint(NamedTuple):
    """Which upstreams a request can see."""

    own: str | None = None
    """One upstream, under its own names."""
    only: frozenset[str] | None = None
    profile: str | None = None
    """The profile whose options hold. Its rules have become part of the caller's."""
    bare: bool = False
    """Whether it shows the upstreams' tools and none of the gateway's, whatever the options."""

    def has(self, upstream: str) -> bool:
        return self.own in (None, upstream) and (self.only is None or upstream in self.only)


MERGED = Endpoint()


def ignore(method: str, params: Fields) -> None:
    """The `Notify` of a client that cannot be told anything."""


class Progress:
    """The way to tell one request's client of progress, over all its rounds and attempts."""

    __slots__ = ("_last", "token")

    def __init__(self, token: Any) -> None:
        self.token = token
        self._last: tuple[int, int | Decimal] | None = None

    def tell(self, notify: Notify, attempt: int, params: Fields) -> None:
        """A request that is sent again counts from its start, but a client's count must rise."""
        count = wire.value(params.get("progress"))
        if isinstance(count, int | Decimal):
            if self._last and self._last[0] != attempt and count <= self._last[1]:
                return
            self._last = attempt, count
        notify(methods.PROGRESS, {**wire.without_nulls(params), "progressToken": self.token})

    def advance(self, notify: Notify, params: Fields) -> None:
        """Report although the count is unknown or has not risen, so that the client waits on."""
        count, last = wire.value(params.get("progress")), self._last and self._last[1]
        if not isinstance(count, int | Decimal) or (last is not None and count <= last):
            count = 0 if last is None else last + _LEAST_PROGRESS
        self.tell(notify, 0, {**params, "progress": count})


class Retry(msgspec.Struct, frozen=True):
    """What a call that is sent again brings back from its last round of questions."""

    responses: Fields | None = None
    refusals: dict[str, McpError] = {}
    state: str | None = None
    ticket: str | None = None
    upstream: str = ""
    """The upstream that asked, if that is known. No other may get the answers."""
    rounds: int = 0
    """How many rounds of questions there have been."""


class Call(msgspec.Struct, eq=False, frozen=True, weakref=True):
    """One request. Nothing changes it, nor its `params`: a step that adds to it makes a copy."""

    method: str
    params: Fields
    """Past the adapter, without `_meta`, `inputResponses` and `requestState`."""
    caller: Caller = LOCAL
    headers: Mapping[str, str] = {}
    endpoint: Endpoint = MERGED
    notify: Notify = ignore
    claim: Claim = UNCOUNTED
    mirrored: bool = False
    """Whether the client owes `Mcp-Param-*` headers."""

    # The client's adapter adds these.
    capabilities: Capabilities = capabilities.NONE
    session: str = ""
    """A handshake client's session; empty for a stateless client."""
    span: Any = None
    meta: Fields | None = None
    """What passes through of `_meta`."""
    progress: Progress | None = None
    log_level: str | None = None
    retry: Retry | None = None
    task: Wish | None = None
    """Set if a tool call may become a task, and in a list for a client of the older form."""

    read_only: bool = False
    """Whether the client has approved only a tool that says it changes nothing."""
    by_model: bool = False
    """Whether a model makes it through the gateway's own tools, where its client cannot check."""

    # Routing adds these for the backend.
    trace: dict[str, str] | None = None
    param_headers: dict[str, str] | None = None
    scope: Any = None
    """For a list: the scope in which its answer will be cached."""
    vetted: bytes = b""
    """For a guarded get or call: the fingerprint of the only definition under which it may run."""

    @property
    def ticket(self) -> str | None:
        """The ticket of the questions that this call answers."""
        return self.retry.ticket if self.retry else None

    @property
    def parked(self) -> str | None:
        """Names the parked call that this one resumes. Such a ticket begins with its replica."""
        ticket = self.retry and self.retry.ticket
        return ticket if ticket and "." in ticket else None

    def derive(self, method: str, params: Fields) -> "Call":
        """A request that the gateway itself makes for the same client."""
        return Call(
            method,
            params,
            self.caller,
            self.headers,
            self.endpoint,
            capabilities=self.capabilities,
            session=self.session,
            span=self.span,
        )


@dataclass(slots=True)
class InputRequired:
    """The server has questions. The client answers them in a retry of the same call."""

    requests: dict[str, tuple[str, Fields]]
    state: str | None = None
    """A stateless upstream's own state."""
    ticket: str | None = None
    """Names the parked call of a handshake upstream, or the sort of question that the gateway
    itself asks."""
    extra: Fields = field(default_factory=dict)
    url_error: McpError | None = None
    """The -32042 error that these questions were made from."""
    upstream: str = ""
    withdrawal: Callable[[], Any] | None = None
    """Gives a future that is done once the server no longer waits for the answers. It is for an
    adapter that keeps its client's request open meanwhile, and which cancels the future after."""
    abandon: Callable[[], None] | None = None


Reply = Result | InputRequired
