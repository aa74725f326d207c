"""Where a live call waits for a retry that brings the answers to its questions."""

import asyncio
from collections import Counter

from gateway import clock
from gateway.protocol import errors
from gateway.protocol.call import Call, Reply
from gateway.state import names
from gateway.upstream.adapters.live_call import LiveCall


class Parking:
    """The parked calls of all upstreams, so that they outlive a reload."""

    def __init__(self, replica: str) -> None:
        self._replica = replica
        self._calls: dict[str, tuple[LiveCall, asyncio.TimerHandle]] = {}
        self.counts: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._calls)

    def park(self, live: LiveCall) -> str:
        site = live.session.site
        config = site.around.config
        if self.counts[site.name] >= config.limits.parked_calls:
            what = f"The number of calls to {site.name!r} that wait for an answer"
            raise errors.over_limit(what, "limits.parked_calls", config.limits.parked_calls)
        ticket = names.new_id(self._replica)
        expiry = live.task.get_loop().call_later(
            config.timeouts.question, self.abandon, ticket, True
        )
        self._calls[ticket] = live, expiry
        self.counts[site.name] += 1
        return ticket

    def _take(self, ticket: str) -> LiveCall | None:
        if ticket not in self._calls:
            return None
        live, expiry = self._calls.pop(ticket)
        expiry.cancel()
        self.counts[live.session.site.name] -= 1
        live.moot = None
        return live

    def abandon(self, ticket: str, expired: bool = False) -> None:
        if live := self._take(ticket):
            live.abandon(expired)

    async def resume(self, call: Call) -> Reply:
        live = self._take(call.ticket or "")
        if live is None:
            raise errors.invalid_params(
                "This requestState has been used or has expired; send the request again without it"
            )
        live.call, live.began = call, clock.now()
        if live.id in live.session.waiting:
            live.session.waiting[live.id] = call
        return await live.reply()

    def close(self) -> None:
        for ticket in list(self._calls):
            self.abandon(ticket)
