"""Telling a slip of the fingers from a different word."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


def plain(key: str) -> str:
    """`include_tools`, `includeTools` and `include-tools` alike."""
    return re.sub(r"[\W_]", "", key.lower())


def suggestion(key: str, known: Iterable[str]) -> str | None:
    """The known key that `key` is most likely a misspelling of."""
    typed = plain(key)
    near = [
        (slips, name)
        for name in known
        # Short words lie close together: two slips turn `auth` into `path` or `author`.
        if (slips := _slips(typed, plain(name))) <= (1 if len(name) < 8 else 2)
    ]
    return min(near, key=lambda pair: pair[0])[1] if near else None


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that is most like `name`, unless none is much like it."""
    by_letters = {plain(one): one for one in known}
    found = get_close_matches(plain(name), by_letters, n=1)
    return by_letters[found[0]] if found else None


def _slips(typed: str, meant: str) -> int:
    """Edit distance in which a swap counts once; difflib rates `auht` no closer than `path`."""
    if abs(len(typed) - len(meant)) > 2:
        return 3
    rows = [list(range(len(meant) + 1))]
    for i, letter in enumerate(typed):
        row = [i + 1]
        for j, other in enumerate(meant):
            best = min(row[j] + 1, rows[i][j + 1] + 1, rows[i][j] + (letter != other))
            if i and j and letter == meant[j - 1] and typed[i - 1] == other:
                best = min(best, rows[i - 1][j - 1] + 1)
            row.append(best)
        rows.append(row)
    return rows[-1][-1]
