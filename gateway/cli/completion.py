"""Shell completion of prompt and argument names, from what `list` last saw.

Pressing Tab must be quick and harmless, so it starts no upstream and sends no request.
"""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path

import platformdirs
import typer

from gateway.cli.options import target

FORMAT_VERSION = 1
# Shells evaluate or insert a candidate without quoting it, and upstreams choose these names.
_INERT = re.compile(r"\w[\w./-]*")


def remember(source: Path | str, prompts: dict[str, list[str]]) -> None:
    """Keep each prompt's argument names. Completion is not worth failing a command for."""
    path = _file(source)
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_text(json.dumps({"version": FORMAT_VERSION, "prompts": prompts}))


def prompt_names(context: typer.Context, incomplete: str) -> list[str]:
    return [name for name in _recall(context) if _offered(name, incomplete)]


def argument_names(context: typer.Context, incomplete: str) -> list[str]:
    given = {pair.partition("=")[0] for pair in context.params.get("arguments") or ()}
    names = _recall(context).get(context.params["name"], [])
    return [f"{name}=" for name in names if name not in given and _offered(name, incomplete)]


def _offered(name: str, incomplete: str) -> bool:
    return name.startswith(incomplete) and _INERT.fullmatch(name) is not None


def _recall(context: typer.Context) -> dict[str, list[str]]:
    with suppress(OSError, ValueError, typer.BadParameter):
        config, url, folder = map(context.params.get, ("config", "url", "folder"))
        source = Path(folder) if folder else target(context, config, url)
        match json.loads(_file(source).read_bytes()):
            case {"version": version, "prompts": dict(prompts)} if version == FORMAT_VERSION:
                return prompts
    return {}


def _file(source: Path | str) -> Path:
    # The shell has not yet expanded `~` in a line that is being completed.
    key = str(source.expanduser().resolve()) if isinstance(source, Path) else source
    digest = hashlib.sha256(key.encode(errors="replace")).hexdigest()[:32]
    return platformdirs.user_cache_path("prompt-gateway") / f"names-{digest}.json"
