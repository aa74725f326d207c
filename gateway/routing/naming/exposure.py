"""Which entries of one backend clients may use, and how those look to them."""

from functools import partial

from msgspec import Raw

from gateway.auth.inbound.rules import Filter
from gateway.config.model import Config
from gateway.config.sections.server import CONNECT, OWN_CONNECT
from gateway.config.sections.tool_rules import passes
from gateway.protocol import methods, skills
from gateway.protocol.caller import Caller, Rules
from gateway.protocol.encoding import wire
from gateway.protocol.methods import Kind
from gateway.routing.naming import apps, names
from gateway.routing.naming.entries import Definition
from gateway.routing.naming.lock import Lock
from gateway.routing.naming.overrides import Overrides


class Exposure:
    """One backend's prefix, filters, lock and overrides. It never changes."""

    def __init__(self, config: Config, name: str, lock: Lock | None) -> None:
        server = config.servers[name]
        self.prefix = config.prefix(name)
        self.label = config.label(name)
        self.lock = lock
        self.overrides = Overrides(server.overrides)
        self.listed_only = lock is not None or self.overrides.fixes
        """Whether a name must be listed to be sent. Another spelling might get past a guard."""
        self._head = self.prefix and self.prefix + config.separator
        self._max_tool_name = config.max_tool_name
        self._filter = Filter(server.include, server.exclude)
        self._tools = None if server.include_tools is None else frozenset(server.include_tools)
        self._no_tools = frozenset(server.exclude_tools)
        self._client_rules = server.tool_rules
        self._connects = server.connects
        self.filtered = bool(
            not self._filter.permits_all
            or self._tools is not None
            or self._no_tools
            or self._client_rules
            or self.overrides.renames
        )
        self.restricts = self.filtered or lock is not None
        """Whether an entry may be hidden even from a caller who has no rules."""

    def is_connect(self, kind: Kind, own: str) -> bool:
        """Whether this is the gateway's tool for signing in, which nothing may hide."""
        return self._connects and kind is methods.TOOLS and own == CONNECT

    def _first_name(self, kind: Kind, own: str) -> str:
        """The name that the server gave a tool, before it made way for the gateway's."""
        return CONNECT if own == OWN_CONNECT and self.is_connect(kind, CONNECT) else own

    def offers(self, kind: Kind, own: str) -> bool:
        """Whether the filters pass an entry, by the name that it has before any override."""
        if self._connects:
            if self.is_connect(kind, own):
                return True
            own = self._first_name(kind, own)
        if kind is methods.TOOLS and not self._offers_tool(own):
            return False
        return self._filter.permits_all or self._filter.permits(own)

    def _offers_tool(self, own: str) -> bool:
        if own in self._no_tools or (self._tools is not None and own not in self._tools):
            return False
        return not self._client_rules or all(passes(rules, own) for rules in self._client_rules)

    def permits(self, caller: Caller, kind: Kind, own: str) -> bool:
        """The access check on a name or URI without its prefix. `SkillGuard` adds to it."""
        return self.admits(caller.rules, kind, own) if self.filtered or caller.rules else True

    def admits(self, rules: Rules | None, kind: Kind, own: str) -> bool:
        if self.filtered:
            original = self.overrides.original(kind, own)
            if original is None or not self.offers(kind, original):
                return False
        return rules is None or self.passes(rules, kind, own)

    def admits_one_of(self, rules: Rules | None, names: list[str]) -> bool:
        """For a skill, which goes by several names. None of them may be denied."""
        if not names or not self._filter.permits(*names):
            return False
        return rules is None or rules.permits(self.label, *names)

    def denies(self, rules: Rules | None, name: str) -> bool:
        return self._filter.denies(name) or (rules is not None and rules.denies(self.label, name))

    def may_admit(self, rules: Rules | None, kind: Kind, own: str) -> bool:
        """Whether it is admitted, or could be as a part of a skill that is."""
        if self.admits(rules, kind, own):
            return True
        if kind is methods.TOOLS or self.denies(rules, own):
            return False
        uri = own if kind.by_uri else f"{skills.SCHEME}{own}/{skills.SKILL_FILE}"
        likely = [uri, *skills.likely_names(uri)]
        return any(map(self._filter.permits, likely)) and (
            rules is None or any(rules.permits(self.label, name) for name in likely)
        )

    def passes(self, rules: Rules, kind: Kind, own: str) -> bool:
        """Rules judge an entry by all its names, so that none escapes a `deny`."""
        if self._connects and self.is_connect(kind, own):
            return rules.reaches(self.label)
        if kind is methods.TOOLS:
            # `delete.repo` is shown as `delete_repo_<digest>`, which `delete_*` must refuse.
            shown = self.expose(kind, own).removeprefix(self._head)
            if shown != own and rules.denies(self.label, shown):
                return False
        if self._connects:
            before = self.overrides.original(kind, own) or own
            return rules.permits(self.label, own, before, self._first_name(kind, before))
        if self.overrides.renames and (original := self.overrides.original(kind, own)):
            return rules.permits(self.label, own, original)
        return rules.permits(self.label, own)

    def visible_to(self, caller: Caller) -> bool:
        return caller.rules is None or caller.rules.reaches(self.label)

    def expose(self, kind: Kind, own: str) -> str:
        if kind is methods.TOOLS:
            return names.tool_name(self._head, own, self._max_tool_name)
        if kind is methods.RESOURCES:
            return names.qualify_resource(self.prefix, own)
        return names.qualify(self.prefix, own) if kind.by_uri else self._head + own

    def may_have_shortened(self, name: str) -> bool:
        kept = self._head[: self._max_tool_name - names.DIGEST_LENGTH]
        return names.ends_in_digest(name) and name.startswith(kept)

    def renamed(self, kind: Kind, definition: Definition, name: str) -> bytes:
        """An entry's JSON under its exposed name."""
        head = b'{"%b":%b' % (kind.name_field.encode(), wire.encode(name))
        body = head + definition.body[definition.name_ends :]
        if kind is methods.SKILLS:
            return self._with_file_links(body)
        return self._with_app_links(body) if kind is methods.TOOLS else body

    def _with_file_links(self, skill: bytes) -> bytes:
        entry = wire.fields(Raw(skill)) or {}
        if wire.items(entry["resources"]) is not None:
            entry["resources"] = [
                {**file, "uri": self.expose(methods.RESOURCES, wire.text(file["uri"]) or "")}
                for file in wire.objects(entry["resources"])
            ]
        return wire.encode(entry)

    def _with_app_links(self, tool: bytes) -> bytes:
        meta = apps.with_pages_exposed(apps.meta_of(tool), partial(self.expose, methods.RESOURCES))
        return wire.encode({**(wire.fields(Raw(tool)) or {}), "_meta": meta}) if meta else tool
