"""The config that `--folder` stands for."""

import os
from pathlib import Path

from pydantic import ValidationError

from gateway.config.errors import ConfigError
from gateway.config.model import Config
from gateway.config.problems import problems


def of_folder(folder: Path, *, host: str | None = None, port: int | None = None) -> Config:
    """One library under its own names, which clients without prompts reach as tools."""
    listen = {key: value for key, value in (("host", host), ("port", port)) if value is not None}
    library = {"folder": os.path.abspath(folder), "prefix": ""}
    try:
        return Config.model_validate(
            {"mcpServers": {"library": library}, "prompts_as_tools": True, "listen": listen}
        )
    except ValidationError as error:
        faults = "\n".join(map(str, problems(error)))
    raise ConfigError(f"{faults}\nFor further settings, write a config file with `folder`.")
