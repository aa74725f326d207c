"""Which client a file belongs to, and which folders and other files go with it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateway.config.clients.dialect import ANY, Dialect
from gateway.config.clients.dialects import COMMON, DIALECTS
from gateway.config.clients.folders import InFolders, git_roots
from gateway.config.errors import Invalid
from gateway.config.reading import formats
from gateway.config.reading.variables import Unset, Variables
from gateway.config.restrictions.base import Documents, SettingsFile

SYSTEM_ROOT = Path("/")
"""Where the paths of files that an administrator installs begin."""


@dataclass(frozen=True)
class Origin:
    """What follows from where a config lies and from what it holds."""

    path: Path
    dialect: Dialect
    in_place: bool
    """Whether it lies where that client keeps it, rather than only looking like its file."""
    folder: Path
    """What its paths are relative to."""
    workspace: Path
    of_project: bool
    """Whether it belongs to the project in `workspace`, whose programs then run there."""


def origin_of(path: Path, data: dict[str, Any]) -> Origin:
    folder, workspace, of_project, owner = path.parent, path.parent, False, None
    if owner := next((one for one in DIALECTS if any(map(path.match, one.user_files))), None):
        workspace = Path.cwd()
    elif found := next(_projects(path), None):
        owner, folder = found
        workspace, of_project = folder, True
    # A client's settings in the home folder serve whichever project is open.
    if folder == Path(os.path.expanduser("~")):
        workspace, of_project = Path.cwd(), False
    possible = [one for one in DIALECTS if path.suffix.lower() in one.suffixes]
    if owner and owner in possible:
        return Origin(path, owner, True, folder, workspace, of_project)
    marked = (
        one
        for one in possible
        if path.name in one.file_names or any(_holds(data, mark) for mark in one.marks)
    )
    return Origin(path, next(marked, COMMON), False, folder, workspace, of_project)


def _projects(path: Path) -> Iterator[tuple[Dialect, Path]]:
    """The clients that keep a project's file at this path, outermost project first."""
    found = [
        (dialect, path.parents[pattern.count("/")])
        for dialect in DIALECTS
        for pattern in dialect.project_files
        if path.match(pattern)
    ]
    return iter(sorted(found, key=lambda pair: len(pair[1].parts)))


def _holds(data: object, place: formats.Place) -> bool:
    if not place:
        return True
    if not isinstance(data, dict | list):
        return False
    items = data.items() if isinstance(data, dict) else enumerate(data)
    return any(_holds(item, place[1:]) for key, item in items if place[0] in (ANY, key))


def companions(origin: Origin) -> list[Path]:
    """The files that the client reads with this one, whether or not they exist.

    A pattern gives its folder, which changes when a file is added, and then the files in it.
    """
    found = []
    for written in origin.dialect.companions:
        for path, is_pattern in _located(written, origin):
            found += _matching(path) if is_pattern else [path]
    return list(dict.fromkeys(found))


def _matching(pattern: Path) -> list[Path]:
    folders = [pattern.parent]
    if pattern.parent.name == "**":
        folders = [pattern.parents[1], *sorted(pattern.parents[1].glob("**/"))]
    return [path for one in folders for path in (one, *sorted(one.glob(pattern.name)))]


def _located(written: str | InFolders, origin: Origin) -> Iterator[tuple[Path, bool]]:
    """The paths that one of a dialect's companions stands for, and whether each is a pattern."""
    if isinstance(written, InFolders):
        for folder in written.folders(origin.workspace) if origin.in_place else ():
            yield from ((folder / path, "*" in path) for path in written.paths)
    elif origin.in_place or not written.startswith(("$", "/")):
        try:
            filled = Variables(origin.path.parent, origin.workspace).expand(written, {})
        except Unset:
            return
        path = SYSTEM_ROOT / filled[1:] if written[0] == "/" else origin.path.parent / filled
        yield path, "*" in written


def documents(origin: Origin, data: dict[str, Any], paths: list[Path]) -> list[SettingsFile]:
    """The config and those of its companions that exist, in the client's order."""
    variables = Variables(origin.path.parent, origin.workspace)
    here = origin.workspace if origin.of_project else Path.cwd()
    found = []
    for path in dict.fromkeys([*paths, origin.path]):
        is_config = path == origin.path
        if is_config or os.path.isfile(path):
            content = data if is_config else _read(path, origin.dialect)
            project = _project_key(content.get("projects"), here)
            found.append(SettingsFile(path, content, variables, project, is_config))
    return found


def env_files(origin: Origin, documents: Documents) -> list[Path]:
    """The files of variables that the client looks for, up to the first that exists."""
    found = []
    if origin.in_place and (places := origin.dialect.env_files):
        for path in places(origin.workspace, origin.of_project, documents):
            found.append(path)
            if os.path.isfile(path):
                break
    return found


def _read(path: Path, dialect: Dialect) -> dict[str, Any]:
    try:
        return dialect.readers.get(path.suffix, formats.read)(path)
    except Invalid as error:
        raise Invalid(f"its client also reads {path}: {error}") from None


def _project_key(projects: object, here: Path) -> str | None:
    """The key for a folder, or else for the git work tree that it is in."""
    if not isinstance(projects, dict):
        return None
    keys = {_canonical(key): key for key in projects if os.path.isabs(key) and "\0" not in key}
    return next(
        (keys[one] for one in map(_canonical, (here, *git_roots(here))) if one in keys), None
    )


def _canonical(path: str | Path) -> str:
    return os.path.normcase(os.path.realpath(path))
