"""Whom a command asks: a running gateway, or a core of its own that opens no port."""

from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Protocol, TypeVar

import typer

from gateway.cli import options
from gateway.cli.asking.remote import RemoteGateway
from gateway.cli.running import interrupt
from gateway.cli.terminal import console, line, note, print_json
from gateway.config.folder import of_folder
from gateway.config.load import load
from gateway.config.model import Config
from gateway.protocol.capabilities import Offer
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Json
from gateway.protocol.errors import INTERNAL_ERROR, McpError
from gateway.protocol.methods import DISCOVER, Kind
from gateway.protocol.revisions import STALE, STATELESS

T = TypeVar("T")


class Source(Protocol):
    """The gateway that a command asks: one that it started itself, or one at a URL."""

    async def request(
        self, method: str, params: Json, server: str | None = None, capabilities: Json | None = None
    ) -> Json: ...

    async def status(self) -> Json: ...


def run(work: Coroutine[Any, Any, T], as_json: bool) -> T:
    """Run a command's work. A JSON-RPC error ends the command with status 1."""
    try:
        return interrupt.run(work)
    except McpError as error:
        if as_json:
            print_json({"error": {key: wire.value(raw) for key, raw in error.body().items()}})
        advice = map(line, getattr(error, "__notes__", ()))
        console(stderr=True).print(
            note("Error", "red", error.message), *advice, sep="\n", soft_wrap=True
        )
        raise typer.Exit(1) from None


def chosen(
    context: typer.Context, config: Path | None, url: str | None, folder: Path | None
) -> Config | str:
    if folder is None:
        target = options.target(context, config, url)
        return load(target) if isinstance(target, Path) else target
    options.check_folder_is_alone(context)
    return of_folder(folder)


@asynccontextmanager
async def opened(target: Config | str, verbose: bool) -> AsyncIterator[Source]:
    """With a config, this waits until each upstream is up or down, and ends them all afterwards."""
    if isinstance(target, str):
        yield RemoteGateway(target)
        return
    from gateway.cli.asking import local

    async with local.started(target, verbose) as core:
        yield core


async def upstreams(gateway: Source) -> Json | None:
    """Each upstream's status. None for a key that is no admin's, or for a part of a gateway."""
    if isinstance(gateway, RemoteGateway) and gateway.is_narrowed:
        return None
    try:
        found: Json = (await gateway.status())["upstreams"]
    except McpError:
        return None
    return found


async def offer(gateway: Source, server: str) -> Offer:
    declared = (await gateway.request(DISCOVER, {}, server))["capabilities"]
    return Offer(STATELESS, declared)


async def current_list(
    gateway: Source, server: str, kind: Kind, capabilities: Json | None = None
) -> list[Json]:
    """One upstream's entries under their own names. A stale list counts as a failure."""
    result = await gateway.request(kind.list_method, {}, server, capabilities)
    if STALE in result.get("_meta", {}):
        raise McpError(INTERNAL_ERROR, f"Upstream {server!r} did not answer {kind.list_method}")
    entries: list[Json] = result[kind.key]
    return entries
