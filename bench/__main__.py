"""Time the gateway beside a bare relay and FastMCP, and print the results as Markdown.

The system under test has one core; wrk, the clients and the upstreams share another. Unless a case
says otherwise there are 8 upstreams of 25 prompts, 32 connections and default settings. The exit
status is 1 if a reply was wrong or a case could not run; a missed target is only reported.
"""

import argparse
import compileall
import fnmatch
import os
import resource
import shutil
import sys
from typing import Any

import uvloop

from bench import breadth, neighbour, targets
from bench.comparison import Comparison, compare
from bench.measure import FAULTS, Bench
from bench.process import CORES, LOAD_CORE, ROOT
from bench.report import report

SUITES: dict[str, dict[str, Any]] = {
    "targets": targets.CASES,
    "breadth": breadth.CASES,
    "neighbour": {"neighbour": neighbour.neighbour},
}
CASES = {name: case for suite in SUITES.values() for name, case in suite.items()}


async def run(bench: Bench, names: list[str]) -> str:
    comparisons = {name: CASES[name] for name in names if isinstance(CASES[name], Comparison)}
    rows = await compare(bench, comparisons)
    for name in names:
        if name not in comparisons:
            print(name, file=sys.stderr)
            try:
                rows += [(name, row) for row in await CASES[name](bench)]
            except FAULTS as fault:
                bench.faults.append(f"{name}: {fault!r}")
    return report(bench, rows)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=__doc__,
        epilog=" ".join(f"Suite {name}: {', '.join(cases)}." for name, cases in SUITES.items()),
    )
    parser.add_argument("cases", nargs="+", metavar="CASE", help="a suite, a case or a glob")
    parser.add_argument("--seconds", type=int, default=1, help="length of one run (default: 1)")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each trial (default: 3)")
    parser.add_argument("--profile", action="store_true", help="add a run under py-spy")
    parser.add_argument("--native", action="store_true", help="--profile, with compiled frames")
    options = parser.parse_args()

    names: list[str] = []
    for pattern in options.cases:
        if not (found := SUITES.get(pattern) or fnmatch.filter(CASES, pattern)):
            parser.error(f"no case matches {pattern!r}; --help lists them")
        names += found
    if min(options.seconds, options.rounds) < 1:
        parser.error("--seconds and --rounds must be at least 1")
    if len(CORES) < 2 or not shutil.which("wrk"):
        parser.error("the benchmarks need two cores, and wrk on the PATH")

    bench = Bench(options.seconds, options.rounds)
    if options.profile or options.native:
        bench.py_spy = ["--native"] if options.native else ["--gil", "--nonblocking", "--rate=400"]
    # An installed package has its bytecode, but a checkout may have none, and would start slowly.
    compileall.compile_dir(ROOT / "gateway", quiet=1)
    os.sched_setaffinity(0, {LOAD_CORE})
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    print(uvloop.run(run(bench, list(dict.fromkeys(names)))))
    return 1 if bench.faults else 0


if __name__ == "__main__":
    sys.exit(main())
