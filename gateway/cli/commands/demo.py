"""`demo`: a gateway over three bundled servers, and what to try with it."""

import asyncio
import shlex
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer

import gateway
from gateway.cli.asking.remote import RemoteGateway
from gateway.cli.commands.list import print_entries
from gateway.cli.running import interrupt
from gateway.cli.terminal import console, line, print_table
from gateway.config.model import Config, Listen
from gateway.console.snippets import curl, snippets
from gateway.demo.offers import OPS
from gateway.protocol import methods
from gateway.telemetry import logs

EXAMPLE = "tickets__triage"
EXAMPLE_ARGUMENTS = {"ticket": "BUG-101"}


def command(
    port: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=65535,
            metavar="N",
            help=f"By default {Listen().port}, or a free port if that is taken.",
        ),
    ] = None,
) -> None:
    """Try the gateway over a small library and three bundled servers, old and new."""
    with suppress(KeyboardInterrupt):
        interrupt.run(_run(port))


async def _run(port: int | None) -> None:
    # `--help` imports every command, and should not wait for the HTTP server.
    from gateway.demo.http import serving

    async with AsyncExitStack() as stack:
        state = stack.enter_context(tempfile.TemporaryDirectory(prefix="prompt-gateway-demo-"))
        urls = await stack.enter_async_context(serving())

        def on(port: int) -> Config:
            return _config(urls, port, state)

        try:
            url = await stack.enter_async_context(
                _gateway(on(Listen().port if port is None else port))
            )
        except OSError:
            if port is not None:
                raise
            url = await stack.enter_async_context(_gateway(on(0)))
            print(f"Port {Listen().port} is taken, so the demo uses another.\n")
        await _introduce(url)
        await asyncio.Event().wait()


def _config(urls: dict[str, str], port: int, state: str) -> Config:
    # From the package's parent, `-m` finds this copy even beside another folder named `gateway`.
    child = {
        "command": sys.executable,
        "args": ["-m", "gateway.demo.stdio"],
        "cwd": Path(gateway.__file__).parents[1],
    }
    return Config.model_validate(
        {
            "mcpServers": {
                **{name: {"url": url} for name, url in urls.items()},
                OPS.name: child,
                "team": {"folder": Path(gateway.__file__).parent / "demo" / "library"},
            },
            "listen": {"port": port},
            "log": {"level": "warning"},
            "state_dir": state,
        }
    )


@asynccontextmanager
async def _gateway(config: Config) -> AsyncIterator[str]:
    from gateway.app import Gateway

    logs.configure(config.log)
    running = Gateway(config)
    await running.start()
    try:
        await running.settled()
        yield running.url
    finally:
        await running.close()


async def _introduce(base: str) -> None:
    url = f"{base}/mcp"
    remote = RemoteGateway(url)
    prompts = (await remote.request(methods.PROMPTS.list_method, {}))["prompts"]
    upstreams = (await remote.status())["upstreams"]
    print_table(
        ["Upstream", "Transport", "Era", "Revision"],
        (
            [
                line(name, "cyan"),
                *(line(about[key] or "-") for key in ("transport", "era", "revision")),
            ]
            for name, about in upstreams.items()
        ),
    )
    print()
    print_entries(methods.PROMPTS, prompts)
    pairs = [f"{key}={value}" for key, value in EXAMPLE_ARGUMENTS.items()]
    client = snippets(url)[0]
    steps = {
        "Render a prompt, in another terminal:": shlex.join(
            [_program(), "get", EXAMPLE, *pairs, "--url", url]
        ),
        "The same with curl:": curl(
            url, method=methods.GET, params={"name": EXAMPLE, "arguments": EXAMPLE_ARGUMENTS}
        ),
        f"Connect {client.client} (the console has snippets for other clients):": client.text,
    }
    for heading, text in steps.items():
        console().print(f"\n{heading}", style="bold")
        print(text)
    print(f"\nMCP endpoint  {url}\nConsole       {base}/\nPress Ctrl-C to stop.", flush=True)


def _program() -> str:
    """How another shell can start this command: after `make demo` it is not on the PATH."""
    script = shutil.which("prompt-gateway", path=Path(sys.argv[0]).absolute().parent)
    return script or "prompt-gateway"
