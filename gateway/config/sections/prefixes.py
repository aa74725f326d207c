"""The prefix that a server's key gives."""

import re
import unicodedata
import zlib
from functools import lru_cache

PREFIX = r"[A-Za-z0-9-]+(?:_[A-Za-z0-9-]+)*"


@lru_cache(maxsize=4096)
def prefix_from(key: str) -> str:
    """`My Server` gives `My_Server`, and `github.com/owner/name` gives `name`."""
    last = re.split(r"[/\\]", key.rstrip("/\\ "))[-1]
    bare = "".join(c for c in unicodedata.normalize("NFKD", last) if not unicodedata.combining(c))
    words = re.findall(r"[A-Za-z0-9-]+", bare)
    # A key in another script leaves nothing, and an empty prefix would mean "unprefixed".
    return "_".join(words) or f"server-{zlib.crc32(key.encode(errors='replace')):08x}"


def cuts_cleanly(prefix: str, separator: str) -> bool:
    """Whether cutting an exposed name at its first separator gives this prefix back."""
    return (prefix + separator).index(separator) == len(prefix)
