"""All HTTP exchanges that are open: their number, and the comments that keep them alive."""

import asyncio

from gateway.config.settings import Settings
from gateway.downstream.transports.http.event_streams import EventStreams
from gateway.downstream.transports.http.exchange import Exchange
from gateway.protocol import framing


class Exchanges:
    """The HTTP requests that are being served, streams included."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.open: set[Exchange] = set()
        self.events = EventStreams(settings)

    @property
    def streams(self) -> int:
        return self.events.held

    @property
    def busy(self) -> bool:
        return len(self.open) > self.streams

    async def keep_alive(self) -> None:
        """A slow call becomes a stream too, or a proxy would time it out."""
        while True:
            await asyncio.sleep(self._settings.config.timeouts.keep_alive)
            for exchange in list(self.open):
                if exchange.aged:
                    exchange.write(framing.KEEP_ALIVE)
                exchange.aged = exchange.aged or exchange.answering
