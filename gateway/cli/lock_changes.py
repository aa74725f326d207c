"""How the upstreams differ from a lock file, as `check` and `lock` find and show it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby

from gateway.cli.asking import source
from gateway.cli.terminal import console, line, note, print_diff
from gateway.protocol import capabilities, methods
from gateway.protocol.encoding.wire import Json
from gateway.routing.naming.lock import Lock

_STYLES = {"added": "green", "changed": "yellow", "removed": "red"}
_MOST_DIFF_LINES = 60


@dataclass(frozen=True, order=True)
class LockChange:
    """A prompt or tool, by its upstream's own name, that was added, changed or removed."""

    upstream: str
    kind: str
    name: str
    change: str
    diff: str | None = field(default=None, compare=False)

    @property
    def what(self) -> str:
        return f"the {self.kind.removesuffix('s')} {self.name!r}"


def between(old: Lock, new: Lock) -> list[LockChange]:
    changes = [
        LockChange(*entry, "changed" if entry in old.accepted else "added", diff)
        for entry, diff in old.differences(new).items()
    ]
    changes += (
        LockChange(*entry, "removed") for entry in old.accepted if entry not in new.accepted
    )
    return sorted(changes)


def withheld(status: Json) -> list[LockChange]:
    """What a gateway's status says that its lock file withholds."""

    def change(upstream: str, kind: str, name: str, diff: str) -> LockChange:
        return LockChange(
            upstream, kind, name, "added" if "\n@@ -0,0 " in diff else "changed", diff
        )

    return [
        change(upstream, each["kind"], each["name"], each["diff"])
        for upstream, about in status["upstreams"].items()
        for each in about["withheld"]
    ]


async def offered(gateway: source.Source, name: str) -> list[tuple[str, str, Json]]:
    """One upstream's prompts, tools and skills, each after the upstream's name and its kind."""
    offer = await source.offer(gateway, name)
    return [
        (name, kind.key, definition)
        # Some servers suit their lists to the questions that a client can answer.
        for client in (capabilities.NONE, capabilities.EVERY)
        for kind in methods.KINDS
        if kind.lockable and offer.serves(kind.list_method)
        for definition in await source.current_list(gateway, name, kind, client.declared)
    ]


def print_summary(heading: str, changes: Iterable[LockChange]) -> None:
    """The totals, and then every name, with one line for each upstream, change and kind."""

    def row(change: LockChange) -> tuple[str, str, str]:
        return change.upstream, change.change, change.kind

    changes, out = sorted(changes, key=row), console()
    totals = Counter(change.change for change in changes)
    counted = ", ".join(f"{totals[how]} {how}" for how in _STYLES if totals[how])
    out.print(line(f"{heading}: {counted}", "bold"))
    for (upstream, how, kind), group in groupby(changes, row):
        names = ", ".join(change.name for change in group)
        out.print(note(line(f"  {how.title()} {kind} of {upstream}").plain, _STYLES[how], names))


def print_diffs(changes: Iterable[LockChange], whole: bool) -> None:
    """Unless `whole`, differences that would bury the summary are left out."""
    shown, out = [(change, change.diff) for change in changes if change.diff], console()
    length = sum(diff.count("\n") + 1 for _, diff in shown)
    if length > _MOST_DIFF_LINES and not whole:
        out.print(f"Add --diff to see the differences, which take {length:,} lines.")
        return
    for change, diff in shown:
        how = change.change
        out.print()
        out.print(note(how.title(), _STYLES[how], f"{change.upstream}: {change.what}"))
        print_diff(diff)
