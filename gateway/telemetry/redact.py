"""Keeps known secrets out of any text that leaves the process."""

import json
import re
from collections.abc import Iterable
from urllib.parse import quote

MASK = "[redacted]"
SHORTEST = 4
"""A shorter value protects nothing, and masking it would garble ordinary words and numbers."""
_SHORTEST_LINE = 8
LONGEST = 8192
"""How far past a cut `excerpt` looks for the end of a secret."""
MOST_LASTING = 16_384
MOST_EXPIRING = 512

_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,256}:)[^\s/@]{1,1024}@")

# Dicts as ordered sets, oldest first.
_lasting: dict[str, None] = {}
_expiring: dict[str, None] = {}
_spellings: tuple[str, ...] | None = ()


def register(values: Iterable[str], *, expiring: bool = False) -> None:
    """Mask `values` from now on.

    Tokens that are replaced as time passes are `expiring`: they push out only each other.
    """
    global _spellings
    pool, most = (_expiring, MOST_EXPIRING) if expiring else (_lasting, MOST_LASTING)
    changed = False
    for value in values:
        if len(value) >= SHORTEST:
            changed = changed or value not in pool
            pool.pop(value, None)
            pool[value] = None
    if changed:
        for oldest in list(pool)[:-most]:
            del pool[oldest]
        _spellings = None


def redact(text: str) -> str:
    global _spellings
    spellings = _spellings
    if spellings is None:
        # Longest first, so that a secret which holds another one is masked whole.
        found = {form for value in (*_lasting, *_expiring) for form in forms(value)}
        spellings = _spellings = tuple(sorted(found, key=len, reverse=True))
    for spelling in spellings:
        if spelling in text:
            text = text.replace(spelling, MASK)
    return _URL_PASSWORD.sub(rf"\1{MASK}@", text) if "@" in text else text


def excerpt(text: str, limit: int) -> str:
    """The start of `text`, redacted before it is cut so that no half of a secret is left."""
    seen = text[: limit + LONGEST]
    clean = redact(seen)
    if len(seen) < len(text):
        # Masks shorten the text, which could pull the raw end of `seen` inside the limit.
        return clean[: min(limit, max(0, len(clean) - LONGEST))] + "…"
    return shortened(clean, limit)


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[:limit] + "…"


def forms(value: str) -> tuple[str, ...]:
    """A secret as it stands, and as it would be quoted in JSON, by Python and in a URL.

    A child's output is logged line by line, so the lines of a PEM key count singly too.
    """
    return (
        value,
        *(line for line in map(str.strip, value.splitlines()) if len(line) >= _SHORTEST_LINE),
        json.dumps(value)[1:-1],
        repr(value)[1:-1],
        quote(value, safe="", errors="replace"),
    )
