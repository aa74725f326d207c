"""The last lines that an upstream's programs printed, and which of them says why one ended."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain

KEPT = 50

_NAMES_THE_CAUSE = re.compile(
    r"""[\s|]* (Caused\ by:\ |Exception\ in\ thread\ "[^"]*"\ )?
        [\w.$]*(Error|Exception) (\ \[\w+\])? (:|$)
      | (panic|fatal\ error|FATAL\ ERROR):""",
    re.VERBOSE,
)
_FROM_NPM = re.compile(r"npm (error|ERR!) (?!code |errno |syscall |path )")
_TRAILER = re.compile(r"Node\.js v\d|\(Use `node |note: run with `RUST|\s+at |\W*$")
"""What runtimes print after the cause."""


def cause_in(lines: Sequence[str]) -> str:
    """The line most likely to say why a process ended. The very last is often only a footer."""
    latest_first = lines[::-1]
    candidates = chain(
        filter(_NAMES_THE_CAUSE.match, latest_first),
        filter(_FROM_NPM.match, lines),
        (line for line in latest_first if not _TRAILER.match(line)),
        latest_first,
    )
    return next(candidates, "").strip(" \t|")


class LastLines:
    """The unredacted output of the process that last exited, and of the last one to print."""

    def __init__(self) -> None:
        self._exited: deque[str] = deque()
        self._latest: deque[str] = deque()

    def printed(self, lines: deque[str]) -> None:
        self._latest = lines

    def exited(self, lines: deque[str], how: str) -> None:
        lines.append(f"(the process {how})")
        self._exited = lines

    def __bool__(self) -> bool:
        return bool(self._exited or self._latest)

    def __iter__(self) -> Iterator[str]:
        return chain(self._exited, () if self._latest is self._exited else self._latest)
