"""The last step of every request: its metrics, its trace and its audit line."""

from gateway import clock
from gateway.protocol import errors, methods, wire
from gateway.protocol.call import Call
from gateway.protocol.errors import McpError
from gateway.protocol.wire import Fields
from gateway.telemetry.audit import Audit
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.tracing import tracer_from_environment
from gateway.telemetry.trail import Trail

_TRACE_KEYS = ("traceparent", "tracestate", "baggage")
_CODES = frozenset({
    *range(errors.INTERNAL_ERROR, errors.INVALID_REQUEST + 1), errors.PARSE_ERROR,
    *errors.STATELESS_CODES, errors.RESOURCE_NOT_FOUND, errors.URL_REQUIRED, -32000, -32001,
})  # fmt: skip
"""Any other code is counted as "other", since an upstream or a client could invent no end."""

OK = "ok"
INPUT_REQUIRED = "input_required"
TOOL_ERROR = "tool_error"
CANCELLED = "cancelled"


class Recorder:
    """Owns the audit trail and the tracer."""

    def __init__(self, metrics: Metrics, audit: Audit) -> None:
        self.metrics = metrics
        self.audit = audit
        self.tracer = tracer_from_environment()

    def use(self, audit: Audit) -> None:
        self.audit.close()
        self.audit = audit

    def trace(self, call: Call, meta: Fields | None, trail: Trail) -> None:
        """Begin the request's span, under the parent that its `_meta` or headers name."""
        if self.tracer:
            carried = {k: wire.text(meta[k]) or "" for k in _TRACE_KEYS if meta and k in meta}
            method = call.method if call.method in methods.KNOWN else "other"
            trail.span = self.tracer.serve(method, carried, call.headers)

    def finish(self, call: Call, revision: str, trail: Trail, outcome: McpError | str) -> None:
        """`outcome` is an error, or one of this module's four words."""
        metrics, seconds, upstream = self.metrics, clock.now() - trail.began, trail.upstream
        method = call.method if call.method in methods.KNOWN else "other"
        if method != methods.LISTEN:
            metrics.served[method, revision].observe(seconds)
            metrics.overhead[method,].observe(max(seconds - trail.waited, 0))
        reason, outcome = "", trail.failure or outcome
        if isinstance(outcome, McpError):
            self.count(outcome, upstream, method)
            reason, outcome = outcome.reason, str(outcome.code)
        elif outcome == TOOL_ERROR:
            metrics.errors[TOOL_ERROR, "upstream" if upstream else "client", upstream, method] += 1
        if trail.span is not None:
            error = None if outcome in (OK, INPUT_REQUIRED) else outcome
            trail.span.end(target=trail.target if upstream else "", revision=revision, error=error)
        if self.audit.enabled:
            caller = call.caller.name
            self.audit.write(caller, method, trail.target, upstream, outcome, seconds, reason)

    def count(self, error: McpError, upstream: str = "", method: str = "other") -> None:
        code = str(error.code) if error.code in _CODES else "other"
        self.metrics.errors[code, error.source, upstream, method] += 1

    def close(self) -> None:
        self.audit.close()
        if self.tracer:
            self.tracer.close()
