"""The capabilities that a stdio server's first client had last time.

A server is started before any client comes, and must be told capabilities at once. If they are not
the first client's it is started again, which a slow server makes that client feel.
"""

import hashlib

from gateway.protocol import capabilities, wire
from gateway.protocol.capabilities import Capabilities
from gateway.state.interface import Cluster
from gateway.upstream.settings import UpstreamSettings

_LASTS = 90 * 86400


class LastCapabilities:
    """Without a store, nothing is remembered."""

    def __init__(self, settings: UpstreamSettings, store: Cluster | None) -> None:
        launch = wire.encode((settings.name, settings.server.command, settings.server.args))
        self._key = "usual:" + hashlib.sha256(launch).hexdigest()
        self._store = store

    async def recall(self) -> Capabilities:
        stored = await self._store.get(self._key) if self._store else None
        return (stored and capabilities.read(stored)) or capabilities.NONE

    async def remember(self, declared: Capabilities) -> None:
        if self._store:
            await self._store.put(self._key, bytes(declared.raw), _LASTS, durable=True)
