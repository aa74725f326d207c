"""The other ways in which a server might read a URI, so that a rule cannot be spelled around."""

import re
import unicodedata
from collections.abc import Iterable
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
_SLASHES = re.compile(r"(:|/)(?:\.?/)*+")


def decoded(text: str) -> str:
    """`text` without percent-encoding, which some servers undo more than once."""
    for _ in range(_DECODINGS):
        text = unquote(text)
    return unicodedata.normalize("NFC", text).translate(_AS_PARSED).strip(_BLANKS)


def reduced(text: str) -> str:
    """Decoded `text` without the parts that name nothing. For comparing only: it is no URI."""
    text = _AUTHORITY.sub(_host, text, count=1)
    text = _SLASHES.sub(lambda found: ":/" if found[1] == ":" else "/", text)
    return text.removesuffix("/.").removesuffix("/")


def _host(authority: re.Match[str]) -> str:
    host = _IDLE_HOST_END.sub("", authority[0].rpartition("@")[2], count=1)
    is_file = authority.string[: authority.start()].lower().endswith("file://")
    return "" if is_file and host.lower() == "localhost" else host


def readings(uri: str, heads: Iterable[str]) -> set[str] | None:
    """What `uri` might be taken for, after each of `heads`, or None if there is no telling.

    Where `..` leads depends on whether a server decodes or resolves first, and on its links.
    """
    whole = decoded(uri)
    if _PARENT_SEGMENT.search(whole) or unquote(whole) != whole:
        return None
    bare = decoded(_AFTER_PATH.split(uri, maxsplit=1)[0])
    forms = {head + form for head in heads for form in (whole, bare)}
    return forms | {reduced(form) for form in forms}
