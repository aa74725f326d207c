"""All HTTP exchanges that are open: their number, and the comments that keep them alive."""

import asyncio

from gateway.config.settings import Settings
from gateway.downstream.transports.http.event_streams import EventStreams
from gateway.downstream.transports.http.exchange import Exchange
from gateway.protocol.encoding import framing


class Exchanges:
    """The HTTP requests that are being served, streams included."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.open: set[Exchange] = set()
        self.events = EventStreams(settings)

    @property
    def streams(self) -> int:
        return self.events.held.used

    @property
    def busy(self) -> bool:
        return len(self.open) > self.streams

    async def keep_alive(self) -> None:
        """Write to every stream once per `keep_alive`, or a proxy would time it out.

        A slow call becomes a stream too. The timer ticks twice as often and writes at every second
        tick that an exchange sees, so that one which begins between ticks waits no longer.
        """
        while True:
            await asyncio.sleep(self._settings.config.timeouts.keep_alive / 2)
            for exchange in list(self.open):
                if exchange.aged:
                    exchange.write(framing.KEEP_ALIVE)
                exchange.aged = not exchange.aged and (exchange.answering or exchange.held)
