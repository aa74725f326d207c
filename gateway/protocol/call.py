"""A request as the core sees it, whatever its revision and transport, and what it can come to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from gateway.protocol import capabilities, revisions, wire
from gateway.protocol.caller import LOCAL, Caller
from gateway.protocol.capabilities import Capabilities
from gateway.protocol.errors import McpError
from gateway.protocol.wire import Fields

Notify = Callable[[str, Fields], None]

Result = Fields
"""A complete result: no `resultType`, and plain values for `ttlMs`, `cacheScope` and `_meta`."""

UNASKED = ""
"""The log level of a handshake client that has set none: it gets what the server sends anyway."""


def as_result(packed: Fields) -> Result:
    """A result that has been encoded and read again one level deep."""
    return {**packed, "_meta": wire.fields(packed["_meta"])} if "_meta" in packed else packed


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

    def has(self, upstream: str) -> bool:
        return self.own in (None, upstream) and (self.only is None or upstream in self.only)


MERGED = Endpoint()


def ignore(method: str, params: Fields) -> None:
    """The `Notify` of a client that cannot be told anything."""


class Call(msgspec.Struct, eq=False):
    method: str
    params: Fields
    """Without `_meta`, `inputResponses` and `requestState`."""
    caller: Caller = LOCAL
    headers: Mapping[str, str] = {}
    endpoint: Endpoint = MERGED
    notify: Notify = ignore
    capabilities: Capabilities = capabilities.NONE
    session: str = ""
    """A handshake client's session; empty for a stateless client."""
    meta: Fields | None = None
    """What passes through of `_meta`."""
    progress_token: Any = None
    log_level: str | None = None
    mirrored: bool = False
    """Whether the client owes `Mcp-Param-*` headers."""

    # A retry with answers.
    responses: Fields | None = None
    refusals: dict[str, McpError] | None = None
    state: str | None = None
    ticket: str | None = None

    # Filled in on the way, for the adapters and for telemetry.
    target: str = ""
    upstream: str = ""
    waited: float = 0.0
    deadline: float = 0.0
    progress: tuple[int, Any] | None = None
    """The last that the client was told, after the id of the upstream request that sent it."""
    span: Any = None
    trace: dict[str, str] | None = None
    param_headers: dict[str, str] | None = None
    wraps_output: bool = False
    scope: Any = None
    """For a list: the connection that must supply it."""
    heard: bool = False
    """For a list without hints: whether a change to it would be announced."""
    relayed: bool = False
    """Whether another replica sent it here."""

    @property
    def is_retry(self) -> bool:
        return self.responses is not None or self.state is not None or self.ticket is not None

    def derive(self, method: str, params: Fields) -> "Call":
        """A request that the gateway itself makes for the same client."""
        return Call(
            *(method, params, self.caller, self.headers, self.endpoint, ignore),
            *(self.capabilities, self.session),
            span=self.span,
        )


@dataclass(slots=True)
class InputRequired:
    """The server has questions. The client answers them in a retry of the same call."""

    requests: dict[str, tuple[str, Fields]]
    state: str | None = None
    """A stateless upstream's own state."""
    ticket: str | None = None
    """Names the parked call of a handshake upstream."""
    extra: Fields = field(default_factory=dict)
    url_error: McpError | None = None
    """The -32042 error that these questions were made from."""
    moot: Any = None
    """A future that is done when the server has stopped waiting for the answers."""
    abandon: Callable[[], None] | None = None


Reply = Result | InputRequired
