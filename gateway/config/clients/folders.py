"""The folders around a workspace in which clients look for a project's files."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class InFolders:
    """Files that a client looks for in each of several folders."""

    folders: Callable[[Path], list[Path]]
    """From the workspace to those folders, in rising precedence."""
    paths: tuple[str, ...]


def upwards(folder: Path) -> list[Path]:
    return [folder, *folder.parents]


def up_to_git_root(folder: Path) -> list[Path]:
    """Outside a git work tree, these go up to the root of the file system."""
    folders, root = upwards(folder), _git_root(folder)
    return folders[: folders.index(root) + 1] if root else folders


def down_from_git_root(folder: Path) -> list[Path]:
    return up_to_git_root(folder)[::-1]


def down_within_git(folder: Path) -> list[Path]:
    """Outside a git work tree, only the folder itself."""
    return down_from_git_root(folder) if _git_root(folder) else [folder]


def git_roots(folder: Path) -> list[Path]:
    """The root of the folder's work tree, and that of the main one if it is a linked one."""
    if not (root := _git_root(folder)):
        return []
    try:
        own = root / (root / ".git").read_text("utf-8").removeprefix("gitdir:").strip()
        shared = own / (own / "commondir").read_text("utf-8").strip()
    except (OSError, ValueError):
        return [root]
    return [root, Path(os.path.normpath(shared)).parent]


def _git_root(folder: Path) -> Path | None:
    return next((one for one in upwards(folder) if os.path.exists(one / ".git")), None)
