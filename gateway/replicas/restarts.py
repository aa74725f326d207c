"""An operator's restart of an upstream, carried to every replica.

The time of each is stored too, so that a replica that was cut off from the store catches up.
"""

from collections.abc import Callable

import msgspec

from gateway import clock
from gateway.background import BackgroundTasks
from gateway.config.settings import Settings
from gateway.state.interface import Cluster, Emit

_TOPIC = "restart"
_LASTS = 86400


class Restarts:
    """Restarts an upstream on every replica. `restart_here` does so in this process."""

    def __init__(
        self, settings: Settings, cluster: Cluster, restart_here: Callable[[str], None]
    ) -> None:
        self._settings = settings
        self._cluster = cluster
        self._restart_here = restart_here
        self._began = clock.wall()
        self._latest: dict[str, float] = {}
        self._tasks = BackgroundTasks()
        cluster.serve(_TOPIC, self._heard)
        cluster.on_recovery(self._recovered)

    async def everywhere(self, name: str) -> None:
        at = clock.wall()
        self._apply(name, at)
        await self._cluster.put(f"{_TOPIC}:{name}", repr(at).encode(), _LASTS, durable=True)
        await self._cluster.tell_others(_TOPIC, msgspec.json.encode((name, at)))

    async def _heard(self, payload: bytes, emit: Emit) -> bytes:
        name, at = msgspec.json.decode(payload, type=tuple[str, float])
        if at != self._latest.get(name):
            self._apply(name, at)
        return b""

    def _apply(self, name: str, at: float) -> None:
        if name in self._settings.config.servers:
            self._latest[name] = max(at, self._latest.get(name, 0))
            self._restart_here(name)

    def _recovered(self) -> None:
        for name in self._settings.config.servers:
            self._tasks.spawn(self._catch_up(name))

    async def _catch_up(self, name: str) -> None:
        at = float(await self._cluster.get(f"{_TOPIC}:{name}") or 0)
        if at > self._latest.get(name, self._began):
            self._apply(name, at)

    async def close(self) -> None:
        await self._tasks.close()
