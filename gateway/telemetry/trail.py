"""What a request's metrics, span and audit line will say about its way through the gateway."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gateway import clock
from gateway.protocol.errors import McpError

_PROCESS = os.urandom(5).hex()
_NUMBERS = itertools.count(1)


class Trail:
    """Routing reports here, and only the recorder reads it. No decision depends on it.

    It is apart from the reply because a request that fails or is cancelled needs a record too.
    """

    __slots__ = (
        "began", "client", "failure", "method", "quotable", "request_id", "span", "target",
        "task", "task_status", "unlisted", "upstream", "waited",
    )  # fmt: skip

    def __init__(self, client: str = "") -> None:
        self.began = clock.now()
        self.request_id = f"{_PROCESS}-{next(_NUMBERS):06x}"
        """Joins the audit line, log lines and span. Clients' own ids repeat, so they cannot."""
        self.client = client
        """The name that the application gives itself."""
        self.method = ""
        """What was done with the target. `get_prompt` is a tool call that gets a prompt."""
        self.span: Any = None
        self.target = ""
        """The name or URI as the client gave it."""
        self.upstream = ""
        self.task = self.task_status = ""
        """The id of the task that the request started or was about, and its status if seen."""
        self.unlisted = False
        """Whether the target was sent on although its upstream does not list it."""
        self.quotable = False
        """Whether the log may quote the upstream's error."""
        self.failure: McpError | None = None
        """An error that the client got as a tool's result, so that its model can read it."""
        self.waited = 0.0
        """Seconds spent waiting for upstreams or the client, which are not the gateway's own."""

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
