"""Prompts as two tools, for clients that have no prompt support."""

from msgspec import Raw
from msgspec.structs import replace

from gateway.protocol import errors, methods, wire
from gateway.protocol.call import Call, InputRequired, Reply, Result
from gateway.protocol.errors import McpError
from gateway.protocol.wire import Fields
from gateway.routing.catalog.own_tools import Handle, OwnTool
from gateway.telemetry.trail import Trail

_LIST: Fields = {
    "name": "list_prompts",
    "description": "List the prompts that are available, with their arguments.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "search": {
                "type": "string",
                "description": "Words that a prompt's name, title or description must hold.",
            }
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
        },
        "required": ["name"],
    },
    "annotations": {"readOnlyHint": True},
}


def _text(text: str) -> Fields:
    return {"type": "text", "text": text}


async def _list(call: Call, trail: Trail, handle: Handle) -> Reply:
    arguments = wire.fields(call.params.get("arguments")) or {}
    reply = await handle(call.derive(methods.PROMPTS.list_method, {}), trail)
    assert not isinstance(reply, InputRequired)
    return _matching(reply["prompts"].raw, wire.text(arguments.get("search")) or "")


async def _get(call: Call, trail: Trail, handle: Handle) -> Reply:
    arguments = wire.fields(call.params.get("arguments")) or {}
    params = {key: arguments[key] for key in ("name", "arguments") if key in arguments}
    try:
        reply = await handle(replace(call, method=methods.GET, params=params), trail)
    except McpError as error:
        if error.code != errors.INVALID_PARAMS:
            raise
        # A model reads a tool's error, and can then correct its call.
        return {"content": [_text(error.message)], "isError": True}
    return reply if isinstance(reply, InputRequired) else _as_content(reply)


def _matching(listed: Raw, search: str) -> Result:
    words, found = search.casefold().split(), []
    for raw in wire.items(listed) or ():
        prompt = wire.fields(raw) or {}
        about = " ".join(wire.text(prompt.get(k)) or "" for k in ("name", "title", "description"))
        if all(word in about.casefold() for word in words):
            found.append({k: v for k, v in prompt.items() if k not in ("icons", "_meta")})
    structured = wire.encode({"prompts": found})
    return {"content": [_text(structured.decode())], "structuredContent": Raw(structured)}


def _as_content(result: Result) -> Result:
    messages = [wire.fields(raw) or {} for raw in wire.items(result["messages"]) or ()]
    roles = [wire.text(message.get("role")) or "user" for message in messages]
    blocks = []
    for role, message in zip(roles, messages, strict=True):
        # Content has no roles, so they are spelled out where they carry meaning.
        if "assistant" in roles:
            blocks.append(_text(f"[{role}]"))
        if "content" in message:
            blocks.append(message["content"])
    return {"content": blocks}


TOOLS = {_LIST["name"]: OwnTool(_LIST, _list), _GET["name"]: OwnTool(_GET, _get)}
