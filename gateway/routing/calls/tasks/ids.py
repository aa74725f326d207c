"""The ids that clients have for tasks. Each is sealed, and holds all that any replica needs."""

from typing import NamedTuple

import msgspec

from gateway.protocol import tasks
from gateway.protocol.caller import Caller
from gateway.state.seal import Sealer


class TaskOrigin(NamedTuple):
    """Where a task runs, and which call it came from."""

    upstream: str
    tool: str
    """The own name, by which access rules judge each request about the task."""
    own_id: str
    """Empty if the upstream answered at once, and the gateway keeps the result."""
    ticket: str | None = None
    wraps_output: bool = False
    insisted: bool = False


class Handle(NamedTuple):
    """A task's id as its client has it, and what that says."""

    id: str
    origin: TaskOrigin


class TaskIds:
    """Seals and opens task ids. An id opens only for the caller that it was made for."""

    def __init__(self, sealer: Sealer) -> None:
        self._sealer = sealer

    def seal(self, origin: TaskOrigin, caller: Caller) -> Handle:
        return Handle(self._sealer.seal_text(_purpose(caller), msgspec.json.encode(origin)), origin)

    def open(self, id: str, caller: Caller) -> Handle:
        opened = self._sealer.open_text(_purpose(caller), id)
        if opened is None:
            raise tasks.unknown()
        return Handle(id, msgspec.json.decode(opened, type=TaskOrigin))


def _purpose(caller: Caller) -> str:
    return f"task of {caller.name}"
