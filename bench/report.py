"""Rows of results, and the Markdown that shows them."""

import math
import platform
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import psutil

from bench.measure import Bench, describe
from bench.process import CORES

# For each unit: what one of the base unit is in it, and the decimals to show.
UNITS = {"": (1, 3), "/s": (1, 0), "µs": (1e6, 0), "ms": (1e3, 1), "KB": (1e-3, 1), "MB": (1e-6, 1)}


@dataclass
class Row:
    work: str
    unit: str
    value: float
    against: str = ""
    baseline: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    """The bounds are on the ratio, or on the value where there is no baseline."""
    note: str = ""

    def cells(self) -> list[str]:
        judged, against, ratio = self.value, "", ""
        if self.baseline is not None:
            judged = self.value / self.baseline if self.baseline > 0 else math.nan
            against = f"{self.against}: {show(self.baseline, self.unit)}"
            ratio = f"{judged:.3f}" if judged < 0.2 else f"{judged:.2f}"
        target = verdict = ""
        if (bound := self.at_least or self.at_most) is not None:
            sign, met = ("≥", judged >= bound) if self.at_least else ("≤", judged <= bound)
            target = f"{sign} {f'{bound:g}' if ratio else show(bound, self.unit)}"
            verdict = "met" if met else "**missed**"
        if math.isnan(judged):
            verdict = "**no figure**"
        result = "; ".join(filter(None, [verdict, self.note]))
        return [self.work, show(self.value, self.unit), against, ratio, target, result]


def show(value: float, unit: str) -> str:
    factor, decimals = UNITS[unit]
    return f"{value * factor:,.{decimals}f}{'' if unit == '/s' else ' '}{unit}".rstrip()


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def report(bench: Bench, rows: list[tuple[str, Row]]) -> str:
    results = [[f"`{case}`", *row.cells()] for case, row in rows]
    trials = [
        [
            describe(trial),
            show(figures.rate, "/s"),
            *(show(time, "µs") for time in (figures.cpu, figures.p50, figures.p99)),
            f"{figures.system_busy:.0%}",
            f"{figures.load_busy:.0%}",
            figures.caveat if trial.connections > 1 and trial.system != "direct" else "",
        ]
        for trial, figures in bench.measured
        if trial.front != "command"
    ]
    sections = [
        f"{_machine()} Medians of {bench.rounds} interleaved rounds of {bench.seconds} s.",
        table(["case", "work", "gateway", "against", "ratio", "target", "result"], results),
    ]
    if trials:
        header = ["trial", "rate", "CPU a request", "p50", "p99", "system busy", "load core busy"]
        sections.append(table([*header, "note"], trials))
    sections += [*bench.profiles, *(f"Failed: {fault}" for fault in bench.faults)]
    return "\n\n".join(sections)


def _machine() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = models[0] if models else platform.machine()
    memory = psutil.virtual_memory().total / 2**30
    libraries = ", ".join(f"{name} {version(name)}" for name in ("aiohttp", "wreq", "uvloop"))
    return (
        f"{processor}, {len(CORES)} cores, {memory:.0f} GiB, Linux {platform.release()}, "
        f"Python {platform.python_version()}, {libraries}."
    )
