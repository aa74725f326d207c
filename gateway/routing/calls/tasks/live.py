"""The count of tasks that this replica has started and has not yet seen end."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field

from gateway import clock
from gateway.capacity import shares
from gateway.capacity.shares import Shares
from gateway.config.settings import Settings
from gateway.protocol import tasks
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.errors import McpError
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.records.record import TOOL_ERROR
from gateway.telemetry.trail import TaskEnd


@dataclass(slots=True, eq=False)
class LiveTask:
    """What was last seen of a task."""

    upstream: str
    caller: str
    began: float
    seen_at: float = 0
    ttl: float | None = None
    asked: frozenset[str] = frozenset()
    asked_at: float = 0
    """Since when those questions have been open."""
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    outcome: asyncio.Future[TaskEnd] = field(default_factory=asyncio.Future)


class LiveTasks:
    """Holds each upstream to `limits.tasks`, which callers share."""

    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self._settings = settings
        self._ended = metrics.tool_tasks_ended
        self._places: defaultdict[str, Shares] = defaultdict(Shares)
        self._running = Shares()
        """By upstream. The places also count calls that may yet become tasks."""
        self._live: dict[str, LiveTask] = {}

    def count(self, upstream: str) -> int:
        return self._running.held(upstream)

    def reserve(self, upstream: str, caller: str) -> bool:
        """If there is a place, `release` is owed."""
        return self._places[upstream].take(caller, self._settings.config.limits.tasks)

    def release(self, upstream: str, caller: str) -> None:
        self._places[upstream].give_back(caller)

    def refusal(self, upstream: str, caller: str) -> McpError:
        what = f"The number of running tasks on {upstream!r}"
        return shares.refusal(caller, what, "limits.tasks", self._settings.config.limits.tasks)

    def began(self, upstream: str, caller: str, task: Fields) -> LiveTask:
        self._places[upstream].add(caller)
        self._running.add(upstream)
        live = self._live[task["taskId"]] = LiveTask(upstream, caller, clock.now())
        self.seen(task)
        return live

    def seen(self, task: Fields) -> None:
        if task["status"] in tasks.ENDED:
            self.end(task["taskId"], task["status"], _failure(task))
        elif live := self._live.get(task["taskId"]):
            live.seen_at = clock.now()
            live.ttl = None if task["ttlMs"] is None else task["ttlMs"] / 1000
            if (asked := frozenset(task.get("inputRequests", ()))) != live.asked:
                live.asked, live.asked_at = asked, live.seen_at

    def time_left(self, live: LiveTask) -> float:
        longest = self._settings.config.timeouts.task
        return live.began + (longest if live.ttl is None else min(live.ttl, longest)) - clock.now()

    def end(
        self, id: str, status: str | None = None, failure: McpError | str | None = None
    ) -> None:
        """Without a status, the task can no longer be asked about."""
        if live := self._live.pop(id, None):
            status = status or ("lost" if self.time_left(live) > 0 else "expired")
            self._ended[live.upstream, status] += 1
            self.release(live.upstream, live.caller)
            self._running.give_back(live.upstream)
            live.ended.set()
            live.outcome.set_result(TaskEnd(status, failure))


def _failure(task: Fields) -> McpError | str | None:
    if task["status"] == tasks.FAILED:
        return wire.error_of(task.get("error", {}))
    return TOOL_ERROR if tasks.is_error(task.get("result", {})) else None
