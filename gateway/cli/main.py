"""The `prompt-gateway` command."""

import io
import os
import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Annotated

import typer

from gateway import __version__
from gateway.config.errors import ConfigError

COMMANDS = (
    *("demo", "serve", "stdio", "check", "list", "get", "export", "lock", "login", "key"),
    *("usage", "restart"),
)
"""Each is a module of `commands` with a function `command`."""


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"prompt-gateway {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Many MCP servers behind one URL, for clients of every revision."""


def application(names: Iterable[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    for name in names:
        app.command(name)(import_module(f"gateway.cli.commands.{name}").command)
    return app


def _needed() -> Iterable[str]:
    """Only the command that will run is imported, so `serve` never pays for the others."""
    words = sys.argv
    if "_PROMPT_GATEWAY_COMPLETE" in os.environ:
        words = os.environ.get("COMP_WORDS", os.environ.get("_TYPER_COMPLETE_ARGS", "")).split()
    first = words[1] if len(words) > 1 else ""
    return [first] if first in COMMANDS else [] if first == "--version" else COMMANDS


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # An upstream's text may hold characters that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        application(_needed())(prog_name="prompt-gateway")
    except (ConfigError, OSError) as error:
        sys.exit(f"Error: {error}")
