"""Waiting for a task's result on behalf of a client, as if the call had been an ordinary one.

A task's questions end a round as any others do. The round's ticket names the task, so the retry
delivers the answers and waits on, and the tool is never called again.
"""

import asyncio
from functools import partial

import msgspec

from gateway.protocol import errors, tasks
from gateway.protocol.call import Call, InputRequired, Reply
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault
from gateway.protocol.reasons import Reason
from gateway.protocol.revisions import RESTARTED
from gateway.routing.calls.tasks.following import Following, detached
from gateway.routing.calls.tasks.ids import Handle
from gateway.routing.calls.tasks.steps import Steps

_TICKET = "task "


class _Carried(msgspec.Struct):
    """What goes from one round to the next, as its state."""

    answered: set[str] = set()
    """A server may go on showing a question for a while after it has taken the answer."""
    restarted: bool = False
    """Whether the task began in a session that had lost its state, which the result must say."""


def resumed(call: Call) -> str | None:
    """The id of the task whose questions a retry answers."""
    ticket = call.ticket or ""
    return ticket.removeprefix(_TICKET) if ticket.startswith(_TICKET) else None


class Waiting:
    """Turns a task back into rounds of questions and a result."""

    def __init__(self, steps: Steps, following: Following) -> None:
        self._steps = steps
        self._following = following

    async def in_place_of_client(
        self, handle: Handle, call: Call, restarted: bool = False
    ) -> Reply:
        """The client does not know of the task, so that ends when the client's call does."""
        mount = self._steps.owner(handle, call)
        longest = mount.server.max_call_time
        try:
            async with asyncio.timeout(longest):
                outcome = await self._round(handle, call, restarted)
        except BaseException as error:
            self._following.cancel_soon(handle, call)
            if isinstance(error, TimeoutError):
                what = f"did not finish its task within {longest:g} s (max_call_time)"
                raise Fault(mount.name, Cause.TIMEOUT, what) from None
            if isinstance(error, McpError) and error.reason is Reason.DENIED:
                message = "The call was cancelled, since its tool is no longer allowed"
                raise errors.invalid_params(message, Reason.DENIED) from None
            if isinstance(error, McpError) and error.code == errors.INVALID_PARAMS:
                what = f"no longer has the task of this call: {error.message}"
                raise Fault(mount.name, Cause.BROKEN, what) from None
            raise
        if not isinstance(outcome, InputRequired):
            return _explained(_result(outcome), outcome.get("statusMessage"))
        outcome.abandon = partial(self._following.cancel_soon, handle, call)
        return outcome

    async def result(self, handle: Handle, call: Call) -> Reply:
        """The task goes on if the client stops waiting."""
        outcome = await self._round(handle, call)
        return outcome if isinstance(outcome, InputRequired) else _result(outcome)

    async def _round(
        self, handle: Handle, call: Call, restarted: bool = False
    ) -> Fields | InputRequired:
        """Gives the task once it has ended, or its next questions."""
        carried = _Carried(restarted=restarted)
        if call.retry and resumed(call):
            carried = msgspec.json.decode(call.retry.state or "{}", type=_Carried)
            if given := {*(call.retry.responses or ()), *call.retry.refusals}:
                carried.answered |= given
                await self._steps.update(handle, call)

        def asks(task: Fields) -> set[str]:
            if call.progress and task["status"] not in tasks.ENDED:
                told = {"message": task.get("statusMessage"), **task.get(tasks.PROGRESS, {})}
                call.progress.advance(call.notify, told)
            return set(task.get("inputRequests", ())) - carried.answered

        task = await self._following.until(handle, lambda: call, asks)
        if task["status"] in tasks.ENDED:
            if carried.restarted and "result" in task:
                task["result"].setdefault("_meta", {})[RESTARTED] = True
            return task
        requests = {k: q for k, q in tasks.questions(task).items() if k not in carried.answered}
        client = detached(call)

        def withdrawn(task: Fields) -> bool:
            return requests.keys().isdisjoint(task.get("inputRequests", ()))

        return InputRequired(
            requests,
            wire.encode(carried).decode(),
            _TICKET + handle.id,
            withdrawal=partial(self._following.start, handle, lambda: client, withdrawn),
        )


def _explained(result: Fields, status: str | None) -> Fields:
    """Some servers say only in the task's status why it has failed."""
    if status and tasks.is_error(result) and not wire.items(result.get("content")):
        result["content"] = msgspec.Raw(wire.encode([{"type": "text", "text": status}]))
    return result


def _result(task: Fields) -> Fields:
    if task["status"] == tasks.COMPLETED:
        result: Fields = task["result"]
        return result
    if task["status"] == tasks.FAILED:
        raise wire.error_of(task["error"])
    raise McpError(errors.INTERNAL_ERROR, "The task was cancelled", source="upstream")
