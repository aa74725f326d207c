"""What every way of reaching a server offers."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

from gateway.protocol.claim import UNCOUNTED, Claim
from gateway.protocol.encoding.wire import Message
from gateway.protocol.faults import Fault
from gateway.upstream.settings import UpstreamSettings

Sink = Callable[[Message], None]

next_id = itertools.count(1).__next__
"""Request ids are the gateway's own. A request's id is its progress token too."""


def discard(_: object) -> None:
    pass


class Transport(ABC):
    """Carries one connection's messages, without knowing what they mean."""

    name: str
    multiplexed: bool
    """Whether all messages share one stream, which then is the channel for notices too."""

    def __init__(self, settings: UpstreamSettings) -> None:
        self.settings = settings
        self.stateless = False
        """Known once the era is. A stateless server cancels our requests, not its own."""
        self.on_message: Sink = discard
        """Takes the messages that name no request."""
        self.on_lost: Callable[[Fault], None] = discard

    @abstractmethod
    async def request(
        self, id: int, body: bytes, headers: Mapping[str, str], sink: Sink, claim: Claim = UNCOUNTED
    ) -> Message:
        """The response to a request. `sink` takes the messages that are known to belong to it.

        A large response is counted on `claim` as it comes.
        """

    @abstractmethod
    async def send(self, body: bytes) -> None:
        """Send a notification or a response."""

    @abstractmethod
    async def close(self) -> None: ...
