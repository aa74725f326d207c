"""Spans by OpenTelemetry's conventions for MCP, made with its SDK (the `otel` extra)."""

import logging
import os
import sys
import threading
from collections.abc import Mapping
from importlib.metadata import entry_points

from opentelemetry import propagate, trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter, SpanExporter
from opentelemetry.trace import Link, SpanKind, StatusCode
from opentelemetry.util.re import parse_env_headers

from gateway import __version__
from gateway.telemetry.redact import excerpt, register

log = logging.getLogger(__name__)

LONGEST_ATTRIBUTE = 256
LAST_EXPORT_SECONDS = 2.0

# What a method's target is called. A URI stays out of the span's name, which must take few values.
_NAMED = {"prompts/get": "gen_ai.prompt.name", "tools/call": "gen_ai.tool.name"}
_OTLP = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


def _attribute(text: str) -> str:
    return excerpt(text, LONGEST_ATTRIBUTE).encode(errors="replace").decode()


class OtelSpan:
    """A `Span` that OpenTelemetry records, with the attributes of its conventions for MCP."""

    __slots__ = ("_context", "_method", "_span", "_tracer")

    def __init__(
        self, tracer: trace.Tracer, method: str, kind: SpanKind, parent: Context, *links: Link
    ) -> None:
        self._tracer, self._method = tracer, excerpt(method, LONGEST_ATTRIBUTE)
        attributes = {"mcp.method.name": self._method}
        if method == "tools/call":
            attributes["gen_ai.operation.name"] = "execute_tool"
        self._span = tracer.start_span(self._method, parent, kind, attributes, links)
        self._context = trace.set_span_in_context(self._span, parent)

    def child(self, method: str, target: str, upstream: str, transport: str) -> "OtelSpan":
        child = OtelSpan(self._tracer, method, SpanKind.CLIENT, self._context)
        child._aim(target)
        child._span.set_attribute("mcp_gateway.upstream", upstream)
        if transport == "stdio":
            child._span.set_attribute("network.transport", "pipe")
        else:
            child._span.set_attribute("network.transport", "tcp")
            child._span.set_attribute("network.protocol.name", "http")
        return child

    def carrier(self) -> dict[str, str]:
        carrier: dict[str, str] = {}
        propagate.inject(carrier, self._context)
        return carrier

    def identify(self, id: object, request_id: str) -> None:
        self._span.set_attribute("jsonrpc.request.id", _attribute(str(id)))
        self._span.set_attribute("mcp_gateway.request_id", request_id)

    def end(self, *, target: str = "", revision: str = "", error: str | None = None) -> None:
        self._aim(target)
        if revision:
            self._span.set_attribute("mcp.protocol.version", revision)
        if error is not None:
            self._span.set_attribute("error.type", error)
            if error.lstrip("-").isdigit():
                self._span.set_attribute("rpc.response.status_code", error)
            # No description: an error's message may quote the request's arguments.
            self._span.set_status(StatusCode.ERROR)
        self._span.end()

    def _aim(self, target: str) -> None:
        if not target or not self._span.is_recording():
            return
        target = _attribute(target)
        if attribute := _NAMED.get(self._method):
            self._span.set_attribute(attribute, target)
            self._span.update_name(f"{self._method} {target}")
        elif self._method.startswith("resources/"):
            self._span.set_attribute("mcp.resource.uri", target)


class OtelTracer:
    """A `Tracer` that exports through the OpenTelemetry SDK."""

    def __init__(self, provider: TracerProvider) -> None:
        self._provider = provider
        self._tracer = provider.get_tracer("gateway", __version__)

    def serve(self, method: str, meta: Mapping[str, str], headers: Mapping[str, str]) -> OtelSpan:
        # One HTTP request may carry many messages, so the message's own context is the parent
        # and the transport's is a link.
        transport = propagate.extract(headers, Context())
        parent = propagate.extract(meta, transport)
        outer = trace.get_current_span(transport).get_span_context()
        inner = trace.get_current_span(parent).get_span_context()
        links = [Link(outer)] if outer.is_valid and outer.span_id != inner.span_id else []
        return OtelSpan(self._tracer, method, SpanKind.SERVER, parent, *links)

    def close(self) -> None:
        # The exporter retries a dead collector for longer than a shutdown may take.
        last = threading.Thread(target=self._provider.shutdown, name="last-spans", daemon=True)
        last.start()
        last.join(LAST_EXPORT_SECONDS)


def start(exporters: list[str]) -> OtelTracer:
    """The SDK reads the other variables itself: endpoint, headers, sampler, limits, resource."""
    for name in ("OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"):
        register(parse_env_headers(os.environ.get(name, ""), liberal=True).values())
    own = Resource.create({"service.name": "prompt-gateway", "service.version": __version__})
    provider = TracerProvider(
        resource=own.merge(OTELResourceDetector().detect()), shutdown_on_exit=False
    )
    for exporter in [_exporter(name) for name in exporters]:
        provider.add_span_processor(BatchSpanProcessor(exporter))
    log.info("Sending traces to %s", ", ".join(exporters))
    return OtelTracer(provider)


def _exporter(name: str) -> SpanExporter:
    if name == "console":
        # Standard output belongs to the protocol when the gateway serves over stdio.
        return ConsoleSpanExporter(out=sys.stderr)
    if name == "otlp":
        protocol = (
            os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL")
            or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
            or "http/protobuf"
        )
        if protocol not in _OTLP:
            raise ValueError(f"the OTLP protocol is {protocol!r}, not {' or '.join(_OTLP)}")
        name = _OTLP[protocol]
    for entry in entry_points(group="opentelemetry_traces_exporter", name=name):
        exporter: SpanExporter = entry.load()()
        return exporter
    package = "opentelemetry-exporter-" + name.replace("_", "-")
    raise ValueError(f"the exporter {name!r} is not installed (its package would be {package})")
