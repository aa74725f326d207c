"""Prompts as two tools, for clients that have no prompt support."""

from typing import Annotated

import msgspec
from msgspec.structs import replace

from gateway.protocol import methods, skills
from gateway.protocol.call import Call, InputRequired, Reply, Result
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields
from gateway.routing.tools import own_tools
from gateway.routing.tools.own_tools import Entrance, OwnTool
from gateway.telemetry.trail import Trail

_USUAL_LIMIT = 20

_LIST: Fields = {
    "name": "list_prompts",
    "description": "List the prompts that are available, with their arguments.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "search": {
                "type": "string",
                "description": "A few words on what it should do, or a name. The best come first.",
            },
            "limit": {
                "type": "integer",
                "minimum": 1,
                "description": f"How many at most. A search gives {_USUAL_LIMIT} by default.",
            },
        },
    },
    "annotations": {"readOnlyHint": True},
}
_GET: Fields = {
    "name": "get_prompt",
    "description": "Get the messages of a prompt that list_prompts names.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "name": {"type": "string", "description": "The prompt's name."},
            "arguments": {
                "type": "object",
                "description": "The prompt's arguments, each as text.",
                "additionalProperties": {"type": "string"},
            },
            "file": {
                "type": "string",
                "description": "Get this one of a skill's other files, such as references/a.md.",
            },
        },
        "required": ["name"],
    },
    "annotations": {"readOnlyHint": True},
}


class _Wanted(msgspec.Struct):
    search: str | None = None
    limit: Annotated[int, msgspec.Meta(ge=1)] | None = None


async def _list(call: Call, trail: Trail, handle: Entrance) -> Reply:
    wanted = own_tools.arguments(call, _Wanted)
    query = (wanted.search or "").strip()
    limit = wanted.limit or (_USUAL_LIMIT if query else None)
    listed = await own_tools.search(methods.PROMPTS, query, limit, call, trail, handle)
    found = [
        {key: value for key, value in prompt.items() if key not in ("icons", "_meta")}
        for prompt in wire.objects(listed["prompts"].raw)
    ]
    return own_tools.structured({"prompts": found})


async def _get(call: Call, trail: Trail, handle: Entrance) -> Reply:
    arguments = wire.fields(call.params.get("arguments")) or {}
    params = {key: arguments[key] for key in ("name", "arguments") if key in arguments}
    if file := wire.text(arguments.get("file")):
        given = wire.arguments(params.get("arguments")) or {}
        params["arguments"] = msgspec.Raw(wire.encode({**given, skills.FILE: file}))
    reply = await handle(replace(call, method=methods.GET, params=params, by_model=True), trail)
    return reply if isinstance(reply, InputRequired) else _as_content(reply)


def _as_content(result: Result) -> Result:
    messages = [wire.fields(raw) or {} for raw in wire.items(result["messages"]) or ()]
    if not messages:
        return {"content": [own_tools.text("The prompt has no messages.")], "isError": True}
    roles = [wire.text(message.get("role")) or "user" for message in messages]
    blocks, dialogue = [], "assistant" in roles
    for role, message in zip(roles, messages, strict=True):
        # Content has no roles, so they are spelled out where they carry meaning.
        if dialogue:
            blocks.append(own_tools.text(f"[{role}]"))
        if "content" in message:
            blocks.append(message["content"])
    if files := (result.get("_meta") or {}).get(skills.FILES):
        listed = wire.encode(files).decode()
        blocks.append(own_tools.text(f"get_prompt gives these files too, each as `file`: {listed}"))
    return {"content": blocks}


TOOLS = own_tools.table(OwnTool(_LIST, _list), OwnTool(_GET, _get))
