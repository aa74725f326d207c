"""Finding the prompt files and skills below a folder, and noticing when they change."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from gateway.library import limits
from gateway.library.files.formats import Format
from gateway.library.problems import LibraryError, Problem
from gateway.protocol.reasons import Reason
from gateway.protocol.skills import SKILL_FILE

EXPORT_RECORD = ".prompt-gateway-export"
"""The list of the files that `export` wrote below the folder that holds it."""

_SUFFIXES = (".md", ".toml")
_COMMAND_FOLDERS = frozenset({"commands", "command", "prompts"})
_OPENCODE_FOLDERS = frozenset({".opencode", "opencode"})
_GENERATED = re.compile(
    r"node_modules|__pycache__|site-packages"
    r"|\.(?:git|hg|svn|jj|tox|nox|venv|cache|\w+_cache|history|[Tt]rash.*|\..+)"
)
_NOT_OWN = frozenset({"docs", "doc", "vendor", "third_party", "worktrees"})
_HOLDERS = _COMMAND_FOLDERS | {"skills"}
_LANGUAGE = "ar|cn|de|en|es|fa|fr|he|hi|id|it|ja|jp|ko|kr|nl|pl|pt|ru|th|tr|tw|uk|vi|zh"
_NO_PROMPT = re.compile(
    # `readme_zh.md` is a translation, but `readme-update.md` is a command.
    rf"(?i:readme(?:\.[\w-]+|[_-](?:{_LANGUAGE})(?:[_-]\w+)?)?\.md)|README[_-][\w-]+\.md"
    r"|(?i:.*\.(?:agent|instructions|chatmode)\.md)"
    r"|(?:CHANGELOG|CHANGES|HISTORY|CONTRIBUTING|CODE_OF_CONDUCT|LICEN[CS]E|NOTICE|SECURITY"
    r"|SUPPORT|AUTHORS|AGENTS|CLAUDE|GEMINI)\.md"
)

Stamp = tuple[int, int, int, int]
Parts = tuple[str, ...]


def stamp(path: str) -> Stamp | None:
    """This differs once a file has changed, or a folder's entries have. It starts with ctime."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ctime_ns, found.st_mtime_ns, found.st_size, found.st_ino


@dataclass(frozen=True, slots=True)
class Node:
    """A file or folder of the library."""

    parts: Parts
    location: str
    """Where it is on disk, with every link resolved."""
    is_folder: bool

    @property
    def path(self) -> str:
        return "/".join(self.parts) or "."


@dataclass(slots=True)
class Candidate:
    """A file that should be a prompt."""

    node: Node
    form: Format
    name: str
    """By its path. A skill's front matter may give another."""
    files: list[Node] = field(default_factory=list)
    """All files of a skill, `SKILL.md` among them."""


class Scan:
    """One walk through a library. Raises LibraryError.

    `above` are the names of the library's folder and its parent. They count as the names inside
    it do, so that `prompts` and `.opencode/commands` may themselves be the library.
    """

    def __init__(self, root: str, above: Parts, follow_links: bool) -> None:
        self.found: list[Candidate] = []
        self.problems: list[Problem] = []
        self.stamps = {root: stamp(root)}
        """Of every folder and link that was looked at."""
        self._root = os.path.realpath(root)
        self._above = above
        self._follow_links = follow_links
        self._loose: list[Candidate] = []
        self._exported: set[str] = set()
        self._entries = 0
        try:
            os.scandir(root).close()
        except OSError as error:
            detail = f"{root}: {error.strerror}"
            raise LibraryError("cannot read its folder", detail, Reason.NO_LIBRARY) from None
        self._walk(Node((), self._root, True), (), ())
        self._choose()

    def _choose(self) -> None:
        # Copies that were exported into the library would clash with their originals.
        own = [each for each in self.found if each.node.path not in self._exported]
        if own:
            message = "is not served; to serve it, move it into a folder named `prompts`"
            self.problems += [Problem("note", each.node.path, message) for each in self._loose]
        self.found = own or self._loose or self.found
        if len(self.found) > limits.PROMPTS:
            raise LibraryError(f"has more than {limits.PROMPTS:,} prompts")

    def _walk(
        self, folder: Node, parents: Parts, skills: tuple[tuple[Candidate, str], ...]
    ) -> None:
        """`parents` are the locations above `folder`, and `skills` those that enclose it."""
        entries = self._list(folder, parents)
        if "pyvenv.cfg" in entries or "conda-meta" in entries:
            return
        if EXPORT_RECORD in entries and not skills:
            self._read_record(folder, entries[EXPORT_RECORD])
        if SKILL_FILE in entries:
            node = self._node(folder, entries[SKILL_FILE], folder.location)
            if node is None or node.is_folder:
                return
            skill = Candidate(node, Format.SKILL, (*self._above, *folder.parts)[-1])
            self.found.append(skill)
            skills = (*skills, (skill, folder.location))
        elif not skills and self._is_not_own(folder):
            return
        for node in self._children(folder, entries, skills[-1][1] if skills else None):
            if node.is_folder:
                self._walk(node, (*parents, folder.location), skills)
            elif not skills:
                self._classify(node)
            else:
                for skill, _ in skills:
                    skill.files.append(node)

    def _is_not_own(self, folder: Node) -> bool:
        """`commands/docs` or `skills/docs` is a group of those, and not the repository's manual."""
        parts = folder.parts
        return bool(parts) and parts[-1] in _NOT_OWN and _HOLDERS.isdisjoint(parts)

    def _list(self, folder: Node, parents: Parts) -> dict[str, os.DirEntry[str]]:
        if folder.location in parents:
            self._skip(folder.parts, "it is a link to a folder that holds it")
            return {}
        if len(parents) > limits.FOLDER_DEPTH:
            self._skip(folder.parts, f"it is more than {limits.FOLDER_DEPTH} folders deep")
            return {}
        self.stamps.setdefault(folder.location, stamp(folder.location))
        entries = {}
        try:
            with os.scandir(folder.location) as listed:
                for entry in listed:
                    entries[entry.name] = entry
                    self._entries += 1
                    if self._entries > limits.SCANNED_ENTRIES:
                        raise LibraryError(
                            f"has more than {limits.SCANNED_ENTRIES:,} files and folders; "
                            "name the one with the prompts as `folder`"
                        )
        except OSError as error:
            self.problems.append(Problem("error", folder.path, f"cannot be read: {error.strerror}"))
        return entries

    def _children(
        self, folder: Node, entries: dict[str, os.DirEntry[str]], skill: str | None
    ) -> Iterator[Node]:
        for name in sorted(entries):
            hidden = name.startswith(".") and (skill or not os.path.isdir(entries[name]))
            if hidden or _GENERATED.fullmatch(name):
                continue
            if node := self._node(folder, entries[name], skill):
                yield node

    def _node(self, folder: Node, entry: os.DirEntry[str], skill: str | None) -> Node | None:
        parts = (*folder.parts, entry.name)
        if not entry.name.isprintable() or "\\" in entry.name:
            shown = (*folder.parts, ascii(entry.name)[1:-1])
            self._skip(shown, "its name holds a backslash or a character that is not printable")
            return None
        if not entry.is_symlink():
            is_folder = entry.is_dir()
            return Node(parts, entry.path, is_folder) if is_folder or entry.is_file() else None
        self.stamps[entry.path] = stamp(entry.path)
        try:
            target = os.path.realpath(entry.path, strict=True)
            mode = os.stat(target).st_mode
        except OSError:
            self._skip(parts, "it is a link that leads nowhere")
            return None
        if refusal := self._refusal(target, skill, stat.S_ISDIR(mode)):
            self._skip(parts, f"it is a link that {refusal}")
            return None
        usable = stat.S_ISDIR(mode) or stat.S_ISREG(mode)
        return Node(parts, target, stat.S_ISDIR(mode)) if usable else None

    def _refusal(self, target: str, skill: str | None, is_folder: bool) -> str | None:
        inside = os.path.join(skill or self._root, "")
        if not os.path.join(target, "").startswith(inside):
            if skill:
                return "leaves its skill"
            if not self._follow_links:
                return "leaves the library (see `follow_links`)"
        steps = target.removeprefix(inside).split(os.sep)
        hidden = steps
        # Prompts are at home in hidden folders such as .claude, but so are keys.
        if not skill and (is_folder or target.lower().endswith(_SUFFIXES)):
            hidden = [] if is_folder else steps[-1:]
        if ".git" in steps or any(step.startswith(".") for step in hidden):
            return "leads to a hidden file"
        return None

    def _skip(self, parts: Parts, why: str) -> None:
        self.problems.append(Problem("warning", "/".join(parts), f"is skipped, because {why}"))

    def _classify(self, node: Node) -> None:
        *folders, name = node.parts
        stem, suffix = os.path.splitext(name)
        if suffix.lower() not in _SUFFIXES or _NO_PROMPT.fullmatch(name):
            return
        holder, groups = self._command_folder(folders)
        called = "-".join([*groups, stem.removesuffix(".prompt")])
        if suffix.lower() == ".toml":
            if holder == "commands":
                self.found.append(Candidate(node, Format.GEMINI, called))
        elif stem.endswith(".prompt") or node.location.endswith(".prompt.md"):
            self.found.append(Candidate(node, Format.COPILOT, called))
        elif stem.lower() == "skill" and "skills" in folders:
            self._skip(node.parts, f"a skill's file must be named {SKILL_FILE}, in capitals")
        elif holder:
            opencode = not _OPENCODE_FOLDERS.isdisjoint((*self._above, *folders))
            form = Format.OPENCODE if opencode else Format.COMMAND
            self.found.append(Candidate(node, form, called))
        elif not folders:
            self._loose.append(Candidate(node, Format.COMMAND, called))

    def _command_folder(self, folders: list[str]) -> tuple[str, list[str]]:
        """The nearest folder of commands above a file, and the folders between the two."""
        for at in reversed(range(len(folders))):
            if folders[at] in _COMMAND_FOLDERS:
                return folders[at], folders[at + 1 :]
        # A repository named `prompts` has its .github, and notes beside its skills.
        apart = any(name.startswith(".") or name in ("skills", "agents") for name in folders)
        if self._above[-1] in _COMMAND_FOLDERS and not apart:
            return self._above[-1], folders
        return "", []

    def _read_record(self, folder: Node, entry: os.DirEntry[str]) -> None:
        if entry.is_file(follow_symlinks=False):
            with suppress(OSError, ValueError), open(entry, encoding="utf-8") as file:
                for path in recorded(file.read(limits.SKILL_BYTES)):
                    self._exported.add("/".join((*folder.parts, path)))


def recorded(text: str) -> dict[str, tuple[str, bool]]:
    """The SHA-256 of each path in an export's record, and whether it was written as executable.

    The record has the form of `sha256sum`, whose `*` before a path here marks an executable.
    """
    lines = re.findall(r"^([0-9a-f]{64}) ([ *])(.+?)\r?$", text, re.MULTILINE)
    return {path: (digest, mark == "*") for digest, mark, path in lines}
