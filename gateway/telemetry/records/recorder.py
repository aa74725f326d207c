"""The last step of every request: its metrics, its trace, its audit line and any log line."""

import asyncio
import hashlib
from functools import partial

from msgspec.structs import replace

from gateway import clock
from gateway.protocol import methods
from gateway.protocol.call import Call
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.errors import McpError
from gateway.protocol.reasons import Reason
from gateway.telemetry.metrics import Metrics, code_label
from gateway.telemetry.recent import RecentDurations
from gateway.telemetry.records.activity import Activity
from gateway.telemetry.records.audit import Audit
from gateway.telemetry.records.failure_log import FailureLog
from gateway.telemetry.records.record import INPUT_REQUIRED, OK, TASK, TOOL_ERROR, Record
from gateway.telemetry.tracing import tracer_from_environment
from gateway.telemetry.trail import TaskEnd, Trail

_TRACE_KEYS = ("traceparent", "tracestate", "baggage")
_ANSWERED = (Reason.UPSTREAM_ERROR, Reason.TOOL_ERROR)
_REFUSED = (Reason.DENIED, Reason.UNKNOWN_NAME)


def _known(method: str) -> str:
    return method if method in methods.KNOWN else "other"


class Recorder:
    """Owns the audit trail, the tracer and what the console shows of past requests."""

    def __init__(self, metrics: Metrics, audit: Audit, logs_failures: bool) -> None:
        self.metrics = metrics
        self.audit = audit
        self.tracer = tracer_from_environment()
        self.activity = Activity()
        self.overhead, self._served = RecentDurations(), RecentDurations()
        metrics.latency.read = lambda: {(name,): took for name, took in self._served.last_minute()}
        self._failures = FailureLog() if logs_failures else None

    def use(self, audit: Audit) -> None:
        self.audit.close()
        self.audit = audit

    def trace(self, call: Call, meta: Fields | None, trail: Trail) -> None:
        """Begin the request's span, under the parent that its `_meta` or headers name."""
        if self.tracer:
            carried = {k: wire.text(meta[k]) or "" for k in _TRACE_KEYS if meta and k in meta}
            trail.span = self.tracer.serve(_known(call.method), carried, call.headers)

    def finish(
        self, id: object, call: Call, revision: str, trail: Trail, outcome: McpError | str
    ) -> None:
        """`id` is the client's own. `outcome` is an error, or one of the words in `record`."""
        now, method = clock.now(), _known(call.method)
        seconds = now - trail.began
        if method != methods.LISTEN:
            own = seconds - trail.waited if seconds > trail.waited else 0.0
            self.metrics.served[method, revision].observe(seconds)
            self.metrics.overhead[method,].observe(own)
            self.overhead.append((now, own))
            self._served.append((now, seconds))
        self.metrics.requests[method,] += 1
        outcome, ended = trail.failure or outcome, OK
        if outcome is not OK or trail.task or self.audit.enabled:
            ended = self._record(call.caller.name, method, trail, outcome, seconds, call)
        elif trail.upstream and trail.method in methods.USES:
            # Nothing would keep a whole record of this success.
            self.activity.used(trail.method, trail.target, trail.upstream)
        if trail.span is not None:
            trail.span.identify(id, trail.request_id)
            error = None if ended in (OK, INPUT_REQUIRED) else ended
            target = trail.target if trail.upstream else ""
            trail.span.end(target=target, revision=revision, error=error)

    def refuse(self, caller: str, method: str, trail: Trail, error: McpError) -> None:
        """For a message that was turned away before an adapter took it."""
        self.metrics.requests[_known(method),] += 1
        self._record(caller, _known(method), trail, error, 0)

    def deny(self, status: int) -> None:
        """For an HTTP request that was not let in."""
        if self.audit.enabled:
            reason = {401: Reason.UNAUTHENTICATED, 403: Reason.DENIED}.get(status)
            reason = reason or (Reason.INVALID_REQUEST if status < 500 else Reason.GATEWAY_ERROR)
            record = Record("", "", "", "", f"http_{status}", 0, reason, "", Trail().request_id)
            self.audit.write(record)

    def _record(
        self,
        caller: str,
        method: str,
        trail: Trail,
        outcome: McpError | str,
        seconds: float,
        call: Call | None = None,
    ) -> str:
        """Gives the outcome as the audit line has it."""
        metrics, upstream, error, reason = self.metrics, trail.upstream, None, ""
        if isinstance(outcome, McpError):
            error, reason, outcome = outcome, outcome.reason, str(outcome.code)
            metrics.errors[code_label(error.code), error.source, upstream, method] += 1
        elif outcome == TOOL_ERROR:
            reason = Reason.TOOL_ERROR
            metrics.errors[TOOL_ERROR, "upstream" if upstream else "client", upstream, method] += 1
        if trail.unlisted and reason in _ANSWERED:
            reason = Reason.UNKNOWN_NAME
        record = Record(
            caller,
            trail.method or method,
            trail.target,
            upstream,
            outcome,
            int(seconds * 1e6 + 0.5),
            reason,
            trail.client,
            trail.request_id,
        )
        if trail.task:
            record.task = hashlib.sha256(trail.task.encode()).hexdigest()[:16]
            record.task_status = trail.task_status
            if trail.task_end:
                trail.task_end.add_done_callback(partial(self._task_ended, record, trail.began))
        caveat = call.caller.caveat if call and reason in _REFUSED else ""
        self._write(record, error, call if trail.quotable else None, caveat)
        return outcome

    def _task_ended(self, call: Record, began: float, end: asyncio.Future[TaskEnd]) -> None:
        """The call that started a task has succeeded, so its failure needs a record of its own."""
        status, failure = end.result()
        if failure is None:
            return
        error = failure if isinstance(failure, McpError) else None
        record = replace(call, method=TASK, task_status=status)
        record.outcome = str(error.code) if error else TOOL_ERROR
        record.reason = error.reason if error else Reason.TOOL_ERROR
        record.duration_us = round((clock.now() - began) * 1e6)
        self._write(record, error, None)

    def _write(
        self, record: Record, error: McpError | None, quotable: Call | None, caveat: str = ""
    ) -> None:
        self.activity.add(record)
        if self.audit.enabled:
            self.audit.write(record)
        if record.reason and self._failures:
            self._failures.write(record, error, quotable, caveat)

    def close(self) -> None:
        self.audit.close()
        if self.tracer:
            self.tracer.close()
