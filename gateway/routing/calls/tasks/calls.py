"""Routing's entrance for tasks: the tool calls that start them, and the requests about them."""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from gateway.config.settings import Settings
from gateway.protocol import methods, older, tasks
from gateway.protocol.call import Call, Endpoint, InputRequired, Reply, Result
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.errors import McpError
from gateway.protocol.revisions import RESTARTED
from gateway.protocol.tasks import Wish
from gateway.routing.calls import results
from gateway.routing.calls.checks import required_text
from gateway.routing.calls.explain import Target
from gateway.routing.calls.tasks import waiting
from gateway.routing.calls.tasks.following import Following, detached
from gateway.routing.calls.tasks.ids import Handle, TaskIds, TaskOrigin
from gateway.routing.calls.tasks.live import LiveTasks
from gateway.routing.calls.tasks.steps import Steps
from gateway.routing.catalog.view import View
from gateway.routing.mount import Mount
from gateway.routing.naming.entries import Definition
from gateway.state.interface import Cluster
from gateway.state.seal import Sealer
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.records.record import TOOL_ERROR
from gateway.telemetry.trail import Trail

Send = Callable[[Call], Awaitable[Reply]]

_LONGEST_ID = 8000
"""A stateless client repeats a task's id in a header."""


class TaskCalls:
    """Decides whether a call may become a task, and serves the task under a sealed id."""

    def __init__(
        self,
        view_for: Callable[[Endpoint], View],
        settings: Settings,
        metrics: Metrics,
        cluster: Cluster,
        sealer: Sealer,
    ) -> None:
        self._view_for = view_for
        self._settings = settings
        self._ids = TaskIds(sealer)
        self.live = LiveTasks(settings, metrics)
        self._steps = Steps(view_for, self.live, cluster, settings, metrics)
        self._following = Following(self._steps, self.live, settings)
        self._waiting = waiting.Waiting(self._steps, self._following)

    @property
    def longest(self) -> float:
        """For how long a task is followed without a request that waits for it."""
        return self._settings.config.timeouts.task

    # A tool call.

    async def call(
        self, target: Target, call: Call, definition: Definition | None, send: Send, trail: Trail
    ) -> Reply:
        """For a call that `may_be_task` or `must_be_task`. Only a client that takes one gets it."""
        if id := waiting.resumed(call):
            trail.task = id
            return await self._waiting.in_place_of_client(self._ids.open(id, call.caller), call)
        mount, caller = target.mount, call.caller.name
        support = definition.task_support if definition else ""
        wish = (call.task or Wish(taken=False))._replace(support=support)
        if not (wish.taken or mount.server.wait_for_tasks):
            raise tasks.undeclared()
        if not self.live.reserve(mount.name, caller):
            return await self._without_a_place(mount, call, wish, send)
        try:
            reply = await send(replace(call, task=wish))
        finally:
            self.live.release(mount.name, caller)
        if isinstance(reply, InputRequired):
            return reply
        wraps = bool(definition and definition.wraps_output)
        origin = TaskOrigin(mount.name, target.own, "", None, wraps, wish.insisted)
        if tasks.is_created(reply):
            handle, task = self._created(mount, origin, call, reply)
            end = self._following.count(handle, call, task, waited_for=not wish.taken).outcome
            end.add_done_callback(lambda _: mount.task_ended(end.result().failure))
            trail.task_end = end if wish.taken else None
        elif wish.insisted and _runs_tasks(mount, call):
            handle = self._ids.seal(origin, call.caller)
            task = await self._steps.keep_result(handle, reply, wish.ttl)
            trail.failure = TOOL_ERROR if tasks.is_error(reply) else None
        else:
            return reply
        trail.task = handle.id
        if not wish.taken:
            restarted = RESTARTED in task.get("_meta", ())
            return await self._waiting.in_place_of_client(handle, call, restarted)
        trail.task_status = task["status"]
        return {**task, "resultType": tasks.CREATED}

    async def _without_a_place(self, mount: Mount, call: Call, wish: Wish, send: Send) -> Reply:
        """Where the server decides, the call can still run as an ordinary one."""
        if wish.taken and not wish.insisted and wish.support != tasks.REQUIRED:
            try:
                return await send(replace(call, task=None))
            except McpError as error:
                if not tasks.is_undeclared(error):
                    raise
        raise self.live.refusal(mount.name, call.caller.name)

    def _created(
        self, mount: Mount, origin: TaskOrigin, call: Call, reply: Result
    ) -> tuple[Handle, Fields]:
        try:
            task = tasks.read(reply, detailed=False)
        except ValueError as error:
            raise mount.unusable(call.method, f"sent {error}") from None
        origin = origin._replace(own_id=task["taskId"], ticket=wire.text(reply.get(tasks.TICKET)))
        handle = self._ids.seal(origin, call.caller)
        if len(handle.id) > min(_LONGEST_ID, self._settings.config.limits.uri_length):
            self._following.cancel_soon(handle, call)
            what = "gave a task an id that is too long (limits.uri_length)"
            raise mount.unusable(call.method, what)
        return handle, task | {"taskId": handle.id}

    # A request about a task.

    async def handle(self, call: Call, trail: Trail) -> Reply:
        handle = self._ids.open(required_text(call.params, "taskId", call.method), call.caller)
        mount, view = self._steps.mount(handle, call), self._view_for(call.endpoint)
        trail.upstream, trail.task = mount.name, handle.id
        trail.target = view.expose(mount, methods.TOOLS, handle.origin.tool)
        with trail.waiting():
            if call.method == methods.GET_TASK:
                task = await self._steps.get(handle, call)
                trail.task_status = task["status"]
                return self._presented(handle, call, task)
            if call.method == methods.TASK_RESULT:
                reply = await self._waiting.result(handle, call)
                if not isinstance(reply, InputRequired):
                    self._present(handle, call, reply)
                return reply
            if call.method == methods.UPDATE_TASK:
                await self._steps.update(handle, call)
            else:
                refusal = await self._steps.cancel(handle, call)
                if call.task and call.task.insisted and handle.origin.insisted:
                    if refusal:
                        raise refusal
                    await self._steps.keep_cancelled(handle)
                    self.live.end(handle.id, tasks.CANCELLED)
            return {}

    def _presented(self, handle: Handle, call: Call, task: Fields) -> Fields:
        if "result" in task:
            self._present(handle, call, task["result"])
        return task

    def _present(self, handle: Handle, call: Call, result: Result) -> None:
        mount, view = self._steps.mount(handle, call), self._view_for(call.endpoint)
        results.present(view, mount, methods.TOOLS, result, call, handle.origin.tool)
        if handle.origin.wraps_output:
            older.mark_wrapped(result)

    def watch(
        self, id: str, client: Callable[[], Call | None], tell: Callable[[Fields], None]
    ) -> asyncio.Task[Fields]:
        """Tell each state of a task from now on. Raises if the caller may not know of it.

        `client` gives who is told, as it is at that moment, or None once it has gone.
        """
        first, told = client(), b""
        assert first is not None
        first = detached(first)
        handle = self._ids.open(id, first.caller)
        self._steps.mount(handle, first)

        def who() -> Call:
            return detached(client() or first)

        def gone(task: Fields) -> bool:
            nonlocal told
            if client() is None:
                return True
            task = {key: value for key, value in task.items() if key != "_meta"}
            if (state := wire.encode({**task, "result": None, "lastUpdatedAt": None})) != told:
                told = state
                tell(self._presented(handle, who(), task))
            return False

        return self._following.start(handle, who, gone)

    async def close(self) -> None:
        await self._following.close()


def may_be_task(mount: Mount, call: Call, definition: Definition | None) -> bool:
    """Whether a tool call may become a task, or has."""
    if call.retry and waiting.resumed(call):
        return True
    support = definition.task_support if definition else ""
    if call.task is None:
        return support == tasks.REQUIRED and _runs_tasks(mount, call)
    offer = mount.backend.offer(call)
    return offer is None or offer.task_support(support) != tasks.FORBIDDEN


def must_be_task(mount: Mount, call: Call, error: McpError) -> bool:
    """Whether an ordinary call was refused for not being a task, and so has not run."""
    return call.method == methods.CALL and tasks.is_undeclared(error) and _runs_tasks(mount, call)


def _runs_tasks(mount: Mount, call: Call) -> bool:
    offer = mount.backend.offer(call)
    return offer is None or offer.serves(methods.GET_TASK)
