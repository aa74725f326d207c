"""Where a live call waits for a retry that brings the answers to its questions."""

import asyncio
from collections import Counter

from gateway.protocol import errors
from gateway.protocol.call import Reply
from gateway.state import names
from gateway.upstream.adapters.live_call import LiveCall
from gateway.upstream.limiter import Flight


class Parking:
    """The parked calls of all upstreams, so that they outlive a reload."""

    def __init__(self, replica: str) -> None:
        self._replica = replica
        self._calls: dict[str, tuple[LiveCall, asyncio.TimerHandle]] = {}
        self._counts: Counter[str] = Counter()

    def count(self, upstream: str) -> int:
        return self._counts[upstream]

    def park(self, live: LiveCall) -> str:
        settings = live.session.settings
        if self._counts[settings.name] >= settings.limits.parked_calls:
            what = f"The number of calls to {settings.name!r} that wait for an answer"
            raise errors.over_limit(what, "limits.parked_calls", settings.limits.parked_calls)
        ticket = names.new_id(self._replica)
        expiry = live.task.get_loop().call_later(
            settings.timeouts.question, self.abandon, ticket, True
        )
        self._calls[ticket] = live, expiry
        self._counts[settings.name] += 1
        return ticket

    def _take(self, ticket: str) -> LiveCall | None:
        if ticket not in self._calls:
            return None
        live, expiry = self._calls.pop(ticket)
        expiry.cancel()
        self._counts[live.session.settings.name] -= 1
        live.withdrawn = None
        return live

    def abandon(self, ticket: str, expired: bool = False) -> None:
        if live := self._take(ticket):
            live.abandon(expired)

    async def resume(self, flight: Flight) -> Reply:
        live = self._take(flight.call.ticket or "")
        if live is None:
            raise errors.invalid_params(
                "This requestState has been used or has expired; send the request again without it"
            )
        live.resume(flight)
        return await live.reply()

    def close(self) -> None:
        for ticket in list(self._calls):
            self.abandon(ticket)
