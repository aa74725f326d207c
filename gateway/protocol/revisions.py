"""The protocol's revisions, and what each one has. They are dates, so they compare as text."""

from gateway import __version__

STATELESS = "2026-07-28"
HANDSHAKE = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
ALL = (STATELESS, *HANDSHAKE)
SERVED_AS = {"2024-10-07": "2024-11-05"}
"""The first TypeScript SDK's servers name a draft, which that SDK's clients still accept."""

WITH_BATCHES = frozenset({"2025-03-26"})
COMPLETIONS_DECLARED_SINCE = "2025-06-18"
"""The capability is older, but the SDKs of 2025-03-26 completed without declaring it."""
CONTENT_SINCE = {"audio": "2025-03-26", "resource_link": "2025-06-18"}
STRUCTURED_CONTENT_SINCE = "2025-06-18"
ELICITATION_SINCE = "2025-06-18"
RICH_QUESTIONS_SINCE = "2025-11-25"
"""URL elicitation, titled and multiple choices, and sampling with tools or several blocks."""

_RESERVED = "io.modelcontextprotocol/"
VERSION = _RESERVED + "protocolVersion"
CLIENT_INFO = _RESERVED + "clientInfo"
CLIENT_CAPABILITIES = _RESERVED + "clientCapabilities"
LOG_LEVEL = _RESERVED + "logLevel"
SERVER_INFO = _RESERVED + "serverInfo"
SUBSCRIPTION_ID = _RESERVED + "subscriptionId"
HOP_KEYS = frozenset(
    {VERSION, CLIENT_INFO, CLIENT_CAPABILITIES, LOG_LEVEL, SERVER_INFO, SUBSCRIPTION_ID}
)
"""The `_meta` keys that describe one hop, and so never pass through."""

MISSING = "prompt-gateway/missing"
STALE = "prompt-gateway/stale"
"""The `_meta` keys of a list that name the upstreams whose part is not current."""
RESTARTED = "prompt-gateway/restarted"
"""The `_meta` key of the first result after an upstream has lost its client's state."""
SEARCH = "prompt-gateway/search"
"""The `_meta` key of a list request that asks for the entries that match a `query`, best first."""

IDENTITY = {"name": "prompt-gateway", "version": __version__}

LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")


def stateless_meta(capabilities: object) -> dict[str, object]:
    """The least that a stateless request must say of its client."""
    return {VERSION: STATELESS, CLIENT_CAPABILITIES: capabilities}
