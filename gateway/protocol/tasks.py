"""Tasks: tool calls that are answered with an id, by which the client then asks for the result.

The core has the form of the extension for stateless peers. Revision 2025-11-25 has another:

| | the extension | 2025-11-25 |
|---|---|---|
| Who decides on a task | the server | the client, where the tool's entry allows it |
| The result | is part of `tasks/get` | is the answer to `tasks/result` |
| Questions | are part of `tasks/get` | are requests that name the task in `_meta` |
| A result with `isError` | `completed` | `failed` |
| `tasks/cancel` | is a wish | takes effect, or is refused |
"""

from decimal import Decimal
from typing import Any, NamedTuple, TypeGuard

from msgspec import Raw

from gateway import clock
from gateway.protocol import errors, revisions
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.errors import McpError
from gateway.protocol.reasons import Reason

EXTENSION = "io.modelcontextprotocol/tasks"
RELATED = "io.modelcontextprotocol/related-task"
OLDER_REVISION = "2025-11-25"
OLDER_CAPABILITY: Fields = {"cancel": {}, "requests": {"tools": {"call": {}}}}

WORKING, INPUT_REQUIRED = "working", "input_required"
COMPLETED, FAILED, CANCELLED = ENDED = "completed", "failed", "cancelled"
FORBIDDEN, OPTIONAL, REQUIRED = "forbidden", "optional", "required"

CREATED = Raw(b'"task"')
"""The `resultType` of a backend's reply that is a new task."""
TICKET = "prompt-gateway/ticket"
"""In a new task: names the connection that holds it. Later requests have it in their `Retry`."""
PROGRESS = "prompt-gateway/progress"
"""In a task: the params of the last progress that its server has reported."""
NOT_FAILED = "prompt-gateway/not-failed"
"""In a task: its server has the older form, and calls it completed in spite of `isError`."""
REFUSED = "prompt-gateway/refused"
"""In a backend's reply to a cancellation: the error of a server that has the older form."""

_PAYLOADS = {INPUT_REQUIRED: "inputRequests", COMPLETED: "result", FAILED: "error"}
_OLDER_NAMES = {"ttlMs": "ttl", "pollIntervalMs": "pollInterval"}
_SUMMARY = ("taskId", "status", "statusMessage", "createdAt", "lastUpdatedAt", *_OLDER_NAMES)
_LONGEST = 2**53 - 1
_HOP_KEYS = revisions.HOP_KEYS | {RELATED}


class Wish(NamedTuple):
    """On what terms a tool call may become a task."""

    taken: bool = True
    """False if the client takes no task, so the gateway waits for the result."""
    insisted: bool = False
    """Whether the client has the older form, and so takes nothing but a task."""
    ttl: int | None = None
    support: str = ""
    """The `taskSupport` in the tool's entry, which routing adds."""


def is_created(reply: object) -> TypeGuard[Fields]:
    return type(reply) is dict and reply.get("resultType") == CREATED


def is_error(result: Fields) -> bool:
    return wire.value(result.get("isError")) is True


def milliseconds(raw: Any) -> int | None:
    number = wire.value(raw)
    return int(min(max(number, 0), _LONGEST)) if type(number) in (int, Decimal) else None


def read(sent: Fields, detailed: bool) -> Fields:
    """A backend's task, with plain values but for its payload. Raises ValueError if it is none."""
    status, id = wire.text(sent.get("status")), wire.text(sent.get("taskId"))
    if not id or status not in (WORKING, INPUT_REQUIRED, *ENDED):
        raise ValueError("a task without an id or a known status")
    created = wire.text(sent.get("createdAt")) or clock.timestamp(0)
    task = {
        "taskId": id,
        "status": status,
        "statusMessage": wire.text(sent.get("statusMessage")),
        "createdAt": created,
        "lastUpdatedAt": wire.text(sent.get("lastUpdatedAt")) or created,
        "pollIntervalMs": milliseconds(sent.get("pollIntervalMs")) or None,
        "_meta": untagged(sent).get("_meta"),
        PROGRESS: wire.fields(sent.get(PROGRESS)),
        NOT_FAILED: sent.get(NOT_FAILED),
    }
    if detailed and (key := _PAYLOADS.get(status)):
        task[key] = wire.fields(sent.get(key))
        if task[key] is None:
            raise ValueError(f"a task that is {status} without its {key}")
    return wire.without_nulls(task) | {"ttlMs": milliseconds(sent.get("ttlMs"))}


def questions(task: Fields) -> dict[str, tuple[str, Fields]]:
    """The method and params of each question that is open, by key."""
    asked = {key: wire.fields(raw) or {} for key, raw in task.get("inputRequests", {}).items()}
    return {
        key: (
            wire.text(request.get("method")) or "",
            wire.without_nulls(wire.fields(request.get("params")) or {}),
        )
        for key, request in asked.items()
    }


def unknown(why: str = "Unknown task", reason: Reason = Reason.UNKNOWN_NAME) -> McpError:
    """Also the answer for a task that the caller may not use."""
    return errors.invalid_params(why, reason)


def lost() -> McpError:
    message = "The task is lost, since the upstream session that ran it has ended"
    return McpError(errors.INVALID_PARAMS, message, source="gateway", reason=Reason.DISCONNECTED)


def undeclared() -> McpError:
    message = f"This needs the extension {EXTENSION}, which the client does not declare"
    required: Fields = {"requiredCapabilities": {"extensions": {EXTENSION: {}}}}
    return McpError(errors.MISSING_CAPABILITY, message, required)


def is_undeclared(error: McpError) -> bool:
    """Whether a server has refused a call because it runs the tool only as a task."""
    if error.code != errors.MISSING_CAPABILITY:
        return False
    required = wire.fields((wire.fields(error.data) or {}).get("requiredCapabilities")) or {}
    return EXTENSION in (wire.fields(required.get("extensions")) or ())


# The older form.


def related(body: Fields) -> str | None:
    """The task that a message names in its `_meta`."""
    tag = wire.fields((wire.fields(body.get("_meta")) or {}).get(RELATED))
    return wire.text(tag.get("taskId")) if tag else None


def tagged(body: Fields, id: str) -> Fields:
    return {**body, "_meta": {**(wire.fields(body.get("_meta")) or {}), RELATED: {"taskId": id}}}


def untagged(body: Fields) -> Fields:
    """Without what `_meta` says of one hop, such as the id that a task has there."""
    body = dict(body)
    meta = wire.fields(body.pop("_meta", None)) or {}
    meta = {key: raw for key, raw in meta.items() if key not in _HOP_KEYS}
    return body | {"_meta": meta} if meta else body


def from_older(task: Fields, meta: Fields | None = None) -> Fields:
    known = {key: task[old] for key in _SUMMARY if (old := _OLDER_NAMES.get(key, key)) in task}
    return known | {"_meta": meta} if meta else known


def ended_from_older(task: Fields, result: Fields) -> Fields:
    """A task of the older form, with the result that `tasks/result` gave."""
    if wire.text(task["status"]) == FAILED:
        result = {**result, "isError": wire.TRUE}
    elif is_error(result):
        task = {**task, NOT_FAILED: True}
    return {**task, "status": COMPLETED, "result": result}


def to_older(task: Fields) -> Fields:
    older = {_OLDER_NAMES.get(key, key): task[key] for key in _SUMMARY if key in task}
    if "result" in task and is_error(task["result"]) and NOT_FAILED not in task:
        older["status"] = FAILED
    return older
