"""`check`: is the config sound, and does each upstream answer?"""

import asyncio
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Annotated

import typer
from rich.text import Text

from gateway import clock
from gateway.cli import findings, lock_changes
from gateway.cli.asking import source
from gateway.cli.findings import Finding
from gateway.cli.lock_changes import LockChange
from gateway.cli.options import AsJson, GatewayUrl, LibraryFolder, OptionalConfigFile, Verbose
from gateway.cli.terminal import console, count, line, note, print_json, print_table
from gateway.config.model import Config
from gateway.protocol import errors, methods
from gateway.protocol.encoding.wire import Json
from gateway.protocol.errors import McpError
from gateway.routing.naming.lock import KINDS, Lock
from gateway.search.searcher import Searcher
from gateway.state import keyfile

_STYLES = {"error": "red", "warning": "yellow", "note": "dim"}
_COUNTED = ("prompts", "tools", "resources")
"""The table's columns, which must fit in 80 characters. Templates count as resources."""


@dataclass
class Row:
    """One upstream's line in the table that `check` prints."""

    state: str
    transport: str | None = None
    revision: str | None = None
    counts: dict[str, int] = field(default_factory=dict)
    latency_ms: float | None = None


def command(
    context: typer.Context,
    config: OptionalConfigFile = None,
    folder: LibraryFolder = None,
    url: GatewayUrl = None,
    diff: Annotated[
        bool, typer.Option("--diff", help="Show every difference from the lock file in full.")
    ] = False,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Check a config and each of its upstreams, and say what to fix."""
    asked = source.chosen(context, config, url, folder)
    if isinstance(asked, Config):
        _check_serving(asked)
    rows, found, changes = source.run(_examine(asked, verbose), as_json)
    if isinstance(asked, Config):
        found += findings.of_config(asked)
    every = _gravest_first([*found, *map(findings.of_lock, changes)])
    errors = sum(finding.level == "error" for finding in every)
    if as_json:
        upstreams = {name: asdict(row) for name, row in rows.items()}
        print_json({"ok": not errors, "upstreams": upstreams, "findings": list(map(asdict, every))})
    else:
        _print_rows(rows)
        _print_changes(changes, diff)
        _print_findings(_gravest_first(found))
        up = sum(row.state == "up" for row in rows.values())
        verdict = _verdict(errors, sum(finding.level == "warning" for finding in every))
        console().print(f"\n{up} of {count(len(rows), 'upstream')} up, {verdict}.", style="bold")
    if errors:
        raise typer.Exit(1)


def _verdict(errors: int, warnings: int) -> str:
    if errors:
        return count(errors, "problem") + " to fix"
    return count(warnings, "warning") if warnings else "nothing to fix"


def _gravest_first(found: list[Finding]) -> list[Finding]:
    return sorted(found, key=lambda finding: list(_STYLES).index(finding.level))


def _check_serving(config: Config) -> None:
    """Raise what would stop `serve` or its sessions, though a command's core does not need it."""
    if not config.secret and os.path.exists(config.state_dir / keyfile.NAME):
        keyfile.stored_secret(config.state_dir)
    if config.listen.tls:
        from gateway.downstream.transports.http.server import tls_context

        tls_context(config)
    if config.redis:
        from gateway.replicas.connect import cluster_for
        from gateway.state.seal import Sealer
        from gateway.telemetry.metrics import Metrics

        # It is never started, so Redis is not contacted.
        cluster_for(config, Sealer(config), Metrics())


async def _examine(
    asked: Config | str, verbose: bool
) -> tuple[dict[str, Row], list[Finding], list[LockChange]]:
    async with source.opened(asked, verbose) as gateway:
        before = await gateway.status()
        probes = await asyncio.gather(*(_probe(gateway, *up) for up in before["upstreams"].items()))
        rows = {name: row for name, (row, _) in zip(before["upstreams"], probes, strict=True)}
        found = [finding for _, finding in probes if finding]
        tools = []
        with suppress(McpError):
            tools = (await gateway.request(methods.TOOLS.list_method, {}))["tools"]
        after = await gateway.status()
        if after["warnings"] and isinstance(asked, Config):
            after["warnings"] = await _remaining_warnings(gateway, rows)
        for name, about in after["upstreams"].items():
            if name in rows:
                rows[name].transport, rows[name].revision = about["transport"], about["revision"]
                found += findings.of_library(name, about)
        changes = {*lock_changes.withheld(after), *lock_changes.withheld(before)}
        if isinstance(asked, Config) and asked.lock_file:
            listed = [name for name, row in rows.items() if row.counts]
            changes |= await _from_lock(gateway, asked, Lock.read(asked.lock_file), listed, changes)
    models = await _load_models(asked) if isinstance(asked, Config) else after["search_models"]
    found += findings.of_models(models)
    found += findings.of_running(after, found)
    found += findings.of_gateway(after, [tool["name"] for tool in tools])
    return rows | {name: Row("skipped") for name in before["skipped"]}, found, sorted(changes)


async def _load_models(config: Config) -> Json:
    """This also fetches them, so that `serve` finds them on disk."""
    searcher = Searcher()
    searcher.configure(config.separator, config.models())
    for loader in searcher.models.values():
        await loader.settled()
    return searcher.status()


async def _remaining_warnings(gateway: source.Source, rows: dict[str, Row]) -> list[str]:
    """A rule may be meant for a tool that only some sorts of client are offered."""

    async def survey(name: str) -> None:
        with suppress(McpError):
            await lock_changes.offered(gateway, name)

    await asyncio.gather(*(survey(name) for name, row in rows.items() if row.counts))
    return list((await gateway.status())["warnings"])


async def _from_lock(
    gateway: source.Source, config: Config, lock: Lock, listed: list[str], known: set[LockChange]
) -> set[LockChange]:
    """Adds what shows only after listing as every sort of client, such as removals."""
    missing = set(lock.accepted)
    unknown = {*config.servers, *config.skipped}

    async def survey(name: str) -> None:
        with suppress(McpError):
            overrides = config.servers[name].overrides.items()
            originals = {override.name: own for own, override in overrides}
            for _, kind, definition in await lock_changes.offered(gateway, name):
                shown = definition[KINDS[kind].name_field]
                for own in (shown, originals.get(shown, "")):
                    missing.discard((name, kind, own))
            unknown.remove(name)

    await asyncio.gather(*map(survey, listed))
    changes = {*known, *lock_changes.withheld(await gateway.status())}
    missing -= {(change.upstream, change.kind, change.name) for change in changes}
    return changes | {LockChange(*entry, "removed") for entry in missing if entry[0] not in unknown}


async def _probe(gateway: source.Source, name: str, about: Json) -> tuple[Row, Finding | None]:
    row = Row(about["state"])
    if row.state == "down":
        return row, findings.failure(name, about, about["last_error"])
    try:
        offer = await source.offer(gateway, name)
        for kind in methods.KINDS:
            if offer.serves(kind.list_method):
                row.counts[kind.key] = await _count(gateway, name, kind, row)
            elif kind.list_method not in methods.EXTENSION:
                row.counts[kind.key] = 0
    except McpError as error:
        row.counts.clear()
        if error.code == errors.INVALID_REQUEST:
            return row, findings.hidden(name)
        about = (await gateway.status())["upstreams"].get(name, about)
        finding = findings.failure(name, about, error.message)
        row.state = "failing" if finding.level == "error" else row.state
        return row, finding
    return row, None


async def _count(gateway: source.Source, name: str, kind: methods.Kind, row: Row) -> int:
    began = clock.now()
    entries = await source.current_list(gateway, name, kind)
    row.latency_ms = max(row.latency_ms or 0, round((clock.now() - began) * 1000, 1))
    return len(entries)


def _print_rows(rows: dict[str, Row]) -> None:
    def total(row: Row, capability: str) -> int:
        templates = row.counts[methods.TEMPLATES.key] if capability == "resources" else 0
        return row.counts[capability] + templates

    def cells(name: str, row: Row) -> list[Text]:
        style = {"up": "green", "down": "red", "failing": "red"}.get(row.state, "yellow")
        values = [
            *(row.transport, row.revision),
            *(total(row, capability) if row.counts else None for capability in _COUNTED),
            None if row.latency_ms is None else f"{row.latency_ms:.0f} ms",
        ]
        rest = (line("-" if value is None else value) for value in values)
        return [line(name, "cyan"), line(row.state, style), *rest]

    numeric = [*map(str.title, _COUNTED), "Latency"]
    headings = ["Upstream", "State", "Transport", "Revision", *numeric]
    print_table(headings, (cells(name, row) for name, row in rows.items()), numeric=numeric)


def _print_changes(changes: list[LockChange], whole: bool) -> None:
    if not changes:
        return
    out = console()
    out.print()
    lock_changes.print_summary("Since the lock file was written", changes)
    if any(change.diff for change in changes):
        out.print(note("Error", "red", "What was added or changed is withheld from clients."))
    out.print(note("  Fix", "bold", findings.LOCK_FIX))
    lock_changes.print_diffs(changes, whole)


def _print_findings(found: list[Finding]) -> None:
    out = console()
    for finding in found:
        about = f"{finding.upstream}: " if finding.upstream else ""
        out.print()
        out.print(note(finding.level.title(), _STYLES[finding.level], about + finding.message))
        if finding.fix:
            out.print(note("  Fix", "bold", finding.fix))
