"""How one key fares, and how much memory the gateway takes, while another key does its worst."""

import asyncio
import statistics
import sys
import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import aiohttp
import psutil

from bench import credentials
from bench.clients import HttpClient
from bench.heavy_caller import LOADS, REFUSED, SERVED, UPSTREAMS, HeavyCaller
from bench.measure import Bench
from bench.process import Process
from bench.report import Row
from bench.rig import Rig
from bench.trial import MB, BenchError

CAP = 1000 * MB
_DATA = CAP + 150 * MB
"""The kernel's cap also counts what is reserved and never touched, such as threads' stacks."""
_PAUSE = 0.01


@dataclass
class Outcome:
    """Of one run, in which each call of the neighbour has succeeded."""

    latencies: list[float]
    peak_bytes: int
    heavy: Counter[str]
    """How the heavy caller's requests ended."""


async def beside(loads: Collection[str]) -> Outcome:
    """Run these loads at once, on a new gateway with default limits and a cap on its memory."""
    async with Rig() as rig:
        servers = {name: (await rig.servers(spec))["s0"] for name, spec in UPSTREAMS.items()}
        auth, (heavy_key, other_key) = credentials.keys(2, rules=False)
        for key in auth["keys"].values():
            key["deny"] = ["web__*secret*", "web__tools_1"]
        gateway = await rig.gateway({"mcpServers": servers, "auth": auth})
        psutil.Process(gateway.process.child.pid).rlimit(psutil.RLIMIT_DATA, (_DATA, _DATA))
        # An orderly end would wait for the questions that are left open.
        rig.callback(_kill, gateway.process)

        own_connections = await rig.enter_async_context(aiohttp.ClientSession())
        neighbour = HttpClient("stateless", own_connections, gateway.url, other_key)
        await _round(neighbour)
        heavy = HeavyCaller(rig.http, gateway.url, heavy_key)
        rig.push_async_callback(heavy.close)
        await heavy.greet()
        latencies = []
        async with asyncio.TaskGroup() as group:
            running = [group.create_task(LOADS[name](heavy)) for name in loads]
            while not all(task.done() for task in running):
                latencies += await _round(neighbour)
        # What the loads have left open is still held.
        for _ in range(10):
            latencies += await _round(neighbour)
        if faults := heavy.outcomes.keys() - {SERVED, REFUSED}:
            raise BenchError(f"neither served nor refused by a limit: {faults}")
        return Outcome(latencies, gateway.process.resident_bytes(peak=True), heavy.outcomes)


def _kill(process: Process) -> None:
    process.check_alive()
    process.child.kill()


async def _round(client: HttpClient) -> list[float]:
    """The seconds that a small call to each upstream takes, one of them with a question."""
    seconds, topic = [], {"topic": "neighbour"}
    for server in ("web", "asking", "program", "slow"):
        params, start = {"name": f"{server}__tools_0", "arguments": topic}, time.perf_counter()
        result = await client.request("tools/call", params, topic)
        seconds.append(time.perf_counter() - start)
        if not result["content"][-1]["text"].endswith("s0/tools_0 neighbour"):
            raise BenchError(f"wrong reply: {result}")
        await asyncio.sleep(_PAUSE)
    return seconds


async def neighbour(bench: Bench) -> list[Row]:
    rows = []
    runs = {"no other caller": [], **{one: [one] for one in LOADS}, "all at once": [*LOADS]}
    for work, loads in runs.items():
        print(f"  {work}", file=sys.stderr)
        outcome = await beside(loads)
        heavy, latencies = outcome.heavy, outcome.latencies
        slowest = f"slowest of {len(latencies):,}: {max(latencies) * 1000:,.0f} ms"
        ended = f"{heavy[SERVED]:,} served, {heavy[REFUSED]:,} refused"
        rows += [
            Row(f"{work}: the neighbour's call", "ms", statistics.median(latencies), note=slowest),
            Row(f"{work}: peak memory", "MB", outcome.peak_bytes, at_most=CAP, note=ended),
        ]
    return rows
