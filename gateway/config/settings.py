"""The config in force."""

from dataclasses import dataclass

from gateway.config.model import Config


@dataclass(slots=True)
class Settings:
    """Holds the config in force. A reload swaps it here, so no part keeps a copy."""

    config: Config
