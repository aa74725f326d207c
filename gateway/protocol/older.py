"""Results and questions in the form that a handshake revision has for them."""

import secrets
from typing import Any

from msgspec import Raw

from gateway.protocol import content, methods, revisions
from gateway.protocol.call import Call, Result
from gateway.protocol.encoding import bounds, wire
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.errors import INTERNAL_ERROR, McpError

_MOST_VALUES = 10_000


def result_for(revision: str, call: Call, result: Result) -> Result:
    """Changes `result`, which the caller must own."""
    result.pop("ttlMs", None)
    result.pop("cacheScope", None)
    if call.method == methods.TOOLS.list_method:
        result["tools"] = result["tools"].form(_tools)
    elif call.method in (methods.GET, methods.CALL):
        kind = methods.USES[call.method]
        if revision < max(revisions.CONTENT_SINCE.values()):
            members, blocks = content.unpacked(kind, result)
            for block in blocks:
                if revision < revisions.CONTENT_SINCE.get(wire.text(block.get("type")) or "", ""):
                    _make_older(block)
                    result[kind.content_key] = members
        if kind is methods.TOOLS and "structuredContent" in result:
            _structured(revision, result)
    return result


def _make_older(block: Fields) -> None:
    kept: Fields = {key: block.pop(key) for key in ("annotations", "_meta") if key in block}
    older: Fields
    if wire.text(block["type"]) == "audio":
        blob = {"uri": "audio://inline", "mimeType": block.get("mimeType")}
        blob["blob"] = block.get("data")
        older = {"type": "resource", "resource": wire.without_nulls(blob)}
    else:
        older = {"type": "text", "text": wire.encode(block).decode()}
    block.clear()
    block.update(older, **kept)


class _Wrapped:
    """The result of a tool whose output schema is wrapped for handshake clients."""

    def __init__(self, raw: Raw) -> None:
        self.raw = raw


def mark_wrapped(result: Result) -> None:
    """Mark a structured result as one that `result_for` must wrap for handshake clients."""
    if "structuredContent" in result:
        result["structuredContent"] = _Wrapped(result["structuredContent"])


def _structured(revision: str, result: Result) -> None:
    data = wire.encode(result["structuredContent"])
    if isinstance(result["structuredContent"], _Wrapped) or not data.startswith(b"{"):
        result["structuredContent"] = {"result": Raw(data)}
    if revision < revisions.STRUCTURED_CONTENT_SINCE and not wire.items(result["content"]):
        result["content"] = [{"type": "text", "text": data.decode()}]


def is_object_schema(schema: Any) -> bool:
    return wire.text((wire.fields(schema) or {}).get("type")) == "object"


def _tools(tools: Raw) -> Raw:
    listed = [wire.fields(raw) or {} for raw in wire.items(tools) or ()]
    for tool in listed:
        if "outputSchema" in tool and not is_object_schema(tool["outputSchema"]):
            tool["outputSchema"] = _wrapped(wire.value(tool["outputSchema"]))
        for key in tool.keys() & {"inputSchema", "outputSchema"}:
            tool[key] = _with_object_properties(wire.fields(tool[key]) or {})
    older = Raw(wire.encode(listed))
    return tools if older == tools else older


def _wrapped(schema: Fields) -> Fields:
    dialect = {"$schema": schema.pop("$schema")} if "$schema" in schema else {}
    properties = {"result": _moved(schema)}
    return {**dialect, "type": "object", "properties": properties, "required": ["result"]}


def _moved(schema: Any) -> Any:
    """Point a schema's references to itself at its new place."""
    if isinstance(schema, list):
        return [_moved(member) for member in schema]
    if not isinstance(schema, dict) or isinstance(schema.get("$id"), str):
        return schema
    moved = {key: _moved(member) for key, member in schema.items()}
    reference = schema.get("$ref")
    if isinstance(reference, str) and reference.partition("/")[0] == "#":
        moved["$ref"] = "#/properties/result" + reference[1:]
    return moved


def _with_object_properties(schema: Fields) -> Fields:
    """Handshake revisions do not allow `true` and `false` as the schema of a property."""
    properties = wire.fields(schema.get("properties")) or {}
    for name, member in properties.items():
        if member in (True, False, wire.TRUE, wire.FALSE):
            schema["properties"] = properties
            properties[name] = {} if wire.value(member) else {"not": {}}
    return schema


def question_for(revision: str, method: str, params: Fields) -> Fields:
    if wire.text(params.get("mode")) == "url":
        return {"elicitationId": secrets.token_hex(16), **params}
    if revision >= revisions.RICH_QUESTIONS_SINCE or method == methods.ROOTS:
        return params
    plain = {key: wire.value(raw) for key, raw in params.items() if key != "mode"}
    try:
        return _form(revision, plain) if method == methods.ELICIT else _sampling(revision, plain)
    except (AttributeError, KeyError, TypeError):
        message = f"The server sent a malformed {method}"
        raise McpError(INTERNAL_ERROR, message, source="upstream") from None


def _inexpressible(what: str, revision: str) -> McpError:
    message = f"The server asked for {what}, which this client's revision {revision} does not have"
    return McpError(INTERNAL_ERROR, message)


def _form(revision: str, params: Fields) -> Fields:
    for field in params["requestedSchema"].get("properties", {}).values():
        if field.get("type") == "array":
            raise _inexpressible("a multiple choice", revision)
        if choices := field.pop("oneOf", None):
            field["enum"] = [choice["const"] for choice in choices]
            field["enumNames"] = [choice.get("title", choice["const"]) for choice in choices]
    return params


def _sampling(revision: str, params: Fields) -> Fields:
    messages = []
    for message in params["messages"]:
        blocks = message["content"]
        for block in blocks if isinstance(blocks, list) else [blocks]:
            if revision < revisions.CONTENT_SINCE.get(block["type"], ""):
                raise _inexpressible(f"sampling with {block['type']}", revision)
            messages.append({**message, "content": block})
    return {**params, "messages": messages}


def answer_for(revision: str, method: str, answer: Any) -> Any:
    """A sampling result has had several blocks only since 2025-11-25."""
    if method != methods.SAMPLE or revision >= revisions.RICH_QUESTIONS_SINCE:
        return answer
    result = wire.arguments(answer) or {}
    listed = result.get("content")
    # So many blocks are no model's answer, and the server may refuse them itself.
    if type(listed) is Raw and bounds.more_values_than(listed, _MOST_VALUES):
        return answer
    blocks = wire.items(listed)
    if blocks is None:
        return answer
    if len(blocks) == 1:
        return {**result, "content": blocks[0]}
    texts = [
        wire.text((wire.fields(b) or {}).get("text")) or wire.encode(b).decode() for b in blocks
    ]
    return {**result, "content": {"type": "text", "text": "\n".join(texts)}}


def capabilities_from(revision: str, declared: Fields) -> Fields:
    """What a client declares, less what its revision cannot express."""
    declared = dict(declared)
    if revision < revisions.RICH_QUESTIONS_SINCE:
        for name in declared.keys() & {"elicitation", "sampling"}:
            declared[name] = {} if isinstance(declared[name], dict) else None
    if revision < revisions.ELICITATION_SINCE:
        declared.pop("elicitation", None)
    return declared
