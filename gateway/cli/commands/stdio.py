"""`prompt-gateway stdio`."""

import asyncio
from pathlib import Path
from typing import Any

import typer

from gateway.cli.options import LibraryFolder, OptionalConfigFile, served
from gateway.cli.running import loop, process


def command(
    context: typer.Context, config: OptionalConfigFile = None, folder: LibraryFolder = None
) -> None:
    """Serve the config's servers, or a folder of prompts, on standard input and output."""
    loop.run(_serve(served(context, config, folder), is_folder=folder is not None))


async def _serve(path: Path, is_folder: bool) -> None:
    with process.loading():
        from gateway.app import Core
        from gateway.background import BackgroundTasks
        from gateway.cli.running.reloading import Reloader
        from gateway.config.folder import of_folder
        from gateway.config.load import load
        from gateway.config.model import Config
        from gateway.telemetry import logs

    def read() -> Config:
        """Whoever can start this process has the config, and shares nothing with replicas."""
        config = of_folder(path) if is_folder else load(path, listening=False)
        return config.model_copy(update={"redis": None, "on_stdio": True})

    reloader, tasks = Reloader(path, read), BackgroundTasks()
    config = read()
    logs.configure(config.log)
    core, stopped = Core(config), loop.stop_signal()
    await core.start()
    try:
        front = core.serve_stdio()
        tasks.spawn(reloader.run(core))
        ended: asyncio.Future[Any] = tasks.spawn(front.ended.wait())
        await asyncio.wait([ended, stopped], return_when=asyncio.FIRST_COMPLETED)
        closing = tasks.spawn(front.close(core.config.timeouts.grace))
        await asyncio.wait([closing, loop.stop_signal()], return_when=asyncio.FIRST_COMPLETED)
    finally:
        await tasks.close()
        await core.close()
