"""Where a live call waits for a retry that brings the answers to its questions."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from gateway.protocol import errors
from gateway.protocol.call import Call, Reply
from gateway.state import names
from gateway.upstream.adapters.connection import Connection
from gateway.upstream.limiter import Flight


class Parked(NamedTuple):
    """A call that waits for answers, and the two ways in which it can go on."""

    connection: Connection
    call: Call
    resume: Callable[[Flight], Awaitable[Reply]]
    abandon: Callable[[], None]


class Parking:
    """The parked calls of all upstreams, so that they outlive a reload."""

    def __init__(self, replica: str) -> None:
        self._replica = replica
        self._calls: dict[str, tuple[Parked, asyncio.TimerHandle]] = {}
        self._counts: Counter[str] = Counter()

    def count(self, upstream: str) -> int:
        return self._counts[upstream]

    def park(self, parked: Parked) -> str:
        """Gives the ticket by which the retry finds the call."""
        settings = parked.connection.settings
        if self._counts[settings.name] >= settings.limits.parked_calls:
            what = f"The number of calls to {settings.name!r} that wait for an answer"
            raise errors.over_limit(what, "limits.parked_calls", settings.limits.parked_calls)
        ticket = names.new_id(self._replica)
        loop = asyncio.get_running_loop()
        self._calls[ticket] = (
            parked,
            loop.call_later(settings.timeouts.question, self.abandon, ticket),
        )
        self._counts[settings.name] += 1
        return ticket

    def take(self, ticket: str) -> Parked:
        if ticket not in self._calls:
            raise errors.invalid_params(
                "This requestState has been used or has expired; send the request again without it"
            )
        parked, expiry = self._calls.pop(ticket)
        expiry.cancel()
        self._counts[parked.connection.settings.name] -= 1
        return parked

    def abandon(self, ticket: str) -> None:
        if ticket in self._calls:
            self.take(ticket).abandon()

    def close(self) -> None:
        for ticket in list(self._calls):
            self.abandon(ticket)
