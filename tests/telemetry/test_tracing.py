import asyncio
import json
import os
import socket
import sys
import time

import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from gateway.telemetry.redact import redact
from gateway.telemetry.tracing import tracer_from_environment
from tests.support import ERAS, STATELESS, RpcError, failure, text, until

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE}-{PARENT}-01"
OTHER = f"00-{'1' * 32}-{'2' * 16}-01"
ONE_SPAN = """
    from gateway.telemetry.tracing import tracer_from_environment
    tracer = tracer_from_environment()
    tracer.serve("ping", {}, {}).end()
    tracer.close()
"""


def attributes(item):
    return {each.key: each.value.string_value for each in item.attributes}


class Collector:
    """An OTLP receiver over HTTP."""

    def __init__(self):
        self.spans, self.resource, self.headers = [], {}, {}

    async def receive(self, request):
        self.headers = request.headers
        for batch in ExportTraceServiceRequest.FromString(await request.read()).resource_spans:
            self.resource = attributes(batch.resource)
            self.spans += [span for scope in batch.scope_spans for span in scope.spans]
        return web.Response(content_type="application/x-protobuf")

    async def span(self, name, kind=Span.SPAN_KIND_SERVER):
        [span] = await until(lambda: [s for s in self.spans if (s.name, s.kind) == (name, kind)])
        return span


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
async def collector(monkeypatch, endings):
    collector, app = Collector(), web.Application()
    app.router.add_post("/v1/traces", collector.receive)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    endings.upstreams.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{runner.addresses[0][1]}")
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
    return collector


async def one_request(meta=None, headers=None, method="ping", **ending):
    """Traces a request with no gateway, and returns what would have gone upstream."""
    tracer = tracer_from_environment()
    span = tracer.serve(method, meta or {}, headers or {})
    carrier = span.carrier()
    span.end(**ending)
    await asyncio.to_thread(tracer.close)
    return carrier


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"OTEL_SERVICE_NAME": "gw"},
        {"OTEL_TRACES_EXPORTER": "none", "OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1"},
        {"OTEL_TRACES_EXPORTER": "otlp", "OTEL_SDK_DISABLED": "TRUE"},
    ],
)
def test_traces_are_off_unless_asked_for(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert tracer_from_environment() is None


def test_a_missing_extra_is_named(monkeypatch, caplog):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "otlp")
    monkeypatch.delitem(sys.modules, "gateway.telemetry.spans", raising=False)
    monkeypatch.setitem(sys.modules, "opentelemetry", None)
    assert tracer_from_environment() is None
    assert "`otel` extra" in caplog.text


@pytest.mark.parametrize(
    ("protocol", "advice"),
    [("grpc", "opentelemetry-exporter-otlp-proto-grpc"), ("pigeon", "not http/protobuf or grpc")],
)
def test_a_protocol_that_cannot_be_spoken_is_named(monkeypatch, caplog, protocol, advice):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "otlp")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
    assert tracer_from_environment() is None
    assert advice in caplog.text


async def test_the_service_has_a_name_by_default(collector):
    await one_request()
    assert collector.resource["service.name"] == "prompt-gateway"


async def test_the_standard_variables_apply(collector, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "edge")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=collector-secret")
    await one_request()
    assert collector.resource["service.name"] == "edge"
    assert collector.headers["x-key"] == "collector-secret"
    assert redact("collector-secret") == "[redacted]"


async def test_meta_is_the_parent_and_the_header_a_link(collector):
    await one_request({"traceparent": TRACEPARENT}, {"traceparent": OTHER})
    [span] = collector.spans
    assert (span.trace_id.hex(), span.parent_span_id.hex()) == (TRACE, PARENT)
    assert [link.span_id.hex() for link in span.links] == ["2" * 16]


async def test_a_malformed_context_starts_a_trace_and_is_not_passed_on(collector):
    bad = {"traceparent": "x\r\ny: z", "tracestate": "\n", "baggage": "a=b\r\nc: é\ud83d"}
    carrier = await one_request(bad)
    [span] = collector.spans
    assert not span.parent_span_id
    assert span.trace_id.hex() in carrier["traceparent"]
    assert all(value.isascii() and value.isprintable() for value in carrier.values())


async def test_an_unsampled_trace_is_continued_but_not_recorded(collector):
    carrier = await one_request({"traceparent": f"00-{TRACE}-{PARENT}-00"})
    assert carrier["traceparent"].startswith(f"00-{TRACE}-")
    assert collector.spans == []


async def test_a_uri_is_a_bounded_attribute_and_no_part_of_the_name(collector):
    await one_request(method="resources/read", target="memo://\ud83d" + "x" * 9999)
    span = await collector.span("resources/read")
    assert attributes(span)["mcp.resource.uri"] == "memo://?" + "x" * 248 + "…"


def test_the_console_exporter_leaves_standard_output_alone(logged):
    lines = logged(ONE_SPAN, env=os.environ | {"OTEL_TRACES_EXPORTER": "console"})
    assert '    "name": "ping",' in lines


def test_a_silent_collector_does_not_hold_up_a_shutdown(logged):
    """The exporter's thread goes on trying, so it has a process of its own."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        variables = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}",
            "OTEL_EXPORTER_OTLP_TIMEOUT": "60",
        }
        started = time.monotonic()
        logged(ONE_SPAN, env=os.environ | variables)
        assert time.monotonic() - started < 20


@pytest.mark.parametrize("revision", ERAS)
@pytest.mark.parametrize(("theirs", "transport"), [(STATELESS, "http"), ("2025-06-18", "stdio")])
async def test_a_trace_runs_from_client_to_upstream(
    collector, upstream, serve, revision, theirs, transport, tmp_path
):
    docs = await upstream(theirs, transport)
    docs.prompt("review", "Review {code}", required=["code"])
    audit = tmp_path / "audit.log"
    client = await (await serve({"docs": docs}, log={"audit_file": audit})).connect(revision)
    context = {"traceparent": TRACEPARENT, "tracestate": "a=b", "baggage": "team=docs"}
    params = {"name": "docs__review", "arguments": {"code": "private"}, "_meta": context}
    await client.request("prompts/get", params, id="mine")
    await until(lambda: "prompts/get" in audit.read_text())

    served = await collector.span("prompts/get docs__review")
    sent = await collector.span("prompts/get review", Span.SPAN_KIND_CLIENT)
    assert (served.trace_id.hex(), served.parent_span_id.hex()) == (TRACE, PARENT)
    assert sent.parent_span_id == served.span_id
    assert attributes(served) == {
        "mcp.method.name": "prompts/get",
        "mcp.protocol.version": revision,
        "gen_ai.prompt.name": "docs__review",
        "jsonrpc.request.id": "mine",
        "mcp_gateway.request_id": json.loads(audit.read_text().splitlines()[-1])["request_id"],
    }
    assert attributes(sent)["mcp_gateway.upstream"] == "docs"
    assert attributes(sent)["network.transport"] == ("tcp" if transport == "http" else "pipe")
    [call] = docs.calls("prompts/get")
    expected = context | {"traceparent": f"00-{TRACE}-{sent.span_id.hex()}-01"}
    assert expected.items() <= call.meta.items()
    assert transport == "stdio" or call.headers["traceparent"] == expected["traceparent"]
    assert "private" not in str(collector.spans)


async def test_a_header_alone_is_continued_and_failures_are_marked(collector, upstream, serve):
    docs = await upstream()
    docs.tool("fails", {"content": [text("no")], "isError": True})
    docs.prompt("breaks", RpcError(-32603, "no"))
    client = await (await serve({"docs": docs})).connect(headers={"Traceparent": TRACEPARENT})
    await client.call("docs__fails")
    await failure(client.get("docs__breaks"))

    tool = await collector.span("tools/call docs__fails")
    prompt = await collector.span("prompts/get docs__breaks")
    assert tool.parent_span_id.hex() == PARENT
    assert tool.status.code == prompt.status.code == Status.STATUS_CODE_ERROR
    assert attributes(tool)["error.type"] == "tool_error"
    assert attributes(tool)["gen_ai.operation.name"] == "execute_tool"
    assert attributes(prompt)["rpc.response.status_code"] == "-32603"
    sent = await collector.span("prompts/get breaks", Span.SPAN_KIND_CLIENT)
    assert attributes(sent)["error.type"] == "-32603"


async def test_with_traces_off_a_context_in_meta_passes_unchanged(upstream, serve):
    docs = await upstream()
    docs.prompt("review")
    client = await (await serve({"docs": docs})).connect()
    params = {"name": "docs__review", "_meta": {"traceparent": TRACEPARENT}}
    await client.request("prompts/get", params)
    assert docs.calls("prompts/get")[0].meta["traceparent"] == TRACEPARENT
