"""How well and how fast `search_tools` finds, by words and with an embedding model.

SEARCH_QUERIES names a folder of JSON files. Each has `tools` (`server`, `name`, `description`) and
`queries` (`query`, and the `relevant` names as `server__name`). SEARCH_MODEL names the model.
"""

import asyncio
import math
import os
import random
import re
import statistics
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import orjson

from bench.clients import HttpClient, Json
from bench.measure import Bench
from bench.report import Row
from bench.rig import Rig
from bench.trial import BenchError, Upstreams
from bench.upstream.server import Outlet, Server, respond
from bench.upstream.transports import HttpConnection

MODEL = os.environ.get("SEARCH_MODEL")
WAYS = {"by words": None, "with the model": MODEL}
RECALL_TARGETS = {"metatool": (0.60, 0.76), "mcpproxy": (0.75, 0.90)}
TOOLS, SERVERS, QUERIES = 10_000, 100, 300


class _Lister(Server):
    """An upstream that lists the given tools."""

    def __init__(self, name: str, tools: list[Json]) -> None:
        super().__init__(Upstreams(), name)
        listed = [{"inputSchema": {"type": "object"}, **tool} for tool in tools]
        hints = {"resultType": "complete", "ttlMs": 3_600_000, "cacheScope": "public"}
        self._listed = orjson.dumps({"tools": listed, **hints})

    def receive(self, message: Json, outlet: Outlet) -> None:
        if message.get("method") == "tools/list":
            respond(outlet, message, self._listed)
        else:
            super().receive(message, outlet)


@asynccontextmanager
async def _client(tools: list[Json], model: str | None) -> AsyncIterator[HttpClient]:
    by_server: dict[str, list[Json]] = {}
    for tool in tools:
        definition = {key: tool[key] for key in ("name", "description")}
        by_server.setdefault(tool["server"], []).append(definition)
    async with asyncio.timeout(900), Rig() as rig:
        servers = {}
        for name, own in by_server.items():
            connection = partial(HttpConnection, _Lister(name, own), {})
            listener = await asyncio.get_running_loop().create_server(connection, "127.0.0.1", 0)
            rig.callback(listener.close)
            servers[name] = {"url": f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/mcp"}
        # Whole names, since the labels have them.
        settings = {"mcpServers": servers, "search": {"model": model}, "max_tool_name": 200}
        system = await rig.gateway(settings)
        client = HttpClient("stateless", rig.http, system.url, None)
        # Only a model finds something for a word that no tool has.
        while not await _found(client, "qqqzzz") and model:
            if "did not load" in (log := system.process.log.read_text()):
                raise BenchError(log[-600:])
            await asyncio.sleep(1)
        yield client


async def _found(client: HttpClient, query: str) -> set[str]:
    params = {"name": "search_tools", "arguments": {"query": query, "limit": 5}}
    result = await client.request("tools/call", params)
    return {tool["name"] for tool in result["structuredContent"]["tools"]}


def _unset(work: str, unit: str, variable: str) -> Row:
    return Row(work, unit, math.nan, note=f"set {variable}")


async def recall(bench: Bench) -> list[Row]:
    if not (folder := os.environ.get("SEARCH_QUERIES")):
        return [_unset("recall at 5", "", "SEARCH_QUERIES")]
    if not (paths := sorted(Path(folder).glob("*.json"))):
        raise BenchError(f"SEARCH_QUERIES: {folder} has no JSON files")
    rows = []
    for path in paths:
        labelled = orjson.loads(path.read_bytes())
        targets = RECALL_TARGETS.get(path.stem, (None, None))
        for (way, model), target in zip(WAYS.items(), targets, strict=True):
            work = f"recall at 5, {path.stem}, {way}"
            if way != "by words" and not model:
                rows.append(_unset(work, "", "SEARCH_MODEL"))
                continue
            shares = []
            async with _client(labelled["tools"], model) as client:
                for case in labelled["queries"]:
                    relevant = set(case["relevant"])
                    shares.append(
                        len(relevant & await _found(client, case["query"])) / len(relevant)
                    )
            rows.append(Row(work, "", statistics.mean(shares), at_least=target))
    return rows


async def speed(bench: Bench) -> list[Row]:
    """Python's own manual supplies English words, as often as they really occur."""
    words, draw = re.findall(r"[a-z]+", " ".join(topics.values())), random.Random(1)

    def text(length: int) -> str:
        start = draw.randrange(len(words) - length)
        return " ".join(words[start : start + length])

    tools = [
        {
            "server": f"s{n % SERVERS}",
            "name": f"{text(2)} {n}".replace(" ", "_"),
            "description": text(30),
        }
        for n in range(TOOLS)
    ]
    queries, rows = [text(10) for _ in range(QUERIES)], []
    for (way, model), target in zip(WAYS.items(), (0.005, 0.030), strict=True):
        work = f"a search among {TOOLS:,} tools, {way}"
        if way != "by words" and not model:
            rows.append(_unset(work, "ms", "SEARCH_MODEL"))
            continue
        times = []
        async with _client(tools, model) as client:
            for query in queries:
                began = time.perf_counter()
                await _found(client, query)
                times.append(time.perf_counter() - began)
        slow = f"p99 {statistics.quantiles(times, n=100)[-1] * 1000:.1f} ms"
        rows.append(Row(work, "ms", statistics.median(times), at_most=target, note=slow))
    return rows
