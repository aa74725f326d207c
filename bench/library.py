"""A library of 2,000 files: how soon it is ready, what it costs at rest, and how fast it is."""

import asyncio
import statistics
import time
from dataclasses import replace

from bench.clients import HttpClient
from bench.comparison import Baseline, Comparison
from bench.loads import listed
from bench.measure import Bench
from bench.report import Row
from bench.rig import Rig
from bench.trial import Trial, Upstreams

GET = Trial(upstreams=Upstreams(count=1, entries=2000, transport="folder"))
LIST = replace(GET, work="prompts/list")
FRESH_SECONDS = 4
"""Files that were written a moment ago are read once more, which is not yet rest."""
REST_SECONDS = 10


async def life(bench: Bench) -> list[Row]:
    async def ready(rig: Rig) -> tuple[HttpClient, float]:
        system = await rig.system(LIST)
        client = HttpClient("stateless", rig.http, system.url, None)
        await listed(client, LIST)
        return client, time.perf_counter() - system.launched

    starts = []
    for _ in range(bench.rounds - 1):
        async with Rig() as rig:
            starts.append((await ready(rig))[1])
    async with Rig() as rig:
        client, seconds = await ready(rig)
        process = (await rig.system(LIST)).process
        await asyncio.sleep(FRESH_SECONDS)
        before = process.cpu_seconds()
        await asyncio.sleep(REST_SECONDS)
        resting = (process.cpu_seconds() - before) / REST_SECONDS
        (rig.library / "commands/0.md").write_text("Edited.")
        edited = time.perf_counter()
        async with asyncio.timeout(30):
            while "Edited." not in str(await client.request("prompts/get", {"name": "s0__0"})):
                await asyncio.sleep(0.02)
        delay = time.perf_counter() - edited
    start = statistics.median([*starts, seconds])
    return [
        Row("2,000 files: launch to first full list", "ms", start, at_most=1.5),
        Row("2,000 files: CPU in each second of rest", "ms", resting, at_most=0.01),
        Row("2,000 files: an edit, until it is served", "ms", delay, at_most=2),
    ]


CASES = {
    "library-get": Comparison(
        "get from a library of 2,000 files",
        GET,
        [Baseline("its cached list", LIST, 1), Baseline("cached list of 200", Trial(LIST.work))],
    ),
    "library-life": life,
}
