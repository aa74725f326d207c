"""The skills extension, and what a library adds to its prompts so that they can stand for files."""

import hashlib
from collections.abc import Iterator

import msgspec

EXTENSION = "io.modelcontextprotocol/skills"
SKILL_FILE = "SKILL.md"
DIRECTORY_READ = "directoryRead"
DIRECTORY = "inode/directory"
SCHEME = "skill://"
LONGEST_URI = 1024
"""The most characters in the URI of a `SKILL.md`."""

ORIGIN = "prompt-gateway/origin"
"""In the `_meta` of a library's prompt or skill: a `PromptOrigin`."""
FILES = "prompt-gateway/files"
"""In the `_meta` of a rendered skill: the paths of its other files."""
FILE = "prompt-gateway/file"
"""An argument of a library's skill: the path of a file to give in place of the prompt."""
SOURCE = "prompt-gateway/source"
"""An argument of a library's prompt, which then gives its template in `_meta`, under this key."""


class PromptOrigin(msgspec.Struct, frozen=True, omit_defaults=True):
    """The file behind an entry. It holds no URI, so it stays true behind any prefix."""

    digest: str
    """Covers the text and a skill's every file, so the lock file covers them too."""
    name: str = ""
    """The file's own name, if it is listed under a qualified one."""
    skill: bool = False
    encloses: tuple[str, ...] = ()
    """The digests of the skills inside this one."""


def digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def root(uri: str) -> str:
    """The directory of the skill that has this `SKILL.md`."""
    return uri.removesuffix(f"/{SKILL_FILE}")


def folders(uri: str) -> Iterator[str]:
    """The URI and each folder above it, as far as they are short enough to be a skill's."""
    uri = uri[: LONGEST_URI + 1]
    while uri:
        yield uri
        uri = uri.rpartition("/")[0]


def likely_names(uri: str) -> list[str]:
    """The names and URIs that the skill of a `skill://` file could have, by the URI alone."""
    if not uri.startswith(SCHEME):
        return []
    above = [folder for folder in folders(uri) if len(folder) > len(SCHEME)]
    return [name for each in above for name in (each.rpartition("/")[2], f"{each}/{SKILL_FILE}")]
