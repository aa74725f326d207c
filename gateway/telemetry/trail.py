"""What a request's metrics, span and audit line will say about its way through the gateway."""

from typing import Any

from gateway import clock
from gateway.protocol.errors import McpError


class Trail:
    """Routing reports here, and only the recorder reads it. No decision depends on it.

    It is apart from the reply because a request that fails or is cancelled needs a record too.
    """

    __slots__ = ("began", "failure", "span", "target", "upstream", "waited")

    def __init__(self) -> None:
        self.began = clock.now()
        self.span: Any = None
        self.target = ""
        """The name or URI as the client gave it."""
        self.upstream = ""
        self.failure: McpError | None = None
        """An error that the client got as a tool's result, so that its model can read it."""
        self.waited = 0.0
        """Seconds spent waiting for upstreams or the client, which are not the gateway's own."""

    def waited_since(self, began: float) -> None:
        self.waited += clock.now() - began
