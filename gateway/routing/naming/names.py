"""The names and URIs that clients see, and the way back to an upstream's own."""

import hashlib
import re
from functools import lru_cache
from urllib.parse import quote, unquote

from pydantic_core import Url

from gateway.protocol import skills

DIGEST_LENGTH = 9
"""The end of a shortened name: `_` and eight hex digits."""

_DIGEST = re.compile(r"_[0-9a-f]{8}")
_REFUSED_BY_MODELS = re.compile(r"[^A-Za-z0-9_-]")

_NOT_WEB = r"(?!(?i:https?|data):)"
"""A client may open such a URI itself, so it gets no prefix."""
_SCHEME = re.compile(f"{_NOT_WEB}[A-Za-z][A-Za-z0-9+.-]*(?=:)")
_HEAD = r"(?:[A-Za-z][A-Za-z0-9+.-]*:(?://)?)?"
_AWKWARD = r"\[|/[A-Za-z][:|]"
"""URL parsers drop a host before a drive letter, and take no text before an IPv6 address."""
_PARTS = re.compile(f"{_NOT_WEB}({_HEAD})({_AWKWARD})?")
_QUALIFIED = re.compile(
    rf"{_NOT_WEB}({_HEAD}?)([A-Za-z0-9-]+(?:_[A-Za-z0-9-]+)*)(__|\.[qe]__/~)(.*)", re.DOTALL
)
_AUTHORITY = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://[^/\[]*/")
_ESCAPED = ".e__/~"
_EXPRESSION = re.compile(r"\{([^{}]*)\}")


def tool_name(head: str, own: str, limit: int) -> str:
    """`head + own` if model APIs accept that, or else a name that they do, which ends in a digest.

    Without a `head`, length alone changes no name. With one that they refuse, only length does.
    """
    name = head + own
    accepted = name if _REFUSED_BY_MODELS.search(head) else _REFUSED_BY_MODELS.sub("_", name)
    if name == accepted and (len(name) <= limit or not head):
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[: DIGEST_LENGTH - 1]
    return f"{accepted[: limit - DIGEST_LENGTH]}_{digest}"


def ends_in_digest(name: str) -> bool:
    return _DIGEST.fullmatch(name[-DIGEST_LENGTH:]) is not None


def qualify(prefix: str, uri: str) -> str:
    """`memo://notes` becomes `memo://prefix__notes`. This holds for a template's expansions too.

    A skill's folder must keep the skill's name, so there the prefix is a folder of its own.
    """
    if prefix and uri.startswith(skills.SCHEME):
        return f"{skills.SCHEME}{prefix}/{uri.removeprefix(skills.SCHEME)}"
    parts = _PARTS.match(uri)
    if not prefix or parts is None:
        return uri
    head, awkward = parts.groups()
    return f"{head}{prefix}{'.q__/~' if awkward else '__'}{uri[len(head) :]}"


def as_url(uri: str) -> str | None:
    """The URI as the Python SDK 1.x sends it back. If None, that SDK refuses the whole message."""
    try:
        return str(Url(uri))
    except ValueError:
        return None


def qualify_resource(prefix: str, uri: str) -> str:
    """As `qualify`, but escaped if a URL parser would refuse that or lose its prefix."""
    qualified = qualify(prefix, uri)
    if not prefix:
        return qualified
    parsed = as_url(qualified)
    if parsed == qualified or (parsed and qualified == uri):
        return qualified
    if parsed and (unqualify(parsed) or ("",))[0].lower() == prefix.lower():
        return qualified
    scheme = _SCHEME.match(uri)
    return f"{scheme[0] if scheme else 'resource'}://{prefix}{_ESCAPED}{quote(uri, safe='')}"


def qualify_resources(prefix: str, uris: list[str]) -> list[str]:
    """`qualify_resource` for each. A result may have thousands, mostly under one authority.

    URL parsers take any path, and only a drive letter in it can cost the URI its prefix. So the
    common start is the only part that needs parsing.
    """
    common = _AUTHORITY.match(min(uris)) if len(uris) > 1 else None
    if common and max(uris).startswith(common[0]):
        start, end = qualify(prefix, common[0]), common.end()
        paths = [uri[end:] for uri in uris]
        joined = "".join(paths)
        if ":" not in joined and "|" not in joined and start == qualify_resource(prefix, common[0]):
            return [start + path for path in paths]
    return [qualify_resource(prefix, uri) for uri in uris]


def unqualify(uri: str) -> tuple[str, str] | None:
    """The prefix and the own URI, if this has the qualified form."""
    if uri.startswith(skills.SCHEME):
        prefix, slash, own = uri.removeprefix(skills.SCHEME).partition("/")
        if not f"{prefix}/~".endswith(_ESCAPED):
            return (prefix, skills.SCHEME + own) if slash else None
    found = _QUALIFIED.fullmatch(uri)
    if found is None:
        return None
    head, prefix, mark, rest = found.groups()
    return prefix, unquote(rest) if mark == _ESCAPED else head + rest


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
