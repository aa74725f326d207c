"""The cases of `make bench-breadth`: the other interfaces, and inputs of other shapes."""

from dataclasses import replace
from typing import Any

from bench import library, search
from bench.comparison import Baseline, Comparison, beside_relay
from bench.trial import KB, MB, Trial, Upstreams

MANY = Upstreams(count=100, entries=100)


def _case(work: str, method: str = "prompts/get", **settings: Any) -> Comparison:
    """Settings of the trial and of its upstreams are given together."""
    of_upstreams = {name: settings.pop(name) for name in vars(Upstreams()) if name in settings}
    return beside_relay(work, Trial(method, upstreams=Upstreams(**of_upstreams), **settings))


def _uncached(work: str, method: str = "prompts/list", **settings: Any) -> Comparison:
    # With more connections the gateway would share one fetch among them, and the relay would not.
    return _case(f"uncached {work}", method, list_ttl_ms=0, connections=1, **settings)


def _question(client: str, era: str) -> Comparison:
    work = f"call with a question, {client} client, {era} upstream"
    return _case(work, "tools/call", client=client, era=era, asks=True)


def _page(path: str, upstreams: Upstreams) -> Comparison:
    trial = Trial(path, upstreams=upstreams, front="path", connections=1)
    work = f"`{path}`, {upstreams.count} upstreams of {upstreams.entries}"
    floor = replace(trial, work="/healthz", upstreams=Upstreams())
    return Comparison(work, trial, [Baseline("`/healthz`", floor)])


def _command(arguments: str, upstreams: Upstreams) -> Comparison:
    trial = Trial(f"prompt-gateway {arguments}", upstreams=upstreams, front="command")
    floor = Trial("python -c 'import aiohttp'", front="command")
    work = f"`{arguments}`, {upstreams.count} upstreams of {upstreams.entries}"
    return Comparison(work, trial, [Baseline("importing aiohttp", floor)])


CALL = "tools/call"
OLD = "handshake"

CASES: dict[str, Any] = {
    "front-sse": _case("get through `/sse`", front="sse", client=OLD),
    "front-sse-list": _case("cached list through `/sse`", "prompts/list", front="sse", client=OLD),
    "front-stdio": _case("get through `stdio`, stateless", front="stdio"),
    "front-stdio-large": _case(
        "get of 1 MB through `stdio`, handshake", front="stdio", client=OLD, reply_bytes=MB
    ),
    "upstream-stdio": _case("get, stateless stdio upstreams", transport="stdio"),
    "upstream-stdio-handshake": _case("get, handshake stdio upstreams", transport="stdio", era=OLD),
    "upstream-stdio-large": _case(
        "get of 1 MB, stdio upstreams", transport="stdio", reply_bytes=MB
    ),
    "upstream-sse": _case("get, HTTP+SSE upstreams", transport="sse", era=OLD),
    "large-stream": _case("get of 1 MB, event-stream reply", transport="stream", reply_bytes=MB),
    "large-handshake": _case(
        "get of 1 MB, handshake on both sides", client=OLD, era=OLD, reply_bytes=MB
    ),
    "question-ss": _question("stateless", "stateless"),
    "question-hs": _question(OLD, "stateless"),
    "question-hh": _question(OLD, OLD),
    "read-cached": _case("cached read, 1 KB", "resources/read", read_ttl_ms=3_600_000),
    "read-cached-large": _case(
        "cached read, 100 KB", "resources/read", read_ttl_ms=3_600_000, reply_bytes=100 * KB
    ),
    "read-large": _case("uncached read, 100 KB", "resources/read", reply_bytes=100 * KB),
    "complete": _case("completion", "completion/complete"),
    "shape-arguments": _case("get, 100 KB of arguments", argument_bytes=100 * KB),
    "shape-tool-arguments": _case("call, 100 KB of arguments", CALL, argument_bytes=100 * KB),
    "shape-unicode": _case("get, 100 KB, not ASCII", content="unicode", reply_bytes=100 * KB),
    "shape-blocks": _case(
        "call, 30 KB in small blocks", CALL, content="blocks", reply_bytes=30_000
    ),
    "lists-handshake": _case(
        "cached list, handshake on both sides", "prompts/list", client=OLD, era=OLD
    ),
    "lists-long": _case("cached list of 10,000", "prompts/list", entries=1250),
    "lists-long-rules": _case(
        "cached list of 10,000, access rules", "prompts/list", entries=1250, auth="rules"
    ),
    "lists-schemas": _case(
        "cached tools, 5 KB schemas, handshake client", "tools/list", client=OLD, tool_properties=40
    ),
    "uncached": _uncached("list"),
    "uncached-schemas": _uncached("tools, 5 KB schemas", "tools/list", tool_properties=40),
    "uncached-resources": _uncached("list of 2,000 resources", "resources/list", entries=250),
    "uncached-pages": _uncached("list, 50 pages an upstream", entries=250, page=5),
    **library.CASES,
    "page-metrics": _page("/metrics", Upstreams()),
    "page-metrics-many": _page("/metrics", MANY),
    "page-console": _page("/console/data", Upstreams()),
    "page-console-many": _page("/console/data", MANY),
    "cli-check": _command("check --config {config}", Upstreams()),
    "cli-list": _command("list --config {config}", Upstreams()),
    "cli-list-many": _command("list --config {config}", MANY),
    "cli-get": _command("get s0__prompts_1 topic=builds --url {url}", Upstreams()),
    "search-recall": search.recall,
    "search-speed": search.speed,
}
