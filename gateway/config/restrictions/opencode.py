"""opencode's `permission` and its older `tools`."""

from collections.abc import Iterator

from gateway.config.model import ServerConfig
from gateway.config.restrictions.base import Documents, Restriction, last_value, spelled
from gateway.config.sections.tool_rules import ToolRule


class Permissions(Restriction):
    """Tables from a pattern to `allow`, `ask` or `deny`. The last pattern that matches decides.

    Those of the agent that opencode starts with come after the general ones.
    """

    def narrow(self, documents: Documents, name: str, server: ServerConfig) -> Iterator[ToolRule]:
        agent = str(last_value(documents, "default_agent") or "build")
        for place in ((), ("agent", agent), ("mode", agent)):
            yield from _rules(documents, name, *place)


def _rules(documents: Documents, server: str, *place: str) -> Iterator[ToolRule]:
    spellings = spelled(["{server}_{tool}"], server)
    # opencode merges its files key by key, so a pattern keeps the position it first had.
    rules: dict[str, ToolRule] = {}
    for key in ("tools", "permission"):
        for document in documents:
            written = document.value(*place, key)
            table = {"*": written} if isinstance(written, str) else document.table(*place, key)
            for pattern, action in table.items():
                # An MCP tool is asked about with the argument `*`.
                action = action.get("*") if isinstance(action, dict) else action
                if isinstance(action, bool | str):
                    permits = action not in (False, "deny")
                    source = document.describe(*place, key)
                    rules[pattern] = ToolRule(pattern, spellings, permits, source)
    return iter(rules.values())
