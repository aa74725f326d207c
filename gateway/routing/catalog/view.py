"""The upstreams of one endpoint, and which of them a name or URI belongs to."""

import asyncio
import hashlib
from collections.abc import Iterable, Mapping
from itertools import compress
from operator import eq

from cachetools import FIFOCache

from gateway.protocol import errors, methods, skills
from gateway.protocol.call import Call
from gateway.protocol.caller import Caller
from gateway.protocol.errors import McpError, NoResourceError
from gateway.protocol.methods import Kind
from gateway.protocol.reasons import Reason
from gateway.routing.catalog.lists import Catalog
from gateway.routing.catalog.skill_guard import SkillGuard
from gateway.routing.mount import Mount
from gateway.routing.naming import apps, names
from gateway.routing.naming.listing import Listing
from gateway.routing.tools.own_tools import OwnTool

Route = tuple[Mount, str]
"""An upstream, and its own name for what was asked."""

Links = FIFOCache[tuple[str, bytes], str]
"""The upstream whose result last gave a caller a URI that has no prefix."""


def unknown(kind: Kind, name: str, call: Call, reason: Reason = Reason.UNKNOWN_NAME) -> McpError:
    """Also the answer for a name that the caller may not use. Only the reason tells them apart."""
    told = call.caller.with_caveat(errors.quoted(name))
    if kind.by_uri:
        return NoResourceError(f"Resource not found: {told}", {"uri": name}, reason=reason)
    return errors.invalid_params(f"Unknown {kind.noun}: {told}", reason)


def _link_key(call: Call, uri: str) -> tuple[str, bytes]:
    """A signed URL, or a `data:` URI, may be of any length. Some clients normalize either."""
    return call.caller.name, hashlib.sha256((names.as_url(uri) or uri).encode()).digest()


class View:
    """What one endpoint shows under one config."""

    def __init__(
        self,
        mounts: Iterable[Mount],
        own: bool,
        separator: str,
        tools: Mapping[str, OwnTool],
        catalog: Catalog,
        links: Links,
        skills: SkillGuard,
    ) -> None:
        self.mounts = list(mounts)
        self.tools = tools
        self.skills = skills
        self.own = own
        """Whether this is one upstream's endpoint, where names have no prefix."""
        self.forwarded = tuple({name for m in self.mounts for name in m.server.forward_headers})
        self._separator = separator
        self._catalog = catalog
        self._links = links
        self._prefixed = {} if own else {m.names.prefix: m for m in self.mounts if m.names.prefix}
        # URL parsers lower the case of a host.
        self._in_uris = {prefix.lower(): mount for prefix, mount in self._prefixed.items()}
        self._plain = [mount for mount in self.mounts if own or not mount.names.prefix]

    def visible_to(self, caller: Caller) -> list[Mount]:
        return [mount for mount in self.mounts if mount.names.visible_to(caller)]

    def expose(self, mount: Mount, kind: Kind, own: str) -> str:
        return own if self.own else mount.names.expose(kind, own)

    def cut(self, kind: Kind, name: str) -> Route | None:
        """The route that a name's prefix points to."""
        if not kind.by_uri:
            prefix, separator, own = name.partition(self._separator)
            mount = self._prefixed.get(prefix) if separator else None
        else:
            prefix, own = names.unqualify(name) or ("", "")
            mount = self._in_uris.get(prefix.lower())
        return None if mount is None else (mount, own)

    def direct(self, kind: Kind, name: str) -> Route | None:
        """The route, where the config alone tells it."""
        if self.own:
            return self.mounts[0], name
        if self._plain or (kind is methods.TOOLS and self._maybe_shortened(name)):
            return None
        return self.cut(kind, name)

    def _maybe_shortened(self, name: str) -> list[Mount]:
        if not names.ends_in_digest(name):
            return []
        return [mount for mount in self.mounts if mount.names.may_have_shortened(name)]

    async def route(self, kind: Kind, name: str, call: Call) -> Route:
        """Raises as for an unknown name if there is no route that the caller may use."""
        route = self.direct(kind, name) or await self._search(kind, name, call)
        if route is None:
            # An upstream that may not give it to this caller has not been considered.
            refusing = (m for m in self._plain if not m.names.permits(call.caller, kind, name))
            reasons = {mount.why_refused(kind, name) for mount in refusing} - {Reason.UNKNOWN_NAME}
            raise unknown(kind, name, call, min(reasons, default=Reason.UNKNOWN_NAME))
        if not await self.skills.permits(route[0], kind, route[1], call):
            raise unknown(kind, name, call, route[0].why_refused(kind, route[1]))
        return route

    async def _search(self, kind: Kind, name: str, call: Call) -> Route | None:
        catalog, cut = self._catalog, self.cut(kind, name)
        for mount in self._maybe_shortened(name) if kind is methods.TOOLS else ():
            if mount.names.visible_to(call.caller):
                listing = await catalog.definitions(mount, kind, call)
                if listing and name not in listing.shortened:
                    listing = await catalog.relist(mount, kind, call, anew=True)
                if listing and name in listing.shortened:
                    return mount, listing.shortened[name]
        rules = call.caller.rules
        plain = [mount for mount in self._plain if mount.names.may_admit(rules, kind, name)]
        if cut:
            # An unprefixed upstream that is itself a gateway may list names of this form.
            others = await self._listers(plain, kind, name, call)
            if others and not await self._listers([cut[0]], kind, cut[1], call):
                return others[0], name
            return cut
        if kind is methods.TOOLS and (app := await self._app(plain, name, call)):
            return app, name
        candidates = plain
        if kind.by_uri:
            candidates = [m for m in self.mounts if m.names.may_admit(rules, kind, name)]
        if len(plain) == 1 and candidates == plain:
            return plain[0], name
        owner = await self._owner(candidates, kind, name, call, anew=False)
        if owner is None and len(plain) != 1:
            owner = await self._owner(candidates, kind, name, call, anew=True)
        owner = owner or self._only_choice(plain, kind, call)
        return None if owner is None else (owner, name)

    async def _app(self, plain: list[Mount], name: str, call: Call) -> Mount | None:
        """An MCP App knows no prefix, and calls its server's tools by their own names."""
        kind = methods.TOOLS
        if not self._prefixed or await self._listers(plain, kind, name, call):
            return None
        mounts = [m for m in self._prefixed.values() if m.names.permits(call.caller, kind, name)]
        listings = await self._listings(mounts, kind, call, anew=False)
        owners = [mount for mount, listing in listings if apps.may_call(listing, name)]
        return owners[0] if len(owners) == 1 else None

    def _only_choice(self, plain: list[Mount], kind: Kind, call: Call) -> Mount | None:
        """An unlisted name is forwarded, but never to a guess among several."""
        offers = ((mount, mount.backend.offer(call)) for mount in plain)
        able = [m for m, offer in offers if offer is None or kind.capability in offer.capabilities]
        return able[0] if len(able) == 1 else None

    async def _owner(
        self, mounts: list[Mount], kind: Kind, name: str, call: Call, anew: bool
    ) -> Mount | None:
        owners = await self._listers(mounts, kind, name, call, anew)
        if not owners and kind is methods.RESOURCES:
            owners = [
                mount
                for mount, listing in await self._listings(mounts, kind, call, anew=False)
                if (own := listing.respelled.get(name))
                and mount.names.permits(call.caller, kind, own)
            ]
        if not owners and kind is methods.RESOURCES:
            owners = await self._with_skill_around(mounts, name, call, anew)
        if not owners and kind is methods.RESOURCES:
            templates = await self._listings(mounts, methods.TEMPLATES, call, anew)
            owners = [
                mount
                for mount, listing in templates
                if any(names.matches(template, name) for template in listing.entries)
            ]
        if kind is methods.RESOURCES:
            # A link decides among several owners, or where there is none, but displaces nobody.
            linked = self._links.get(_link_key(call, name))
            if mount := next((mount for mount in owners or mounts if mount.name == linked), None):
                return mount
        # Those that list it in just this form come first, and among them the config decides.
        exact = [mount for mount in owners if self.expose(mount, kind, name) == name]
        return exact[0] if exact else owners[0] if len(owners) == 1 else None

    async def _with_skill_around(
        self, mounts: list[Mount], uri: str, call: Call, anew: bool
    ) -> list[Mount]:
        """A skill's files and directories need not be among the listed resources."""
        offers = ((mount, mount.backend.offer(call)) for mount in mounts)
        able = [mount for mount, offer in offers if offer and offer.serves(methods.GET_SKILL)]
        around = {f"{folder}/{skills.SKILL_FILE}" for folder in skills.folders(uri)}
        listings = await self._listings(able, methods.SKILLS, call, anew)
        return [mount for mount, listing in listings if listing.entries.keys() & around]

    async def _listers(
        self, mounts: list[Mount], kind: Kind, name: str, call: Call, anew: bool = False
    ) -> list[Mount]:
        listings = await self._listings(mounts, kind, call, anew)
        return [mount for mount, listing in listings if name in listing.entries]

    async def _listings(
        self, mounts: list[Mount], kind: Kind, call: Call, anew: bool
    ) -> list[tuple[Mount, Listing]]:
        """Last known lists, so a name stays with its owner while that is down."""
        catalog = self._catalog
        known = {mount: catalog.known(mount, kind, call) for mount in mounts}
        if wanted := [mount for mount in mounts if anew or known[mount] is None]:
            lists = await asyncio.gather(*(catalog.relist(m, kind, call, anew) for m in wanted))
            known.update((m, found) for m, found in zip(wanted, lists, strict=True) if found)
        # Another caller's list is shown to nobody here: the call goes to its owner, and fails.
        found = ((mount, listing or mount.latest.get(kind)) for mount, listing in known.items())
        return [(mount, listing) for mount, listing in found if listing]

    def links(self, mount: Mount, uris: list[str], call: Call) -> list[str]:
        """The forms in which a client gets URIs from a result, and can read them back."""
        if self.own:
            return uris
        exposed = names.qualify_resources(mount.names.prefix, uris)
        for uri in compress(uris, map(eq, uris, exposed)):
            self._links[_link_key(call, uri)] = mount.name
        return exposed
