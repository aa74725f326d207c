"""Tools that the gateway itself adds to a merged list, and answers through the router."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from gateway.protocol.call import Call, Reply
from gateway.protocol.wire import Fields
from gateway.telemetry.trail import Trail

Handle = Callable[[Call, Trail], Awaitable[Reply]]
"""The router's entrance, so that what such a tool asks for is an ordinary request."""


class OwnTool(NamedTuple):
    """One such tool: its entry in the list, and what a call of it does."""

    definition: Fields
    run: Callable[[Call, Trail, Handle], Awaitable[Reply]]
