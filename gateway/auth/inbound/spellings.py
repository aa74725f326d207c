"""The other ways in which a server might read a URI, so that a rule cannot be spelled around."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import unquote

may_be_uri = re.compile(r"[:/\\%]").search

_DECODINGS = 3
_BLANKS = "".join(map(chr, range(0x21)))
# URL parsers drop tabs and line breaks, and read a backslash as a slash.
_AS_PARSED = str.maketrans("\\", "/", "\t\r\n")
_PARENT_SEGMENT = re.compile(r"(?:^|[/:])\.\.(?:$|[/?#;])")
_AFTER_PATH = re.compile(r"[?#]")
_AUTHORITY = re.compile(r"(?<=://)[^/]*")
_IDLE_HOST_END = re.compile(r"\.?(?::0{0,8}(?:80|443)?)?$")
_SLASHES = re.compile(r"/(?:\.?/)++")
_MARKS = re.compile("(?:M.){31}")
"""Among the categories of a text's characters: more marks in a row than any language has."""


def _unquoted(text: str) -> str:
    for _ in range(_DECODINGS):
        text, before = unquote(text), text
        if text == before:
            break
    return text


def _as_parsed(text: str) -> str:
    return unicodedata.normalize("NFC", text).translate(_AS_PARSED).strip(_BLANKS)


def decoded(text: str) -> str:
    """`text` without percent-encoding, which some servers undo more than once."""
    return _as_parsed(_unquoted(text))


def reduced(text: str) -> str:
    """Decoded `text` without the parts that name nothing. For comparing only: it is no URI."""
    text = _AUTHORITY.sub(_host, text, count=1)
    text = _SLASHES.sub("/", text.replace(":", ":/"))
    return text.removesuffix("/.").removesuffix("/")


def _host(authority: re.Match[str]) -> str:
    host = _IDLE_HOST_END.sub("", authority[0].rpartition("@")[2], count=1)
    is_file = authority.string[: authority.start()].lower().endswith("file://")
    return "" if is_file and host.lower() == "localhost" else host


def readings(uri: str, heads: Iterable[str]) -> set[str] | None:
    """What `uri` might be taken for, after each of `heads`, or None if there is no telling.

    Where `..` leads depends on whether a server decodes or resolves first, and on its links.
    """
    if (plain := _plain_forms(uri)) is None:
        return None
    forms = {head + form for head in heads for form in plain}
    return forms | {reduced(form) for form in forms}


# One request asks about its URI for each server and each set of rules.
@lru_cache(maxsize=16)
def _plain_forms(uri: str) -> tuple[str, str] | None:
    """The URI decoded, with and without its query."""
    text = _unquoted(uri)
    # To normalize a run of marks takes time by the square of its length.
    if not text.isascii() and _MARKS.search("".join(map(unicodedata.category, text))):
        return None
    whole = _as_parsed(text)
    if _PARENT_SEGMENT.search(whole) or unquote(whole) != whole:
        return None
    path = _AFTER_PATH.split(uri, maxsplit=1)[0]
    return whole, whole if path == uri else decoded(path)
