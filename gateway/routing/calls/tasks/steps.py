"""One request about a task, on its way to the backend that runs it."""

from collections.abc import Callable

from msgspec import Raw
from msgspec.structs import replace

from gateway import clock
from gateway.config.settings import Settings
from gateway.protocol import capabilities, errors, methods, tasks
from gateway.protocol.call import Call, Endpoint, InputRequired, Result, Retry
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.errors import McpError
from gateway.protocol.faults import UndeclaredError, is_upstreams_own
from gateway.protocol.reasons import Reason
from gateway.routing.calls import results
from gateway.routing.calls.tasks.ids import Handle
from gateway.routing.calls.tasks.live import LiveTasks
from gateway.routing.catalog.view import View
from gateway.routing.mount import Mount
from gateway.state.interface import Cluster
from gateway.telemetry.metrics import Metrics

_KEPT_MS = 300_000
"""How long the gateway keeps a result that came at once, for a client that insists on a task."""
_AT_ONCE_MS = 10
_CANCELLED = b"cancelled"


class Steps:
    """Checks access, asks the backend, and gives a task under its client's id."""

    def __init__(
        self,
        view_for: Callable[[Endpoint], View],
        live: LiveTasks,
        cluster: Cluster,
        settings: Settings,
        metrics: Metrics,
    ) -> None:
        self._view_for = view_for
        self._live = live
        self._cluster = cluster
        self._settings = settings
        self._metrics = metrics

    def mount(self, handle: Handle, call: Call) -> Mount:
        """Under the config in force. Raises unless the caller may still use the task's tool."""
        mount = self.owner(handle, call)
        if not mount.names.permits(call.caller, methods.TOOLS, handle.origin.tool):
            raise tasks.unknown(reason=Reason.DENIED)
        return mount

    def owner(self, handle: Handle, call: Call) -> Mount:
        """Whatever the rules say."""
        for mount in self._view_for(call.endpoint).mounts:
            if mount.name == handle.origin.upstream:
                return mount
        raise tasks.unknown()

    def addressed(self, method: str, handle: Handle, call: Call) -> Call:
        """The request as the task's backend gets it."""
        retry = Retry(ticket=handle.origin.ticket)
        if method == methods.UPDATE_TASK and call.retry:
            retry = replace(retry, responses=call.retry.responses, refusals=call.retry.refusals)
        step = call.derive(method, {"taskId": handle.origin.own_id})
        return replace(step, retry=retry, claim=call.claim, meta=call.meta)

    async def _send(self, mount: Mount, step: Call) -> Result:
        try:
            reply = await mount.call(step)
        except UndeclaredError:
            raise tasks.unknown() from None
        except McpError as error:
            if not is_upstreams_own(error):
                raise
            if error.code == errors.INVALID_PARAMS:
                raise tasks.unknown(results.cleaned(error).message) from None
            raise results.cleaned(error) from None
        assert not isinstance(reply, InputRequired)
        return reply

    async def get(self, handle: Handle, call: Call) -> Fields:
        mount, origin = self.mount(handle, call), handle.origin
        stored = await self._cluster.get(_key(handle)) if origin.insisted else None
        if not origin.own_id:
            if stored is None:
                raise tasks.unknown("The task has expired, or the gateway has restarted")
            sent = wire.fields(Raw(stored)) or {}
        else:
            try:
                sent = await self._send(mount, self.addressed(methods.GET_TASK, handle, call))
            except McpError as error:
                if error.code == errors.INVALID_PARAMS:
                    self._live.end(handle.id)
                raise
        if stored == _CANCELLED:
            sent["status"] = tasks.CANCELLED
        task = self._checked(mount, sent) | {"taskId": handle.id}
        self._live.seen(task)
        return task

    def _checked(self, mount: Mount, sent: Fields) -> Fields:
        try:
            task = tasks.read(sent, detailed=True)
        except ValueError as error:
            raise mount.unusable(methods.GET_TASK, f"sent {error}") from None
        if not all(capabilities.is_question(m) for m, _ in tasks.questions(task).values()):
            raise mount.unusable(methods.GET_TASK, "asked something that is no known question")
        if "error" in task:
            task["error"] = results.cleaned(wire.error_of(task["error"])).body()
        if "result" in task:
            given = tasks.untagged(task["result"])
            result = task["result"] = {
                key: raw
                for key, raw in given.items()
                if key != "resultType" and (raw != wire.NULL or key == "structuredContent")
            }
            results.checked(mount, methods.TOOLS, result, self._metrics.empty_prompts)
        return task

    async def update(self, handle: Handle, call: Call) -> None:
        """Deliver the answers in `call.retry`."""
        mount = self.mount(handle, call)
        if handle.origin.own_id:
            await self._send(mount, self.addressed(methods.UPDATE_TASK, handle, call))

    async def cancel(self, handle: Handle, call: Call) -> McpError | None:
        """Gives the server's refusal, which is an error only in the older form."""
        mount = self.mount(handle, call)
        if handle.origin.own_id:
            reply = await self._send(mount, self.addressed(methods.CANCEL_TASK, handle, call))
            if refusal := wire.fields(reply.get(tasks.REFUSED)):
                return results.cleaned(wire.error_of(refusal))
        return None

    async def abandon(self, handle: Handle, call: Call) -> None:
        """The gateway's own cancellation, which no rule on the caller stops."""
        step = self.addressed(methods.CANCEL_TASK, handle, call)
        await self._send(self.owner(handle, call), step)

    async def keep_cancelled(self, handle: Handle) -> None:
        """In the older form a task stays cancelled, even if its server carries on."""
        lasts = self._settings.config.timeouts.task
        await self._cluster.put(_key(handle), _CANCELLED, lasts, durable=True)

    async def keep_result(self, handle: Handle, result: Result, ttl: int | None) -> Fields:
        """Make a task of a result that came at once."""
        now, ttl = clock.timestamp(clock.wall()), min(ttl or _KEPT_MS, _KEPT_MS)
        task: Fields = {"taskId": handle.id, "status": tasks.COMPLETED, "createdAt": now}
        task.update(lastUpdatedAt=now, ttlMs=ttl, pollIntervalMs=_AT_ONCE_MS)
        await self._cluster.put(_key(handle), wire.encode({**task, "result": result}), ttl / 1000)
        return task


def _key(handle: Handle) -> str:
    return f"task:{handle.id}"
