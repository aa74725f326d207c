"""Where a live call waits for a retry that brings the answers to its questions."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from gateway.capacity import shares
from gateway.capacity.shares import Shares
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
        self._shares: defaultdict[str, Shares] = defaultdict(Shares)
        """By upstream."""

    def count(self, upstream: str) -> int:
        return self._shares[upstream].used

    def park(self, parked: Parked) -> str:
        """Gives the ticket by which the retry finds the call."""
        settings, caller = parked.connection.settings, parked.call.caller.name
        limit = settings.limits.parked_calls
        if not self._shares[settings.name].take(caller, limit):
            what = f"The number of calls to {settings.name!r} that wait for an answer"
            raise shares.refusal(caller, what, "limits.parked_calls", limit)
        ticket = names.new_id(self._replica)
        loop = asyncio.get_running_loop()
        self._calls[ticket] = (
            parked,
            loop.call_later(settings.timeouts.question, self.abandon, ticket),
        )
        return ticket

    def take(self, ticket: str) -> Parked:
        if ticket not in self._calls:
            raise errors.invalid_params(
                "This requestState has been used or has expired; send the request again without it"
            )
        parked, expiry = self._calls.pop(ticket)
        expiry.cancel()
        self._shares[parked.connection.settings.name].give_back(parked.call.caller.name)
        return parked

    def abandon(self, ticket: str) -> None:
        if ticket in self._calls:
            self.take(ticket).abandon()

    def close(self) -> None:
        for ticket in list(self._calls):
            self.abandon(ticket)
