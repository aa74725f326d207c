"""The lists of an endpoint's backends as one list, which is kept encoded."""

import hashlib
import math
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from cachetools import FIFOCache

from gateway import clock
from gateway.cache.store import CacheEntry
from gateway.config.settings import Settings
from gateway.protocol import errors, methods
from gateway.protocol.call import Call, Result
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Encoded
from gateway.protocol.errors import McpError
from gateway.protocol.faults import is_upstreams_own
from gateway.protocol.methods import Kind
from gateway.protocol.revisions import MISSING, STALE
from gateway.routing.catalog import owners, task_support
from gateway.routing.catalog.lists import Catalog
from gateway.routing.catalog.owners import Part
from gateway.routing.catalog.skill_guard import needs_guard
from gateway.routing.catalog.view import View
from gateway.routing.mount import Mount
from gateway.routing.naming.listing import UNDECLARED, Listing
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.redact import redact
from gateway.telemetry.trail import Trail

_MAX_RECALLED = 20_000

Missed = Callable[[Mount, Kind, Call, McpError, Listing | None], None]
"""Hears that a client got a stale list, or none, in place of one that failed."""


@dataclass(slots=True)
class _Answer:
    """What one client's list came to, for as long as all its parts are fresh."""

    listed: weakref.ref[Encoded]
    """The cache owns the bytes, so that its limit holds."""
    scope: str
    fresh_until: float
    hinted_until: float


@dataclass(slots=True)
class _Parts:
    """The backends' lists for one request, and the hints that the merged list may carry."""

    public: bool
    lists: list[Part] = field(default_factory=list)
    fresh_until: float = math.inf
    hinted_until: float = math.inf
    degraded: dict[str, list[str]] = field(default_factory=dict)
    failures: dict[Mount, McpError] = field(default_factory=dict)

    def add(self, mount: Mount, kind: Kind, entry: CacheEntry) -> None:
        self.lists.append((mount, entry.value))
        current = entry.generation == mount.shelves[kind.list_method].generation
        self.fresh_until = min(self.fresh_until, entry.fresh_until if current else 0)
        if entry.value is not UNDECLARED:
            self.hinted_until = min(self.hinted_until, entry.hinted_until if current else 0)
            self.public &= entry.public

    def degrade(self, mount: Mount, how: str) -> None:
        self.fresh_until, self.hinted_until, self.public = 0, 0, False
        self.degraded.setdefault(how, []).append(mount.name)


class Merger:
    """Answers a list request, at once if nothing has changed since this client's last one."""

    def __init__(
        self, catalog: Catalog, settings: Settings, metrics: Metrics, missed: Missed
    ) -> None:
        self._catalog = catalog
        self._cache = catalog.cache
        self._settings = settings
        self._metrics = metrics
        self._missed = missed
        self._answers: FIFOCache[Hashable, _Answer] = FIFOCache(_MAX_RECALLED)
        self._outdated: list[Hashable] = []
        self._epoch = 0

    def forget(self) -> None:
        self._answers.clear()
        self._outdated.clear()

    async def merged(self, view: View, kind: Kind, call: Call, trail: Trail) -> Result:
        if "cursor" in call.params and wire.value(call.params["cursor"]) not in (None, ""):
            raise errors.invalid_params("Unknown cursor: this list always comes in one page")
        if view.own:
            trail.upstream = view.mounts[0].name
        forwarded = tuple(map(call.headers.get, view.forwarded)) if view.forwarded else ()
        client = view, kind, call.caller, call.capabilities, call.session, call.task, forwarded
        if self._epoch != self._cache.epoch:
            self._epoch = self._cache.epoch
            self._answers.clear()
        answer, now = self._answers.get(client), clock.now()
        if answer and now < answer.fresh_until and (listed := answer.listed()):
            self._metrics.cache[kind.list_method, "hit"] += len(view.mounts)
            return _result(kind, listed, answer, now)

        epoch = self._epoch
        parts = await self._gather(view, kind, call, trail)
        listed = self._encoded(view, kind, parts.lists, call)
        hinted_until = 0 if parts.hinted_until == math.inf else parts.hinted_until
        scope = "public" if parts.public else "private"
        answer = _Answer(weakref.ref(listed), scope, parts.fresh_until, hinted_until)
        if epoch == self._cache.epoch and parts.fresh_until > now:
            self._answers[client] = answer
        result = _result(kind, listed, answer, clock.now())
        return {**result, "_meta": parts.degraded} if parts.degraded else result

    async def _gather(self, view: View, kind: Kind, call: Call, trail: Trail) -> _Parts:
        """Raises if there is nothing to merge."""
        mounts = view.visible_to(call.caller)
        with trail.waiting():
            outcomes = await self._catalog.gather(mounts, kind, call)
        parts = _Parts(public=not self._settings.config.auth.enabled)
        for mount in mounts:
            outcome = outcomes[mount]
            if isinstance(outcome, CacheEntry):
                parts.add(mount, kind, outcome)
            else:
                self._stand_in(parts, view, mount, kind, call, outcome)
        with trail.waiting():
            await _narrow_to_whole_skills(parts, view, kind, call)
        has_own = kind is methods.TOOLS and view.tools
        if parts.failures and not has_own and _nobody_listed(kind, parts, call):
            if len(parts.failures) == 1:
                trail.upstream = next(iter(parts.failures)).name
            raise _all_failed(parts.failures, call)
        if view.own and parts.lists and parts.lists[0][1] is UNDECLARED:
            raise errors.method_not_found(kind.list_method)
        return parts

    def _stand_in(
        self, parts: _Parts, view: View, mount: Mount, kind: Kind, call: Call, error: McpError
    ) -> None:
        """For a list that failed: the last one, or at least its claim to its names."""
        stale = self._catalog.stale(mount, kind, call, error)
        parts.degrade(mount, STALE if stale else MISSING)
        self._metrics.degraded_lists[mount.name, "stale" if stale else "missing"] += 1
        self._missed(mount, kind, call, error, stale)
        if stale:
            self._metrics.cache[kind.list_method, "stale"] += 1
            parts.lists.append((mount, stale))
            return
        parts.failures[mount] = error
        if not (mount.names.prefix or view.own) and kind in mount.latest:
            parts.lists.append((mount, mount.latest[kind].reserved()))

    def _encoded(self, view: View, kind: Kind, lists: list[Part], call: Call) -> Encoded:
        """All clients whose backends' lists and access rules are equal share one merge."""
        cache, rules, optional = self._cache, call.caller.rules, task_support.optional(lists, call)
        signature = hashlib.sha256(wire.encode([(m.name, part.digest) for m, part in lists]))
        key = view, kind, rules, optional, signature.digest()
        while self._outdated:
            cache.drop(self._outdated.pop())
        entry = cache.get(key)
        if entry is None:
            data = owners.encode(view, kind, lists, rules, optional)
            # Adapters may derive a second form of the same size.
            entry = CacheEntry(Encoded(data), len(data) * (2 if kind is methods.TOOLS else 1))
            # Once one of its lists has been replaced, nobody will ask for this merge again.
            outdate = self._outdated.append
            entry.sources = [weakref.ref(part, lambda _: outdate(key)) for _, part in lists]
            cache.put(key, entry)
        encoded: Encoded = entry.value
        return encoded


async def _narrow_to_whole_skills(parts: _Parts, view: View, kind: Kind, call: Call) -> None:
    for at, (mount, listing) in enumerate(parts.lists):
        if listing.provisional or (listing.entries and needs_guard(mount, kind, call)):
            try:
                access = await view.skills.access(mount, call)
                parts.lists[at] = mount, access.narrowed(kind, listing)
            except McpError:
                parts.degrade(mount, MISSING)
                parts.lists[at] = mount, listing.reserved()


def _result(kind: Kind, listed: Encoded, answer: _Answer, now: float) -> Result:
    left = answer.hinted_until - now
    return {
        kind.key: listed,
        "ttlMs": int(left * 1000) if left > 0 else 0,
        "cacheScope": answer.scope,
    }


def _nobody_listed(kind: Kind, parts: _Parts, call: Call) -> bool:
    """A backend without the capability counts as listing, unless one that has it has failed."""
    answered = [listing for mount, listing in parts.lists if mount not in parts.failures]
    if any(listing is not UNDECLARED for listing in answered):
        return False

    def has_it(mount: Mount) -> bool:
        offer = mount.backend.offer(call)
        return offer.serves(kind.list_method) if offer else kind in mount.latest

    return not answered or any(map(has_it, parts.failures))


def _all_failed(failures: dict[Mount, McpError], call: Call) -> McpError:
    causes = [
        f"Upstream {mount.name!r} answered: {redact(error.message)[:200]}"
        if is_upstreams_own(error)
        else error.message
        for mount, error in list(failures.items())[:10]
    ]
    message = f"No upstream could answer {call.method}. " + "; ".join(causes)
    reason = next(iter(failures.values())).reason
    return McpError(errors.INTERNAL_ERROR, message, source="upstream", reason=reason)
