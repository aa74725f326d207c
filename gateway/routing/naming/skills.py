"""Skills as wholes: a rule or the lock permits or hides a skill's prompt, entry and files together.

A library ties a skill's prompt to its entry by the digest in their `PromptOrigin`. Any other
server has only the entry, and its skills nest by their URIs.
"""

import glob
import hashlib
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import unquote

from gateway.auth.inbound.rules import Filter
from gateway.protocol import methods, skills
from gateway.protocol.caller import Rules
from gateway.protocol.encoding import wire
from gateway.protocol.methods import Kind
from gateway.routing.naming.exposure import Exposure
from gateway.routing.naming.listing import EMPTY, Listing


@dataclass(eq=False, slots=True)
class _Whole:
    """One skill, or a library's prompt that is listed under a qualified name."""

    names: list[str] = field(default_factory=list)
    """An `allow` for one of these is for all of it."""
    others: list[str] = field(default_factory=list)
    """A `deny` for one of these, or for a name, is too."""
    withheld: bool = False
    inner: list["_Whole"] = field(default_factory=list)
    """The skills inside it, at any depth."""


class Wholes:
    """What one backend's lists say about which entries belong together."""

    def __init__(self, names: Exposure, prompts: Listing, listed: Listing) -> None:
        self._by_digest: dict[str, _Whole] = defaultdict(_Whole)
        self.prompts: dict[str, _Whole] = {}
        """By the names that overrides leave them."""
        self.roots: dict[str, _Whole] = {}
        for name, (origin, _) in prompts.origins.items():
            whole = self._by_digest[origin.digest] if origin.skill else _Whole()
            shown = names.overrides.shown(methods.PROMPTS, name)
            whole.names += filter(None, (name, shown))
            whole.others += filter(None, [origin.name])
            whole.withheld |= name in prompts.withheld
            whole.inner += [self._by_digest[digest] for digest in origin.encloses]
            if shown:
                self.prompts[shown] = whole
        for uri, (origin, files) in listed.origins.items():
            whole = self._by_digest[origin.digest] if origin.digest else _Whole()
            whole.others += [origin.name, skills.root(uri), *files]
            whole.names += [uri] if whole.names else [uri, origin.name]
            whole.withheld |= uri in listed.withheld
            self.roots[skills.root(uri)] = whole
        for root, whole in self.roots.items():
            for above in skills.folders(root.rpartition("/")[0]):
                if above in self.roots:
                    self.roots[above].inner.append(whole)


class SkillAccess:
    """What one set of rules may use of a backend. Without `wholes`, it has no skills."""

    def __init__(self, names: Exposure, wholes: Wholes | None, rules: Rules | None) -> None:
        self._names = names
        self._has_skills = wholes is not None
        self._wholes = wholes or Wholes(names, EMPTY, EMPTY)
        self._rules = rules
        self._verdicts: dict[_Whole, bool] = {}
        self._narrowed: dict[Kind, tuple[bytes | None, Listing]] = {}

    def permits(self, kind: Kind, own: str) -> bool:
        if kind.by_uri and self._has_skills:
            return self._permits_uri(kind, own)
        whole = self._wholes.prompts.get(own)
        return self._verdict(whole) if whole else self._names.admits(self._rules, kind, own)

    def narrowed(self, kind: Kind, listing: Listing) -> Listing:
        """The entries that may be used."""
        digest, narrow = self._narrowed.get(kind, (None, listing))
        if digest != listing.digest:
            kept = {own: each for own, each in listing.entries.items() if self.permits(kind, own)}
            which = hashlib.sha256(wire.encode(list(kept))).digest()
            narrow = Listing(kept, listing.digest + which, judged=True)
            self._narrowed[kind] = listing.digest, narrow
        return narrow

    def _permits_uri(self, kind: Kind, uri: str) -> bool:
        roots = self._wholes.roots
        if whole := next((roots[each] for each in skills.folders(uri) if each in roots), None):
            return self._verdict(whole) and (
                uri in whole.others or (self._outside_hidden.permits(uri) and not self._denies(uri))
            )
        # A server need not list its skills, but each has a folder with its name.
        steps = skills.likely_names(unquote(uri).lower())
        if steps and (self._names.lock or any(map(self._denies, steps))):
            return False
        return self._names.admits(self._rules, kind, uri) and self._outside_hidden.permits(uri)

    def _denies(self, name: str) -> bool:
        return self._names.denies(self._rules, name)

    def _verdict(self, whole: _Whole) -> bool:
        if whole not in self._verdicts:
            self._verdicts[whole] = all(
                not each.withheld
                and self._names.admits_one_of(self._rules, each.names)
                and not any(map(self._denies, each.others))
                for each in (whole, *whole.inner)
            )
        return self._verdicts[whole]

    @cached_property
    def _outside_hidden(self) -> Filter:
        """Refuses any spelling of a URI that leads into a hidden skill."""
        roots = (root for root, whole in self._wholes.roots.items() if not self._verdict(whole))
        return Filter(None, [glob.escape(root) + end for root in roots for end in ("", "/*")])
