"""The last step of every request: its metrics, its trace and its audit line."""

from gateway import clock
from gateway.protocol import errors, methods, wire
from gateway.protocol.call import Call
from gateway.protocol.errors import McpError
from gateway.telemetry.audit import Audit
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.tracing import tracer_from_environment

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
    def __init__(self, metrics: Metrics, audit: Audit) -> None:
        self.metrics = metrics
        self.audit = audit
        self.tracer = tracer_from_environment()

    def trace(self, call: Call) -> None:
        if self.tracer:
            meta = call.meta or {}
            carried = {key: wire.text(meta[key]) or "" for key in _TRACE_KEYS if key in meta}
            method = call.method if call.method in methods.KNOWN else "other"
            call.span = self.tracer.serve(method, carried, call.headers)

    def finish(self, call: Call, revision: str, began: float, outcome: McpError | str) -> None:
        """`outcome` is an error, or one of this module's four words."""
        metrics, seconds = self.metrics, clock.now() - began
        method = call.method if call.method in methods.KNOWN else "other"
        if method != methods.LISTEN:
            metrics.served[method, revision].observe(seconds)
            metrics.overhead[method,].observe(seconds - call.waited if seconds > call.waited else 0)
        failed = False
        if outcome != OK:
            failed = outcome != INPUT_REQUIRED
            if isinstance(outcome, McpError):
                self.count(outcome, call.upstream, method)
                outcome = str(outcome.code)
            elif outcome == TOOL_ERROR:
                source = "upstream" if call.upstream else "client"
                metrics.errors[TOOL_ERROR, source, call.upstream, method] += 1
        if call.span is not None:
            target = call.target if call.upstream else ""
            call.span.end(target=target, revision=revision, error=outcome if failed else None)
        if self.audit.enabled:
            self.audit.write(call.caller.name, method, call.target, call.upstream, outcome, seconds)

    def count(self, error: McpError, upstream: str = "", method: str = "other") -> None:
        code = str(error.code) if error.code in _CODES else "other"
        self.metrics.errors[code, error.source, upstream, method] += 1

    def close(self) -> None:
        self.audit.close()
        if self.tracer:
            self.tracer.close()
