"""The names and URIs that clients see, and the way back to an upstream's own."""

import hashlib
import re
from functools import lru_cache

DIGEST_LENGTH = 9
"""The end of a shortened name: `_` and eight hex digits."""

_NOT_WEB = r"(?!(?i:https?):)"
"""A client may fetch such a URI itself, so it is never rewritten."""
_HEAD = r"(?:[A-Za-z][A-Za-z0-9+.-]*:(?://)?)?"
_AWKWARD = r"\[|/[A-Za-z][:|]"
"""URL parsers drop a host before a drive letter, and take no text before an IPv6 address."""
_PARTS = re.compile(f"{_NOT_WEB}({_HEAD})({_AWKWARD})?")
_QUALIFIED = re.compile(
    rf"{_NOT_WEB}({_HEAD}?)([A-Za-z0-9-]+(?:_[A-Za-z0-9-]+)*)(?:__|\.q__/~)(.*)", re.DOTALL
)
_EXPRESSION = re.compile(r"\{([^{}]*)\}")


def shorten(name: str, limit: int) -> str:
    if len(name) <= limit:
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[: DIGEST_LENGTH - 1]
    return f"{name[: limit - DIGEST_LENGTH]}_{digest}"


def qualify(prefix: str, uri: str) -> str:
    """`memo://notes` becomes `memo://prefix__notes`. This holds for a template's expansions too."""
    parts = _PARTS.match(uri)
    if not prefix or parts is None:
        return uri
    head, awkward = parts.groups()
    return f"{head}{prefix}{'.q__/~' if awkward else '__'}{uri[len(head) :]}"


def unqualify(uri: str) -> tuple[str, str] | None:
    """The prefix and the own URI, if this has the qualified form."""
    found = _QUALIFIED.fullmatch(uri)
    return (found[2], found[1] + found[3]) if found else None


@lru_cache(maxsize=4096)
def _literals(template: str) -> list[str]:
    return _EXPRESSION.split(template)[::2]


def matches(template: str, uri: str) -> bool:
    """Whether the template's fixed parts stand in the URI. Takes linear time, unlike a regex."""
    first, *others = _literals(template)
    if not others:
        return uri == first
    *middle, last = others
    at, end = len(first), len(uri) - len(last)
    if at > end or not (uri.startswith(first) and uri.endswith(last)):
        return False
    for literal in middle:
        at = uri.find(literal, at, end)
        if at < 0:
            return False
        at += len(literal)
    return True
