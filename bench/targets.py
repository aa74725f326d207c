"""The cases of `make bench`."""

import itertools
import statistics
import time
from dataclasses import replace

from bench import features, programs
from bench.clients import HttpClient
from bench.comparison import Baseline, Comparison, beside_relay, relay
from bench.loads import listed
from bench.measure import Bench
from bench.report import Row, show
from bench.rig import Rig
from bench.scaling import catalog, scale_callers, scale_entries, scale_payload, scale_upstreams
from bench.streams import streams
from bench.trial import ERAS, KB, MB, Transport, Trial, Upstreams

GET = Trial()
LIST = Trial("prompts/list")


def _near_get(work: str, trial: Trial, share: float) -> Comparison:
    return Comparison(work, trial, [Baseline("stateless get", GET, share)])


def _era_pairs() -> dict[str, Comparison]:
    cases = {}
    replies: list[Transport] = ["json", "stream"]
    for client, era, reply in itertools.product(ERAS, ERAS, replies):
        trial = Trial(client=client, upstreams=Upstreams(era=era, transport=reply))
        if trial != GET:
            work = f"get, {client} client, {era} upstream, {reply} reply"
            cases[f"get-{client[0]}{era[0]}-{reply}"] = _near_get(work, trial, 0.8)
    return cases


def _lists() -> dict[str, Comparison]:
    trials = {
        "stateless": LIST,
        "handshake": replace(LIST, client="handshake"),
        "rules": replace(LIST, auth="rules"),
        "profile": replace(LIST, feature="profile"),
    }
    cases = {
        f"list-{name}": beside_relay(f"cached list, {name}", trial, 0.8)
        for name, trial in trials.items()
    }
    peer = Baseline("FastMCP", replace(LIST, system="FastMCP"), 50)
    cases["list-stateless"].baselines.append(peer)
    return cases


async def changing(bench: Bench) -> list[Row]:
    upstreams = Upstreams(list_ttl_ms=0, list_changes=True)
    trial = replace(LIST, upstreams=upstreams, connections=1)
    merging = relay(trial)
    ours, theirs = await bench.measure(trial, merging.trial)
    work = "uncached list that differs each time"
    return [Row(work, "µs", ours.p50, merging.name, theirs.p50, at_most=1.3)]


async def latency(bench: Bench) -> list[Row]:
    one = replace(GET, connections=1)
    ours, theirs, direct, full = await bench.measure(
        one, relay(one).trial, replace(one, system="direct"), relay(GET).trial
    )
    added = ours.p50 - direct.p50, theirs.p50 - direct.p50
    rows = [Row("p50 added at one connection", "µs", added[0], "relay", added[1])]
    if full.rate > 0:
        half = replace(GET, rate=round(full.rate / 2))
        ours, theirs = await bench.measure(half, relay(half).trial)
        note = f"at {show(ours.rate, '/s')} and {show(theirs.rate, '/s')}"
        work = "p99 at half the relay's top rate"
        rows.append(Row(work, "µs", ours.p99, "relay", theirs.p99, at_most=2, note=note))
    return rows


async def fan_out(bench: Bench) -> list[Row]:
    slow = Upstreams(count=100, list_ttl_ms=0, list_seconds=0.05)
    trial = replace(LIST, upstreams=slow, connections=1)
    ours, direct = await bench.measure(trial, replace(trial, system="direct"))
    work = "uncached list, 100 upstreams of 50 ms"
    return [Row(work, "ms", ours.p50, "one upstream", direct.p50, at_most=1.5)]


async def footprint(bench: Bench) -> list[Row]:
    async def start(trial: Trial) -> tuple[float, float]:
        async with Rig() as rig:
            system = await rig.system(trial)
            await listed(HttpClient("stateless", rig.http, system.url, None), trial)
            seconds = time.perf_counter() - system.launched
            await system.process.settle()
            return system.process.resident_bytes(), seconds

    peer = replace(LIST, system="FastMCP")
    rounds = [(*await start(LIST), *await start(peer)) for _ in range(bench.rounds)]
    memory, seconds, peer_memory, peer_seconds = map(statistics.median, zip(*rounds, strict=True))
    return [
        Row("resident memory at rest", "MB", memory, "FastMCP", peer_memory),
        Row("launch to first full list", "ms", seconds, "FastMCP", peer_seconds, at_most=0.5),
    ]


LARGE = Trial(upstreams=Upstreams(reply_bytes=MB))

CASES = {
    "get": Comparison(
        "get, 1 KB, stateless on both sides",
        GET,
        [relay(GET, 1.75), Baseline("FastMCP", replace(GET, system="FastMCP"), 12)],
    ),
    **_era_pairs(),
    "call": _near_get("tool call, 1 KB", Trial("tools/call"), 0.8),
    "get-keys": _near_get("get, 32 API keys, audit log", Trial(auth="keys"), 0.9),
    "get-jwt": _near_get("get, 32 JWTs, audit log", Trial(auth="jwt"), 0.9),
    "read": beside_relay("uncached read, 1 KB", Trial("resources/read")),
    "question": beside_relay(
        "call with a question, stateless client, handshake upstream",
        Trial("tools/call", upstreams=Upstreams(era="handshake", asks=True)),
        0.9,
    ),
    "links": beside_relay(
        "call, 30 KB of resource links",
        Trial("tools/call", upstreams=Upstreams(content="links", reply_bytes=30 * KB)),
        0.8,
    ),
    **_lists(),
    "large": Comparison("get, 1 MB", LARGE, [relay(LARGE, 1)]),
    "list-changing": changing,
    "features": features.calls,
    "latency": latency,
    "fan-out": fan_out,
    "scale-upstreams": scale_upstreams,
    "scale-entries": scale_entries,
    "scale-callers": scale_callers,
    "scale-payload": scale_payload,
    "scale-catalog": catalog,
    "streams": streams,
    "footprint": footprint,
    "programs": programs.twelve,
}
