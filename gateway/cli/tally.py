"""Adds up audit lines: uses and failures by name, caller, application and day."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from gateway.cli.audit_files import Line
from gateway.config.model import Config
from gateway.config.sections.prefixes import prefix_from
from gateway.protocol import methods
from gateway.protocol.methods import Kind
from gateway.routing.naming import names
from gateway.routing.naming.exposure import Exposure
from gateway.telemetry.records.record import TASK

GROUPS = ("prompts", "tools", "resources", "callers", "clients", "days")
_USUAL_LIMIT: int = Config.model_fields["max_tool_name"].default


@dataclass(slots=True)
class _Row:
    uses: int = 0
    last_used: str = ""
    reasons: Counter[str] = field(default_factory=Counter)
    callers: Counter[str] = field(default_factory=Counter)


class Tally:
    """Counts gets, calls and reads, each under its entry's merged name.

    Without a config, that name is looked for in `listed`, by the upstreams' `prefixes` if known.
    """

    def __init__(
        self, config: Config | None, listed: dict[str, list[str]], prefixes: dict[str, str]
    ) -> None:
        self._listed = listed
        self._known = {(group, name) for group in listed for name in listed[group]}
        self._prefixes = prefixes
        self._heads: dict[str, list[str]] = {}
        self._only_prompts = set(listed.get("prompts", ())).difference(listed.get("tools", ()))
        self._names = {n: Exposure(config, n, None) for n in config.servers} if config else {}
        self._separator = config.separator if config else ""
        self._rows = {group: defaultdict[str, _Row](_Row) for group in GROUPS}
        self._reached: set[tuple[str, str]] = set()
        """The group and name of each entry that some request got through to."""
        self.reasons = Counter[str]()
        """Of all failed requests, so of lists and refused credentials too."""

    def add(self, line: Line) -> None:
        # An older line has no reason, so its code must do.
        reason = line.failed and (line.reason or line.outcome)
        if reason:
            self.reasons[reason] += 1
        if not (line.is_use or line.method == TASK):
            return
        kind, uses = methods.USES.get(line.method, methods.TOOLS), int(line.is_use)
        if not line.request_id and kind is methods.TOOLS and line.name in self._only_prompts:
            # In older lines, `get_prompt` stands as a call of a tool with the prompt's name.
            kind = methods.PROMPTS
        name = self._merged_name(kind, line)
        if line.names_an_entry:
            self._reached.add((kind.key, name))
        keys = {kind.key: name, "callers": line.caller, "clients": line.client}
        for group, key in (*keys.items(), ("days", line.time[:10])):
            row = self._rows[group][key]
            row.uses += uses
            row.callers[line.caller] += uses
            row.last_used = max(row.last_used, line.time)
            if reason:
                row.reasons[reason] += 1

    def _merged_name(self, kind: Kind, line: Line) -> str:
        """At an upstream's own endpoint, a name has no prefix."""
        exposure = self._names.get(line.upstream)
        if exposure is None:
            return self._listed_name(kind, line)
        if not exposure.prefix:
            return line.name
        if kind.by_uri:
            prefix = (names.unqualify(line.name) or ("",))[0]
            has_it = prefix.lower() == exposure.prefix.lower()
        else:
            head = exposure.prefix + self._separator
            has_it = line.name.startswith(head) or exposure.may_have_shortened(line.name)
        return line.name if has_it else exposure.expose(kind, line.name)

    def _listed_name(self, kind: Kind, line: Line) -> str:
        for head in self._heads_of(line.upstream):
            name = head + line.name
            if kind is methods.TOOLS:
                name = names.tool_name(head, line.name, _USUAL_LIMIT)
            if not line.name.startswith(head) and (kind.key, name) in self._known:
                return name
        return line.name

    def _heads_of(self, upstream: str) -> list[str]:
        """Its prefix with each separator that follows it in a listed name."""
        if upstream not in self._heads:
            prefix = upstream and self._prefixes.get(upstream, prefix_from(upstream))
            head = re.compile(rf"{re.escape(prefix)}[\W_]+")
            found = (head.match(name) for _, name in self._known if prefix)
            self._heads[upstream] = sorted({each[0] for each in found if each})
        return self._heads[upstream]

    def unused(self) -> dict[str, list[str]]:
        return {
            group: [name for name in listed if (group, name) not in self._reached]
            for group, listed in self._listed.items()
        }

    def rows(self, group: str) -> list[dict[str, Any]]:
        """The latest day first, and in any other group the most used."""
        rows = sorted(self._rows[group].items(), reverse=group == "days")
        if group != "days":
            rows.sort(key=lambda each: -each[1].uses)
        return [
            {
                "name": name,
                "uses": row.uses,
                "failures": row.reasons.total(),
                "reasons": dict(row.reasons.most_common()),
                "callers": dict(row.callers.most_common()),
                "last_used": row.last_used,
            }
            for name, row in rows
        ]
