"""`prompt-gateway serve`."""

import asyncio
import gc
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli import loop
from gateway.cli.options import ConfigFile
from gateway.config.model import Config

log = logging.getLogger(__name__)

_LARGE_BLOCK = 4 << 20


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def command(
    config: ConfigFile,
    host: Annotated[
        str | None, typer.Option(help="The address to listen on, in place of listen.host.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The port, in place of listen.port.")
    ] = None,
    log_format: Annotated[LogFormat | None, typer.Option(help="In place of log.format.")] = None,
) -> None:
    """Serve the config's servers over HTTP."""
    from gateway.config.load import load

    def read() -> Config:
        loaded = load(config, host=host, port=port)
        if log_format is None:
            return loaded
        chosen = loaded.log.model_copy(update={"format": log_format.value})
        return loaded.model_copy(update={"log": chosen})

    loop.run(_serve(config, read))


def _tune() -> None:
    # Requests leave no cycles, so frequent collections would only walk over what stays anyway.
    gc.freeze()
    gc.set_threshold(20_000, 2, 2)
    # glibc keeps free memory up to twice the largest block that it has seen freed. With less, it
    # returns a large reply's pages each time, and takes longer to get them back than to fill them.
    bytes(_LARGE_BLOCK)
    if sys.platform != "win32":
        import resource

        # Each open stream takes a descriptor, and the usual soft limit is 1,024.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            wanted = 65536 if hard == resource.RLIM_INFINITY else min(hard, 65536)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


async def _serve(path: Path, read: Callable[[], Config]) -> None:
    from gateway.app import Gateway
    from gateway.cli.reloading import Reloader
    from gateway.tasks import Tasks
    from gateway.telemetry import logs

    reloader, tasks = Reloader(path, read), Tasks()
    config = read()
    logs.configure(config.log)
    gateway, stopped = Gateway(config), loop.stop_signal()
    await gateway.start()
    try:
        _tune()
        log.info("Listening on %s/mcp", gateway.url)
        tasks.spawn(reloader.run(gateway))
        await stopped
        log.info("Stopping; a second signal cuts the calls in flight short")
        draining = tasks.spawn(gateway.drain())
        await asyncio.wait([draining, loop.stop_signal()], return_when=asyncio.FIRST_COMPLETED)
    finally:
        await tasks.close()
        await gateway.close()
