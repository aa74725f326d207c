"""Access checks that need a backend's lists, because a skill is permitted or hidden whole."""

from functools import lru_cache, partial
from typing import Protocol
from weakref import WeakKeyDictionary

from cachetools import LRUCache

from gateway.protocol import methods
from gateway.protocol.call import Call
from gateway.protocol.caller import Rules
from gateway.protocol.methods import Kind
from gateway.routing.catalog.lists import Catalog
from gateway.routing.mount import Mount
from gateway.routing.naming.listing import Listing
from gateway.routing.naming.skills import SkillAccess, Wholes

_VERSIONS = 4
_SETS_OF_RULES = 256


class _AccessFor(Protocol):
    def __call__(self, rules: Rules | None, /) -> SkillAccess: ...


def needs_guard(mount: Mount, kind: Kind, call: Call) -> bool:
    """Whether the name alone may not be enough to say if this caller may use an entry."""
    if not (call.caller.rules or mount.names.restricts) or kind is methods.TOOLS:
        return False
    offer = mount.backend.offer(call)
    return offer.serves(methods.GET_SKILL) if offer else kind.by_uri


class SkillGuard:
    """Keeps what it has worked out from each backend's latest lists."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._known: WeakKeyDictionary[Mount, LRUCache[bytes, _AccessFor]] = WeakKeyDictionary()

    async def permits(self, mount: Mount, kind: Kind, own: str, call: Call) -> bool:
        """Raises McpError if a list that is needed cannot be had."""
        if not needs_guard(mount, kind, call):
            return mount.names.permits(call.caller, kind, own)
        if not mount.names.visible_to(call.caller) or mount.names.denies(call.caller.rules, own):
            return False
        return (await self.access(mount, call)).permits(kind, own)

    async def access(self, mount: Mount, call: Call) -> SkillAccess:
        """Raises as `permits` does."""
        listed = await self._listing(mount, methods.SKILLS, call)
        offer = mount.backend.offer(call)
        if offer and not offer.serves(methods.GET_SKILL):
            return SkillAccess(mount.names, None, call.caller.rules)
        prompts = await self._listing(mount, methods.PROMPTS, call)
        known = self._known.setdefault(mount, LRUCache(_VERSIONS))
        version = b"%b %b" % (prompts.digest, listed.digest)
        if version not in known:
            access = partial(SkillAccess, mount.names, Wholes(mount.names, prompts, listed))
            known[version] = lru_cache(_SETS_OF_RULES)(access)
        return known[version](call.caller.rules)

    async def _listing(self, mount: Mount, kind: Kind, call: Call) -> Listing:
        catalog = self._catalog
        listing = await catalog.unchanged(mount, kind, call)
        listing = listing or await catalog.relist(mount, kind, call, anew=False)
        if listing is None and not mount.names.lock:
            listing = catalog.known(mount, kind, call)
        if listing is None:
            raise mount.did_not_list()
        return listing
