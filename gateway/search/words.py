"""From text to the terms that are indexed and looked up."""

import unicodedata
from functools import lru_cache

import regex
import Stemmer  # type: ignore[import-not-found]

_LONGEST_WORD = 64
_UNSPACED = (
    r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}"
    r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
)
_LETTER = r"[\p{L}\p{M}\p{N}]"
_WORDS = regex.compile(
    rf"[{_LETTER}--[{_UNSPACED}]]{{1,{_LONGEST_WORD}}}|[{_LETTER}&&[{_UNSPACED}]]{{1,1000}}",
    regex.V1,
).findall
_is_unspaced = regex.compile(f"[{_UNSPACED}]").match
_characters = regex.compile(r"\X").findall
_camel_parts = regex.compile(
    r"(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})|(?<=\p{L}{2})(?=\p{N})"
).split
# In other scripts a mark is a vowel or a tone, and tells words apart.
_ACCENTS = regex.compile(r"[\u0300-\u036f]|[\p{Mn}&&[\p{scx=Hebrew}\p{scx=Arabic}]]", regex.V1)
_STROKED = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe"}
)
_stem = Stemmer.Stemmer("english", 0).stemWord

_COMMON_WORDS = """
    a an the this that these those some any each every such no not
    i me my we us our you your he him his she her it its they them their
    what which who whom whose when where why how there here
    am is are was were be been being do does did have has had
    can could may might must shall should will would
    and or but nor if then than so as because while also just very please
    of to for from with without by at in into on onto off out up down over under about
    s t d m ll re ve
"""
COMMON = frozenset(map(_stem, _COMMON_WORDS.split()))
"""The terms of English words that say little by themselves."""


def fold(text: str) -> str:
    """`text` without case, accents or wide forms."""
    if text.isascii():
        return text.lower()
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", plain).translate(_STROKED)


def name_key(name: str) -> str:
    """Equal for `list_files`, `listFiles` and "List files"."""
    folded = fold(name)
    return "".join(_WORDS(folded)) or folded


def terms(text: str) -> list[str]:
    words = _WORDS(unicodedata.normalize("NFKC", text))
    return [term for word in words for term in _terms_of(word)]


def spaced(name: str) -> str:
    """`files__readTextFile` as "files read Text File"."""
    return " ".join(part for word in _WORDS(name) for part in _camel_parts(word))


@lru_cache(maxsize=20_000)
def _terms_of(word: str) -> tuple[str, ...]:
    if _is_unspaced(word):
        # Where words end is not written, so each character and each pair stands for one.
        single = _characters(word)
        return (*single, *map(str.__add__, single, single[1:]))
    # `GitHub` is found as "github", and `getFileInfo` as "file".
    parts = dict.fromkeys(map(fold, (word, *_camel_parts(word))))
    return tuple(_stem(part) for part in parts if part)
