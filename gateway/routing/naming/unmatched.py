"""Finding the rules that match nothing, since a misspelled `deny` denies nothing.

The gateway fetches no list for this. It looks at those that clients and `check` ask for, and a
rule that has matched once is not looked at again. A rule is reported when all the lists that it
could concern are known, or sooner if a listed name is so close to it that it is surely a slip.
"""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain

from gateway.auth.inbound.rules import SEPARATOR, Filter
from gateway.config.errors import ConfigWarning, dotted
from gateway.config.model import Config, ServerConfig
from gateway.config.spelling import nearest, suggestion
from gateway.protocol import methods
from gateway.protocol.methods import Kind
from gateway.routing.naming.listing import Listing

log = logging.getLogger(__name__)

_MOST_COMPARED = 2000
"""Names of one list among which the nearest is looked for."""
_MOST_COMPARED_IN_ALL = 30_000
"""The same for all rules and lists together. Each comparison holds up the event loop."""

Declared = Callable[[str, Kind], bool]
"""Whether a backend may have entries of a kind."""
_Nearest = Callable[[str, list[str]], str | None]


@dataclass(frozen=True)
class _Target:
    """How a rule applies to one server."""

    matches: Callable[[str], bool]
    head: str = ""
    """What stands before a name in the rule."""
    new_names: Mapping[str, str] = field(default_factory=dict)
    """The names that overrides give, by own name, if the rule applies to them."""


@dataclass
class _Rule:
    """A pattern that has matched nothing so far."""

    where: str
    pattern: str
    targets: dict[str, _Target]
    """By the name of each server that it could concern."""
    name: str
    """The pattern without a server's prefix."""
    kinds: tuple[Kind, ...] = methods.KINDS
    denies: bool = False
    """A `deny` also applies to the name that a tool is given for the sake of model APIs."""
    seen: set[tuple[str, Kind]] = field(default_factory=set)
    near: dict[str, str] = field(default_factory=dict)
    """The nearest name of each list, with the pattern that would match it."""

    def finds(self, server: str, kind: Kind, listing: Listing, nearest_in: _Nearest) -> bool:
        target = self.targets.get(server)
        if target is None or kind not in self.kinds:
            return False
        names = list(listing.own_names)
        names += (new for own, new in target.new_names.items() if own in listing.own_names)
        if self.denies:
            names += (name.removeprefix(target.head) for name in listing.shortened)
        if any(map(target.matches, names)):
            return True
        if kind is methods.TEMPLATES and any(_may_give(one, self.name) for one in names):
            return True
        if (server, kind) not in self.seen:
            self.seen.add((server, kind))
            if near := nearest_in(self.name, names):
                self.near.setdefault(near, target.head + near)
        return False

    def warning(self, declared: Declared) -> ConfigWarning | None:
        near = nearest(self.name, self.near)
        lists = [(server, kind) for server in self.targets for kind in self.kinds]
        is_uri = ":" in self.name
        # Only a rule that looks like a URI waits for the lists of resources.
        needed = (pair for pair in lists if is_uri or not pair[1].by_uri)
        judged = all(pair in self.seen or not declared(*pair) for pair in needed)
        if not (judged or suggestion(self.name, self.near)):
            return None
        message = f"{self.pattern!r} matches nothing that is listed"
        return ConfigWarning(self.where, message, self.near[near] if near else None)


def _may_give(template: str, glob: str) -> bool:
    """Whether a URI template and a glob begin alike, as far as both are plain text."""
    start, other = template.partition("{")[0], re.split(r"[*?\[]", glob)[0]
    return ":" in other and (start.startswith(other) or other.startswith(start))


class ConfigWarnings:
    """What the config in force says to no effect. Each warning is logged when it first holds."""

    def __init__(self, declared: Declared) -> None:
        self._declared = declared
        self._fixed: list[ConfigWarning] = []
        self._rules: list[_Rule] = []
        self._of_overrides: dict[tuple[str, Kind], list[ConfigWarning]] = {}
        self._logged: set[tuple[str, str]] = set()
        self._compared = 0

    def configure(self, config: Config, known: Mapping[str, Mapping[Kind, Listing]]) -> None:
        """Start again. `known` are the lists of the backends that carry on."""
        self._fixed, self._rules, self._compared = list(config.warnings), [], 0
        for found in _rules_of(config):
            if isinstance(found, ConfigWarning):
                self._fixed.append(found)
            else:
                self._rules.append(found)
        self._of_overrides.clear()
        for server, lists in known.items():
            for kind, listing in lists.items():
                self._examine(server, kind, listing)
        self._log()

    def listed(self, server: str, kind: Kind, listing: Listing) -> None:
        if self._rules or listing.overridden or listing.displaced or self._of_overrides:
            self._examine(server, kind, listing)
            self._log()

    def _examine(self, server: str, kind: Kind, listing: Listing) -> None:
        self._rules = [r for r in self._rules if not r.finds(server, kind, listing, self._nearest)]
        self._of_overrides.pop((server, kind), None)
        if warnings := list(_of_overrides(server, kind, listing)):
            self._of_overrides[server, kind] = warnings

    def _nearest(self, name: str, listed: list[str]) -> str | None:
        if self._compared >= _MOST_COMPARED_IN_ALL:
            return None
        compared = sorted(listed)[:_MOST_COMPARED]
        self._compared += len(compared)
        return nearest(name, compared)

    def current(self) -> list[ConfigWarning]:
        warnings = (rule.warning(self._declared) for rule in self._rules)
        return [*self._fixed, *filter(None, warnings), *chain(*self._of_overrides.values())]

    def _log(self) -> None:
        current = {(warning.where, warning.message): warning for warning in self.current()}
        for key, warning in current.items():
            if key not in self._logged:
                log.warning("%s", warning)
        self._logged = set(current)


def _rules_of(config: Config) -> Iterator[_Rule | ConfigWarning]:
    labels = {name: config.label(name) for name in (*config.servers, *config.skipped)}
    # Many keys may have one glob, which is looked for once and reported where it first stands.
    globs: dict[tuple[str, bool], str] = {}
    for at, access in (*config.rules_set_aside, *config.rules()):
        for key, listed in (("allow", access.allow or ()), ("deny", access.deny)):
            for glob in listed:
                globs.setdefault((glob, key == "deny"), dotted((*at, key)))
    for profile in (None, *config.profiles):
        search = config.search_at(profile)
        for glob in search.pinned if search else ():
            at = ("profiles", profile) if profile else ()
            globs.setdefault((glob, False), dotted((*at, "search", "pinned")))
    for (glob, denies), where in globs.items():
        yield from _qualified(where, glob, denies, labels, config)
    for name, server in config.servers.items():
        yield from _of_server(name, server, labels[name] + config.separator)
    yield from _of_client(config)


def _qualified(
    where: str, glob: str, denies: bool, labels: dict[str, str], config: Config
) -> Iterator[_Rule | ConfigWarning]:
    """A glob on `<prefix>__<name>`."""
    separator = config.separator
    first, between, rest = glob.partition(separator if separator in glob else SEPARATOR)
    targets = {}
    for name, label in labels.items():
        heads = {label + SEPARATOR, label + separator}
        fitting = Filter([glob], (), heads)
        if fitting.permits_all:
            return
        if fitting.permits_some:
            matches = Filter(None, [glob], heads).denies if denies else fitting.permits
            overrides = config.servers[name].overrides if name in config.servers else {}
            new_names = {own: each.name for own, each in overrides.items() if each.name}
            targets[name] = _Target(matches, label + (between or separator), new_names)
    if targets:
        yield _Rule(where, glob, targets, rest or glob, denies=denies)
        return
    # Rules go by a server's prefix, which people confuse with its key.
    by_spelling = labels | {label: label for label in labels.values()}
    near = nearest(first, by_spelling)
    meant = near and by_spelling[near] + (between + rest or f"{separator}*")
    yield ConfigWarning(where, f"{glob!r} fits no server's prefix, so it matches nothing", meant)


def _of_server(name: str, server: ServerConfig, head: str) -> Iterator[_Rule]:
    """The rules in a server's entry, which take its own names."""

    def rule(key: str, pattern: str, test: Callable[[str], bool], *kinds: Kind) -> _Rule:
        where = dotted(("mcpServers", name, key))
        return _Rule(where, pattern, {name: _Target(test)}, pattern.removeprefix(head), kinds)

    for glob in server.include or ():
        yield rule("include", glob, Filter([glob], ()).permits, *methods.KINDS)
    for glob in server.exclude:
        yield rule("exclude", glob, Filter(None, [glob]).denies, *methods.KINDS)
    for key in ("include_tools", "exclude_tools"):
        for tool in getattr(server, key) or ():
            yield rule(key, tool, tool.__eq__, methods.TOOLS)
    for own in server.overrides:
        yield rule("overrides", own, own.__eq__, methods.PROMPTS, methods.TOOLS)


def _of_overrides(server: str, kind: Kind, listing: Listing) -> Iterator[ConfigWarning]:
    at = ("mcpServers", server, "overrides")
    for own, arguments in listing.overridden.items():
        for argument in arguments:
            message = f"the {kind.noun} has no argument {argument!r}"
            yield ConfigWarning(dotted((*at, own, "arguments")), message)
    for name, definition in listing.entries.items() if listing.overridden else ():
        for argument in definition.fixed.misfits if definition.fixed else ():
            message = f"the tool {name!r} takes no text for {argument!r}, but its value is text"
            yield ConfigWarning(dotted(at), message)
    for own in listing.displaced:
        yield ConfigWarning(dotted(at), f"a new name hides the {kind.noun} {own!r}")


def _of_client(config: Config) -> Iterable[_Rule]:
    """A client's rules that name a server. The others may be meant for its built-in tools."""
    rules: dict[tuple[str, str], _Rule] = {}
    for name, server in config.servers.items():
        for one in (one for layer in server.tool_rules for one in layer):
            if head := one.server_part:
                key, tool = (one.source, one.pattern), one.pattern[len(head) :]
                rule = rules.setdefault(key, _Rule(*key, {}, tool, (methods.TOOLS,)))
                rule.targets[name] = _Target(one.matches, head)
    return [rule for rule in rules.values() if rule.name != "*"]
