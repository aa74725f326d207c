"""`key`: make an API key."""

import json
from typing import Annotated

import typer

from gateway.auth.inbound.keys import new_key
from gateway.cli.options import AsJson
from gateway.config.sections.auth import hash_of


def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Who will use it.")] = "me",
    admin: Annotated[
        bool, typer.Option("--admin", help="Let it see /status, /metrics and the console.")
    ] = False,
    scrape: Annotated[bool, typer.Option("--scrape", help="Let it see /metrics only.")] = False,
    as_json: AsJson = False,
) -> None:
    """Make an API key, and print it with the lines for the config."""
    if admin and scrape:
        raise typer.BadParameter("give one of them, not both", param_hint="--admin or --scrape")
    key = new_key()
    roles = {role: True for role, wanted in (("admin", admin), ("scrape", scrape)) if wanted}
    entry = {"key_hash": hash_of(key), **roles}
    if as_json:
        print(json.dumps({"name": name, "key": key, **entry}, indent=2))
        return
    print(f"The key is stored nowhere, so copy it now:\n\n  {key}\n")
    print("Clients send it as `Authorization: Bearer <key>`. The config needs only its hash:\n")
    print(f"auth:\n  keys:\n    {json.dumps(name)}: {json.dumps(entry)}")
