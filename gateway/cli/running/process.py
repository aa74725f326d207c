"""Settings of the whole process that suit a long-running server."""

import ctypes
import gc
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
"""Parameters of glibc's mallopt(3)."""
LARGE_BLOCK = 4 << 20
KEPT_FREE = 32 << 20
_DESCRIPTORS = 65536


@contextmanager
def loading() -> Iterator[None]:
    """For a server's imports and parts. They stay, so a search for garbage only slows the start."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def tune() -> None:
    # Requests leave no cycles, so frequent collections would only walk over what stays anyway.
    gc.set_threshold(20_000, 2, 2)
    if platform.libc_ver()[0] == "glibc":
        _tune_allocator()
    if sys.platform != "win32":
        import resource

        # Each open stream takes a descriptor, and the usual soft limit is 1,024.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _DESCRIPTORS)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _tune_allocator() -> None:
    """Reuse the memory of ordinary messages, and give that of very large ones back at once.

    By default glibc begins by returning the pages of each block over 128 KiB, which takes longer
    than filling them, and ends by keeping freed blocks of up to 32 MiB.
    """
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, LARGE_BLOCK)
    mallopt(_M_TRIM_THRESHOLD, KEPT_FREE)
