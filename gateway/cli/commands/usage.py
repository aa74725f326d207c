"""`usage`: who used what and what failed, from the audit trail."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli import audit_files
from gateway.cli.asking import source
from gateway.cli.options import AsJson, GatewayUrl, OptionalConfigFile, Verbose
from gateway.cli.tally import GROUPS, Tally
from gateway.cli.terminal import console, count, line, print_json, print_table, warn
from gateway.config.errors import ConfigError
from gateway.config.load import load
from gateway.config.model import Config
from gateway.protocol import methods
from gateway.protocol.encoding.wire import Json
from gateway.protocol.errors import McpError
from gateway.protocol.revisions import MISSING, SEARCH

_SHOWN = 3
"""The callers or reasons that fit in a row."""
_NO_FILE = "There is no audit file to read. Set `log.audit_file`, or name a file or a saved log."


def command(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FILE]...",
            exists=True,
            dir_okay=False,
            help="Audit files or saved logs. By default, log.audit_file and its rotated copies.",
        ),
    ] = None,
    config: OptionalConfigFile = None,
    url: GatewayUrl = None,
    since: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="The first day, in UTC."),
    ] = None,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="Rows in each table.")] = 20,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Show use and failures by prompt, tool, caller and day, and what nobody uses."""
    loaded = load(config) if config else None
    if not files:
        if loaded is None or loaded.log.audit_file is None:
            raise ConfigError(_NO_FILE)
        files = audit_files.with_rotated(loaded.log.audit_file)
    if asked := url or loaded:
        listed, prefixes = source.run(_listed(asked, verbose), as_json)
    else:
        listed, prefixes = {}, {}
        warn("To see what nobody uses, give --config or --url too.")
    tally = Tally(loaded, listed, prefixes)
    first_day = since.date().isoformat() if since else ""
    other_lines = 0
    for each in (each for file in files for each in audit_files.read(file)):
        if each is None:
            other_lines += 1
        elif each.time >= first_day:
            tally.add(each)
    report = {
        "files": list(map(str, files)),
        "other_lines": other_lines,
        **{group: tally.rows(group) for group in GROUPS},
        "reasons": dict(tally.reasons.most_common()),
        "unused": tally.unused(),
    }
    if as_json:
        print_json(report)
    else:
        _print(report, top)


async def _listed(
    asked: Config | str, verbose: bool
) -> tuple[dict[str, list[str]], dict[str, str]]:
    """The names of the prompts and tools that there are now, and the upstreams' prefixes."""
    listed = {}
    async with source.opened(asked, verbose) as gateway:
        for kind in (methods.PROMPTS, methods.TOOLS):
            try:
                # An empty search gives the whole list, also where `search` shortens it.
                result = await gateway.request(kind.list_method, {"_meta": {SEARCH: {}}})
            except McpError as error:
                warn(f"The unused {kind.key} are not known. {error.message}")
                continue
            for name in result.get("_meta", {}).get(MISSING, ()):
                warn(f"{name} did not list, so its unused {kind.key} are not known.")
            listed[kind.key] = [entry["name"] for entry in result[kind.key]]
        upstreams = await source.upstreams(gateway) or {}
    return listed, {name: about["prefix"] for name, about in upstreams.items()}


def _leading(counts: dict[str, int]) -> str:
    shown = [f"{name} ({number:,})" for name, number in list(counts.items())[:_SHOWN]]
    return ", ".join([*shown, *([f"{len(counts) - _SHOWN} more"] if len(counts) > _SHOWN else [])])


def _print(report: Json, top: int) -> None:
    out = console()
    uses, failures = (sum(day[key] for day in report["days"]) for key in ("uses", "failures"))
    files = ", ".join(report["files"])
    out.print(line(f"{count(uses, 'use')} and {count(failures, 'failure')} in {files}"))
    if report["other_lines"]:
        out.print(f"Left out, as no audit line: {count(report['other_lines'], 'line')}")
    for group in GROUPS:
        if rows := report[group]:
            out.print()
            _print_group(group, rows, top)
    if reasons := report["reasons"]:
        out.print()
        cells = ([line(reason), line(f"{number:,}")] for reason, number in reasons.items())
        print_table(["Why requests of any kind failed", "Requests"], cells, numeric=["Requests"])
    for kind, names in report["unused"].items():
        if names:
            out.print(f"\nNobody used {count(len(names), kind.removesuffix('s'))}:")
            out.print(line(", ".join(names)))


def _print_group(group: str, rows: list[Json], top: int) -> None:
    headings = [group.removesuffix("s").title(), "Uses", "Failures", "Reasons"]
    with_callers = group != "callers"
    cells = (
        [
            line(row["name"] or "(not known)", "cyan"),
            *(line(f"{row[key]:,}") for key in ("uses", "failures")),
            line(_leading(row["reasons"])),
            line(_leading(row["callers"]) if with_callers else row["last_used"][:10]),
        ]
        for row in rows[:top]
    )
    last = "Callers" if with_callers else "Last use"
    print_table([*headings, last], cells, numeric=["Uses", "Failures"])
    if len(rows) > top:
        console().print(f"and {len(rows) - top:,} more (--top)")
