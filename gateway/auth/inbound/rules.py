"""Globs that say which names and URIs may be used."""

import fnmatch
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

from gateway.auth.inbound import spellings
from gateway.config.model import Config
from gateway.protocol.caller import Caller, Rules

SEPARATOR = "__"
_GLOB_UNIT = re.compile(r"\[!?+\]?+[^\]]*\]|.", re.DOTALL)


def _matcher(globs: Iterable[str], flags: int = 0) -> Callable[[str], object]:
    # fnmatch puts each `*` in an atomic group, so a match never backtracks across them.
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)", flags).match


def _matches_some(glob: str, head: str) -> bool:
    """Whether `glob` could match a name that follows `head`."""
    units = _GLOB_UNIT.findall(glob)
    for unit, character in zip(units, head, strict=False):
        if unit == "*":
            return True
        if not fnmatch.fnmatchcase(character, unit):
            return False
    return len(units) > len(head)


def _matches_all(glob: str, head: str) -> bool:
    """Whether `glob` matches every name that follows `head`."""
    return glob.endswith("*") and fnmatch.fnmatchcase(head, glob)


class Filter:
    """Permits what `include` matches (all, if it is None) unless `exclude` matches it too.

    With `heads`, a glob is matched against each of them followed by the name.
    """

    __slots__ = ("_excluded", "_heads", "_included", "_resembles", "permits_all", "permits_some")

    def __init__(
        self, include: Iterable[str] | None, exclude: Iterable[str], heads: Iterable[str] = ("",)
    ) -> None:
        self._heads = tuple(heads)
        include = self._passing(_matches_some, ("*",) if include is None else include)
        exclude = self._passing(_matches_some, exclude)
        self.permits_all = not exclude and bool(self._passing(_matches_all, include))
        self.permits_some = bool(include) and not self._passing(_matches_all, exclude)
        self._included = _matcher(include)
        self._excluded = _matcher(exclude)
        decoded = [spellings.decoded(glob) for glob in exclude]
        # Schemes and hosts have no case, and on some systems neither have paths.
        self._resembles = _matcher({*decoded, *map(spellings.reduced, decoded)}, re.IGNORECASE)

    def _passing(self, test: Callable[[str, str], bool], globs: Iterable[str]) -> list[str]:
        return [glob for glob in globs if any(test(glob, head) for head in self._heads)]

    def permits(self, name: str, *others: str) -> bool:
        """Of an entry with several names, one must be included, and none excluded."""
        if self.permits_all:
            return True
        if others:
            names = (name, *others)
            return any(map(self.permits, names)) and not any(map(self.denies, names))
        for head in self._heads:
            if self._included(head + name):
                return not self.denies(name)
        return False

    def denies(self, name: str) -> bool:
        if self.permits_all:
            return False
        for head in self._heads:
            if self._excluded(head + name):
                return True
        if not spellings.may_be_uri(name):
            return False
        readings = spellings.readings(name, self._heads)
        return readings is None or any(map(self._resembles, readings))


class GlobRules:
    """A caller's `allow` and `deny`, matched against `<label>__<own name or URI>`."""

    __slots__ = ("_filters", "_hash", "_value")

    def __init__(
        self,
        allow: frozenset[str] | None,
        deny: frozenset[str],
        separator: str,
        labels: frozenset[str] | None,
    ) -> None:
        self._value = (allow, deny, separator, labels)
        self._hash = hash(self._value)
        self._filters: dict[str, Filter] = {}

    def permits(self, label: str, name: str, *others: str) -> bool:
        return (self._filters.get(label) or self._compile(label)).permits(name, *others)

    def denies(self, label: str, name: str) -> bool:
        return (self._filters.get(label) or self._compile(label)).denies(name)

    def reaches(self, label: str) -> bool:
        return (self._filters.get(label) or self._compile(label)).permits_some

    def _compile(self, label: str) -> Filter:
        allow, deny, separator, labels = self._value
        if labels is not None and label not in labels:
            allow = frozenset()
        made = self._filters[label] = Filter(allow, deny, {label + SEPARATOR, label + separator})
        return made

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GlobRules) and self._value == other._value


# Callers with equal rules then share the compiled globs.
_shared = lru_cache(maxsize=1024)(GlobRules)


def rules_for(
    allow: Iterable[str] | None,
    deny: Iterable[str] = (),
    separator: str = SEPARATOR,
    labels: frozenset[str] | None = None,
) -> GlobRules | None:
    """The rules for these globs, or None if they restrict nothing. `labels` bounds the servers."""
    allowed = None if allow is None else frozenset(allow)
    denied = frozenset(deny)
    if allowed is not None and "*" in allowed:
        allowed = None
    if allowed is None and not denied and labels is None:
        return None
    return _shared(allowed, denied, separator, labels)


@dataclass(frozen=True, slots=True)
class _Combined:
    """Rules that permit what `all` of their parts permit, or what `any` of them does."""

    parts: tuple[Rules, ...]
    needs: Callable[[Iterable[bool]], bool]

    def permits(self, label: str, name: str, *others: str) -> bool:
        return self.needs(part.permits(label, name, *others) for part in self.parts)

    def denies(self, label: str, name: str) -> bool:
        return any(part.denies(label, name) for part in self.parts)

    def reaches(self, label: str) -> bool:
        return self.needs(part.reaches(label) for part in self.parts)


def both(one: Rules | None, other: Rules | None) -> Rules | None:
    return _Combined((one, other), all) if one and other else one or other


def either(choices: Iterable[Rules | None]) -> Rules | None:
    listed = list(dict.fromkeys(choices))
    if None in listed:
        return None
    return listed[0] if len(listed) == 1 else _Combined(tuple(filter(None, listed)), any)


def of_profile(config: Config, name: str) -> Rules:
    """Never None, so that a token for a profile's endpoint is not one for the whole gateway."""
    profile = config.profiles[name]
    return rules_for(profile.allow, profile.deny, config.separator) or _shared(
        None, frozenset(), config.separator, None
    )


@lru_cache(maxsize=4096)
def narrowed(caller: Caller, rules: Rules | None) -> Caller:
    """The same caller, who may now use only what `rules` permit too."""
    return replace(caller, rules=both(caller.rules, rules)) if rules else caller
