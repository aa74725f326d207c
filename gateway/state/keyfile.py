"""The secret of a gateway whose config names none, kept in the state folder."""

import json
import secrets
from contextlib import suppress
from pathlib import Path

from gateway.config.errors import ConfigError
from gateway.state.files import write_whole

NAME = "key.json"
VERSION = 1


def stored_secret(folder: Path) -> str:
    """Read the folder's secret, making it first if there is none."""
    path = folder / NAME
    try:
        if not path.exists():
            _create(path)
        content = path.read_bytes()
    except OSError as error:
        raise ConfigError(
            f"Cannot keep a key in {folder}: {error.strerror}. "
            "Set `secret`, or set `state_dir` to a folder that can be written."
        ) from None
    try:
        stored = json.loads(content)
    except ValueError:
        stored = None
    match stored:
        case {"version": version} if version != VERSION:
            raise ConfigError(f"{path} has format {version!r}; this release reads {VERSION}.")
        case {"version": _, "secret": str(secret)} if secret:
            return secret
    raise ConfigError(f"{path} is damaged. Restore it, or delete it, which ends all sessions.")


def _create(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    stored = {"version": VERSION, "secret": secrets.token_urlsafe(32)}
    # Processes that start together must agree on one secret.
    with suppress(FileExistsError):
        write_whole(path, json.dumps(stored).encode(), replace=False)
