"""`restart`: replace an upstream's sessions in a running gateway."""

from typing import Annotated

import typer

from gateway.cli.asking import source
from gateway.cli.asking.remote import RemoteGateway
from gateway.cli.options import AsJson, GatewayUrl
from gateway.cli.terminal import console, count, line, print_json, warn


def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The upstream's key or prefix.")],
    url: GatewayUrl = None,
    as_json: AsJson = False,
) -> None:
    """Replace an upstream's sessions and processes, on all replicas, once their calls end."""
    if url is None:
        raise typer.BadParameter("give the running gateway's URL", param_hint="--url")
    done = source.run(RemoteGateway(url).restart(name), as_json)
    if as_json:
        print_json(done)
    else:
        where = f" on {count(done['replicas'], 'replica')}" if done["replicas"] > 1 else ""
        console().print(line(f"Restarting {done['upstream']}{where}. Calls in flight will finish."))
    if done["warning"]:
        warn(done["warning"])
        raise typer.Exit(1)
