"""The tools that Zed's agent may use: those of its default profile, less those that are denied."""

from collections.abc import Iterator

from gateway.config.model import ServerConfig
from gateway.config.restrictions.base import Documents, Restriction, last_value, spelled
from gateway.config.sections.tool_rules import ToolRule

_SPELLINGS = ("mcp:{server}:{tool}",)


class DefaultProfile(Restriction):
    """The profile that `agent.default_profile` names. Only `write` starts with all tools on."""

    def narrow(self, documents: Documents, name: str, server: ServerConfig) -> Iterator[ToolRule]:
        chosen = str(last_value(documents, "agent", "default_profile") or "write")
        profile, spellings = ("agent", "profiles", chosen), spelled(_SPELLINGS, name)
        all_on = last_value(documents, *profile, "enable_all_context_servers")
        if not (chosen == "write" if all_on is None else all_on):
            yield ToolRule("*", spellings, False, f"the agent profile {chosen!r}")
        place = (*profile, "context_servers", name, "tools")
        for document in documents:
            for tool, on in document.table(*place).items():
                yield ToolRule(
                    f"mcp:{name}:{tool}", spellings, on is True, document.describe(*place)
                )


class ToolPermissions(Restriction):
    """`agent.tool_permissions`, whose `default` is overridden by that of each tool."""

    def narrow(self, documents: Documents, name: str, server: ServerConfig) -> Iterator[ToolRule]:
        place, spellings = ("agent", "tool_permissions"), spelled(_SPELLINGS, name)
        if last_value(documents, *place, "default") == "deny":
            yield ToolRule("*", spellings, False, "agent.tool_permissions.default")
        for document in documents:
            for tool in document.table(*place, "tools"):
                if decision := document.value(*place, "tools", tool, "default"):
                    yield ToolRule(tool, spellings, decision != "deny", document.describe(*place))
