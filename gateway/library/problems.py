"""What can be wrong with a library, or with one of its files."""

from dataclasses import dataclass
from typing import Literal

from gateway.protocol.reasons import Reason

Level = Literal["error", "warning", "note"]


@dataclass(frozen=True, slots=True)
class Problem:
    """Something about one file that `check` reports."""

    level: Level
    path: str
    """From the top of the library, with `/` on every system."""
    message: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.path}{f':{self.line}' if self.line else ''}: {self.message}"


class FileError(Exception):
    """One file cannot be served. The others can."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line

    def about(self, path: str, level: Level = "error", outcome: str = "") -> Problem:
        return Problem(level, path, f"{self}{outcome}", self.line)


class LibraryError(Exception):
    """The library as a whole cannot be read. The message continues "Upstream 'name' ..."."""

    def __init__(self, what: str, detail: str = "", reason: Reason = Reason.OVER_LIMIT) -> None:
        super().__init__(what)
        self.detail = detail
        """For the operator only, since it may name a path or a URL."""
        self.reason = reason
