"""What to offer a server that has refused `initialize`.

A client of its own age could use it, and the gateway has to speak for such clients too.
"""

import re
from typing import NamedTuple

from gateway.protocol import errors, older, revisions
from gateway.protocol.capabilities import Capabilities
from gateway.protocol.encoding import wire
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Fault

_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_UNPARSED = (400, 422, 500)
"""Statuses with which servers refuse a body that does not fit their classes."""


class Greeting(NamedTuple):
    """What one `initialize` says."""

    revision: str
    capabilities: Capabilities
    wanted: Capabilities | None = None
    """The capabilities of the first greeting, once this one has fewer."""

    def under(self, revision: str) -> "Greeting":
        """The revision may have been all that was wrong, so every capability is offered again."""
        return Greeting(revision, self.wanted or self.capabilities)


def plainer(refused: Greeting, error: McpError, keep_revision: bool) -> Greeting | None:
    """The next greeting to try, or None if the refusal is not about the greeting."""
    said: McpError | None = error
    if isinstance(error, Fault):
        if error.http_status not in _UNPARSED:
            return None
        said = wire.error_of(error.reply.error) if error.reply and error.reply.error else None
    earlier = [] if keep_revision else [r for r in revisions.HANDSHAKE if r < refused.revision]
    words = f"{said.message} {wire.encode(said.data).decode()}" if said else ""
    named = _DATE.findall(words)
    if listed := [revision for revision in earlier if revision in named]:
        return refused.under(listed[0])
    if said and said.code in errors.STATELESS_CODES:
        return None
    if fewer := _fewer(refused.capabilities):
        return Greeting(refused.revision, fewer, refused.wanted or refused.capabilities)
    if said and earlier and (said.code == errors.INVALID_PARAMS or "version" in words.lower()):
        return refused.under(earlier[0])
    return None


def _fewer(capabilities: Capabilities) -> Capabilities | None:
    """The capabilities as the newest revision has them in which they differ."""
    declared = dict(capabilities.declared)
    declared.pop("extensions", None)
    for revision in revisions.HANDSHAKE[1:]:
        fewer = Capabilities(older.capabilities_from(revision, declared))
        if fewer.key != capabilities.key:
            return fewer
    return None
