"""How long a list is waited for. One that was too slow is not waited for until it is answered."""

import asyncio
from collections.abc import Hashable
from typing import Any

from gateway import clock
from gateway.background import BackgroundTasks
from gateway.protocol.call import Call
from gateway.protocol.faults import Cause, Fault
from gateway.protocol.methods import KINDS, LISTS, Kind
from gateway.protocol.reasons import Reason
from gateway.routing.backend import Audience, Fetch, T
from gateway.upstream.health import Health
from gateway.upstream.pool.pool import Pool
from gateway.upstream.settings import UpstreamSettings

_CHECK_EVERY = 1.0

_Mark = tuple[Kind, Hashable]


class SlowLists:
    """Owns the marks of the lists that have missed their deadline."""

    def __init__(
        self, settings: UpstreamSettings, pool: Pool, health: Health, audience: Audience
    ) -> None:
        self._settings = settings
        self._pool = pool
        self._health = health
        self._audience = audience
        self._marks: set[_Mark] = set()
        self._tasks = BackgroundTasks()

    def __bool__(self) -> bool:
        return bool(self._marks)

    def clear(self) -> None:
        self._marks.clear()

    def _mark_of(self, call: Call) -> _Mark:
        """One caller's busy session says nothing about the others', nor one list about the rest."""
        return LISTS[call.method], self._pool.directory.list_queue(call)

    async def in_time(self, call: Call, fetch: Fetch[T]) -> asyncio.Task[T]:
        if self._marks and self._mark_of(call) in self._marks:
            raise self._settings.fault(Cause.TIMEOUT, "is slow to list", Reason.LIST_TIMEOUT)
        began, starting, task = clock.now(), self._pool.opening, fetch(False)
        await asyncio.wait([task], timeout=self._settings.timeouts.list_wait / 2)
        if not task.done():
            self._health.check_if_hung(call)
        while not task.done():
            left = self._deadline(began, starting) - clock.now()
            if left <= 0:
                fault = self._health.missed_deadline(call, round(clock.now() - began, 1))
                self._mark(call, task, fetch)
                raise fault
            await asyncio.wait([task], timeout=left)
        return task

    def _deadline(self, began: float, starting: bool) -> float:
        timeouts, launched = self._settings.timeouts, self._pool.launched_at
        launching = self._settings.server.command and (starting or launched >= began)
        return max(began + timeouts.list_wait, launched + timeouts.start_wait if launching else 0)

    def _mark(self, call: Call, late: asyncio.Task[T], fetch: Fetch[T]) -> None:
        """The server may have hung, so at first its other lists are marked too."""
        if (mark := self._mark_of(call)) not in self._marks:
            others = {(kind, mark[1]) for kind in KINDS} - self._marks - {mark}
            self._marks |= {mark, *others}
            self._tasks.spawn(self._unmark_other_lists(call, mark, others))
            self._tasks.spawn(self._keep_asking(call, mark, late, fetch))

    async def _unmark_other_lists(self, call: Call, mark: _Mark, others: set[_Mark]) -> None:
        """The other lists are waited for again once the server shows that it has not hung."""
        while mark in self._marks and not await self._health.responds(call):
            await asyncio.sleep(_CHECK_EVERY)
        self._marks -= others
        for kind, _ in others:
            self._audience.left_out(self._settings.name, kind, self._pool.directory.list_key(call))

    async def _keep_asking(
        self, call: Call, mark: _Mark, late: asyncio.Task[T], fetch: Fetch[T]
    ) -> None:
        """Until some attempt is answered. Once down, an upstream fails at once."""
        attempts = {late}
        while mark in self._marks:
            pause = self._settings.timeouts.retry_max
            done, attempts = await asyncio.wait(
                attempts, timeout=pause, return_when=asyncio.FIRST_COMPLETED
            )
            if not all(map(_timed_out, done)):
                self.clear()
                self._audience.recovered(self._settings.name)
                break
            if self._health.fault or self._mark_of(call) != mark:
                break
            attempts.add(fetch(True))
        self._marks.discard(mark)

    async def close(self) -> None:
        await self._tasks.close()


def _timed_out(attempt: asyncio.Task[Any]) -> bool:
    error = None if attempt.cancelled() else attempt.exception()
    return isinstance(error, Fault) and error.cause is Cause.TIMEOUT
