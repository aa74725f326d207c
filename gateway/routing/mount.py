"""An upstream in its place in the gateway: its prefix, its filters and its cached answers."""

import asyncio
from typing import TYPE_CHECKING, Any

from gateway.auth.inbound.rules import Filter
from gateway.cache.shared import SharedShelf
from gateway.cache.store import Shelf
from gateway.config.model import Config
from gateway.protocol import methods, wire
from gateway.protocol.caller import Caller
from gateway.protocol.errors import McpError
from gateway.protocol.methods import Kind
from gateway.routing.naming import names
from gateway.tasks import Tasks
from gateway.upstream.site import Key
from gateway.upstream.upstream import Upstream

if TYPE_CHECKING:
    from gateway.routing.catalog.listing import Listing
    from gateway.routing.catalog.lock import Lock

Slow = tuple[Kind, Key]


class Mount:
    def __init__(self, upstream: Upstream, config: Config, lock: "Lock | None") -> None:
        self.upstream = upstream
        self.name = name = upstream.name
        self.server = server = config.servers[name]
        self.prefix = config.prefix(name)
        self.label = config.label(name)
        self.lock = lock
        self.settings = self.settings_in(config, name, lock)
        self._head = self.prefix + config.separator
        self._max_tool_name = config.max_tool_name
        self._filter = Filter(server.include, server.exclude)
        self._tools = None if server.include_tools is None else frozenset(server.include_tools)
        self._no_tools = frozenset(server.exclude_tools)
        self.filtered = not self._filter.permits_all or self._tools is not None or self._no_tools

        self.shelves = {method: Shelf(method, is_list=True) for method in methods.LISTS}
        self.shelves[methods.READ] = Shelf(methods.READ, is_list=False)
        self.shelves[methods.GET] = Shelf(methods.GET, False, reusable=bool(server.prompt_ttl))
        self.tasks = Tasks(McpError)
        self.shared: dict[str, SharedShelf] = {}
        cluster = upstream.site.around.cluster
        if cluster.shared:
            identity = wire.canonical((name, server.model_dump(mode="json")))
            for method, shelf in self.shelves.items():
                self.shared[method] = SharedShelf(cluster, shelf, identity, self.tasks)

        self.latest: dict[Kind, Listing] = {}
        """Whoever it was for. For the operator, and to spare parsing the same list again."""
        self.changes = 0
        """How many change notices have come."""
        self.slow: set[Slow] = set()
        """Those whose list missed its deadline, and is not waited for."""
        self.missed: dict[Kind, Listing] = {}
        """What clients were given in place of a list that failed."""
        self.relists: dict[Any, tuple[float, asyncio.Task[Any]]] = {}

    @staticmethod
    def settings_in(config: Config, name: str, lock: "Lock | None") -> object:
        """A mount stays through a reload that leaves this equal."""
        return config.servers[name], config.separator, config.max_tool_name, lock

    def offers(self, kind: Kind, own: str) -> bool:
        if kind is methods.TOOLS and (
            own in self._no_tools or (self._tools is not None and own not in self._tools)
        ):
            return False
        return self._filter.permits_all or self._filter.permits(own)

    def permits(self, caller: Caller, kind: Kind, own: str) -> bool:
        """The one access check, on the upstream's own name or URI."""
        if self.filtered and not self.offers(kind, own):
            return False
        return caller.rules is None or caller.rules.permits(self.label, own)

    def visible_to(self, caller: Caller) -> bool:
        return caller.rules is None or caller.rules.reaches(self.label)

    def expose(self, kind: Kind, own: str) -> str:
        if not self.prefix:
            return own
        if kind.by_uri:
            return names.qualify(self.prefix, own)
        name = self._head + own
        return names.shorten(name, self._max_tool_name) if kind is methods.TOOLS else name

    def may_have_shortened(self, name: str) -> bool:
        kept = self._max_tool_name - names.DIGEST_LENGTH
        whole = len(name) == self._max_tool_name and name[kept] == "_"
        return bool(whole and self.prefix and name.startswith(self._head[:kept]))

    def status(self) -> dict[str, Any]:
        return {
            **self.upstream.status(),
            "slow": bool(self.slow),
            "prefix": self.prefix,
            "counts": {kind.key: len(listing.entries) for kind, listing in self.latest.items()},
            "withheld": [
                {"kind": kind.key, "name": name, "diff": diff}
                for kind, listing in self.latest.items()
                for name, diff in listing.withheld.items()
            ],
        }
