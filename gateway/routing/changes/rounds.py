"""After a notice: list again, and tell only the clients whose list has really changed."""

import asyncio
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from gateway import clock
from gateway.background import wait_at_most
from gateway.protocol import methods
from gateway.protocol.call import Call
from gateway.protocol.caller import Rules
from gateway.protocol.errors import McpError
from gateway.protocol.methods import Kind
from gateway.routing.catalog.lists import Catalog, scope_of
from gateway.routing.changes.listener import Listener
from gateway.routing.mount import Mount
from gateway.routing.naming.listing import EMPTY, Listing

Known = dict[Kind, Listing]
"""The lists that a client was last told about."""

_ECHO = 1.0
"""A notice this soon after a list of ours may have been set off by that list."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 60.0
_AT_ONCE = 32


@dataclass(slots=True)
class _Round:
    """The state of one upstream's notices of one sort."""

    pending: dict[Listener, Known] = field(default_factory=dict)
    covered: set[tuple[Hashable, bool, int]] = field(default_factory=set)
    """The changes for which `pending` is complete, so that a flood of notices costs little."""
    awaited: set[asyncio.Event] = field(default_factory=set)
    """Each is set when a first fetch that was in flight during a notice finishes."""
    pause: float = 0.0
    listed_at: float = 0.0
    hurry: asyncio.Event = field(default_factory=asyncio.Event)
    task: asyncio.Task[None] | None = None

    def pace(self, hurry: bool) -> None:
        """A notice that no list of ours can have set off need not wait for the pause."""
        quiet_for = clock.now() - self.listed_at
        if hurry or quiet_for > _ECHO:
            self.hurry.set()
        if quiet_for > _LONGEST_PAUSE and not self.pending:
            self.pause = 0


def _visible(mount: Mount, kind: Kind, listing: Listing, rules: Rules | None) -> dict[str, bytes]:
    return {
        name: definition.body
        for name, definition in listing.entries.items()
        if rules is None or mount.names.may_admit(rules, kind, name)
    }


class Rounds:
    """Lists again after notices, at a pace that no server can turn into a loop."""

    def __init__(self, catalog: Catalog, listeners: set[Listener]) -> None:
        self._catalog = catalog
        self._listeners = listeners
        self._joined = 0
        """How many listeners have ever been added."""
        self._rounds: dict[tuple[Mount, str], _Round] = {}

    def keep_only(self, mounts: Mapping[str, Mount]) -> None:
        self._rounds = {k: r for k, r in self._rounds.items() if mounts.get(k[0].name) is k[0]}

    def someone_joined(self) -> None:
        self._joined += 1

    def schedule(
        self,
        mount: Mount,
        notice: str,
        changed: Hashable,
        sure: bool,
        missed: Known,
        hurry: bool = False,
    ) -> None:
        """Note now what each listener knows, since any client's list may replace it.

        `changed` is the scope that is concerned, or None for all.
        """
        round = self._rounds.setdefault((mount, notice), _Round())
        round.pace(hurry)
        case = changed, sure, self._joined
        if case in round.covered and not missed:
            return
        complete, kinds = True, methods.NOTICES[notice]
        for scope, group in self._concerned(mount, notice, changed).items():
            call = group[0].call
            lists = {k: missed.get(k) or self._told(mount, k, call, changed) for k in kinds}
            known = {kind: listing for kind, listing in lists.items() if listing}
            if sure and not known:
                if self._defer(mount, notice, changed, scope, round):
                    complete = False
                    continue
                known = dict.fromkeys(kinds, EMPTY)
            round.pending |= {
                each: known for each in group if missed or not round.pending.get(each)
            }
        if round.pending and complete:
            round.covered.add(case)
        if round.pending and (round.task is None or round.task.done()):
            round.task = mount.tasks.spawn(self._relist(mount, notice, round))

    def _concerned(
        self, mount: Mount, notice: str, changed: Hashable
    ) -> dict[Hashable, list[Listener]]:
        """The listeners that a change concerns, by the scope of their lists."""
        groups: dict[Hashable, list[Listener]] = {}
        for listener in self._listeners:
            if notice in listener.notices and listener.sees(mount):
                scopes = mount.backend.list_scopes(listener.call)
                if changed is None or changed in scopes:
                    groups.setdefault(scopes[0], []).append(listener)
        return groups

    def _told(self, mount: Mount, kind: Kind, call: Call, changed: Hashable) -> Listing | None:
        """The list that a client has. That of the changed scope counts even if that just ended."""
        catalog, shelf = self._catalog, mount.shelves[kind.list_method]
        entry = None if changed is None else catalog.cache.last(shelf, None, changed)
        entry = entry or catalog.last(mount, kind, call)
        return entry.overtaken or entry.value if entry else None

    def _defer(
        self, mount: Mount, notice: str, changed: Hashable, scope: Hashable, round: _Round
    ) -> bool:
        """A first list that is on its way is what its client will know, so compare with that."""

        async def resume(ended: asyncio.Event) -> None:
            await ended.wait()
            round.awaited.discard(ended)
            self.schedule(mount, notice, changed, True, {})

        for kind in methods.NOTICES[notice]:
            if ended := self._catalog.cache.ending(mount.shelves[kind.list_method], None, scope):
                if ended not in round.awaited:
                    round.awaited.add(ended)
                    mount.tasks.spawn(resume(ended))
                return True
        return False

    async def _relist(self, mount: Mount, notice: str, round: _Round) -> None:
        while round.pending:
            await wait_at_most(round.hurry.wait(), round.pause)
            round.hurry.clear()
            pending, round.pending, round.covered = round.pending, {}, set()
            groups: dict[Hashable, dict[Listener, Known]] = {}
            for listener, known in pending.items():
                if listener in self._listeners:
                    scope = scope_of(mount, listener.call)
                    groups.setdefault(scope, {})[listener] = known
            told, waiting = False, list(groups.values())
            while waiting:
                round.listed_at = float("inf")
                some, waiting = waiting[:_AT_ONCE], waiting[_AT_ONCE:]
                outcomes = [self._compare(mount, notice, round, group) for group in some]
                told |= any(await asyncio.gather(*outcomes))
                round.listed_at = clock.now()
            longer = min(max(2 * round.pause, _FIRST_PAUSE), _LONGEST_PAUSE)
            round.pause = _FIRST_PAUSE if told else longer

    async def _compare(
        self, mount: Mount, notice: str, round: _Round, group: dict[Listener, Known]
    ) -> bool:
        """List again for listeners that share a scope. True if any was told."""
        kinds = {kind for known in group.values() for kind in known}
        try:
            current = await self._current(mount, kinds, next(iter(group)).call)
        except McpError:
            # A backend that is down is listed again when it is back.
            if not mount.backend.fault:
                round.pending.update(group)
            return False
        verdicts: dict[Hashable, bool] = {}
        for listener, known in group.items():
            rules = listener.call.caller.rules
            case = id(known), rules
            if case not in verdicts:
                verdicts[case] = any(
                    current[kind] is not before
                    and _visible(mount, kind, before, rules)
                    != _visible(mount, kind, current[kind], rules)
                    for kind, before in known.items()
                )
            if verdicts[case]:
                listener.send(notice, {})
            if listener in round.pending and current:
                round.pending[listener] = current
        return any(verdicts.values())

    async def _current(self, mount: Mount, kinds: set[Kind], call: Call) -> Known:
        if not kinds and (attending := mount.backend.attend(call)):
            await asyncio.wait([attending])
            if not attending.cancelled():
                attending.result()
        current, catalog = {}, self._catalog
        for kind in kinds:
            # With a list's deadline, since the other listeners wait for this round.
            outcome = catalog.settled(mount, kind, call) or await catalog.current(mount, kind, call)
            if isinstance(outcome, McpError):
                raise outcome
            current[kind] = outcome.value
        return current
