"""Following a task: by asking at its server's interval, and at once when the server tells of it."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from gateway import clock
from gateway.background import BackgroundTasks, wait_at_most
from gateway.config.settings import Settings
from gateway.protocol import methods, tasks
from gateway.protocol.call import Call
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault
from gateway.protocol.reasons import Reason
from gateway.routing.calls.tasks.ids import Handle
from gateway.routing.calls.tasks.live import LiveTask, LiveTasks
from gateway.routing.calls.tasks.steps import Steps

_LEAST_PAUSE, _USUAL_PAUSE, _LONGEST_PAUSE = 0.02, 1.0, 30.0


def detached(call: Call) -> Call:
    """Stands for a client in work that outlasts its request."""
    return replace(call.derive(methods.GET_TASK, {}), span=None)


def _may_pass(error: McpError) -> bool:
    if isinstance(error, Fault):
        return error.cause not in (Cause.DENIED, Cause.UNUSABLE)
    return error.reason is Reason.OVER_LIMIT


def _pause(task: Fields) -> float:
    asked: int | None = task.get("pollIntervalMs")
    return min(asked / 1000, _LONGEST_PAUSE) if asked else _USUAL_PAUSE


class Following:
    """Owns all work that asks about tasks in the background."""

    def __init__(self, steps: Steps, live: LiveTasks, settings: Settings) -> None:
        self._steps = steps
        self._live = live
        self._settings = settings
        self._hearing: dict[str, tuple[asyncio.Task[None], set[asyncio.Event]]] = {}
        self._background = BackgroundTasks(McpError)
        self._cancellations = BackgroundTasks(McpError)

    async def until(
        self, handle: Handle, client: Callable[[], Call], enough: Callable[[Fields], object]
    ) -> Fields:
        """Show `enough` the task until it says so, or the task ends. A brief outage is borne."""
        answered_at, pause = clock.now(), _USUAL_PAUSE
        with self._hearing_of(handle, client()) as news:
            while True:
                news.clear()
                try:
                    task = await self._steps.get(handle, client())
                except McpError as error:
                    if not _may_pass(error):
                        raise
                    patience = self._steps.mount(handle, client()).server.call_timeout
                    if clock.now() - answered_at > patience:
                        raise
                else:
                    if enough(task) or task["status"] in tasks.ENDED:
                        return task
                    answered_at, pause = clock.now(), _pause(task)
                await asyncio.sleep(_LEAST_PAUSE)
                await wait_at_most(news.wait(), pause - _LEAST_PAUSE)

    @contextmanager
    def _hearing_of(self, handle: Handle, call: Call) -> Iterator[asyncio.Event]:
        """All who follow one task share one subscription to it."""
        news = asyncio.Event()
        if handle.id not in self._hearing:
            followers: set[asyncio.Event] = set()
            hearing = self._background.spawn(self._hear(handle, detached(call), followers))
            self._hearing[handle.id] = hearing, followers
        hearing, followers = self._hearing[handle.id]
        followers.add(news)
        try:
            yield news
        finally:
            followers.remove(news)
            if not followers:
                hearing.cancel()
                del self._hearing[handle.id]

    async def _hear(self, handle: Handle, call: Call, followers: set[asyncio.Event]) -> None:
        def wake() -> None:
            for news in followers:
                news.set()

        if handle.origin.own_id:
            step = self._steps.addressed(methods.GET_TASK, handle, call)
            await self._steps.mount(handle, call).backend.hear_task(step, wake)

    def start(
        self, handle: Handle, client: Callable[[], Call], enough: Callable[[Fields], object]
    ) -> asyncio.Task[Fields]:
        """`until`, in the background."""
        return self._background.spawn(self.until(handle, client, enough))

    def count(self, handle: Handle, call: Call, task: Fields, waited_for: bool) -> LiveTask:
        """Count a new task until it ends, whether or not its client asks about it here again."""
        live = self._live.began(handle.origin.upstream, call.caller.name, task)
        self._background.spawn(
            self._see_out(handle, detached(call), live, waited_for, _pause(task))
        )
        return live

    async def _see_out(
        self, handle: Handle, call: Call, live: LiveTask, waited_for: bool, least: float
    ) -> None:
        try:
            while not live.ended.is_set() and (left := self._live.time_left(live)) > 0:
                began = clock.now()
                pause = min(max(least, _USUAL_PAUSE, (began - live.began) / 2), _LONGEST_PAUSE)
                await wait_at_most(live.ended.wait(), min(pause, left))
                if live.ended.is_set():
                    break
                try:
                    if live.seen_at <= began:
                        await self._steps.get(handle, call)
                    # A stateless client that will not come back with its answers says nothing.
                    unanswered = clock.now() - live.asked_at if live.asked else 0
                    if waited_for and unanswered > self._settings.config.timeouts.question:
                        await self._steps.cancel(handle, call)
                except McpError as error:
                    if waited_for and error.reason is Reason.DENIED:
                        self.cancel_soon(handle, call)
                    if not _may_pass(error):
                        break
        finally:
            self._live.end(handle.id)

    def cancel_soon(self, handle: Handle, call: Call) -> None:
        """For a task whose result nobody will fetch."""

        async def cancel(call: Call) -> None:
            with suppress(McpError):
                await self._steps.abandon(handle, call)
                await self._steps.get(handle, call)

        self._cancellations.spawn(cancel(detached(call)))

    async def close(self) -> None:
        await self._cancellations.close(grace=1)
        await self._background.close()
