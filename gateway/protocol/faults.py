"""Failures of the hop to an upstream, as opposed to errors that the upstream answers with."""

from enum import Enum, auto

from gateway.protocol.errors import INTERNAL_ERROR, METHOD_NOT_FOUND, McpError
from gateway.protocol.wire import Message


class Cause(Enum):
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


class Fault(McpError):
    """`reason` continues the sentence "Upstream 'name' ...", and holds no URL or secret."""

    def __init__(
        self,
        upstream: str,
        cause: Cause,
        reason: str,
        *,
        http_status: int = 0,
        retry_after: float = 0,
        reply: Message | None = None,
        detail: str = "",
    ) -> None:
        super().__init__(INTERNAL_ERROR, f"Upstream {upstream!r} {reason}", source="upstream")
        self.cause = cause
        self.reason = reason
        self.http_status = http_status
        self.retry_after = retry_after
        self.reply = reply
        """The JSON-RPC error that came with a refusal."""
        self.detail = detail
        """For the operator only."""
        self.about_caller = False
        """Whether it is the upstream's answer to one caller's forwarded headers."""


class UndeclaredError(McpError):
    """The upstream does not declare the capability, so the request was not sent."""

    def __init__(self, method: str) -> None:
        super().__init__(METHOD_NOT_FOUND, f"Method not found: {method!r}")


def too_large(upstream: str, limit: int) -> Fault:
    reason = f"sent a message over the limit of {limit:,} bytes (limits.upstream_message_bytes)"
    return Fault(upstream, Cause.UNUSABLE, reason)
