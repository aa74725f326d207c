"""A client's rules on the tools of a server, which call each tool by that client's name for it."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase


@dataclass(frozen=True)
class ToolRule:
    """One pattern from a client's settings, as it applies to one server."""

    pattern: str
    """As the client matches it, with `*` and `?`."""
    spellings: tuple[tuple[str, str], ...]
    """What the client puts before and after a tool's own name, in each of its ways."""
    permits: bool
    source: str
    """The setting that it comes from."""

    def matches(self, tool: str) -> bool:
        pattern = self._comparable(self.pattern)
        names = (self._comparable(head + tool + tail) for head, tail in self.spellings)
        return any(fnmatchcase(name, pattern) for name in names)

    @property
    def server_part(self) -> str:
        """The start of the pattern that spells out this server's name, if it has one."""
        pattern = self._comparable(self.pattern)
        heads = (head for head, _ in self.spellings if pattern.startswith(self._comparable(head)))
        return max(heads, key=len, default="")

    @property
    def may_match(self) -> bool:
        """False for a rule on another server, or on one of the client's built-in tools."""
        start, *rest = re.split(r"[*?]", self._comparable(self.pattern))
        heads = (self._comparable(head) for head, _ in self.spellings)
        return any(start.startswith(head) or (rest and head.startswith(start)) for head in heads)

    def _comparable(self, text: str) -> str:
        # Clients replace the characters that models refuse in a name, and some lower the case.
        text = re.sub(r"[^A-Za-z0-9*?-]", "_", text)
        return text if self.permits else text.lower()


ToolRules = tuple[ToolRule, ...]
"""The rules of one setting. The last that matches decides; a tool that none matches passes."""


def passes(rules: ToolRules, tool: str) -> bool:
    return next((rule.permits for rule in reversed(rules) if rule.matches(tool)), True)
