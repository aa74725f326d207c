"""How much memory the gateway may use: the machine's, or less where a container limits it.

psutil reports the machine even inside a container, so Linux's control groups are read here.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil

_MEMBERSHIPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


class _Layout(NamedTuple):
    """What one version of control groups calls its folder, its files and its idle file cache."""

    folder: str
    limit: str
    used: str
    reclaimable: str


_V1 = _Layout("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")
_V2 = _Layout("", "memory.max", "memory.current", "inactive_file")


def total() -> int:
    """The most bytes that this process and its children could ever use."""
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _limits())])


def available() -> int:
    """The bytes that are left now. File cache that the kernel would drop counts as left."""
    left = (max(0, limit - used) for limit, used in _limits())
    return min([psutil.virtual_memory().available, *left])


def _limits() -> Iterator[tuple[int, int]]:
    """The limit and the use of each limited group that holds this process."""
    for folder, layout in _groups():
        # A group without a limit has no such file, or says "max" in it.
        with suppress(OSError, ValueError):
            limit = int((folder / layout.limit).read_text())
            used = int((folder / layout.used).read_text())
            with suppress(OSError):
                lines = (folder / "memory.stat").read_text().splitlines()
                used -= int(dict(map(str.split, lines)).get(layout.reclaimable, 0))
            yield limit, used


def _groups() -> Iterator[tuple[Path, _Layout]]:
    """The process's group and those around it. A container may see its own as the outermost."""
    with suppress(OSError):
        for line in _MEMBERSHIPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "memory" in controllers.split(","):
                layout, group = _V1 if controllers else _V2, PurePosixPath(path.lstrip("/"))
                for each in (group, *group.parents):
                    yield _GROUPS / layout.folder / each, layout
