"""Reading all pages of one backend's list."""

import hashlib
import logging
import math
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

from msgspec import Raw
from msgspec.structs import replace

from gateway import clock
from gateway.cache.store import CacheEntry
from gateway.config.settings import Settings
from gateway.protocol import errors, methods
from gateway.protocol.call import Call, InputRequired, Result
from gateway.protocol.encoding import bounds, wire
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault, UndeclaredError
from gateway.protocol.methods import Kind
from gateway.protocol.reasons import Reason
from gateway.routing.backend import ANNOUNCED, PLACEHOLDER, fingerprint
from gateway.routing.mount import Mount
from gateway.routing.naming import entries
from gateway.routing.naming.entries import Definition
from gateway.routing.naming.listing import UNDECLARED, Listing
from gateway.routing.naming.names import as_url
from gateway.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

_UNDECLARED_FOR = 30
_WARNINGS = 5


@dataclass(slots=True)
class _Pages:
    """The pages read so far, and what their cache hints come to."""

    arrays: list[Raw] = field(default_factory=list)
    count: int = 0
    size: int = 0
    public: bool = True
    announced: bool = True
    hinted: bool = True
    until: float = math.inf

    def add(self, array: Raw, count: int, result: Result, usual_ttl: float | None) -> None:
        self.arrays.append(array)
        self.count += count
        self.size += len(array)
        self.public &= result.get("cacheScope") == "public"
        self.announced &= result.get(ANNOUNCED) is True
        ttl = result["ttlMs"] / 1000 if "ttlMs" in result else usual_ttl
        self.hinted &= ttl is not None
        self.until = min(self.until, clock.now() + ttl if ttl else 0)


class ListReader:
    """Fetches a backend's list within the limits, and turns it into a cache entry."""

    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self._settings = settings
        self._dropped = metrics.dropped_entries

    async def load(self, mount: Mount, kind: Kind, call: Call) -> CacheEntry:
        """`call` asks for the first page."""
        pages, cursors = _Pages(), set[object]()
        try:
            while (result := await _page(mount, call)) is not None:
                if isinstance(advice := result.get(PLACEHOLDER), str):
                    return self._placeholder(mount, kind, result[kind.key], advice)
                cursor = wire.value(result.get("nextCursor"))
                # A cursor should be text, but one that is a number must not cut the list short.
                more = type(cursor) in (str, int) and cursor not in cursors
                self._add(pages, mount, kind, result, more and cursor != "")
                if not more:
                    break
                cursors.add(cursor)
                call = replace(call, params={"cursor": cursor})
        except UndeclaredError as error:
            until = clock.now() + _UNDECLARED_FOR
            return CacheEntry(UNDECLARED, 0, error.for_everyone, until, math.inf)
        entry = self.parse(mount, kind, wire.encode(pages.arrays), pages.until, pages.public)
        if pages.announced and not pages.hinted:
            entry.fresh_until = clock.now() + self._settings.config.timeouts.handshake_list_reuse
        return entry

    def _placeholder(self, mount: Mount, kind: Kind, array: Raw, advice: str) -> CacheEntry:
        """It says nothing of what the backend has, so it never becomes the mount's latest list."""
        listing = mount.placeholders.get(kind)
        if listing is None or listing.placeholder != advice:
            pages = wire.encode([array])
            listing = Listing(digest=hashlib.sha256(pages + b"!").digest(), placeholder=advice)
            self._fill(listing, mount, kind, pages)
            mount.placeholders[kind] = listing
        return CacheEntry(listing, listing.size)

    def _add(self, pages: _Pages, mount: Mount, kind: Kind, result: Result, more: bool) -> None:
        def too_long(limit: int, setting: str) -> Fault:
            what = f"has a list of {kind.key} over the limit of {limit:,} (limits.{setting})"
            return mount.unusable(kind.list_method, what, Reason.OVER_LIMIT)

        limits = self._settings.config.limits
        # Go servers write an empty list as null, which has been left out by now.
        array = result.get(kind.key, Raw(b"[]"))
        if bounds.longer_than(array, limits.list_entries - pages.count):
            raise too_long(limits.list_entries, "list_entries")
        listed = wire.items(array)
        if listed is None:
            raise mount.unusable(kind.list_method, f"sent no array of {kind.key}")
        pages.add(array, len(listed), result, mount.server.cache_ttl)
        if len(pages.arrays) + more > limits.list_pages:
            raise too_long(limits.list_pages, "list_pages")
        if pages.size > (most := max(limits.cache_bytes, limits.upstream_message_bytes)):
            raise too_long(most, "cache_bytes")

    def parse(
        self, mount: Mount, kind: Kind, pages: bytes, until: float, public: bool = True
    ) -> CacheEntry:
        """`pages` is an array of each page's entries."""
        digest = hashlib.sha256(pages).digest()
        listing = mount.latest.get(kind)
        if listing is None or listing.digest != digest:
            source = pages if mount.shared(kind.list_method) else b""
            listing = Listing(digest=digest, size=len(source), source=source)
            self._fill(listing, mount, kind, pages)
            mount.listed(kind, listing)
        return CacheEntry(listing, listing.size, public, until, until)

    def of_one(self, mount: Mount, kind: Kind, original: str, raw: Raw) -> Listing:
        """A list of just this entry, as the filters, the lock and the overrides leave it."""
        listing, entry = Listing(), wire.fields(raw)
        if entry is not None:
            # A wrapper may have listed it under another name than the server did.
            named = Raw(wire.encode({**entry, kind.name_field: original}))
            with suppress(ValueError):
                _, definition = entries.read(kind, named, self._settings.config.limits.nesting)
                definition.fingerprint = fingerprint(raw)
                _admit(listing, mount, kind, original, definition)
        return listing

    def _fill(self, listing: Listing, mount: Mount, kind: Kind, pages: bytes) -> None:
        nesting, malformed = self._settings.config.limits.nesting, 0
        before = None if listing.placeholder else mount.latest.get(kind)
        digest, names = b"", listing.own_names
        for raw in chain.from_iterable(
            wire.items(page) or () for page in wire.items(Raw(pages)) or ()
        ):
            if before:
                digest = fingerprint(raw)
                if (known := before.unaltered.get(digest)) and known[0] not in names:
                    names.add(known[0])
                    listing.add(*known)
                    listing.unaltered[digest] = known
                    continue
            try:
                name, definition = entries.read(kind, raw, nesting)
            except ValueError as error:
                self._dropped[mount.name, "malformed"] += 1
                malformed += 1
                if malformed <= _WARNINGS:
                    log.warning(
                        "Left out of %s: %s", kind.list_method, error, extra=mount.log_extra
                    )
                continue
            if name in names:
                self._dropped[mount.name, "repeated"] += 1
                continue
            names.add(name)
            if definition.read_only or mount.names.listed_only:
                definition.fingerprint = digest or fingerprint(raw)
            if _admit(listing, mount, kind, name, definition) and before:
                listing.unaltered[digest] = name, definition


async def _page(mount: Mount, call: Call) -> Result | None:
    """None if the list has ended with the page before."""
    try:
        result = await mount.call(call)
    except McpError as error:
        answered = not isinstance(error, Fault) or error.cause in (Cause.FAILED, Cause.REFUSED)
        if call.params.get("cursor") == "" and answered:
            return None
        unsent = isinstance(error, UndeclaredError)
        if unsent or call.params or error.code != errors.METHOD_NOT_FOUND:
            raise
        return {}
    assert not isinstance(result, InputRequired)
    return result


def _admit(listing: Listing, mount: Mount, kind: Kind, own: str, definition: Definition) -> bool:
    """The filters and the lock judge the backend's own entry, and overrides come after them.

    True if all that it did was to add the entry as it is.
    """
    names = mount.names
    if overridden := names.overrides.concerns(kind, own):
        listing.overridden[own] = ()
    if definition.belonging:
        listing.origins[own] = definition.belonging
    if not (passes := names.offers(kind, own)):
        if not ((kind.by_uri or definition.belonging) and names.may_admit(None, kind, own)):
            return False
        listing.provisional = True
    if names.lock and kind.lockable and not names.is_connect(kind, own):
        offered = wire.value(Raw(definition.body))
        if diff := names.lock.difference(mount.name, kind.key, own, offered):
            _withhold(listing, mount, kind, own, diff)
            return False
    name = names.overrides.shown(kind, own)
    if name is None:
        listing.displaced.append(own)
        return False
    if overridden:
        definition = names.overrides.apply(kind, own, definition)
        listing.overridden[own] = definition.fixed.undeclared if definition.fixed else ()
    listing.add(name, definition)
    if kind is methods.TOOLS and names.may_have_shortened(short := names.expose(kind, name)):
        listing.shortened.setdefault(short, name)
    elif kind is methods.RESOURCES and (url := as_url(name)) and url != name:
        listing.respelled.setdefault(url, name)
    else:
        return passes and not (overridden or definition.belonging)
    return False


def _withhold(listing: Listing, mount: Mount, kind: Kind, name: str, diff: str) -> None:
    listing.withheld[name] = diff
    before = mount.latest.get(kind)
    if (before is None or name not in before.withheld) and len(listing.withheld) <= _WARNINGS:
        why = "it is new or differs from the lock file"
        log.warning("Withheld the %s %r: %s", kind.noun, name, why, extra=mount.log_extra)
