"""Starts the upstreams and the systems that trials need, once each, and ends them together."""

import itertools
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import aiohttp
import orjson

from bench import credentials, library_files
from bench.process import LOAD_CORE, ROOT, SYSTEM_CORE, Process, pinned, running
from bench.trial import Trial, Upstreams
from gateway.cli.running.process import KEPT_FREE, LARGE_BLOCK

TOOLS = ROOT / ".tools/bench/bin"
GATEWAY = Path(sys.executable).with_name("prompt-gateway")
_ALLOCATOR = ("env", f"MALLOC_MMAP_THRESHOLD_={LARGE_BLOCK}", f"MALLOC_TRIM_THRESHOLD_={KEPT_FREE}")
"""As the gateway sets glibc's. Without it, the relay's rate for large replies varies by half."""


@dataclass
class System:
    process: Process
    url: str
    launched: float = 0
    tokens: tuple[str | None, ...] = (None,)
    config: Path | None = None


class Rig(AsyncExitStack):
    def __init__(self, system_cores: int | list[int] = SYSTEM_CORE) -> None:
        super().__init__()
        self._cores = system_cores

    async def __aenter__(self) -> Self:
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        self.library = self._folder / "library"
        self._file_numbers = itertools.count()
        self._upstreams: dict[Upstreams, tuple[Process, dict[str, str]]] = {}
        self._systems: dict[object, System] = {}
        self.http = await self.enter_async_context(
            aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        )
        return self

    def file(self, suffix: str) -> Path:
        return self._folder / f"{next(self._file_numbers)}{suffix}"

    async def upstreams(self, spec: Upstreams) -> tuple[Process, dict[str, str]]:
        if spec not in self._upstreams:
            process = await self._run(_upstream_command(spec))
            assert process.child.stdout
            urls = orjson.loads(await process.child.stdout.readline())
            self._upstreams[spec] = process, urls
        return self._upstreams[spec]

    async def system(self, trial: Trial) -> System:
        on_stdio = trial.front == "stdio"
        key = trial.system, trial.upstreams, trial.auth, trial.callers, trial.feature, on_stdio
        if key not in self._systems:
            self._systems[key] = await self._start(trial)
        return self._systems[key]

    async def _start(self, trial: Trial) -> System:
        if trial.system == "gateway":
            return await self._start_gateway(trial)
        upstream, urls = await self.upstreams(trial.upstreams)
        if trial.system == "direct":
            return System(upstream, urls["s0"])
        if trial.system == "FastMCP":
            return await self.fastmcp(await self.servers(trial.upstreams))
        path = "/merge" if trial.system == "merging relay" else "/mcp"
        return await self._serve(
            [*_ALLOCATOR, sys.executable, "-m", "bench.relay", _json(urls)], path
        )

    async def fastmcp(self, servers: dict[str, Any]) -> System:
        return await self._serve([TOOLS / "python", "-m", "bench.fastmcp_proxy", _json(servers)])

    async def _start_gateway(self, trial: Trial) -> System:
        settings = {"mcpServers": await self.servers(trial.upstreams)}
        tokens: Any = [None]
        if trial.auth == "jwt":
            issuer = credentials.jwts(trial.callers)
            settings["auth"], tokens = await self.enter_async_context(issuer)
        elif trial.auth:
            settings["auth"], tokens = credentials.keys(trial.callers, trial.auth == "rules")
        _switch_on(trial, settings)
        if trial.front == "stdio":
            command = pinned(SYSTEM_CORE, GATEWAY, "stdio", "--config", self._config(settings))
            return System(await self._run(command), "")
        system = await self.gateway(settings)
        if trial.feature == "profile":
            system.url = system.url.replace("/mcp", "/profiles/work/mcp")
        return replace(system, tokens=tuple(tokens))

    async def gateway(self, settings: dict[str, Any]) -> System:
        config = self._config(settings)
        system = await self._serve([GATEWAY, "serve", "--config", config, "--port", 0])
        return replace(system, config=config)

    def _config(self, settings: dict[str, Any]) -> Path:
        config = self.file(".json")
        config.write_text(_json({"state_dir": str(self.file(".state")), **settings}))
        return config

    async def servers(self, spec: Upstreams) -> dict[str, Any]:
        if spec.transport == "folder":
            library_files.write(self.library, spec)
            return {name: {"folder": str(self.library)} for name in spec.names}
        if spec.transport != "stdio":
            _, urls = await self.upstreams(spec)
            return {name: {"url": url} for name, url in urls.items()}
        command, *args = _upstream_command(spec)
        return {
            name: {"command": command, "args": [*args, name], "cwd": str(ROOT)}
            for name in spec.names
        }

    async def _serve(self, command: list[object], path: str = "/mcp") -> System:
        launched = time.perf_counter()
        process = await self._run(pinned(self._cores, *command))
        return System(process, await process.origin() + path, launched)

    async def _run(self, command: list[str]) -> Process:
        return await self.enter_async_context(running(command, self.file(".log")))


def _switch_on(trial: Trial, settings: dict[str, Any]) -> None:
    """Add what the trial's feature needs."""
    if trial.feature == "profile":
        settings["profiles"] = {"work": credentials.RULES}
    elif trial.feature == "search":
        settings["search"] = True
    for server in settings["mcpServers"].values():
        if trial.feature == "override":
            server["overrides"] = {
                f"tools_{n}": {"name": f"renamed_{n}", "arguments": {"option_1": "ours"}}
                for n in range(trial.upstreams.entries)
            }
        elif trial.feature == "account":
            server["oauth"] = credentials.exchange(settings["auth"])


def _json(value: object) -> str:
    return orjson.dumps(value).decode()


def _upstream_command(spec: Upstreams) -> list[str]:
    return pinned(LOAD_CORE, sys.executable, "-m", "bench.upstream", _json(spec))
