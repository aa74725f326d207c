"""Tools that the gateway itself adds to a merged list, and answers through the router."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from gateway.protocol import errors
from gateway.protocol.call import Call, InputRequired, Reply, Result
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.errors import McpError
from gateway.protocol.methods import Kind
from gateway.protocol.revisions import SEARCH
from gateway.telemetry.trail import Trail

T = TypeVar("T")

Entrance = Callable[[Call, Trail], Awaitable[Reply]]
"""The router's entrance, so that what such a tool asks for is an ordinary request."""


class OwnTool(NamedTuple):
    """One such tool: its entry in the list, and what a call of it does."""

    definition: Fields
    run: Callable[[Call, Trail, Entrance], Awaitable[Reply]]


def table(*tools: OwnTool) -> dict[str, OwnTool]:
    """By name. Each gives a mistake in its arguments as a result, which a model can act on."""
    return {
        tool.definition["name"]: OwnTool(tool.definition, partial(_run, tool)) for tool in tools
    }


async def _run(tool: OwnTool, call: Call, trail: Trail, handle: Entrance) -> Reply:
    try:
        return await tool.run(call, trail, handle)
    except McpError as error:
        trail.failure = error
        if error.code != errors.INVALID_PARAMS:
            raise
        return {"content": [text(error.message)], "isError": True}


def arguments(call: Call, shape: type[T]) -> T:
    given = wire.fields(call.params.get("arguments")) or {}
    try:
        return msgspec.json.decode(wire.encode(given), type=shape, strict=False)
    except msgspec.ValidationError as error:
        raise errors.invalid_params(f"The arguments do not fit: {str(error)[:200]}") from None


async def search(
    kind: Kind, query: str, limit: int | None, call: Call, trail: Trail, handle: Entrance
) -> Result:
    """The caller's list, cut down to what matches."""
    meta = {SEARCH: {"query": query, "limit": limit}}
    listing = replace(call.derive(kind.list_method, {}), meta=meta, by_model=True)
    listed = await handle(listing, trail)
    assert not isinstance(listed, InputRequired)
    return listed


def text(text: str) -> Fields:
    return {"type": "text", "text": text}


def structured(value: Fields) -> Result:
    encoded = wire.encode(value)
    return {"content": [text(encoded.decode())], "structuredContent": Raw(encoded)}
