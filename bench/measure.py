"""Runs trials in interleaved rounds and takes medians."""

import asyncio
import math
import operator
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field, fields, is_dataclass
from typing import Any

import aiohttp
import psutil

from bench.loads import Load, prepare
from bench.process import LOAD_CORE, SYSTEM_CORE, Process
from bench.profile import profile
from bench.rig import Rig
from bench.trial import BenchError, Trial

FAULTS = (BenchError, TimeoutError, aiohttp.ClientError, ConnectionError, ExceptionGroup)
SATURATED = 0.9
WARMED_AT_ONCE = 4
# Requests in flight when a run ends are not counted, and in a short run that wrongs a slow system.
LEAST_SECONDS = {"FastMCP": 4}


@dataclass(frozen=True)
class Figures:
    """Times are seconds. A trial that failed has NaN for each."""

    rate: float = math.nan
    cpu: float = math.nan
    """CPU time of the system under test for one request."""
    p50: float = math.nan
    p99: float = math.nan
    system_busy: float = math.nan
    others_busy: float = math.nan
    """The share of the system's core that went to other programs."""
    load_busy: float = math.nan
    peak_bytes: float = math.nan

    @property
    def caveat(self) -> str:
        """Why the rate is not the most that the system can do."""
        if self.others_busy > 1 - SATURATED:
            return "the machine was busy"
        return (
            "the load core was the limit" if self.system_busy < SATURATED < self.load_busy else ""
        )


@dataclass
class Bench:
    seconds: int
    rounds: int
    py_spy: list[str] | None = None
    """Options for py-spy, if the gateway is to be profiled."""
    measured: list[tuple[Trial, Figures]] = field(default_factory=list)
    profiles: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    async def measure(self, *trials: Trial) -> list[Figures]:
        """A round runs each trial once, so that a machine's drift falls on all of them alike."""
        runs: dict[Trial, list[Figures]] = {trial: [] for trial in trials}
        ready: dict[Trial, tuple[Load, Process]] = {}

        @contextmanager
        def attempt(trial: Trial) -> Iterator[None]:
            try:
                yield
            except FAULTS as fault:
                self.faults.append(f"{describe(trial)}: {fault!r}")
                del runs[trial]

        async def warm_up(trial: Trial) -> None:
            with attempt(trial):
                async with side_by_side:
                    await ready[trial][0](1)
                await ready[trial][1].settle()

        async with Rig() as rig:
            for trial in list(runs):
                with attempt(trial):
                    ready[trial] = await prepare(rig, trial), (await rig.system(trial)).process
            side_by_side = asyncio.Semaphore(WARMED_AT_ONCE)
            await asyncio.gather(*map(warm_up, list(runs)))
            for number in range(self.rounds):
                for trial in list(runs):
                    print(f"round {number + 1}: {describe(trial)}", file=sys.stderr)
                    with attempt(trial):
                        runs[trial].append(await self._run(trial, *ready[trial]))
                        if number == self.rounds - 1 and trial.system == "gateway":
                            await self._profile(trial, *ready[trial])
        medians = {trial: _median(figures) for trial, figures in runs.items()}
        self.measured += medians.items()
        return [medians.get(trial, Figures()) for trial in trials]

    async def _run(self, trial: Trial, load: Load, process: Process) -> Figures:
        seconds = max(self.seconds, LEAST_SECONDS.get(trial.system, 0))
        before, start = _usage(process), time.perf_counter()
        run = await load(seconds)
        elapsed = time.perf_counter() - start
        cpu, idle, load_idle = map(operator.sub, _usage(process), before)
        if not run.requests:
            raise BenchError(f"no reply within {seconds} s")
        await process.settle()
        return Figures(
            rate=run.requests / run.seconds,
            cpu=cpu / run.requests,
            p50=run.p50,
            p99=run.p99,
            system_busy=cpu / run.seconds,
            others_busy=1 - (cpu + idle) / elapsed,
            load_busy=max(0, 1 - load_idle / elapsed),
            peak_bytes=process.resident_bytes(peak=True),
        )

    async def _profile(self, trial: Trial, load: Load, process: Process) -> None:
        if self.py_spy is not None:
            seconds = self.seconds * self.rounds
            self.profiles.append(
                await profile(describe(trial), load, process, seconds, self.py_spy)
            )


def describe(trial: Trial) -> str:
    """The system, the work, and each setting that is not the default."""

    def changed(value: Any) -> list[str]:
        found = []
        for setting in fields(value):
            chosen = getattr(value, setting.name)
            if is_dataclass(chosen):
                found += changed(chosen)
            elif chosen != setting.default and setting.name not in ("system", "work"):
                found.append(f"{setting.name}={chosen}")
        return found

    return " ".join([f"{trial.system}:", trial.work, *changed(trial)])


def _median(runs: list[Figures]) -> Figures:
    return Figures(*map(statistics.median, zip(*map(astuple, runs), strict=True)))


def _usage(process: Process) -> tuple[float, float, float]:
    """Seconds so far: used by the process, idle on its core, and idle on the load's."""
    cores = psutil.cpu_times(percpu=True)
    return process.cpu_seconds(), cores[SYSTEM_CORE].idle, cores[LOAD_CORE].idle
