"""Bringing a client's folder up to date, without touching what a person wrote or edited."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from gateway.config.errors import ConfigError
from gateway.export.item import FileContent
from gateway.export.writers import Files, is_plain_path
from gateway.library.files.scan import EXPORT_RECORD, recorded
from gateway.protocol.skills import SKILL_FILE
from gateway.state.files import write_whole

_HEADING = (
    "# Written by `prompt-gateway export`, which changes a file only while it has this sum.\n"
)
_SOURCE = "# source "
"""Starts the part of the record that lists one source's files."""


@dataclass(frozen=True, slots=True)
class _Written:
    """What the record says of one file."""

    source: str
    digest: str
    executable: bool
    """As it was written. A person may have changed the mode since."""


def _sum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Destination:
    """One client's folder below `top`, with the record of what earlier exports wrote there.

    `origin` names the source of this export. The record may be shared, and so holds only a digest.
    """

    def __init__(self, top: Path, folder: Path, origin: str, warn: Callable[[str], None]) -> None:
        self.folder = top / folder
        self.counts: Counter[str] = Counter()
        """Files by what became of them: written, unchanged, removed, kept or from other sources."""
        self._source = _sum(os.fsencode(origin))[:16]
        self._top = top.resolve()
        self._warn = warn
        self._record = self.folder / EXPORT_RECORD
        for path in (self._record, self.folder / "commands", self.folder / "skills"):
            if not self._inside(path):
                raise ConfigError(f"{path} leads out of {top} by a link, so nothing was written.")
        text = self._record.read_text("utf-8", "replace") if self._record.exists() else ""
        # The record may have come with a repository, and so from anybody.
        self._ours = {
            path: _Written("".join(re.findall(r"\A\w+", part)), *about)
            for part in f"\n{text}".split(f"\n{_SOURCE}")
            for path, about in recorded(part).items()
            if is_plain_path(path) and path.startswith(("commands/", "skills/"))
        }

    def update(self, wanted: list[Files], remove: bool) -> None:
        """With `remove`, files of this source that are no longer wanted go."""
        before = dict(self._ours)
        try:
            for files in wanted:
                self._take_over(files)
            paths = {path for files in wanted for path in files}
            theirs = self._edited_skills()
            for path in sorted(self._ours.keys() - paths):
                if self._ours[path].source != self._source:
                    self.counts["from other sources"] += 1
                elif remove:
                    self._remove(path, path.startswith(theirs))
            for files in wanted:
                self._put_all(files)
        finally:
            if self._ours != before:
                self._write_record()

    def _write_record(self) -> None:
        lines, source = [_HEADING], ""
        for path, file in sorted(self._ours.items(), key=lambda each: (each[1].source, each[0])):
            if file.source != source:
                source = file.source
                lines.append(f"{_SOURCE}{source}\n")
            lines.append(f"{file.digest} {'*' if file.executable else ' '}{path}\n")
        write_whole(self._record, "".join(lines).encode(), mode=0o666)

    def _take_over(self, files: Files) -> None:
        """A prompt or skill belongs to the last source that had its name, which may have moved."""
        first, content = next(iter(files.items()))
        earlier = self._ours.get(first)
        if earlier is None or earlier.source == self._source:
            return
        if self._found(first) == earlier.digest != _sum(content.data):
            self._warn(f"{self.folder / first} came from another source, and is replaced.")
        for path, file in self._ours.items():
            if path.startswith(first.removesuffix(SKILL_FILE)):
                self._ours[path] = replace(file, source=self._source)

    def _edited_skills(self) -> tuple[str, ...]:
        """Their folders. An edited `SKILL.md` may still need any file beside it."""
        return tuple(
            path.removesuffix(SKILL_FILE)
            for path, file in self._ours.items()
            if path.endswith(f"/{SKILL_FILE}") and self._found(path) not in (file.digest, None)
        )

    def _put_all(self, files: Files) -> None:
        """A person's own `SKILL.md` makes the whole skill theirs."""
        (first, content), *others = files.items()
        if self._put(first, content):
            for path, content in others:
                self._put(path, content)

    def _put(self, path: str, content: FileContent) -> bool:
        target, digest = self.folder / path, _sum(content.data)
        found, earlier = self._found(path, digest), self._ours.get(path)
        if earlier and found == digest:
            # An edit that the library has since taken over is an edit no more.
            earlier = self._ours[path] = replace(earlier, digest=digest)
        if found is not None and (earlier is None or found != earlier.digest):
            if found == digest:
                self.counts["unchanged"] += 1
            else:
                self._keep(path)
            return False
        if earlier and found == digest and earlier.executable == content.executable:
            self.counts["unchanged"] += 1
            return True
        target.parent.mkdir(parents=True, exist_ok=True)
        write_whole(target, content.data, mode=0o777 if content.executable else 0o666)
        self._ours[path] = _Written(self._source, digest, content.executable)
        self.counts["written"] += 1
        return True

    def _remove(self, path: str, needed: bool) -> None:
        target, found = self.folder / path, self._found(path)
        if found == self._ours[path].digest and needed:
            self.counts["kept"] += 1
        elif found == self._ours[path].digest:
            target.unlink()
            self.counts["removed"] += 1
            with suppress(OSError):
                for parent in Path(path).parents[:-1]:
                    (self.folder / parent).rmdir()
        elif found is not None:
            self._keep(path)
        del self._ours[path]

    def _found(self, path: str, wanted: str = "") -> str | None:
        """The sum of the file that is there. Empty if something else is in the way.

        Git may convert line ends, so a file that differs only in those has the recorded sum, or
        else the `wanted` one.
        """
        target = self.folder / path
        steps = [target, *(self.folder / parent for parent in Path(path).parents[:-2])]
        if any(step.is_symlink() for step in steps) or any(s.is_file() for s in steps[1:]):
            return ""
        if not target.exists():
            return None
        if not target.is_file():
            return ""
        data = target.read_bytes()
        unix = data.replace(b"\r\n", b"\n")
        sums = [_sum(form) for form in (data, unix, unix.replace(b"\n", b"\r\n"))]
        known = (self._ours[path].digest, wanted) if path in self._ours else (wanted,)
        return next((digest for digest in known if digest in sums), sums[0])

    def _inside(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self._top)

    def _keep(self, path: str) -> None:
        why = "has been edited" if path in self._ours else "was not written by export"
        self._warn(f"{self.folder / path} {why}, so it is left as it is.")
        self.counts["kept"] += 1
