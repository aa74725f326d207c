"""Tasks for clients of revision 2025-11-25, which have the older form."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from gateway import clock
from gateway.downstream.handshake_sessions.session import ClientSession
from gateway.downstream.handshake_sessions.streams import Streams
from gateway.protocol import errors, methods, older, tasks
from gateway.protocol.call import Call, InputRequired, Progress, Result
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.tasks import Wish
from gateway.routing.router import Router

Complete = Callable[[Call], Awaitable[Result]]
"""Gives a call's result, after putting any questions to the client."""

_INSISTED = Wish(insisted=True)


def wish(revision: str, call: Call) -> Wish | None:
    """Raises for a request that the client's revision does not have."""
    if call.method in methods.ABOUT_A_TASK:
        if revision != tasks.OLDER_REVISION or call.method == methods.UPDATE_TASK:
            raise errors.method_not_found(call.method)
        return _INSISTED
    if revision != tasks.OLDER_REVISION:
        return None
    if call.method == methods.TOOLS.list_method:
        return _INSISTED
    asked = wire.fields(call.params.get("task")) if call.method == methods.CALL else None
    return None if asked is None else Wish(insisted=True, ttl=tasks.milliseconds(asked.get("ttl")))


def capabilities(revision: str, declared: Fields) -> Fields:
    """An endpoint's capabilities, with the extension in the form that the revision has, if any."""
    extensions = dict(declared.get("extensions", ()))
    if extensions.pop(tasks.EXTENSION, None) is None:
        return declared
    older = {"tasks": tasks.OLDER_CAPABILITY} if revision == tasks.OLDER_REVISION else None
    return wire.without_nulls({**declared, "extensions": extensions or None, **(older or {})})


def tag_questions(call: Call, asked: InputRequired) -> None:
    if call.method == methods.TASK_RESULT:
        id = wire.text(call.params["taskId"]) or ""
        asked.requests = {k: (m, tasks.tagged(p, id)) for k, (m, p) in asked.requests.items()}


class HandshakeTasks:
    """Serves the requests that have a `wish`, and tells a session's stream how its tasks go."""

    def __init__(self, router: Router, streams: Streams) -> None:
        self._router = router
        self._streams = streams

    async def serve(self, session: ClientSession, call: Call, complete: Complete) -> Result:
        if call.method == methods.CANCEL_TASK:
            return await _cancel(call, complete)
        result = await complete(call)
        if call.method == methods.GET_TASK:
            return tasks.to_older(result) | _meta(result)
        if call.method == methods.TASK_RESULT:
            result = older.result_for(session.revision, replace(call, method=methods.CALL), result)
            return tasks.tagged(result, wire.text(call.params["taskId"]) or "")
        if not tasks.is_created(result):
            return older.result_for(session.revision, call, result)
        if result["status"] not in tasks.ENDED:
            self._announce(session, call, result)
        # In this form every task begins as working.
        return {"task": tasks.to_older(result) | {"status": tasks.WORKING}, **_meta(result)}

    def _announce(self, session: ClientSession, call: Call, created: Fields) -> None:
        id, client = created["taskId"], call.derive(call.method, {})
        # The token is cut from the request, and would keep all of that in memory.
        progress = call.progress and Progress(wire.value(call.progress.token))
        last_status, last_progress = _news(created), None

        def notify(method: str, params: Fields) -> None:
            self._streams.tell(session.id, method, params)

        def tell(task: Fields) -> None:
            nonlocal last_status, last_progress
            if progress and (told := task.get(tasks.PROGRESS, last_progress)) != last_progress:
                last_progress = told
                progress.advance(notify, tasks.tagged(told, id))
            if _news(task) != last_status:
                last_status = _news(task)
                notify(methods.TASK_STATUS, tasks.to_older(task))

        until = clock.now() + self._router.tasks.longest

        def who() -> Call | None:
            if session.ended or clock.now() > until:
                return None
            return session.listener.call if session.listener else client

        if not session.ended:
            self._router.tasks.watch(id, who, tell)


async def _cancel(call: Call, complete: Complete) -> Result:
    task = tasks.to_older(await complete(replace(call, method=methods.GET_TASK)))
    if task["status"] in tasks.ENDED:
        raise errors.invalid_params(f"The task cannot be cancelled, since it is {task['status']}")
    await complete(call)
    task.pop("statusMessage", None)
    return task | {"status": tasks.CANCELLED}


def _news(task: Fields) -> tuple[str, str | None]:
    return task["status"], task.get("statusMessage")


def _meta(task: Fields) -> Fields:
    return {"_meta": task["_meta"]} if "_meta" in task else {}
