"""Which entries of one backend clients may use, and how those look to them."""

from msgspec import Raw

from gateway.auth.inbound.rules import Filter
from gateway.config.model import Config
from gateway.protocol import methods, wire
from gateway.protocol.caller import Caller
from gateway.protocol.methods import Kind
from gateway.routing.naming import names
from gateway.routing.naming.entries import Definition
from gateway.routing.naming.lock import Lock


class Exposure:
    """One backend's prefix, filters and lock. It never changes."""

    def __init__(self, config: Config, name: str, lock: Lock | None) -> None:
        server = config.servers[name]
        self.prefix = config.prefix(name)
        self.label = config.label(name)
        self.lock = lock
        self._head = self.prefix + config.separator
        self._max_tool_name = config.max_tool_name
        self._filter = Filter(server.include, server.exclude)
        self._tools = None if server.include_tools is None else frozenset(server.include_tools)
        self._no_tools = frozenset(server.exclude_tools)
        self.filtered = not self._filter.permits_all or self._tools is not None or self._no_tools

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

    def renamed(self, kind: Kind, definition: Definition, name: str) -> bytes:
        """An entry's JSON under its exposed name."""
        head = b'{"%b":%b' % (kind.name_field.encode(), wire.encode(name))
        body = head + definition.body[definition.name_ends :]
        return self._with_app_links(body) if kind is methods.TOOLS else body

    def _with_app_links(self, tool: bytes) -> bytes:
        """The MCP Apps extension names a tool's page by a URI in `_meta`."""
        entry = wire.fields(Raw(tool)) if b"resourceUri" in tool else None
        meta = wire.fields(entry.get("_meta")) if entry else None
        if entry is None or meta is None:
            return tool
        ui = wire.fields(meta.get("ui"))
        for holder, key in ((meta, "ui/resourceUri"), (ui or {}, "resourceUri")):
            if (uri := wire.text(holder.get(key))) is not None:
                holder[key] = self.expose(methods.RESOURCES, uri)
        return wire.encode({**entry, "_meta": {**meta, "ui": ui} if ui else meta})
