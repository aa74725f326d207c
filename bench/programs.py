"""Twelve published stdio servers: the time to their full list, and all the memory at rest."""

import asyncio
import statistics
import time
from pathlib import Path
from typing import Any

import psutil

from bench.clients import HttpClient
from bench.measure import Bench
from bench.process import CORES, ROOT
from bench.report import Row
from bench.rig import Rig, System

PEERS = ROOT / ".tools/peers"
NODE = ROOT / ".tools/node/bin/node"
COPIES = 3
TARGET = 8
REST_SECONDS = 1.5


def _servers(folder: Path) -> dict[str, Any]:
    def node(package: str, *args: str) -> dict[str, Any]:
        program = PEERS / f"typescript/node_modules/@modelcontextprotocol/{package}/dist/index.js"
        return {"command": str(NODE), "args": [str(program), *args]}

    servers = {}
    for n in range(COPIES):
        servers[f"everything{n}"] = node("server-everything")
        servers[f"memory{n}"] = node("server-memory")
        servers[f"files{n}"] = node("server-filesystem", str(folder))
        servers[f"sqlite{n}"] = {
            "command": str(PEERS / "sqlite/bin/mcp-server-sqlite"),
            "args": ["--db-path", str(folder / f"{n}.db")],
        }
    return servers


async def _life(rig: Rig, system: System, names: set[str]) -> tuple[float, float]:
    """Seconds from the launch until every server's tools are listed, and then bytes at rest."""
    client = HttpClient("stateless", rig.http, system.url, None)
    async with asyncio.timeout(60):
        while True:
            tools = (await client.request("tools/list", {}))["tools"]
            if {tool["name"].partition("_")[0] for tool in tools} == names:
                break
            await asyncio.sleep(0.02)
    seconds = time.perf_counter() - system.launched
    await asyncio.sleep(REST_SECONDS)
    process = psutil.Process(system.process.child.pid)
    tree = [process, *process.children(recursive=True)]
    # A page that several processes share is divided among them.
    return seconds, sum(each.memory_full_info().pss for each in tree)


async def twelve(bench: Bench) -> list[Row]:
    """The systems have both cores here, as their servers start side by side."""
    async with Rig() as lasting:
        folder = lasting.file(".folder")
        folder.mkdir()
        servers = _servers(folder)

        async def run(lazy: bool | None) -> tuple[float, float]:
            async with Rig(CORES) as rig:
                if lazy is None:
                    system = await rig.fastmcp(servers)
                else:
                    state = str(folder / "state") if lazy else str(rig.file(".state"))
                    settings = {"mcpServers": servers, "lazy": lazy, "state_dir": state}
                    system = await rig.gateway(settings)
                figures = await _life(rig, system, set(servers))
                programs = psutil.Process(system.process.child.pid).children(recursive=True)
            # Programs that are still ending would take the cores from the next system.
            await asyncio.to_thread(psutil.wait_procs, programs, 10)
            return figures

        await run(lazy=True)
        rounds = [
            (*await run(lazy=True), *await run(lazy=False), *await run(lazy=None))
            for _ in range(bench.rounds)
        ]
    *ours, seconds, memory = map(statistics.median, zip(*rounds, strict=True))
    rows = []
    for how, at, most in (("lazy, second start", 0, 1 / TARGET), ("not lazy", 2, None)):
        work = f"twelve servers, {how}"
        rows += [
            Row(f"{work}: launch to full list", "ms", ours[at], "FastMCP", seconds, at_most=most),
            Row(f"{work}: memory at rest", "MB", ours[at + 1], "FastMCP", memory, at_most=most),
        ]
    return rows
