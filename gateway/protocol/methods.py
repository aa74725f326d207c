"""The methods, and the table of what can be listed."""

from dataclasses import dataclass

from gateway.protocol import skills, tasks

INITIALIZE = "initialize"
PING = "ping"
DISCOVER = "server/discover"
LISTEN = "subscriptions/listen"
SET_LEVEL = "logging/setLevel"
GET = "prompts/get"
CALL = "tools/call"
READ = "resources/read"
SUBSCRIBE = "resources/subscribe"
UNSUBSCRIBE = "resources/unsubscribe"
COMPLETE = "completion/complete"
GET_SKILL = "skills/get"
READ_DIRECTORY = "resources/directory/read"
GET_TASK = "tasks/get"
UPDATE_TASK = "tasks/update"
CANCEL_TASK = "tasks/cancel"
TASK_RESULT = "tasks/result"

ELICIT = "elicitation/create"
SAMPLE = "sampling/createMessage"
ROOTS = "roots/list"

INITIALIZED = "notifications/initialized"
CANCELLED = "notifications/cancelled"
PROGRESS = "notifications/progress"
LOG = "notifications/message"
ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
UPDATED = "notifications/resources/updated"
ROOTS_CHANGED = "notifications/roots/list_changed"
ELICITED = "notifications/elicitation/complete"
TASK_CHANGED = "notifications/tasks"
TASK_STATUS = "notifications/tasks/status"


@dataclass(frozen=True, slots=True, eq=False)
class Kind:
    """One sort of thing that servers list, with the protocol's names for it."""

    key: str
    """The field of a list result that holds the entries."""
    noun: str
    list_method: str
    name_field: str
    capability: str
    use_method: str | None = None
    content_key: str = ""
    """The array that a result of `use_method` must have."""

    by_uri: bool = False
    lockable: bool = False
    """Whether the lock file pins its entries."""

    @property
    def notice(self) -> str:
        return f"notifications/{self.capability}/list_changed"

    @property
    def filter(self) -> str:
        """The field by which `subscriptions/listen` asks for the notice."""
        return f"{self.capability}ListChanged"


PROMPTS = Kind(
    "prompts", "prompt", "prompts/list", "name", "prompts", GET, "messages", lockable=True
)
TOOLS = Kind("tools", "tool", "tools/list", "name", "tools", CALL, "content", lockable=True)
RESOURCES = Kind(
    "resources", "resource", "resources/list", "uri", "resources", READ, "contents", by_uri=True
)
TEMPLATES = Kind(
    "resourceTemplates",
    "resource",
    "resources/templates/list",
    "uriTemplate",
    "resources",
    by_uri=True,
)
SKILLS = Kind("skills", "skill", "skills/list", "uri", "resources", by_uri=True, lockable=True)
KINDS = (PROMPTS, TOOLS, RESOURCES, TEMPLATES, SKILLS)

LISTS = {kind.list_method: kind for kind in KINDS}
USES = {kind.use_method: kind for kind in KINDS if kind.use_method}
"""The methods that name one entry. They alone may ask questions."""
LOOKUPS = (GET_SKILL, READ_DIRECTORY)
"""The methods that describe what is at one URI."""
ABOUT_A_TASK = (GET_TASK, UPDATE_TASK, CANCEL_TASK, TASK_RESULT)
"""Routing serves the last by means of the others, so no backend gets it."""
NAMED_BY = {method: kind.name_field for method, kind in USES.items()} | dict.fromkeys(
    ABOUT_A_TASK, "taskId"
)
"""The param that a stateless request repeats in `Mcp-Name`."""
NOTICES = {kind.notice: tuple(k for k in KINDS if k.notice == kind.notice) for kind in KINDS}

CAPABILITY = {method: kind.capability for method, kind in (LISTS | USES).items()} | {
    COMPLETE: "completions",
    **dict.fromkeys(LOOKUPS, "resources"),
    **dict.fromkeys(ABOUT_A_TASK, "tools"),
}
"""What a server must declare before it is sent each routed method."""
EXTENSION = {
    SKILLS.list_method: (skills.EXTENSION, None),
    GET_SKILL: (skills.EXTENSION, None),
    READ_DIRECTORY: (skills.EXTENSION, skills.DIRECTORY_READ),
    **dict.fromkeys(ABOUT_A_TASK, (tasks.EXTENSION, None)),
}
"""The extension that it must declare as well, and any setting of that which must be true."""

KNOWN = frozenset(
    {*CAPABILITY, INITIALIZE, PING, DISCOVER, LISTEN, SET_LEVEL, SUBSCRIBE, UNSUBSCRIBE}
)
