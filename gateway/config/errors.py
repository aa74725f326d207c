"""What is wrong with a config, and where."""

import json
import re
from dataclasses import dataclass
from enum import StrEnum

Location = tuple[str | int, ...]


class ConfigError(Exception):
    """A config that cannot be used. Its text names the file, the key and what to do."""


class Invalid(ValueError):
    """One fault, at a key relative to whatever is being checked. It never quotes a secret."""

    def __init__(self, message: str, *at: str | int) -> None:
        super().__init__(f"{dotted(at)}: {message}" if at else message)
        self.message = message
        self.at = at

    def under(self, *parents: str | int) -> "Invalid":
        return Invalid(self.message, *parents, *self.at)


class SkipKind(StrEnum):
    """Why an entry is not started, for programs. `/status` gives these values."""

    DISABLED = "disabled"
    ITSELF = "itself"
    BUILT_IN = "built_in"
    """It is a part of the client, not a server that another program could reach."""
    MISSING_VALUE = "missing_value"
    UNSUPPORTED = "unsupported"
    INVALID = "invalid"


INTENDED_SKIPS = frozenset({SkipKind.DISABLED, SkipKind.ITSELF, SkipKind.BUILT_IN})
"""The kinds that leave nothing to fix."""


class Skip(Exception):
    """A server's entry is not to be started. The text is the reason, for people."""

    def __init__(self, kind: SkipKind, reason: str) -> None:
        super().__init__(reason)
        self.kind = kind


@dataclass(frozen=True)
class ConfigWarning:
    """A setting that does not stop the start, but cannot be doing what it was written for."""

    where: str
    message: str
    nearest: str | None = None
    """What may have been meant."""

    def __str__(self) -> str:
        guess = f"; did you mean {self.nearest!r}?" if self.nearest else ""
        return f"{self.where}: {self.message}{guess}"


def dotted(at: Location) -> str:
    """A location as people write it: `mcpServers."My Server".args[0]`."""
    parts = (f"[{part}]" if isinstance(part, int) else f".{quoted(part)}" for part in at)
    return "".join(parts).removeprefix(".")


def quoted(key: str) -> str:
    if re.fullmatch(r"[\w$-]+", key):
        return key
    return json.dumps(key, ensure_ascii=not key.isprintable())


def without_value(key: str) -> str:
    """A bad key up to its `:` or `=`. YAML reads `{key:abc}` as one key, secret included."""
    return re.sub(r"([:= ]).+", r"\1...", key, count=1, flags=re.DOTALL)
