"""What a request's metrics, span and audit line will say about its way through the gateway."""

import asyncio
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgspec

from gateway import clock
from gateway.protocol.errors import McpError

_PROCESS = os.urandom(5).hex()


class TaskEnd(NamedTuple):
    """How a task has ended."""

    status: str
    failure: McpError | str | None = None
    """Its error, or `TOOL_ERROR` for a result with `isError`."""


class Trail(msgspec.Struct, eq=False):
    """What routing notes of one request. Only the recorder reads it.

    It is apart from the reply because a request that fails or is cancelled needs a record too.
    """

    client: str = ""
    """The name that the application gives itself."""
    began: float = msgspec.field(default_factory=lambda: clock.now())
    number: int = msgspec.field(default_factory=itertools.count(1).__next__)
    method: str = ""
    """What was done with the target. `get_prompt` is a tool call that gets a prompt."""
    span: Any = None
    target: str = ""
    """The name or URI as the client gave it."""
    upstream: str = ""
    task: str = ""
    """The id of the task that the request started or was about."""
    task_status: str = ""
    task_end: asyncio.Future[TaskEnd] | None = None
    """Of a task that goes on after this request has started it."""
    unlisted: bool = False
    """Whether the target was sent on although its upstream does not list it."""
    quotable: bool = False
    """Whether the log may quote the upstream's error."""
    failure: McpError | str | None = None
    """An error or `TOOL_ERROR` that the client got inside a tool's result or a task."""
    waited: float = 0.0
    """Seconds spent waiting for upstreams or the client, which are not the gateway's own."""

    @property
    def request_id(self) -> str:
        """Joins the audit line, log lines and span. Clients' own ids repeat, so they cannot."""
        return f"{_PROCESS}-{self.number:06x}"

    def waited_since(self, began: float) -> None:
        self.waited += clock.now() - began

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """A request that is cancelled has waited too."""
        began = clock.now()
        try:
            yield
        finally:
            self.waited_since(began)
