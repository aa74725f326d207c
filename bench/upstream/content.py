"""What an upstream lists and answers.

Each entry's description is its mark, such as `s3/prompts_7`. A reply ends with the mark and the
request's argument, which lets the load generator tell that it is the right one.
"""

from typing import Any

import orjson

from bench.trial import Upstreams

MARK = "<mark>"
PROSE = 'Review the change below, and say "approved" only when each test that it needs is there.\n'
UNICODE = "Prüfe die Änderung. 请检查以下更改。 Ελέγξτε την αλλαγή. 変更を確認してください 🙂\n"

QUESTION = {
    "method": "elicitation/create",
    "params": {
        "mode": "form",
        "message": "Which topic?",
        "requestedSchema": {"type": "object", "properties": {"topic": {"type": "string"}}},
    },
}
TASK = {
    **dict.fromkeys(("createdAt", "lastUpdatedAt"), "2026-07-28T12:00:00Z"),
    "ttlMs": None,
    "pollIntervalMs": 1000,
}


def entry(spec: Upstreams, server: str, kind: str, number: int) -> dict[str, Any]:
    name = f"{kind}_{number}"
    fields: dict[str, Any]
    if kind == "prompts":
        fields = {"arguments": [{"name": "topic", "description": "The subject", "required": True}]}
    elif kind == "tools":
        names = ["topic", *(f"option_{n}" for n in range(1, spec.tool_properties))]
        properties = {key: {"type": "string", "description": PROSE} for key in names}
        fields = {"inputSchema": {"type": "object", "properties": properties}}
    else:
        fields = {"uri": f"notes://team/{name}", "mimeType": "text/plain"}
    return {"name": name, "title": "Review a change", **fields, "description": f"{server}/{name}"}


def blocks(spec: Upstreams) -> list[dict[str, Any]]:
    """About `reply_bytes` of content, the last block being text that ends with the mark."""
    if spec.content in ("text", "unicode"):
        line = PROSE if spec.content == "text" else UNICODE
        return [{"type": "text", "text": line * (spec.reply_bytes // len(line.encode())) + MARK}]

    def block(number: int) -> dict[str, Any]:
        if spec.content == "blocks":
            return {"type": "text", "text": f"row {number}"}
        return {"type": "resource_link", "uri": f"notes://team/{number}", "name": "A note"}

    count = spec.reply_bytes // len(orjson.dumps(block(100)))
    return [*map(block, range(count)), {"type": "text", "text": MARK}]


def results(spec: Upstreams) -> dict[str, dict[str, Any]]:
    content = blocks(spec)
    return {
        "prompts/get": {"messages": [{"role": "user", "content": block} for block in content]},
        "tools/call": {"content": content},
        "resources/read": {"contents": [{"uri": "notes://team/all", "text": content[-1]["text"]}]},
        "completion/complete": {"completion": {"values": ["billing", "builds", MARK]}},
    }
