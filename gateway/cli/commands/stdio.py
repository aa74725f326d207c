"""`prompt-gateway stdio`."""

import asyncio
from pathlib import Path
from typing import Any

from gateway.cli import loop
from gateway.cli.options import ConfigFile


def command(config: ConfigFile) -> None:
    """Serve the config's servers on standard input and output."""
    loop.run(_serve(config))


async def _serve(path: Path) -> None:
    from gateway.app import Core
    from gateway.cli.reloading import Reloader
    from gateway.config.load import load
    from gateway.config.model import Config
    from gateway.downstream.transports.stdio import StdioFront
    from gateway.tasks import Tasks
    from gateway.telemetry import logs

    def read() -> Config:
        """Whoever can start this process has the config, and shares nothing with replicas."""
        return load(path, listening=False).model_copy(update={"redis": None})

    reloader, tasks = Reloader(path, read), Tasks()
    config = read()
    logs.configure(config.log)
    core, stopped = Core(config), loop.stop_signal()
    await core.start()
    try:
        front = StdioFront(core.front)
        tasks.spawn(reloader.run(core))
        ended: asyncio.Future[Any] = tasks.spawn(front.ended.wait())
        await asyncio.wait([ended, stopped], return_when=asyncio.FIRST_COMPLETED)
        closing = tasks.spawn(front.close(core.config.timeouts.grace))
        await asyncio.wait([closing, loop.stop_signal()], return_when=asyncio.FIRST_COMPLETED)
    finally:
        await tasks.close()
        await core.close()
