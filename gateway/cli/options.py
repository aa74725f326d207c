"""Options that several commands take."""

import os
from pathlib import Path
from typing import Annotated

import typer

from gateway.console.snippets import KEY_VARIABLE

_CONFIG = typer.Option(
    "--config",
    "-c",
    metavar="FILE",
    envvar="PROMPT_GATEWAY_CONFIG",
    help="A JSON, YAML or TOML file with mcpServers. A client's own file will do.",
)

ConfigFile = Annotated[Path, _CONFIG]
OptionalConfigFile = Annotated[Path | None, _CONFIG]
LibraryFolder = Annotated[
    Path | None,
    typer.Option(
        "--folder",
        metavar="DIR",
        exists=True,
        file_okay=False,
        help="Use this folder of prompt and skill files in place of a config.",
    ),
]

HEADER_VARIABLES = "GATEWAY_HEADER_"

GatewayUrl = Annotated[
    str | None,
    typer.Option(
        "--url",
        metavar="URL",
        envvar="PROMPT_GATEWAY_URL",
        help=f"Ask this running gateway. Its key or token is read from {KEY_VARIABLE}.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
Verbose = Annotated[
    bool, typer.Option("--verbose", "-v", help="Show the log, with what the upstreams print.")
]


def caller_headers() -> dict[str, str]:
    """What a client would send for `forward_headers`. Arguments would show in `ps`."""
    return {
        name.removeprefix(HEADER_VARIABLES).replace("_", "-").lower(): value
        for name, value in os.environ.items()
        if name.startswith(HEADER_VARIABLES)
    }


def _is_typed(context: typer.Context, name: str) -> bool:
    return getattr(context.get_parameter_source(name), "name", None) == "COMMANDLINE"


def check_folder_is_alone(context: typer.Context) -> None:
    """`--folder` beats a config or a URL in the environment, but not one that was typed."""
    for name in ("config", "url"):
        if _is_typed(context, name):
            raise typer.BadParameter(
                "give one of them, not both", param_hint=f"--folder or --{name}"
            )


def served(context: typer.Context, config: Path | None, folder: Path | None) -> Path:
    """The config or the folder to serve."""
    if folder:
        check_folder_is_alone(context)
    if path := folder or config:
        return path
    raise typer.BadParameter("give one of them", param_hint="--config or --folder")


def target(context: typer.Context, config: Path | None, url: str | None) -> Path | str:
    """The config or the URL to ask. One on the command line beats one in the environment."""
    given: dict[str, Path | str] = {}
    if config is not None:
        given["config"] = Path(config)
    if url is not None:
        given["url"] = url
    typed = [value for name, value in given.items() if _is_typed(context, name)]
    chosen = typed or list(given.values())
    if len(chosen) != 1:
        raise typer.BadParameter(
            "give one of them, not both" if chosen else "give a config file or a gateway's URL",
            param_hint="--config or --url",
        )
    return chosen[0]
