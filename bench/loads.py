"""Turns a trial into load: wrk where a request is one HTTP exchange, else clients in Python."""

import asyncio
import itertools
import random
import shlex
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

import orjson
from yarl import URL

from bench.clients import META_WITH_TASKS, Client, HttpClient, Json, sse_client, stdio_client
from bench.credentials import HIDDEN_BY_RULES
from bench.process import SYSTEM_CORE, output, pinned
from bench.rig import GATEWAY, Rig, System
from bench.trial import ENTRIES_KEY, LIST_OF, BenchError, Trial

# load.lua puts a new number of the same width in its place, as the id and in the argument.
PLACEHOLDER = 999_999_999_999
FIRST_NUMBERS = itertools.count(10**11, 10**8)
MOST_NAMES = 2000
EVERYTHING = {"prompt-gateway/search": {}}
"""An empty search gives the list that `search` hides."""


@dataclass
class Run:
    requests: int
    seconds: float
    p50: float
    p99: float


Load = Callable[[int], Awaitable[Run]]
"""Runs for that many seconds."""


async def prepare(rig: Rig, trial: Trial) -> Load:
    system = await rig.system(trial)
    if trial.front == "command":
        return _command(trial, system)
    if trial.front == "path":
        # Metrics and the console have little to say until there has been traffic.
        await (await prepare(rig, Trial(upstreams=trial.upstreams)))(1)
        request = f"GET {trial.work} HTTP/1.1\r\nHost: {URL(system.url).authority}\r\n\r\n"
        return _wrk(rig, trial, system, [request.encode(), b""], least_bytes=1, echoes_ids=False)

    clients = await _connect(rig, trial, system)
    entries = await listed(clients[0], trial)
    if trial.work in LIST_OF:
        entries = random.Random(0).sample(entries, min(len(entries), MOST_NAMES))
    else:
        entries = entries[-1:]
    if trial.front != "http" or trial.upstreams.asks or trial.in_python:
        return _in_python(trial, clients, entries)

    plan = []
    for number in range(max(len(entries), len(clients))):
        client = clients[number % len(clients)]
        assert isinstance(client, HttpClient)
        params, due = _request(trial, entries[number % len(entries)], PLACEHOLDER)
        plan += [client.on_the_wire(client.message(PLACEHOLDER, trial.work, params)), due]
    # The size of a reply that was checked in full lets wrk notice one that lacks a part.
    size = await checked(clients[0], trial, entries[0], PLACEHOLDER)
    fixed_bytes = trial.system == "relay" and trial.work in ENTRIES_KEY
    return _wrk(rig, trial, system, plan, int(size * 0.9), echoes_ids=not fixed_bytes)


async def listed(client: Client, trial: Trial) -> list[Json]:
    """The entries that a trial's work is about, under the names that the system gives them."""
    method = LIST_OF.get(trial.work, trial.work)
    result = await client.request(
        method, {"_meta": EVERYTHING} if trial.feature == "search" else {}
    )
    entries: list[Json] = result.pop(ENTRIES_KEY[method])
    due = trial.upstreams.entries * (1 if trial.system == "direct" else trial.upstreams.count)
    due -= HIDDEN_BY_RULES if trial.auth == "rules" or trial.feature == "profile" else 0
    if len(entries) != due:
        raise BenchError(f"{method} has {len(entries)} entries, not {due}: {result}")
    return entries


async def checked(client: Client, trial: Trial, entry: Json, number: int) -> int:
    """Make one request, check its result and return the size of that."""
    params, due = _request(trial, entry, number)
    form = None
    if trial.upstreams.asks:
        # The reply is right only if the answer to the question reached the upstream.
        form, params["arguments"] = params["arguments"], {}
    result = orjson.dumps(await client.request(trial.work, params, form))
    if due not in result:
        raise BenchError(f"no {due!r} in {result[-300:]!r}")
    return len(result)


def _request(trial: Trial, entry: Json, number: int) -> tuple[Json, bytes]:
    """The params of a request, and the text that its reply must hold."""
    mark, topic = entry["description"], f"topic-{number}"
    if trial.work in ENTRIES_KEY:
        return {}, f'{mark}"'.encode()
    if trial.work == "resources/read":
        return {"uri": entry["uri"]}, f'{mark}"'.encode()
    params: Json = {"name": entry["name"], "arguments": {"topic": topic}}
    if trial.work == "completion/complete":
        reference = {"type": "ref/prompt", "name": entry["name"]}
        params = {"ref": reference, "argument": {"name": "topic", "value": topic}}
    elif trial.argument_bytes:
        params["arguments"]["diff"] = '+    print("a line")\n' * (trial.argument_bytes // 24)
    if trial.feature == "search":
        params = {"name": "call_tool", "arguments": params}
    return params, f"{mark} {topic}".encode()


async def _connect(rig: Rig, trial: Trial, system: System) -> list[Client]:
    if trial.front == "stdio":
        clients = [await rig.enter_async_context(stdio_client(trial.client, system.process))]
    elif trial.front == "sse":
        url = URL(system.url).with_path("/sse")
        clients = [
            await rig.enter_async_context(sse_client(rig.http, url))
            for _ in range(trial.connections)
        ]
    else:
        tokens = itertools.islice(itertools.cycle(system.tokens), trial.connections)
        clients = [HttpClient(trial.client, rig.http, system.url, token) for token in tokens]
    for client in clients:
        if trial.upstreams.tasks:
            client.meta = META_WITH_TASKS
        await client.greet()
    return clients


def _wrk(
    rig: Rig, trial: Trial, system: System, plan: list[bytes], least_bytes: int, echoes_ids: bool
) -> Load:
    plan_file = rig.file(".plan")
    plan_file.write_bytes(b"\0".join(plan))
    pause_ms = 1000 * trial.connections / trial.rate if trial.rate else 0
    script = Path(__file__).with_name("load.lua")

    async def run(seconds: int) -> Run:
        options = ["-t1", f"-c{trial.connections}", f"-d{seconds}", "--timeout=30", "-s", script]
        arguments = [plan_file, next(FIRST_NUMBERS), pause_ms, least_bytes, echoes_ids]
        printed = await output(["wrk", *map(str, [*options, system.url, "--", *arguments])])
        *counts, example = printed.partition("\nresult ")[2].split(" ", 6)
        requests, micros, p50, p99, wrong, lost = map(int, counts)
        if wrong or lost:
            raise BenchError(f"{wrong} wrong and {lost} lost of {requests} replies: {example}")
        return Run(requests, micros / 1e6, p50 / 1e6, p99 / 1e6)

    return run


def _in_python(trial: Trial, clients: list[Client], entries: list[Json]) -> Load:
    numbers = itertools.count()

    async def request(connection: int) -> None:
        number = next(numbers)
        client, entry = clients[connection % len(clients)], entries[number % len(entries)]
        await checked(client, trial, entry, number)

    return _repeated(request, trial.connections)


def _command(trial: Trial, system: System) -> Load:
    programs = {"prompt-gateway": str(GATEWAY), "python": sys.executable}
    program, *arguments = shlex.split(trial.work.format(config=system.config, url=system.url))

    async def request(_: int) -> None:
        await output(pinned(SYSTEM_CORE, programs[program], *arguments))

    return _repeated(request, connections=1)


def _repeated(request: Callable[[int], Awaitable[None]], connections: int) -> Load:
    async def run(seconds: int) -> Run:
        times: list[float] = []
        start = time.perf_counter()

        async def repeat(connection: int) -> None:
            while (sent := time.perf_counter()) < start + seconds:
                await request(connection)
                times.append(time.perf_counter() - sent)

        async with asyncio.timeout(seconds + 30), asyncio.TaskGroup() as group:
            for connection in range(connections):
                group.create_task(repeat(connection))
        count = len(times)
        times.sort()
        return Run(count, time.perf_counter() - start, times[count // 2], times[count * 99 // 100])

    return run
