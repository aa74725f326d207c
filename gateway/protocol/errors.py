"""The one error type: it carries a JSON-RPC error and says who is to blame."""

from typing import Any, Literal

from gateway.protocol.reasons import Reason

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
RESOURCE_NOT_FOUND = -32002
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022
URL_REQUIRED = -32042
RATE_LIMITED = 429
"""The HTTP status serves as the code too, since the reserved range is not for applications."""

STATELESS_CODES = frozenset({HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_VERSION})
"""Only a stateless server sends these."""
FOR_STATELESS = {RESOURCE_NOT_FOUND: INVALID_PARAMS, URL_REQUIRED: INTERNAL_ERROR}
"""The codes that only handshake revisions have, each with what a stateless client gets instead."""
NOT_FOUND = (INVALID_PARAMS, RESOURCE_NOT_FOUND)
"""What the two eras say of a resource that does not exist."""
MISTAKES = frozenset(
    {INVALID_PARAMS, RESOURCE_NOT_FOUND, METHOD_NOT_FOUND, MISSING_CAPABILITY, URL_REQUIRED}
)
"""These say that the client must do something else, also when an upstream sends them."""

Source = Literal["client", "gateway", "upstream"]

_USUAL_REASONS = {
    "client": Reason.INVALID_REQUEST,
    "gateway": Reason.GATEWAY_ERROR,
    "upstream": Reason.UPSTREAM_ERROR,
}


class McpError(Exception):
    """A JSON-RPC error, with who is to blame and why."""

    def __init__(
        self,
        code: int,
        message: str,
        data: Any = None,
        *,
        source: Source = "client",
        status: int | None = None,
        reason: Reason | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.data = data
        self.source: Source = source
        self.status = status
        """The HTTP status, where it does not follow from the code."""
        self.reason = reason or _USUAL_REASONS[source]

    def body(self) -> dict[str, Any]:
        body = {"code": self.code, "message": self.message}
        return body if self.data is None else {**body, "data": self.data}

    def recoded(self, code: int) -> "McpError":
        return McpError(code, self.message, self.data, source=self.source, reason=self.reason)


class NoResourceError(McpError):
    """A resource does not exist. The eras have different codes for this."""

    def __init__(
        self,
        message: str,
        data: Any,
        source: Source = "client",
        reason: Reason = Reason.UNKNOWN_NAME,
    ) -> None:
        super().__init__(INVALID_PARAMS, message, data, source=source, reason=reason)


def quoted(text: str) -> str:
    """Someone else's text, short enough for a message."""
    return repr(text if len(text) <= 200 else text[:200] + "...")


def invalid_params(message: str, reason: Reason | None = None) -> McpError:
    return McpError(INVALID_PARAMS, message, reason=reason)


def needs_account(advice: str) -> McpError:
    return McpError(INTERNAL_ERROR, advice, source="client", reason=Reason.NO_TOKEN)


def method_not_found(method: str) -> McpError:
    return McpError(METHOD_NOT_FOUND, f"Method not found: {quoted(method)}")


def over_limit(what: str, setting: str, limit: float, status: int | None = None) -> McpError:
    """A refusal that names the setting. With a 4xx `status`, the request itself is at fault."""
    message = f"{what} is over the limit of {limit:,} ({setting})"
    if status is not None and status < 500:
        return McpError(INVALID_REQUEST, message, status=status, reason=Reason.OVER_LIMIT)
    return McpError(
        INTERNAL_ERROR, message, source="gateway", status=status, reason=Reason.OVER_LIMIT
    )


def request_too_large(limit: int) -> McpError:
    return over_limit("The request's size", "limits.request_bytes", limit, 413)


def too_many_requests(limit: int) -> McpError:
    return over_limit("The number of open requests", "limits.session_requests", limit)


def too_many_subscriptions(limit: int) -> McpError:
    return over_limit("The number of subscriptions", "limits.subscriptions", limit)
