"""`prompt-gateway serve`."""

import asyncio
import logging
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.options import LibraryFolder, OptionalConfigFile, served
from gateway.cli.running import loop, process
from gateway.config.model import Config

log = logging.getLogger(__name__)


class LogFormat(StrEnum):
    """The choices of `--log-format`."""

    TEXT = "text"
    JSON = "json"


def command(
    context: typer.Context,
    config: OptionalConfigFile = None,
    folder: LibraryFolder = None,
    host: Annotated[
        str | None, typer.Option(help="The address to listen on, in place of listen.host.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The port, in place of listen.port.")
    ] = None,
    log_format: Annotated[LogFormat | None, typer.Option(help="In place of log.format.")] = None,
) -> None:
    """Serve the config's servers, or a folder of prompts, over HTTP."""
    from gateway.config.folder import of_folder
    from gateway.config.load import load

    path = served(context, config, folder)

    def read() -> Config:
        loaded = (of_folder if folder else load)(path, host=host, port=port)
        if log_format is None:
            return loaded
        chosen = loaded.log.model_copy(update={"format": log_format.value})
        return loaded.model_copy(update={"log": chosen})

    loop.run(_serve(path, read))


async def _serve(path: Path, read: Callable[[], Config]) -> None:
    with process.loading():
        from gateway.app import Gateway
        from gateway.background import BackgroundTasks
        from gateway.cli.running.reloading import Reloader
        from gateway.telemetry import logs

        reloader, tasks = Reloader(path, read), BackgroundTasks()
        config = read()
        logs.configure(config.log)
        gateway, stopped = Gateway(config), loop.stop_signal()
    await gateway.start()
    try:
        process.tune()
        log.info("Listening on %s/mcp", gateway.url)
        tasks.spawn(reloader.run(gateway))
        await stopped
        log.info("Stopping; a second signal cuts the calls in flight short")
        draining = tasks.spawn(gateway.drain())
        await asyncio.wait([draining, loop.stop_signal()], return_when=asyncio.FIRST_COMPLETED)
    finally:
        await tasks.close()
        await gateway.close()
