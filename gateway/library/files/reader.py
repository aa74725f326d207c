"""Reading a library's files into prompts. A file that has not changed is not read again."""

import os
import re
import time
import unicodedata
from dataclasses import dataclass, field
from itertools import takewhile

from gateway.library import limits
from gateway.library.files import formats
from gateway.library.files.formats import Document, Format
from gateway.library.files.scan import Candidate, Node, Parts, Scan, Stamp, stamp
from gateway.library.problems import FileError, LibraryError, Problem
from gateway.protocol import skills
from gateway.protocol.skills import SKILL_FILE

_COARSEST_CLOCK_NS = 2_000_000_000
_SKILL_NAME = re.compile(r"(?=.{1,64}\Z)[a-z0-9]+(?:-[a-z0-9]+)*")
_LONGEST_DESCRIPTION = 1024
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_ONLY_A_PROMPT = ". Hosts would refuse the skill, so it is served only as a prompt"


@dataclass(slots=True)
class File:
    """The bytes of one file, exactly as they were on disk."""

    data: bytes
    digest: str
    executable: bool
    documents: dict[Format, Document] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Prompt:
    """One prompt or skill, before it is compared with the others of its name."""

    name: str
    parts: Parts
    form: Format
    document: Document
    digest: str
    """Covers all that it says, and a skill's every file. Equal copies have equal digests."""
    files: dict[str, File]
    """A skill's files, by their paths within it."""
    loadable: bool
    """Whether it is a skill that hosts of the skills extension accept."""

    @property
    def path(self) -> str:
        return "/".join(self.parts)


class Reader:
    """Reads one library, again and again. Its methods block."""

    def __init__(self, above: Parts, follow_links: bool = False) -> None:
        self._above = above
        self._follow_links = follow_links
        self._stamps: dict[str, Stamp | None] = {}
        self._files: dict[str, tuple[Stamp | None, File]] = {}
        self._settled = False

    @property
    def watched(self) -> int:
        """How many paths `changed` looks at."""
        return len(self._stamps)

    def changed(self) -> bool:
        """Whether `read` might give something else than it did last."""
        return not self._settled or any(stamp(p) != seen for p, seen in self._stamps.items())

    def read(self, root: str) -> tuple[list[Prompt], list[Problem]]:
        """Raises LibraryError."""
        self._settled, began = False, time.time_ns()
        scan = Scan(root, self._above, self._follow_links)
        reading = _Reading(scan, self._files)
        prompts = [prompt for each in scan.found if (prompt := reading.prompt(each))]
        # A second edit within one tick of the file system's clock would leave the same stamp.
        recent = {
            path
            for path, seen in scan.stamps.items()
            if seen and abs(seen[0] - began) < _COARSEST_CLOCK_NS
        }
        self._files = {
            path: (None if path in recent else scan.stamps[path], file)
            for path, file in reading.files.items()
        }
        self._stamps, self._settled = scan.stamps, not recent
        return prompts, list(dict.fromkeys(scan.problems))


class _Reading:
    """One pass over the files of a scan, to which it adds their stamps and problems."""

    def __init__(self, scan: Scan, earlier: dict[str, tuple[Stamp | None, File]]) -> None:
        self.files: dict[str, File] = {}
        self._stamps, self._problems = scan.stamps, scan.problems
        self._earlier = earlier
        self._size = 0

    def prompt(self, found: Candidate) -> Prompt | None:
        node, form = found.node, found.form
        try:
            file = self._file(node, limits.PROMPT_BYTES)
            if form not in file.documents:
                file.documents[form] = formats.parse(form, file.data)
        except FileError as error:
            self._problems.append(error.about(node.path))
            return None
        document = file.documents[form]
        outcome = _ONLY_A_PROMPT if form is Format.SKILL else ""
        self._problems += [why.about(node.path, level, outcome) for level, why in document.flaws]
        if form is Format.SKILL:
            return self._skill(found, file)
        text = file.data.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
        digest = file.digest if text == file.data else skills.digest(text)
        return Prompt(usable_name(found.name), node.parts, form, document, digest, {}, False)

    def _skill(self, found: Candidate, main: File) -> Prompt:
        node, document = found.node, main.documents[Format.SKILL]
        files, loadable = {SKILL_FILE: main}, not document.flaws
        try:
            files = self._skill_files(found)
            if loadable:
                _check_fields(document, main)
        except FileError as error:
            self._problems.append(error.about(node.path, "warning", _ONLY_A_PROMPT))
            loadable = False
        manifest = "".join(f"{file.digest} {path}\n" for path, file in files.items())
        name, digest = usable_name(document.name or found.name), skills.digest(manifest.encode())
        return Prompt(name, node.parts, Format.SKILL, document, digest, files, loadable)

    def _skill_files(self, skill: Candidate) -> dict[str, File]:
        if len(skill.files) > limits.SKILL_FILES:
            raise FileError(f"has more than {limits.SKILL_FILES} files")
        stamps = (self._stamp(node) for node in skill.files)
        if sum(seen[2] for seen in stamps if seen) > limits.SKILL_BYTES:
            raise FileError(f"has more than {limits.SKILL_BYTES // limits.MIB} MiB of files")
        files = {}
        for node in skill.files:
            path = "/".join(node.parts[len(skill.node.parts) - 1 :])
            try:
                files[path] = self._file(node, limits.SKILL_BYTES)
            except FileError as error:
                raise FileError(f"its file {path} {error}") from None
        return files

    def _stamp(self, node: Node) -> Stamp | None:
        if node.location not in self._stamps:
            self._stamps[node.location] = stamp(node.location)
        return self._stamps[node.location]

    def _file(self, node: Node, most: int) -> File:
        file = self.files.get(node.location)
        if file is None:
            now, (then, file) = self._stamp(node), self._earlier.get(node.location, (None, None))
            if file is None or then is None or then != now:
                read = _read(node.location, most)
                same = file and (file.digest, file.executable) == (read.digest, read.executable)
                file = file if file and same else read
            self.files[node.location] = file
            self._size += len(file.data)
            if self._size > limits.LIBRARY_BYTES:
                raise LibraryError(f"has more than {limits.LIBRARY_BYTES // limits.MIB} MiB")
        _check_size(len(file.data), most)
        return file


def _read(location: str, most: int) -> File:
    try:
        with open(location, "rb", buffering=0) as opened:
            about = os.fstat(opened.fileno())
            _check_size(about.st_size, most)
            data = opened.read()
    except OSError as error:
        raise FileError(f"cannot be read: {error.strerror}") from None
    if data.startswith(_LFS_POINTER):
        raise FileError("is a pointer of Git LFS; commit the file itself")
    return File(data, skills.digest(data), bool(about.st_mode & 0o100))


def _check_size(size: int, most: int) -> None:
    if size > most:
        raise FileError(f"is larger than {most // limits.MIB} MiB")


def _check_fields(document: Document, file: File) -> None:
    name, description = document.fields.get("name"), document.fields.get("description")
    if not isinstance(name, str) or not _SKILL_NAME.fullmatch(name):
        reason = "needs a `name` of at most 64 lower-case letters, digits and single hyphens"
        raise FileError(reason, document.lines.get("name", 1))
    if not isinstance(description, str) or not 0 < len(description) <= _LONGEST_DESCRIPTION:
        reason = f"needs a `description` of at most {_LONGEST_DESCRIPTION:,} characters"
        raise FileError(reason, document.lines.get("description", 1))
    if re.search(rb"\r[^\n]", file.data.partition(b"\n---")[0]):
        raise FileError("ends its lines with a bare carriage return", 1)


def usable_name(name: str) -> str:
    """A name that can be typed after a slash."""
    composed = unicodedata.normalize("NFC", name)
    return re.sub(r"[^\w.-]+", _marks_and_hyphen, composed).strip("-.")[:128] or "prompt"


def _marks_and_hyphen(run: re.Match[str]) -> str:
    """Accents and vowel signs are no word characters to `re`, but belong to the letter before."""
    marks = "".join(takewhile(_is_mark, run[0])) if run.start() else ""
    return marks if marks == run[0] else f"{marks}-"


def _is_mark(character: str) -> bool:
    invisible = "VARIATION SELECTOR" in unicodedata.name(character, "")
    return unicodedata.category(character) in ("Mn", "Mc") and not invisible
