"""The tasks that would end with one connection: those of a session, or of a program's process."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from gateway import clock
from gateway.protocol import methods, tasks
from gateway.protocol.call import Call
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields
from gateway.upstream.settings import UpstreamSettings

_TIME_TO_FETCH = 60


@dataclass(slots=True)
class _Running:
    client: Call
    began: float
    due: float = math.inf


class HeldTasks:
    """Says for how long a connection must stay for its tasks."""

    def __init__(self, settings: UpstreamSettings) -> None:
        self._settings = settings
        self._running: dict[str, _Running] = {}
        self.ticket: str | None = None
        """By which requests find the connection, from its first task until it closes."""
        self.on_release: Callable[[str], None] = lambda id: None
        self.results_due = 0.0
        """Until when the server keeps the result of a task that has ended."""
        self._fetched_by = self._seen_at = 0.0

    def client(self, id: str) -> Call | None:
        """Whose task it is, while it runs."""
        return self._running[id].client if id in self._running else None

    def running(self) -> dict[str, Call]:
        """The client of each task, by the task's id."""
        for id in [id for id, each in self._running.items() if each.due <= clock.now()]:
            self.release(id)
        return {id: each.client for id, each in self._running.items()}

    def clients(self) -> list[Call]:
        return list(self.running().values())

    @property
    def awaited(self) -> bool:
        """Whether a task runs, or has ended so lately that its client may be about to ask."""
        return bool(self.clients()) or clock.now() < self._fetched_by

    def deadline(self) -> float:
        """A task may keep its server silent for as long as a call may after its last progress."""
        return self._seen_at + self._settings.server.call_timeout if self.awaited else -math.inf

    def note(self, id: str, task: Fields, call: Call | None = None) -> None:
        """What the server says of a task. Without a `call`, only a known one counts."""
        now, ttl = clock.now(), tasks.milliseconds(task.get("ttlMs"))
        ended = wire.text(task.get("status")) in tasks.ENDED
        if id not in self._running:
            if call is None or (ended and call.method != methods.CALL):
                return
            self._running[id] = _Running(call.derive(methods.GET_TASK, {}), now)
        running, self._seen_at = self._running[id], now
        expires = math.inf if ttl is None else running.began + ttl / 1000
        running.due = min(expires, now + self._settings.timeouts.task)
        if ended:
            self._fetched_by = max(self._fetched_by, min(running.due, now + _TIME_TO_FETCH))
            self.results_due = max(
                self.results_due, self._fetched_by if ttl is None else running.due
            )
            self.release(id)

    def release(self, id: str) -> None:
        if self._running.pop(id, None):
            self.on_release(id)

    def close(self) -> None:
        self._running.clear()
        self.ticket, self._fetched_by = None, 0
