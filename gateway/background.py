"""Background tasks with an owner, and ways to wait."""

import asyncio
import logging
import random
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterable
from contextlib import suppress
from typing import Any, TypeVar

log = logging.getLogger(__name__)
T = TypeVar("T")
Item = TypeVar("Item")

_POLL = 0.02


class BackgroundTasks:
    """The tasks of one owner, which `close` cancels and awaits.

    A task that ends with one of the `expected` errors is not logged: whoever awaits it reports it.
    """

    __slots__ = ("_closed", "_expected", "_running")

    def __init__(self, *expected: type[Exception]) -> None:
        self._running: set[asyncio.Task[Any]] = set()
        self._expected = expected
        self._closed = False

    def __len__(self) -> int:
        return len(self._running)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        if self._closed:
            task.cancel()
        return task

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        error = None if task.cancelled() else task.exception()
        if error is not None and not isinstance(error, self._expected):
            log.error("A background task failed", exc_info=error)

    async def close(self, grace: float = 0) -> None:
        """Give the tasks `grace` seconds to finish, then cancel them."""
        if grace > 0 and self._running:
            await asyncio.wait(self._running, timeout=grace)
        self._closed = True
        others = self._running - {asyncio.current_task()}
        for task in others:
            task.cancel()
        if others:
            await asyncio.wait(others)


async def paced(work: Callable[[Item], Coroutine[Any, Any, T]], items: Iterable[Item]) -> list[T]:
    """Work on all items side by side, but let others have the event loop between the starts."""
    tasks = []
    try:
        for item in items:
            tasks.append(asyncio.create_task(work(item)))
            await asyncio.sleep(0)
        return await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise


@types.coroutine
def keep_in_step() -> Generator[None, None, None]:
    """Let the requests that came together catch up with this one.

    They then take each stretch of their way one after the other, while its code is in the
    processor's caches. Under load that saves about a tenth of the CPU time.
    It does what `asyncio.sleep(0)` does, at a quarter of the cost.
    """
    yield


async def within(work: Awaitable[T], seconds: float) -> T:
    """Raises TimeoutError if the work takes longer."""
    async with asyncio.timeout(seconds):
        return await work


async def wait_at_most(work: Awaitable[object], seconds: float) -> None:
    with suppress(TimeoutError):
        await within(work, seconds)


async def wait_while(busy: Callable[[], object], seconds: float) -> None:
    """For work that has no signal for its end. What is just about to begin gets time to do so."""
    await asyncio.sleep(_POLL)
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while busy():
                await asyncio.sleep(_POLL)


def backoff(attempt: int, longest: float) -> float:
    """The pause before attempt number `attempt`: doubling from 0.1 s, with jitter."""
    return min(longest, 0.1 * 2.0 ** min(attempt, 20)) * random.uniform(0.5, 1)
