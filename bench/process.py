"""Child processes, each pinned to a core, and what they use."""

import asyncio
import contextlib
import os
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

import psutil

from bench.trial import MB, BenchError

ROOT = Path(__file__).parent.parent
CORES = sorted(os.sched_getaffinity(0))
# The two ends of the range are the least likely to be threads of one core.
LOAD_CORE, SYSTEM_CORE = CORES[0], CORES[-1]


def pinned(cores: int | list[int], *command: object) -> list[str]:
    listed = ",".join(map(str, cores)) if isinstance(cores, list) else str(cores)
    return ["taskset", "--cpu-list", listed, *map(str, command)]


@dataclass
class Process:
    child: asyncio.subprocess.Process
    log: Path

    def cpu_seconds(self) -> float:
        self.check_alive()
        times = psutil.Process(self.child.pid).cpu_times()
        return float(times.user + times.system)

    def resident_bytes(self, peak: bool = False) -> int:
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        return int(re.findall(rf"{'VmHWM' if peak else 'VmRSS'}:\s*(\d+)", status)[0]) * 1024

    def check_alive(self) -> None:
        if self.child.returncode is not None:
            raise BenchError(f"exited with {self.child.returncode}: {self.log.read_text()[-600:]}")

    async def origin(self) -> str:
        """Where the process says that it listens. A port picked beforehand could be taken since."""
        async with asyncio.timeout(60):
            while not (said := re.search(r"Listening on (http://[\d.:]+)/", self.log.read_text())):
                self.check_alive()
                await asyncio.sleep(0.005)
        return said[1]

    async def settle(self) -> None:
        """Wait for work left over from a run, which would slow whatever has the core next."""
        for _ in range(100):
            before = self.cpu_seconds()
            await asyncio.sleep(0.04)
            if self.cpu_seconds() == before:
                return


@contextlib.asynccontextmanager
async def running(command: list[str], log: Path) -> AsyncIterator[Process]:
    pipe = asyncio.subprocess.PIPE
    with log.open("wb") as errors:
        child = await asyncio.create_subprocess_exec(
            *command, stdin=pipe, stdout=pipe, stderr=errors, cwd=ROOT, limit=64 * MB
        )
    try:
        yield Process(child, log)
    finally:
        with contextlib.suppress(ProcessLookupError):
            child.terminate()
        try:
            await asyncio.wait_for(child.communicate(), 10)
        except TimeoutError:
            child.kill()
            await child.wait()


async def output(command: list[str]) -> str:
    """Run a command to its end."""
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(*command, stdout=pipe, stderr=pipe)
    try:
        printed, errors = await child.communicate()
    finally:
        if child.returncode is None:
            child.kill()
            await child.wait()
    if child.returncode:
        raise BenchError(f"exited with {child.returncode}: {(errors or printed).decode()[-600:]}")
    return printed.decode()
