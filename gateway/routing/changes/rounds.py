"""After a notice: list again, and tell only the clients whose list has really changed."""

import asyncio
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from gateway import clock
from gateway.protocol import methods
from gateway.protocol.call import Call
from gateway.protocol.caller import Rules
from gateway.protocol.errors import McpError
from gateway.protocol.methods import Kind
from gateway.routing.catalog.listing import EMPTY, Listing
from gateway.routing.catalog.lists import Catalog, Outcome
from gateway.routing.changes.listener import Listener
from gateway.routing.mount import Mount
from gateway.tasks import wait_at_most
from gateway.upstream.site import Key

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
    covered: set[tuple[Key | None, bool, int]] = field(default_factory=set)
    """The changes for which `pending` is complete, so that a flood of notices costs little."""
    awaited: set[asyncio.Event] = field(default_factory=set)
    """The ends of the first lists that a notice has overtaken."""
    pause: float = 0.0
    listed_at: float = 0.0
    hurry: asyncio.Event = field(default_factory=asyncio.Event)
    task: asyncio.Task[None] | None = None


def _visible(mount: Mount, listing: Listing, rules: Rules | None) -> dict[str, bytes]:
    return {
        name: definition.body
        for name, definition in listing.entries.items()
        if rules is None or rules.permits(mount.label, name)
    }


class Rounds:
    def __init__(self, catalog: Catalog, listeners: set[Listener]) -> None:
        self._catalog = catalog
        self._listeners = listeners
        self.joined = 0
        """How many listeners have ever been added."""
        self._rounds: dict[tuple[Mount, str], _Round] = {}

    def keep_only(self, mounts: Mapping[str, Mount]) -> None:
        self._rounds = {k: r for k, r in self._rounds.items() if mounts.get(k[0].name) is k[0]}

    def schedule(
        self, mount: Mount, notice: str, key: Key | None, sure: bool, missed: Known
    ) -> _Round:
        """Note now what each listener knows, since any client's list may replace it."""
        round = self._rounds.setdefault((mount, notice), _Round())
        quiet_for = clock.now() - round.listed_at
        if quiet_for > _ECHO:
            round.hurry.set()
        if quiet_for > _LONGEST_PAUSE and not round.pending:
            round.pause = 0
        if (key, sure, self.joined) in round.covered and not missed:
            return round
        upstream, kinds = mount.upstream, methods.NOTICES[notice]
        by_scope: dict[Hashable, Known] = {}
        deferred: set[Hashable] = set()
        for listener in self._listeners:
            call = listener.call
            if notice not in listener.notices or not listener.sees(mount):
                continue
            if key is not None and key not in upstream.pool.keys_of(call):
                continue
            scope = upstream.list_scope(call)
            if scope not in by_scope:
                lists = {k: missed.get(k) or self._told(mount, k, call, key) for k in kinds}
                known = {kind: listing for kind, listing in lists.items() if listing}
                if sure and not known and self._defer(mount, notice, key, scope, round):
                    deferred.add(scope)
                by_scope[scope] = known or (dict.fromkeys(kinds, EMPTY) if sure else {})
            if scope in deferred:
                continue
            if missed or not round.pending.get(listener):
                round.pending[listener] = by_scope[scope]
        if round.pending:
            if not deferred:
                round.covered.add((key, sure, self.joined))
            if round.task is None or round.task.done():
                round.task = mount.tasks.spawn(self._relist(mount, notice, round))
        return round

    def _told(self, mount: Mount, kind: Kind, call: Call, key: Key | None) -> Listing | None:
        """The list that a client has. That of its own session counts even if that just ended."""
        catalog, shelf = self._catalog, mount.shelves[kind.list_method]
        entry = catalog.cache.last(shelf, None, key) if key and key.caller else None
        entry = entry or catalog.last(mount, kind, call)
        return entry.overtaken or entry.value if entry else None

    def _defer(
        self, mount: Mount, notice: str, key: Key | None, scope: Hashable, round: _Round
    ) -> bool:
        """A first list that is on its way is what its client will know, so compare with that."""

        async def resume(ended: asyncio.Event) -> None:
            await ended.wait()
            round.awaited.discard(ended)
            self.schedule(mount, notice, key, True, {})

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
                    scope = mount.upstream.list_scope(listener.call)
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
        call, upstream = next(iter(group)).call, mount.upstream
        kinds = {kind for known in group.values() for kind in known}
        try:
            if not (kinds or upstream.pool.holders.get(upstream.pool.own_key(call))):
                await upstream.connect(call)
            current: Known = {}
            for kind in kinds:
                # With a list's deadline, since the other listeners wait for this round.
                listed = call.derive(kind.list_method, {})
                outcome: Outcome | None = self._catalog.settled(mount, kind, listed)
                outcome = outcome or (await self._catalog.gather([mount], kind, listed))[mount]
                if isinstance(outcome, McpError):
                    raise outcome
                current[kind] = outcome.value
        except McpError:
            # An upstream that is down is listed again when it is back.
            if not upstream.health.fault:
                round.pending.update(group)
            return False
        verdicts: dict[Hashable, bool] = {}
        for listener, known in group.items():
            rules = listener.call.caller.rules
            case = id(known), rules
            if case not in verdicts:
                verdicts[case] = any(
                    current[kind] is not before
                    and _visible(mount, before, rules) != _visible(mount, current[kind], rules)
                    for kind, before in known.items()
                )
            if verdicts[case]:
                listener.send(notice, {})
            if listener in round.pending and current:
                round.pending[listener] = current
        return any(verdicts.values())
