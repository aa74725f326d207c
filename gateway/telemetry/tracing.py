"""What the core sees of tracing. OpenTelemetry is imported only if the environment asks for it."""

import logging
import os
from collections.abc import Mapping
from typing import Protocol

log = logging.getLogger(__name__)


class Span(Protocol):
    """One request's part of a trace."""

    def child(self, method: str, target: str, upstream: str, transport: str) -> "Span":
        """The span of one request to an upstream."""

    def carrier(self) -> dict[str, str]:
        """What to add to that request's `_meta` and headers."""

    def identify(self, id: object, request_id: str) -> None:
        """`id` is the client's JSON-RPC id, and `request_id` that of the audit line."""

    def end(self, *, target: str = "", revision: str = "", error: str | None = None) -> None:
        """`error` is a JSON-RPC code as text, `tool_error` or `cancelled`."""


class Tracer(Protocol):
    """Starts spans. It exists only when `OTEL_*` variables ask for traces."""

    def serve(self, method: str, meta: Mapping[str, str], headers: Mapping[str, str]) -> Span:
        """The span of a client's request, in the trace that `meta` or else `headers` names."""

    def close(self) -> None:
        """Send what is left. This blocks for a moment."""


def tracer_from_environment() -> Tracer | None:
    exporters = _exporters()
    if not exporters:
        return None
    try:
        from gateway.telemetry.spans import start

        return start(exporters)
    except ImportError as error:
        log.warning(
            "OTEL_* variables ask for traces, but none are sent: install the gateway with its "
            "`otel` extra (%s)",
            error,
        )
    except (ValueError, RuntimeError) as error:
        log.warning("No traces are sent, because an OTEL_* variable is wrong: %s", error)
    return None


def _exporters() -> list[str]:
    variable = os.environ.get
    if variable("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return []
    endpoint = variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or variable(
        "OTEL_EXPORTER_OTLP_ENDPOINT"
    )
    names = variable("OTEL_TRACES_EXPORTER") or ("otlp" if endpoint else "")
    return [name for name in names.lower().replace(",", " ").split() if name != "none"]
