"""Lists that are searched, and the short list of tools where `search` is on."""

from collections.abc import Callable
from typing import Annotated
from weakref import WeakKeyDictionary

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from gateway.auth.inbound.rules import narrowed, rules_for
from gateway.background import BackgroundTasks
from gateway.config.model import Search
from gateway.config.sections.server import CONNECT
from gateway.config.settings import Settings
from gateway.protocol import errors
from gateway.protocol.call import Call, Endpoint, Result
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Encoded
from gateway.protocol.errors import McpError
from gateway.protocol.methods import TOOLS, Kind
from gateway.protocol.revisions import SEARCH
from gateway.routing.catalog.merge import Merger
from gateway.routing.catalog.view import View
from gateway.routing.naming import apps
from gateway.routing.tools import search_tools
from gateway.search.searcher import Searcher
from gateway.telemetry.trail import Trail


class _Asked(msgspec.Struct):
    query: str = ""
    limit: Annotated[int, msgspec.Meta(ge=1)] | None = None


class ListSearch:
    """Answers the list requests that are more than a merge. It searches only merged lists, which
    hold just what their caller may use."""

    def __init__(
        self, merger: Merger, view_for: Callable[[Endpoint], View], settings: Settings
    ) -> None:
        self.searcher = Searcher()
        self._merger = merger
        self._view_for = view_for
        self._settings = settings
        self._preparing: set[tuple[View, str]] = set()
        self._for_models = WeakKeyDictionary[Encoded, Encoded | None]()
        """Each list of tools without those that are hidden from models, if it has any."""
        self._tasks = BackgroundTasks(McpError)

    def configure(self) -> None:
        config = self._settings.config
        self.searcher.configure(config.separator, () if config.one_off else config.models())

    async def listed(self, view: View, kind: Kind, call: Call, trail: Trail) -> Result:
        options = self._settings.config.search_at(call.endpoint.profile)
        if call.meta and SEARCH in call.meta:
            return await self._found(kind, call, trail, options.model if options else None)
        if options and search_tools.SEARCH in view.tools and kind is TOOLS:
            return await self._short_list(view, call, trail, options)
        return await self._merger.merged(view, kind, call, trail)

    async def _whole(self, kind: Kind, call: Call, trail: Trail) -> Result:
        endpoint = call.endpoint._replace(bare=True)
        result = await self._merger.merged(self._view_for(endpoint), kind, call, trail)
        if call.by_model and kind is TOOLS:
            return {**result, "tools": self._for_model(result["tools"])}
        return result

    def _for_model(self, listed: Encoded) -> Encoded:
        if listed not in self._for_models:
            tools = wire.items(listed.raw) or []
            kept = [tool for tool in tools if not apps.hidden_from_model(bytes(tool))]
            self._for_models[listed] = None if kept == tools else Encoded(wire.encode(kept))
        return self._for_models[listed] or listed

    async def _found(self, kind: Kind, call: Call, trail: Trail, model: str | None) -> Result:
        try:
            asked = msgspec.json.decode(wire.encode((call.meta or {})[SEARCH]), type=_Asked)
        except msgspec.ValidationError as error:
            raise errors.invalid_params(f"{SEARCH} in _meta is malformed: {error}") from None
        result = await self._whole(kind, call, trail)
        listed = result[kind.key]
        if asked.query or asked.limit:
            found = await self.searcher.search(listed, asked.query, asked.limit, model)
            listed = Encoded(wire.encode(found))
        # A cache that ignores `_meta` must not take this for the ordinary list.
        return {**result, kind.key: listed, "ttlMs": 0}

    async def _short_list(self, view: View, call: Call, trail: Trail, options: Search) -> Result:
        """It waits only for the upstreams that have pinned tools."""
        config = self._settings.config
        # No search would find the way in to an upstream whose tools are not listed yet.
        ways_in = [
            m.names.label + config.separator + CONNECT for m in view.mounts if m.server.connects
        ]
        globs = *options.pinned, *ways_in
        pinned = narrowed(call.caller, rules_for(globs, (), config.separator))
        result = await self._merger.merged(view, TOOLS, replace(call, caller=pinned), trail)
        labels = [m.names.label for m in view.visible_to(call.caller) if m.may_list(TOOLS)]
        tools = wire.items(result["tools"].raw) or []
        # The gateway's own tools end a merged list.
        at = len(tools) - len(view.tools) + list(view.tools).index(search_tools.SEARCH)
        tools[at] = Raw(wire.encode(search_tools.hinted(labels)))
        if options.model and (view, call.caller.name) not in self._preparing:
            self._preparing.add((view, call.caller.name))
            listing = replace(call.derive(TOOLS.list_method, {}), span=None, by_model=True)
            self._tasks.spawn(self._prepare(view, listing, options.model))
        return {**result, "tools": Encoded(wire.encode(tools))}

    async def _prepare(self, view: View, call: Call, model: str) -> None:
        """Embedding takes seconds, so it starts before the first search."""
        try:
            self.searcher.prepare((await self._whole(TOOLS, call, Trail()))["tools"], model)
        finally:
            self._preparing.remove((view, call.caller.name))

    async def close(self) -> None:
        await self._tasks.close()
        await self.searcher.close()
