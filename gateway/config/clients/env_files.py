"""The `.env` files from which a client fills in the variables of its settings."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gateway.config.clients import folders
from gateway.config.errors import Invalid
from gateway.config.reading import formats
from gateway.config.restrictions.base import Documents, last_value


def of_gemini_cli(workspace: Path, of_project: bool, documents: Documents) -> Iterator[Path]:
    """Where Gemini CLI looks, in its order. A folder that it does not trust is left out.

    Otherwise any clone could fill in the URLs and arguments of the user's own servers.
    """
    home = Path(os.environ.get("GEMINI_CLI_HOME") or os.path.expanduser("~"))
    trusted = of_project or _trusts(workspace, home, documents)
    only_own = last_value(documents, "advanced", "ignoreLocalEnv") is True
    for folder in (*(folders.upwards(workspace) if trusted else ()), home):
        yield folder / ".gemini/.env"
        if folder == home or not only_own:
            yield folder / ".env"


def _trusts(workspace: Path, home: Path, documents: Documents) -> bool:
    if (said := os.environ.get("GEMINI_CLI_TRUST_WORKSPACE")) in ("true", "false"):
        return said == "true"
    users = [one for one in documents if one.is_config or one.path.parent != workspace / ".gemini"]
    if last_value(users, "security", "folderTrust", "enabled") is False:
        return True
    levels = {}
    with suppress(Invalid):
        levels = formats.read(home / ".gemini/trustedFolders.json")
    for written in sorted(levels, key=len, reverse=True):
        folder = Path(written).parent if levels[written] == "TRUST_PARENT" else Path(written)
        with suppress(ValueError):
            if workspace.is_relative_to(os.path.realpath(folder)):
                return levels[written] in ("TRUST_FOLDER", "TRUST_PARENT")
    return False
