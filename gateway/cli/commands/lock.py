"""`lock`: accept the prompt and tool definitions that the upstreams offer now."""

import asyncio
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli import lock_changes
from gateway.cli.asking import source
from gateway.cli.options import AsJson, ConfigFile, Verbose
from gateway.cli.terminal import count, line, print_json, warn
from gateway.config.errors import INTENDED_SKIPS
from gateway.config.load import load
from gateway.config.model import Config
from gateway.protocol.encoding.wire import Json
from gateway.protocol.errors import McpError
from gateway.routing.naming.lock import Entry, Lock

DEFAULT_NAME = "prompt-gateway.lock"
_PATIENCE = 30
"""Seconds for one list. No client is waiting, and a list that is missed is not locked."""


def command(
    config: ConfigFile,
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME]...",
            help="Accept only these upstreams, prompts or tools, such as gh or gh__search_code.",
        ),
    ] = None,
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
    offered, unlisted = source.run(_survey(_concerned(settings, names), verbose), as_json)
    new = _updated(settings, old, offered, unlisted, names)
    if new != earlier:
        new.write(path)
    changes = lock_changes.between(old, new)
    if as_json:
        print_json({"path": str(path), "changes": list(map(asdict, changes)), "unlisted": unlisted})
    else:
        _print(path, new, changes if earlier else [], new == earlier)
        if not settings.lock_file:
            print(line(f"To enforce it, name that file as `lock_file` in {config}.").plain)
    missed = [name for name in unlisted if settings.skip_kinds.get(name) not in INTENDED_SKIPS]
    _warn_of(unlisted, missed, old)
    if missed:
        raise typer.Exit(1)


def _updated(
    config: Config, old: Lock, offered: Lock, unlisted: dict[str, str], names: list[str] | None
) -> Lock:
    """What is offered replaces what was locked, but only for `names` if there are any."""
    kept = {entry: forms for entry, forms in old.accepted.items() if entry[0] in unlisted}
    current = {**kept, **offered.accepted}
    entries = {*old.accepted, *current}
    if names:
        entries = {entry for name in names for entry in _chosen(config, name, entries, unlisted)}
    others = {entry: forms for entry, forms in old.accepted.items() if entry not in entries}
    return Lock(others | {entry: current[entry] for entry in entries & current.keys()})


def _warn_of(unlisted: dict[str, str], missed: list[str], old: Lock) -> None:
    for name, reason in unlisted.items():
        if number := sum(entry[0] == name for entry in old.accepted):
            warn(f"{name} was not listed, and keeps its {count(number, 'locked name')}: {reason}")
        elif name in missed:
            warn(f"{name} was not listed, so all that it offers will be withheld: {reason}")


def _head(config: Config, server: str) -> str:
    return config.label(server) + config.separator


def _names(config: Config, entry: Entry) -> tuple[str, ...]:
    """An entry's own name, and any that an override gives it."""
    server, _, own = entry
    override = config.servers[server].overrides.get(own) if server in config.servers else None
    return (own, override.name) if override and override.name else (own,)


def _means(config: Config, name: str, server: str) -> bool:
    return name in (server, config.label(server)) or name.startswith(_head(config, server))


def _concerned(config: Config, names: list[str] | None) -> Config:
    """The config without the upstreams that the names cannot be about."""
    servers = [*config.servers, *config.skipped]
    meant = [{each for each in servers if _means(config, name, each)} for name in names or ()]
    if not meant or not all(meant):
        return config
    wanted = set().union(*meant)
    return config.model_copy(
        update={
            "servers": {name: each for name, each in config.servers.items() if name in wanted},
            "skipped": {name: why for name, why in config.skipped.items() if name in wanted},
        }
    )


def _chosen(config: Config, name: str, entries: set[Entry], unlisted: dict[str, str]) -> set[Entry]:
    """The entries that a name stands for: an upstream's, or those with this full or own name."""
    servers = [*config.servers, *unlisted]
    whole = [server for server in (*servers, *(entry[0] for entry in entries)) if server == name]
    if whole := whole or [server for server in servers if config.label(server) == name]:
        return {entry for entry in entries if entry[0] == whole[0]}
    if any(_means(config, name, server) for server in servers):
        found = {
            e for e in entries for each in _names(config, e) if _head(config, e[0]) + each == name
        }
    else:
        found = {entry for entry in entries if name in _names(config, entry)}
    if len({entry[0] for entry in found}) > 1:
        full = sorted({_head(config, server) + name for server, _, _ in found})
        raise typer.BadParameter(line(f"{name!r} could be {' or '.join(full)}").plain)
    if not found and not any(_means(config, name, server) for server in unlisted):
        raise typer.BadParameter(f"no upstream, prompt or tool is named {name!r}")
    return found


async def _survey(config: Config, verbose: bool) -> tuple[Lock, dict[str, str]]:
    """What is offered, and why each of the other upstreams was not listed."""
    timeouts = config.timeouts
    patient = {"list_wait": max(timeouts.list_wait, _PATIENCE), "start_wait": timeouts.launch}
    # The lock goes by the upstreams' own definitions.
    plain = {name: s.model_copy(update={"overrides": {}}) for name, s in config.servers.items()}
    unlocked = {
        "servers": plain,
        "lock_file": None,
        "timeouts": timeouts.model_copy(update=patient),
    }
    definitions: list[tuple[str, str, Json]] = []
    unlisted = dict(config.skipped)

    async def survey(gateway: source.Source, name: str) -> None:
        try:
            definitions.extend(await lock_changes.offered(gateway, name))
        except McpError as error:
            unlisted[name] = error.message

    async with source.opened(config.model_copy(update=unlocked), verbose) as gateway:
        await asyncio.gather(*(survey(gateway, name) for name in config.servers))
    return Lock.of(definitions), unlisted


def _print(path: Path, lock: Lock, changes: list[lock_changes.LockChange], same: bool) -> None:
    if changes:
        lock_changes.print_summary("Accepted", changes)
        lock_changes.print_diffs(changes, whole=True)
    kinds = [kind for _, kind, _ in lock.accepted]
    totals = f"{count(kinds.count('prompts'), 'prompt')} and {count(kinds.count('tools'), 'tool')}"
    if "skills" in kinds:
        totals = f"{count(kinds.count('skills'), 'skill')}, {totals}"
    print(line(f"{'No change to the' if same else 'Locked'} {totals} in {path}").plain)
