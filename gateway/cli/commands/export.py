"""`export`: the gateway's prompts and skills as one client's own files."""

import os
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.asking import source
from gateway.cli.asking.remote import RemoteGateway
from gateway.cli.options import GatewayUrl, LibraryFolder, OptionalConfigFile, Verbose
from gateway.cli.terminal import console, count, line, note, warn
from gateway.config.model import Config
from gateway.export.clients import CLIENTS
from gateway.protocol import methods
from gateway.protocol.encoding.wire import Json

if TYPE_CHECKING:
    from gateway.export.item import Item

ClientName = StrEnum("ClientName", {name: name for name in CLIENTS})  # type: ignore[misc]


def command(
    context: typer.Context,
    client: Annotated[ClientName, typer.Option(help="Whose files to write.")],
    to: Annotated[
        Path,
        typer.Option(metavar="DIR", file_okay=False, help="A project's folder, or your home."),
    ],
    config: OptionalConfigFile = None,
    folder: LibraryFolder = None,
    url: GatewayUrl = None,
    trust: Annotated[
        bool,
        typer.Option(
            "--trust",
            help="Keep a local folder's hooks, tool grants, shell commands and included files.",
        ),
    ] = False,
    verbose: Verbose = False,
) -> None:
    """Write the prompts and skills as a client's own files."""
    from gateway.export import writers
    from gateway.export.destination import Destination

    asked = source.chosen(context, config, url, folder)
    local = _local_libraries(asked)
    if trust and not local:
        raise typer.BadParameter("it needs a library in a local folder", param_hint="--trust")
    chosen, to = CLIENTS[client.value], to.expanduser()
    destination = Destination(*chosen.place(to), _origin(asked, folder or config, to), warn)
    items, errors = source.run(_collect(asked, local if trust else [], verbose), as_json=False)
    destination.update(writers.write(items, chosen, warn), remove=not errors)
    done = ", ".join(f"{number} {what}" for what, number in sorted(destination.counts.items()))
    summary = f"{count(len(items), 'prompt')} in {destination.folder}. Files: {done or 'none'}."
    console().print(line(summary), soft_wrap=True)
    for error in errors:
        console(stderr=True).print(note("Error", "red", error), soft_wrap=True)
    if errors:
        warn("No file of an earlier export was removed, since some are still wanted.")
        raise typer.Exit(1)
    if not items:
        warn("There is no prompt or skill to export.")
        raise typer.Exit(0 if destination.counts["removed"] else 1)


def _origin(asked: Config | str, path: Path | None, to: Path) -> str:
    """What tells this source from others, also in another checkout of the project."""
    if isinstance(asked, str):
        return RemoteGateway(asked).address
    assert path
    with suppress(ValueError):  # On Windows, no relative path leads to another drive.
        path = Path(os.path.relpath(path, to))
    return path.as_posix()


def _local_libraries(asked: Config | str) -> list[str]:
    servers = {} if isinstance(asked, str) else asked.servers
    return [name for name, server in servers.items() if server.folder and not server.git]


async def _collect(
    asked: Config | str, trusted: list[str], verbose: bool
) -> tuple[list["Item"], list[str]]:
    from gateway.export.collect import Collector

    async with source.opened(asked, verbose) as gateway:
        collector = Collector(gateway.request)
        items = await collector.items(trusted)
        upstreams = await source.upstreams(gateway)
        errors = _library_errors(upstreams or {})
        if collector.library_has_errors and not errors:
            errors.append("A library has files with errors, which `check` names")
        if upstreams is None and not items:
            errors.append("The gateway gave no prompts, so its files may have errors")
        if collector.pointers and not await _has_get_prompt(gateway):
            warn(
                f"{count(collector.pointers, 'prompt')} of MCP servers will call `get_prompt`. "
                "Set `prompts_as_tools: true`, and connect the client to the gateway."
            )
    return items, collector.errors + errors


def _library_errors(upstreams: Json) -> list[str]:
    errors = []
    for name, about in upstreams.items():
        if about.get("outdated"):
            errors.append(f"Upstream {name!r} {about['last_error']}")
        if any(problem["level"] == "error" for problem in about.get("problems", ())):
            errors.append(f"Upstream {name!r} has files with errors, which `check` names")
    return errors


async def _has_get_prompt(gateway: source.Source) -> bool:
    tools = (await gateway.request(methods.TOOLS.list_method, {}))["tools"]
    return any(tool["name"] in ("get_prompt", "call_tool") for tool in tools)
