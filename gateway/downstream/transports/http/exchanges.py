"""All HTTP exchanges that are open: their number, and the comments that keep them alive."""

import asyncio

from gateway.config.model import Config
from gateway.downstream.transports.http.exchange import Exchange
from gateway.protocol import errors, framing
from gateway.tasks import Tasks


class Exchanges:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.open: set[Exchange] = set()
        self.streams = 0
        self.tasks = Tasks()

    def admit_stream(self) -> None:
        limit = self.config.limits.open_streams
        if self.streams >= limit:
            raise errors.over_limit("The number of open streams", "limits.open_streams", limit, 503)
        self.streams += 1

    @property
    def busy(self) -> bool:
        return len(self.open) > self.streams

    async def keep_alive(self) -> None:
        """A slow call becomes a stream too, or a proxy would time it out."""
        while True:
            await asyncio.sleep(self.config.timeouts.keep_alive)
            for exchange in list(self.open):
                if exchange.aged:
                    exchange.write(framing.KEEP_ALIVE)
                exchange.aged = exchange.aged or exchange.answering
