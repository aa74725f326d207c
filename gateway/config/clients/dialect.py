"""What there is to know about one client's files. The clients are in `dialects.py`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gateway.config.clients.folders import InFolders
from gateway.config.reading.formats import Place
from gateway.config.reading.variables import Syntax
from gateway.config.restrictions.base import Documents, Restriction

ANY = "*"
"""In a mark, any key or item."""


@dataclass(frozen=True)
class Dialect:
    """How one client writes its servers down.

    Keys that mean one thing are read in any file, since people copy entries from one client's
    file to another's. What the last group of fields says holds only in this client's own files.
    """

    name: str

    # How its files are recognised.
    suffixes: tuple[str, ...] = (".json", ".jsonc")
    user_files: tuple[str, ...] = ()
    """The ends of the paths of files that serve whichever project is open."""
    project_files: tuple[str, ...] = ()
    """Paths from a project's folder."""
    marks: tuple[Place, ...] = ()
    """Places that only this client fills, by which a file is known wherever it lies."""
    file_names: tuple[str, ...] = ()
    """Names that count as a mark."""

    # What is read in any file.
    tables: tuple[Place, ...] = ()
    """Where the servers are."""
    shared_tables: tuple[Place, ...] = ()
    """Places that hold the servers only if they look like it: other clients use them too."""
    nested: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """An entry's keys whose tables hold more of its keys, with any that are named differently."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """From an entry's key to the gateway's setting."""
    tool_lists: Mapping[str, str] = field(default_factory=dict)
    """From an entry's key to `include_tools` or `exclude_tools`."""
    ignored: tuple[str, ...] = ()
    """An entry's keys that concern only the client."""
    unsupported: Mapping[str, str] = field(default_factory=dict)
    """An entry's keys without which its server would not work as it should, each with its job."""
    instead_of_server: Mapping[str, str] = field(default_factory=dict)
    """Keys that stand in place of a `url` or a `command`, each with what the entry then is."""
    built_in_types: tuple[str, ...] = ()
    """Values of `type` for parts of the client itself."""
    oauth_renamed: Mapping[str, str] = field(default_factory=dict)
    oauth_ignored: tuple[str, ...] = ()
    restrictions: tuple[Restriction, ...] = ()

    # What holds only in its own files.
    top_keys: tuple[str, ...] = ()
    """Globs for its other settings."""
    open_files: tuple[str, ...] = ()
    """Globs for those of its files that have too many other settings to list."""
    clashing_keys: tuple[str, ...] = ()
    """Those of its settings that have the name of one of the gateway's."""
    companions: tuple[str | InFolders, ...] = ()
    """The files whose restrictions it also applies, in rising precedence.

    A relative path starts at the config's folder. The others count only for a config that lies
    where this client keeps it.
    """
    readers: Mapping[str, Callable[[Path], dict[str, Any]]] = field(default_factory=dict)
    """By suffix, what reads those of its companions that are not JSON, YAML or TOML."""
    syntax: Syntax = Syntax.COMMON
    env_syntax: Syntax | None = None
    """That of the values under `env`, if it differs, in a file where the client keeps it."""
    env_files: Callable[[Path, bool, Documents], Iterable[Path]] | None = None
    """Where it looks for a file of more variables. The first that exists counts."""
    fills_from_env: bool = False
    """Whether `$NAME` in a URL or a header may name a value under the entry's own `env`."""
    prefers_own_env: bool = False
    """Whether `${NAME}` in an argument means the entry's `env`, though the gateway has one too."""
    expands_home: bool = False
    """Whether `~` at the start of an argument is the home folder."""
    extends_path: bool = False
    """Whether `PATH` under `env` is added to the inherited one."""
