"""What a request's metrics, span and audit line will say about its way through the gateway."""

from typing import Any

from gateway import clock


class Trail:
    """Routing reports here, and only the recorder reads it. No decision depends on it.

    It is apart from the reply because a request that fails or is cancelled needs a record too.
    """

    __slots__ = ("began", "span", "target", "upstream", "waited")

    def __init__(self) -> None:
        self.began = clock.now()
        self.span: Any = None
        self.target = ""
        """The name or URI as the client gave it."""
        self.upstream = ""
        self.waited = 0.0
        """Seconds spent waiting for upstreams or the client, which are not the gateway's own."""

    def waited_since(self, began: float) -> None:
        self.waited += clock.now() - began
