"""The lists of an endpoint's upstreams as one list, which is kept encoded."""

import hashlib
import math
import weakref
from collections.abc import Hashable
from dataclasses import dataclass

from gateway import clock
from gateway.cache.store import Entry
from gateway.protocol import errors, methods, wire
from gateway.protocol.call import Call, Result
from gateway.protocol.caller import Rules
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault
from gateway.protocol.methods import Kind
from gateway.protocol.revisions import MISSING, STALE
from gateway.protocol.wire import Encoded, Fields
from gateway.routing.calls import prompt_tools, results
from gateway.routing.catalog.entries import Definition
from gateway.routing.catalog.listing import EMPTY, UNDECLARED, Listing
from gateway.routing.catalog.lists import Catalog
from gateway.routing.mount import Mount
from gateway.routing.naming.view import View
from gateway.upstream.site import Surroundings

_MAX_RECALLED = 20_000


@dataclass(slots=True)
class _Answer:
    """What one client's list came to, for as long as all its parts are fresh."""

    listed: weakref.ref[Encoded]
    """The cache owns the bytes, so that its limit holds."""
    scope: str
    fresh_until: float
    hinted_until: float


class Merger:
    def __init__(self, catalog: Catalog, around: Surroundings) -> None:
        self._catalog = catalog
        self._cache = catalog.cache
        self._around = around
        self._answers: dict[Hashable, _Answer] = {}
        self._outdated: list[Hashable] = []
        self._epoch = 0

    def forget(self) -> None:
        self._answers = {}
        self._outdated.clear()

    async def merged(self, view: View, kind: Kind, call: Call) -> Result:
        if "cursor" in call.params and wire.value(call.params["cursor"]) not in (None, ""):
            raise errors.invalid_params("Unknown cursor: this list always comes in one page")
        if view.own:
            call.upstream = view.mounts[0].name
        cache, metrics = self._cache, self._around.metrics
        forwarded = tuple(map(call.headers.get, view.forwarded)) if view.forwarded else ()
        client = view, kind, call.caller, call.capabilities, call.session, forwarded
        if self._epoch != cache.epoch or len(self._answers) > _MAX_RECALLED:
            self._epoch, self._answers = cache.epoch, {}
        answer, now = self._answers.get(client), clock.now()
        if answer and now < answer.fresh_until and (listed := answer.listed()):
            metrics.cache[kind.list_method, "hit"] += len(view.mounts)
            return _result(kind, listed, answer, now)

        mounts = [mount for mount in view.mounts if mount.visible_to(call.caller)]
        outcomes = await self._catalog.gather(mounts, kind, call)
        parts: list[tuple[Mount, Listing]] = []
        degraded: dict[str, list[str]] = {}
        failures: list[tuple[Mount, McpError]] = []
        fresh_until = hinted_until = math.inf
        public = not self._around.config.auth.enabled
        for mount in mounts:
            outcome = outcomes[mount]
            if isinstance(outcome, Entry):
                parts.append((mount, outcome.value))
                current = outcome.generation == mount.shelves[kind.list_method].generation
                fresh_until = min(fresh_until, outcome.fresh_until if current else 0)
                if outcome.value is not UNDECLARED:
                    hinted_until = min(hinted_until, outcome.hinted_until if current else 0)
                    public &= outcome.public
                continue
            fresh_until, hinted_until, public = 0, 0, False
            stale = self._catalog.stale(mount, kind, call, outcome)
            degraded.setdefault(STALE if stale else MISSING, []).append(mount.name)
            metrics.degraded_lists[mount.name, "stale" if stale else "missing"] += 1
            if stale:
                metrics.cache[kind.list_method, "stale"] += 1
                parts.append((mount, stale))
                mount.missed.setdefault(kind, stale)
            else:
                failures.append((mount, outcome))
                mount.missed[kind] = EMPTY
                self._make_up_for(mount, kind, call, outcome)
                if not (mount.prefix or view.own) and kind in mount.latest:
                    parts.append((mount, mount.latest[kind].reserved()))
        extra = kind is methods.TOOLS and self._around.config.prompts_as_tools and not view.own
        if failures and not extra and _nobody_listed(kind, parts, failures):
            raise _all_failed(failures, call)
        if view.own and parts and parts[0][1] is UNDECLARED:
            raise errors.method_not_found(kind.list_method)

        rules = call.caller.rules
        signature = hashlib.sha256(wire.encode([(m.name, part.digest) for m, part in parts]))
        key = view, kind, rules, signature.digest()
        while self._outdated:
            cache.drop(self._outdated.pop())
        entry = cache.get(key)
        if entry is None:
            data = _encode(view, kind, parts, rules, prompt_tools.TOOLS if extra else {})
            # Adapters may derive a second form of the same size.
            entry = Entry(Encoded(data), len(data) * (2 if kind is methods.TOOLS else 1))
            # Once one of its lists has been replaced, nobody will ask for this merge again.
            outdate = self._outdated.append
            entry.sources = [weakref.ref(part, lambda _: outdate(key)) for _, part in parts]
            cache.put(key, entry)
        hinted_until = 0 if hinted_until == math.inf else hinted_until
        answer = _Answer(
            weakref.ref(entry.value), "public" if public else "private", fresh_until, hinted_until
        )
        if self._epoch == cache.epoch and fresh_until > now:
            self._answers[client] = answer
        result = _result(kind, entry.value, answer, clock.now())
        return {**result, "_meta": degraded} if degraded else result

    def _make_up_for(self, mount: Mount, kind: Kind, call: Call, error: McpError) -> None:
        """Many clients list only once. One that is down or slow is tried again anyway."""
        hopeless = isinstance(error, Fault) and error.cause in (Cause.DENIED, Cause.TIMEOUT)
        if not (hopeless or mount.upstream.health.fault):
            self._around.audience.left_out(mount.name, kind, mount.upstream.pool.list_key(call))


def _result(kind: Kind, listed: Encoded, answer: _Answer, now: float) -> Result:
    left = answer.hinted_until - now
    return {
        kind.key: listed,
        "ttlMs": int(left * 1000) if left > 0 else 0,
        "cacheScope": answer.scope,
    }


def _nobody_listed(
    kind: Kind, parts: list[tuple[Mount, Listing]], failures: list[tuple[Mount, McpError]]
) -> bool:
    """An upstream without the capability counts as listing, unless one that has it has failed."""
    failed = {mount for mount, _ in failures}
    answered = [listing for mount, listing in parts if mount not in failed]
    if any(listing is not UNDECLARED for listing in answered):
        return False
    offers = (offer for mount in failed for offer in mount.upstream.pool.offers.values())
    return not answered or any(kind.capability in offer.capabilities for offer in offers)


def _all_failed(failures: list[tuple[Mount, McpError]], call: Call) -> McpError:
    causes = [
        error.message
        if isinstance(error, Fault) or error.source != "upstream"
        else f"Upstream {mount.name!r} answered: {results.cleaned(error).message[:200]}"
        for mount, error in failures[:10]
    ]
    if len(failures) == 1:
        call.upstream = failures[0][0].name
    message = f"No upstream could answer {call.method}. " + "; ".join(causes)
    return McpError(errors.INTERNAL_ERROR, message, source="upstream")


def _owners(
    view: View, kind: Kind, parts: list[tuple[Mount, Listing]], rules: Rules | None
) -> tuple[dict[str, tuple[Mount, str, Definition]], list[tuple[str, Mount]]]:
    """Each exposed name's owner, own name and entry; and those who lost a name to another."""
    owners: dict[str, tuple[Mount, str, Definition]] = {}
    losers = []
    for mount, listing in parts:
        for own, definition in listing.entries.items():
            if rules is not None and not rules.permits(mount.label, own):
                continue
            name = view.expose(mount, kind, own)
            if name in owners:
                # As in routing, a prefix beats the order of the config.
                if name == own or owners[name][1] != name:
                    losers.append((name, mount))
                    continue
                losers.append((name, owners.pop(name)[0]))
            owners[name] = mount, own, definition
    return owners, losers


def _encode(
    view: View,
    kind: Kind,
    parts: list[tuple[Mount, Listing]],
    rules: Rules | None,
    extra: dict[str, Fields],
) -> bytes:
    bodies, head = [], b'{"%b":' % kind.name_field.encode()
    for name, (mount, own, definition) in _owners(view, kind, parts, rules)[0].items():
        body = definition.body
        if name in extra or not body:
            continue
        if name != own:
            body = head + wire.encode(name) + body[definition.name_ends :]
            if kind is methods.TOOLS:
                body = results.with_app_links(body, mount)
        bodies.append(body)
    return b"[%b]" % b",".join((*bodies, *map(wire.encode, extra.values())))


def clashes(view: View) -> list[dict[str, str]]:
    """By the latest lists. Only unprefixed upstreams and web URIs can clash."""
    found = []
    for kind in methods.KINDS:
        if kind.by_uri or any(not mount.prefix for mount in view.mounts):
            parts = [(m, m.latest[kind]) for m in view.mounts if kind in m.latest]
            owners, losers = _owners(view, kind, parts, None)
            found += [
                {"kind": kind.key, "name": name, "winner": owners[name][0].name, "loser": m.name}
                for name, m in losers
            ]
    return found
