"""One upstream's list: reading all its pages."""

import hashlib
import logging
import math
from dataclasses import dataclass, field

from msgspec import Raw

from gateway import clock
from gateway.cache.store import Entry
from gateway.protocol import bounds, errors, methods, wire
from gateway.protocol.call import Call, InputRequired
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault, UndeclaredError
from gateway.protocol.methods import Kind
from gateway.routing.catalog import entries
from gateway.routing.catalog.entries import Definition
from gateway.routing.mount import Mount

log = logging.getLogger(__name__)

_ENTRY_OVERHEAD = 250
_UNDECLARED_FOR = 30
_WARNINGS = 5


@dataclass(slots=True, eq=False, weakref_slot=True)
class Listing:
    entries: dict[str, Definition] = field(default_factory=dict)
    """By own name, in the upstream's order."""
    digest: bytes = b""
    size: int = 0
    withheld: dict[str, str] = field(default_factory=dict)
    """The difference from the lock file, by own name."""
    shortened: dict[str, str] = field(default_factory=dict)
    source: bytes = b""
    """The entries as they came, while other replicas may want them."""

    def reserved(self) -> "Listing":
        """The same names with nothing to show, so that no other upstream is listed under them."""
        return Listing(dict.fromkeys(self.entries, Definition(b"")), self.digest + b"reserved")


EMPTY = Listing()
UNDECLARED = Listing()


async def load(mount: Mount, kind: Kind, call: Call) -> Entry:
    """`call` is the client's; its `scope` names the connection to ask."""
    upstream = mount.upstream
    config = upstream.site.around.config
    limits, cursors = config.limits, set[object]()
    pages: list[Raw] = []
    count = size = 0
    public, heard, hinted, until = True, True, True, math.inf
    params: wire.Fields = {}
    while True:
        request = call.derive(kind.list_method, params)
        request.scope = call.scope
        try:
            result = await upstream.call(request)
        except UndeclaredError:
            shareable = upstream.stateless and not mount.server.forward_headers
            return Entry(UNDECLARED, 0, shareable, clock.now() + _UNDECLARED_FOR, math.inf)
        except McpError as error:
            answered = not isinstance(error, Fault) or error.cause in (Cause.FAILED, Cause.REFUSED)
            if params.get("cursor") == "" and answered:
                break
            if pages or error.code != errors.METHOD_NOT_FOUND:
                raise
            result = {kind.key: Raw(b"[]")}
        assert not isinstance(result, InputRequired)
        # Go servers write an empty list as null, which has been left out by now.
        page = result.get(kind.key, Raw(b"[]"))
        if bounds.longer_than(page, limits.list_entries - count):
            raise _too_long(mount, kind, limits.list_entries, "list_entries")
        listed = wire.items(page)
        if listed is None:
            raise upstream.site.fault(Cause.UNUSABLE, f"sent no array of {kind.key}")
        pages.append(page)
        count, size = count + len(listed), size + len(page)
        public &= result.get("cacheScope") == "public"
        heard &= request.heard
        ttl = result["ttlMs"] / 1000 if "ttlMs" in result else mount.server.cache_ttl
        hinted &= ttl is not None
        until = min(until, clock.now() + ttl if ttl else 0)
        cursor = wire.value(result.get("nextCursor"))
        # A cursor should be text, but one that is a number must not cut the list short.
        cursor = cursor if type(cursor) in (str, int) else None
        more = cursor is not None and cursor not in cursors
        for amount, limit, setting in (
            (len(pages) + (more and cursor != ""), limits.list_pages, "list_pages"),
            (size, max(limits.cache_bytes, limits.upstream_message_bytes), "cache_bytes"),
        ):
            if amount > limit:
                raise _too_long(mount, kind, limit, setting)
        if cursor is None or not more:
            break
        cursors.add(cursor)
        params = {"cursor": cursor}
    entry = parse(mount, kind, wire.encode(pages), until, public)
    if heard and not hinted:
        entry.fresh_until = clock.now() + config.timeouts.handshake_list_reuse
    return entry


def _too_long(mount: Mount, kind: Kind, limit: int, setting: str) -> Fault:
    reason = f"has a list of {kind.key} over the limit of {limit:,} (limits.{setting})"
    return mount.upstream.site.fault(Cause.UNUSABLE, reason)


def parse(mount: Mount, kind: Kind, pages: bytes, until: float, public: bool = True) -> Entry:
    digest = hashlib.sha256(pages).digest()
    listing = mount.latest.get(kind)
    if listing is None or listing.digest != digest:
        listing = Listing(digest=digest, source=pages if mount.shared else b"")
        _fill(listing, mount, kind, pages)
        mount.latest[kind] = listing
    return Entry(listing, listing.size, public, until, until)


def _fill(listing: Listing, mount: Mount, kind: Kind, pages: bytes) -> None:
    site = mount.upstream.site
    dropped, malformed = site.around.metrics.dropped_entries, 0
    lock = None if kind.by_uri else mount.lock
    listing.size = len(listing.source)
    for raw in (raw for page in wire.items(Raw(pages)) or () for raw in wire.items(page) or ()):
        try:
            name, definition = entries.read(kind, raw, site.around.config.limits.nesting)
        except ValueError as error:
            dropped[mount.name, "malformed"] += 1
            malformed += 1
            if malformed <= _WARNINGS:
                log.warning("Left out of %s: %s", kind.list_method, error, extra=site.log_extra)
            continue
        if name in listing.entries or name in listing.withheld:
            dropped[mount.name, "repeated"] += 1
        elif not mount.offers(kind, name):
            continue
        elif lock and (
            diff := lock.difference(mount.name, kind.key, name, wire.value(Raw(definition.body)))
        ):
            listing.withheld[name] = diff
            before = mount.latest.get(kind)
            if (before is None or name not in before.withheld) and len(
                listing.withheld
            ) <= _WARNINGS:
                why = "it is new or differs from the lock file"
                log.warning("Withheld the %s %r: %s", kind.noun, name, why, extra=site.log_extra)
        else:
            listing.entries[name] = definition
            listing.size += len(definition.body) + _ENTRY_OVERHEAD
            if kind is methods.TOOLS and mount.may_have_shortened(
                short := mount.expose(kind, name)
            ):
                listing.shortened.setdefault(short, name)
