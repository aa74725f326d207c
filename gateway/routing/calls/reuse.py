"""Gets and reads, through the cache where their hints or the config allow it."""

import hashlib
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec import Raw

from gateway import clock
from gateway.cache.store import Cache, CacheEntry, Shelf
from gateway.protocol import methods
from gateway.protocol.call import Call, InputRequired, Reply, Result, as_result
from gateway.protocol.encoding import wire
from gateway.protocol.methods import Kind
from gateway.routing.calls import results
from gateway.routing.mount import Mount
from gateway.telemetry.metrics import Metrics


class Reuse:
    """Sends a get, call or read, unless the cache holds its answer."""

    def __init__(self, cache: Cache, metrics: Metrics) -> None:
        self._cache = cache
        self._empty = metrics.empty_prompts

    async def send(self, mount: Mount, kind: Kind, call: Call) -> Reply:
        """The reply is the caller's own to change."""
        shelf, keep = mount.shelves.get(call.method), call.retry is None
        if shelf and keep and (shelf.reusable or shelf.has_private or shelf.has_public):
            return await self._through_cache(shelf, mount, kind, call)
        generation = shelf.generation if shelf else 0
        reply = results.checked(mount, kind, await mount.call(call), self._empty)
        if shelf is None or isinstance(reply, InputRequired):
            return reply
        if "ttlMs" not in reply and kind is methods.PROMPTS:
            return reply
        entry = _entry(mount, kind, reply) if keep else CacheEntry(reply, 0)
        if entry.fresh_until:
            self._cache.store(shelf, _item(call), mount.backend.scope(call), entry, generation)
        return _hand_out(kind, entry)

    async def _through_cache(self, shelf: Shelf, mount: Mount, kind: Kind, call: Call) -> Reply:
        """For a backend that has given a reusable answer, or has not yet given any."""

        async def load() -> CacheEntry:
            reply = results.checked(mount, kind, await mount.call(call), self._empty)
            if isinstance(reply, InputRequired):
                return CacheEntry(reply, 0)
            return _entry(mount, kind, reply)

        if not mount.backend.located(call):
            await mount.locate(call)
        item, scope = _item(call), mount.backend.scope(call)
        found = self._cache.fresh(shelf, item, scope)
        if found is None:
            fetch: Callable[[], Awaitable[CacheEntry]] = load
            if shared := mount.shared(call.method):
                fetch = partial(shared.through, item, load, _pack, _unpack)
            found = await self._cache.fetch(shelf, item, scope, fetch)
        return found.value if isinstance(found.value, InputRequired) else _hand_out(kind, found)


def _item(call: Call) -> str:
    return hashlib.sha256(wire.encode(call.params)).hexdigest()


def _entry(mount: Mount, kind: Kind, result: Result) -> CacheEntry:
    server = mount.server
    supplied = server.prompt_ttl if kind is methods.PROMPTS else server.cache_ttl
    ttl = result["ttlMs"] / 1000 if "ttlMs" in result else supplied
    public = result.get("cacheScope") == "public"
    if not ttl:
        return CacheEntry(result, 0, public)
    until = clock.now() + ttl
    return CacheEntry(result, len(wire.encode(result)), public, until, until)


def _hand_out(kind: Kind, entry: CacheEntry) -> Result:
    result = dict(entry.value)
    if kind is methods.RESOURCES or "ttlMs" in result:
        result["ttlMs"] = max(0, int((entry.hinted_until - clock.now()) * 1000))
        result["cacheScope"] = "public" if entry.public else "private"
    return result


def _pack(entry: CacheEntry) -> bytes:
    return wire.encode(entry.value)


def _unpack(data: bytes, until: float) -> CacheEntry:
    result = as_result(wire.fields(Raw(data)) or {})
    if "cacheScope" in result:
        result["cacheScope"] = "public"
    return CacheEntry(result, len(data), True, until, until)
