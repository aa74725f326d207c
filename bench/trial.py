"""What can be measured: a system, the upstreams behind it and the work that it is given."""

from dataclasses import dataclass
from typing import Literal

Era = Literal["stateless", "handshake"]
Transport = Literal["json", "stream", "sse", "stdio", "folder"]
Auth = Literal["keys", "rules", "jwt"]
Feature = Literal["profile", "search", "override", "account"]
ERAS: tuple[Era, ...] = ("stateless", "handshake")
REVISIONS = {"stateless": "2026-07-28", "handshake": "2025-11-25"}

# The list that holds what each method names, and where a list keeps its entries.
LIST_OF = {
    "prompts/get": "prompts/list",
    "completion/complete": "prompts/list",
    "tools/call": "tools/list",
    "resources/read": "resources/list",
}
ENTRIES_KEY = {"prompts/list": "prompts", "tools/list": "tools", "resources/list": "resources"}

TASKS = "io.modelcontextprotocol/tasks"

NEVER = "never"
"""The topic of a request that an upstream does not answer."""

KB = 1000
MB = 1000 * KB


class BenchError(Exception):
    """A system did not start or gave a wrong reply, so there is no figure."""


@dataclass(frozen=True)
class Upstreams:
    count: int = 8
    entries: int = 25
    """Prompts in each upstream, and as many tools and resources."""
    era: Era = "stateless"
    transport: Transport = "json"
    """`json` and `stream` are the two kinds of reply of Streamable HTTP."""
    list_ttl_ms: int = 3_600_000
    read_ttl_ms: int = 0
    list_seconds: float = 0
    list_changes: bool = False
    """Whether every page differs from the one sent before, so that no work on it can be reused."""
    page: int | None = None
    tool_properties: int = 1
    reply_bytes: int = KB
    content: Literal["text", "unicode", "blocks", "links"] = "text"
    asks: bool = False
    """Whether each tool call asks the client one question."""
    asks_roots: bool = False
    """Whether a session asks for its client's roots as it begins."""
    tasks: bool = False
    """Whether each tool call becomes a task, which has ended when it is first asked about."""

    @property
    def names(self) -> list[str]:
        return [f"s{number}" for number in range(self.count)]


@dataclass(frozen=True)
class Trial:
    work: str = "prompts/get"
    """An MCP method, a path to GET, or a command line."""
    system: Literal["gateway", "relay", "merging relay", "FastMCP", "direct"] = "gateway"
    upstreams: Upstreams = Upstreams()
    client: Era = "stateless"
    front: Literal["http", "sse", "stdio", "path", "command"] = "http"
    auth: Auth | None = None
    callers: int = 32
    """How many keys or tokens there are, with `auth`."""
    feature: Feature | None = None
    connections: int = 32
    in_python: bool = False
    """Whether to use the clients in Python even where wrk would do."""
    argument_bytes: int = 0
    rate: float | None = None
    """Requests a second to offer; without it, as many as are answered."""
