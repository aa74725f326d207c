"""`lock`: accept the prompt and tool definitions that the upstreams offer now."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli import findings, source
from gateway.cli.options import AsJson, ConfigFile, Verbose
from gateway.cli.terminal import console, count, line, note, print_diff, print_json, warn
from gateway.config.load import load
from gateway.config.model import Config
from gateway.protocol import capabilities, methods
from gateway.protocol.errors import McpError
from gateway.routing.catalog.lock import Definition, Entry, Lock

DEFAULT_NAME = "prompt-gateway.lock"
_PATIENCE = 30
"""Seconds for one list. No client is waiting, and a list that is missed is not locked."""
_STYLES = {"added": "green", "changed": "yellow", "removed": "red"}


def command(
    config: ConfigFile,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help=f"By default the config's lock_file, or {DEFAULT_NAME} beside the config.",
        ),
    ] = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Pin the prompt and tool definitions that the upstreams offer now."""
    settings = load(config)
    path = output or settings.lock_file or config.with_name(DEFAULT_NAME)
    earlier = Lock.read(path) if path.exists() else None
    old = earlier or Lock()
    offered, unlisted = source.run(_survey(settings, verbose), as_json)
    kept = {entry: texts for entry, texts in old.accepted.items() if entry[0] in unlisted}
    new = Lock({**kept, **offered.accepted})
    if new != earlier:
        new.write(path)
    changes = _changes(old, new)
    if as_json:
        listed = [
            {"upstream": server, "kind": kind, "name": name, "change": change, "diff": diff}
            for (server, kind, name), change, diff in changes
        ]
        print_json({"path": str(path), "changes": listed, "unlisted": unlisted})
    else:
        _print(path, new, changes if earlier else [], new == earlier)
        if not settings.lock_file:
            print(line(f"To enforce it, name that file as `lock_file` in {config}.").plain)
    for name, reason in unlisted.items():
        if number := sum(entry[0] == name for entry in kept):
            warn(f"{name} was not listed, and keeps its {count(number, 'locked name')}: {reason}")
        elif not findings.switched_off(reason):
            warn(f"{name} was not listed, so all that it offers will be withheld: {reason}")
    if not all(map(findings.switched_off, unlisted.values())):
        raise typer.Exit(1)


async def _survey(config: Config, verbose: bool) -> tuple[Lock, dict[str, str]]:
    """What is offered, and why each of the other upstreams was not listed."""
    timeouts = config.timeouts
    patient = {"list_wait": max(timeouts.list_wait, _PATIENCE), "start_wait": timeouts.launch}
    unlocked = {"lock_file": None, "timeouts": timeouts.model_copy(update=patient)}
    definitions: list[tuple[str, str, Definition]] = []
    unlisted = dict(config.skipped)

    async def survey(gateway: source.Source, name: str) -> None:
        try:
            definitions.extend(await _offered(gateway, name))
        except McpError as error:
            unlisted[name] = error.message

    async with source.opened(config.model_copy(update=unlocked), verbose) as gateway:
        await asyncio.gather(*(survey(gateway, name) for name in config.servers))
    return Lock.of(definitions), unlisted


async def _offered(gateway: source.Source, name: str) -> list[tuple[str, str, Definition]]:
    declared = (await gateway.request(methods.DISCOVER, {}, name))["capabilities"]
    return [
        (name, kind.key, definition)
        # Some servers suit their lists to the questions that a client can answer.
        for client in (capabilities.NONE, capabilities.EVERY)
        for kind in (methods.PROMPTS, methods.TOOLS)
        if kind.capability in declared
        for definition in await source.current_list(gateway, name, kind, client.declared)
    ]


def _changes(old: Lock, new: Lock) -> list[tuple[Entry, str, str | None]]:
    changes: list[tuple[Entry, str, str | None]] = [
        (entry, "changed" if entry in old.accepted else "added", diff)
        for entry, diff in old.differences(new).items()
    ]
    changes += ((entry, "removed", None) for entry in old.accepted if entry not in new.accepted)
    return sorted(changes)


def _print(
    path: Path, lock: Lock, changes: list[tuple[Entry, str, str | None]], same: bool
) -> None:
    for (server, kind, name), change, diff in changes:
        what = f"{server}: the {kind.removesuffix('s')} {name!r}"
        console().print(note(change.title(), _STYLES[change], what))
        if diff:
            print_diff(diff)
    kinds = [kind for _, kind, _ in lock.accepted]
    totals = f"{count(kinds.count('prompts'), 'prompt')} and {count(kinds.count('tools'), 'tool')}"
    print(line(f"{'No change to the' if same else 'Locked'} {totals} in {path}").plain)
