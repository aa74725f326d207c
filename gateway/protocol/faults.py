"""Failures of the hop to an upstream, as opposed to errors that the upstream answers with."""

from enum import Enum, auto

from gateway.protocol.encoding.wire import Message
from gateway.protocol.errors import INTERNAL_ERROR, METHOD_NOT_FOUND, McpError
from gateway.protocol.reasons import Reason


class Cause(Enum):
    """What a fault means for its request: whether it may have run, and what could help."""

    UNREACHABLE = auto()
    """No connection was made, so nothing ran."""
    REFUSED = auto()
    """The session or the era was refused, so nothing ran."""
    BROKEN = auto()
    """The connection broke, and the request may have run."""
    DENIED = auto()
    BUSY = auto()
    TIMEOUT = auto()
    FAILED = auto()
    """A server error that is no JSON-RPC answer."""
    UNUSABLE = auto()
    """An answer that cannot be read or is over a limit."""


_USUAL_REASONS = {
    Cause.UNREACHABLE: Reason.UNREACHABLE,
    Cause.REFUSED: Reason.SESSION_REFUSED,
    Cause.BROKEN: Reason.DISCONNECTED,
    Cause.DENIED: Reason.CREDENTIALS_REFUSED,
    Cause.BUSY: Reason.BUSY,
    Cause.TIMEOUT: Reason.TIMEOUT,
    Cause.FAILED: Reason.SERVER_FAILED,
    Cause.UNUSABLE: Reason.UNREADABLE_ANSWER,
}


class Fault(McpError):
    """A failure of the hop. `what` continues "Upstream 'name' ...", and holds no URL or secret."""

    def __init__(
        self,
        upstream: str,
        cause: Cause,
        what: str,
        *,
        reason: Reason | None = None,
        http_status: int = 0,
        retry_after: float = 0,
        reply: Message | None = None,
        detail: str = "",
        about_caller: bool = False,
    ) -> None:
        message, reason = f"Upstream {upstream!r} {what}", reason or _USUAL_REASONS[cause]
        super().__init__(INTERNAL_ERROR, message, source="upstream", reason=reason)
        self.upstream = upstream
        self.cause = cause
        self.what = what
        self.http_status = http_status
        self.retry_after = retry_after
        self.reply = reply
        """The JSON-RPC error that came with a refusal."""
        self.detail = detail
        """For the operator only."""
        self.about_caller = about_caller
        """Whether it is the upstream's answer to one caller's own headers."""

    def again(self, cause: Cause | None = None) -> "Fault":
        """The same failure, to raise for another request."""
        return Fault(
            *(self.upstream, cause or self.cause, self.what),
            reason=self.reason,
            http_status=self.http_status,
            detail=self.detail,
        )


class UndeclaredError(McpError):
    """The backend does not declare the capability, so the request was not sent."""

    def __init__(self, method: str, for_everyone: bool = False) -> None:
        super().__init__(METHOD_NOT_FOUND, f"Method not found: {method!r}")
        self.for_everyone = for_everyone
        """Whether any other client would be told the same."""


def is_upstreams_own(error: McpError) -> bool:
    """Whether an upstream answered with this error. A fault of the hop is no answer."""
    return error.source == "upstream" and not isinstance(error, Fault)


def too_large(upstream: str, limit: int) -> Fault:
    what = f"sent a message over the limit of {limit:,} bytes (limits.upstream_message_bytes)"
    return Fault(upstream, Cause.UNUSABLE, what, reason=Reason.OVER_LIMIT)
