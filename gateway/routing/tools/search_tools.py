"""The three tools that stand for all others where `search` is on."""

from functools import partial
from typing import Annotated

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from gateway.protocol import methods
from gateway.protocol.call import Call, Reply
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.revisions import MISSING
from gateway.routing.tools import own_tools
from gateway.routing.tools.own_tools import Entrance, OwnTool
from gateway.telemetry.trail import Trail

_USUAL_LIMIT = 5
_HINT_CHARACTERS = 800
_NO_ARGUMENTS = Raw(b"{}")

_SEARCH: Fields = {
    "name": "search_tools",
    "description": "Find tools. Many more are available than are listed, so search here before "
    "you conclude that a task cannot be done. Gives whole definitions, best first. Run one with "
    "call_read_only_tool if its annotations have readOnlyHint, and else with call_tool.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "query": {
                "type": "string",
                "description": "A few words on what the tool should do, or its exact name.",
            },
            "limit": {
                "type": "integer",
                "minimum": 1,
                "description": f"How many to give at most. The default is {_USUAL_LIMIT}.",
            },
        },
        "required": ["query"],
    },
    "annotations": {"readOnlyHint": True},
}
_CALL_SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "description": "The tool's name, as search_tools gave it."},
        "arguments": {
            "type": "object",
            "description": "The tool's arguments, following its inputSchema.",
            "additionalProperties": True,
        },
    },
    "required": ["name"],
}
_CALL: Fields = {
    "name": "call_tool",
    "description": "Run any tool that search_tools found. It may change or delete things.",
    "inputSchema": _CALL_SCHEMA,
    "annotations": {"readOnlyHint": False, "destructiveHint": True},
}
_READ: Fields = {
    "name": "call_read_only_tool",
    "description": "Run a tool that search_tools found and whose annotations have readOnlyHint. "
    "Any other tool is refused.",
    "inputSchema": _CALL_SCHEMA,
    "annotations": {"readOnlyHint": True},
}


class _Query(msgspec.Struct):
    query: str
    limit: Annotated[int, msgspec.Meta(ge=1)] | None = None


class _Wrapped(msgspec.Struct, forbid_unknown_fields=True):
    """A tool's argument beside `name` is refused, or the tool would run without it."""

    name: str
    arguments: Raw = _NO_ARGUMENTS


def hinted(labels: list[str]) -> Fields:
    """The definition of `search_tools` for a caller who may use these servers."""
    named, room = [], _HINT_CHARACTERS
    for label in labels:
        if len(label) + 2 <= room:
            named.append(label)
            room -= len(label) + 2
    if left_out := len(labels) - len(named):
        named.append(f"{left_out:,} more")
    hint = f" The tools come from these servers: {', '.join(named)}." if named else ""
    return {**_SEARCH, "description": _SEARCH["description"] + hint}


async def _search(call: Call, trail: Trail, handle: Entrance) -> Reply:
    asked = own_tools.arguments(call, _Query)
    limit = asked.limit or _USUAL_LIMIT
    listed = await own_tools.search(methods.TOOLS, asked.query, limit, call, trail, handle)
    found = {"tools": listed["tools"].raw}
    if missing := listed.get("_meta", {}).get(MISSING):
        found["serversThatDidNotAnswer"] = missing
    return own_tools.structured(found)


async def _call(read_only: bool, call: Call, trail: Trail, handle: Entrance) -> Reply:
    asked = own_tools.arguments(call, _Wrapped)
    params = {**call.params, "name": asked.name, "arguments": asked.arguments}
    endpoint = call.endpoint._replace(bare=True)
    # The client has not seen this tool in a list, so it owes no headers for its arguments.
    inner = replace(
        call, params=params, endpoint=endpoint, mirrored=False, read_only=read_only, by_model=True
    )
    return await handle(inner, trail)


SEARCH = _SEARCH["name"]
TOOLS = own_tools.table(
    OwnTool(_SEARCH, _search),
    OwnTool(_CALL, partial(_call, False)),
    OwnTool(_READ, partial(_call, True)),
)
