"""Tasks for stateless clients. The core has their form, so little is left to do."""

import asyncio
from contextlib import suppress
from typing import Any

from gateway.protocol import capabilities, errors, methods, tasks
from gateway.protocol.call import Call
from gateway.protocol.capabilities import Capabilities
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.errors import McpError
from gateway.routing.changes.listener import Listener
from gateway.routing.router import Router

_WATCH_BYTES = 8000


def check(method: str, declared: Capabilities) -> None:
    """Raise unless this client may send a request about a task."""
    if method == methods.TASK_RESULT:
        raise errors.method_not_found(method)
    if not declared.tasks:
        raise tasks.undeclared()


def shown(task: Fields) -> Fields:
    """A task without what only the gateway reads, or only a handshake revision has."""
    task = {key: raw for key, raw in task.items() if key not in (tasks.PROGRESS, tasks.NOT_FAILED)}
    if "result" in task:
        task["result"] = {**task["result"], "resultType": "complete"}
    if "error" in task:
        code = task["error"]["code"]
        task["error"] = {**task["error"], "code": errors.FOR_STATELESS.get(code, code)}
    if "inputRequests" in task:
        task["inputRequests"] = capabilities.input_requests(tasks.questions(task))
    return task


def wanted_ids(call: Call, limit: int) -> list[str]:
    """The tasks that a listen asks to hear of."""
    ids = wire.value((wire.fields(call.params["notifications"]) or {}).get("taskIds")) or []
    if not isinstance(ids, list) or not all(isinstance(id, str) for id in ids):
        raise errors.invalid_params("The taskIds must be an array of strings")
    if ids and not call.capabilities.tasks:
        raise tasks.undeclared()
    if len(ids) > limit:
        raise errors.too_many_subscriptions(limit)
    return list(dict.fromkeys(ids))


def watch(router: Router, listener: Listener, ids: list[str]) -> dict[str, asyncio.Task[Any]]:
    """Gives the work for each id that is accepted, which the listen cancels at its end."""

    def tell(task: Fields) -> None:
        listener.send(methods.TASK_CHANGED, shown(task))

    watching = {}
    for id in ids:
        with suppress(McpError):
            listener.call.claim.keep(_WATCH_BYTES)
            watching[id] = router.tasks.watch(id, lambda: listener.call, tell)
    return watching
