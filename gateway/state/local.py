"""A gateway that is one process."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from gateway import clock
from gateway.config.errors import ConfigError
from gateway.config.model import Config
from gateway.state.interface import Emit, Handler, ReplicaGoneError
from gateway.state.memory import Memory
from gateway.state.names import digest, new_replica
from gateway.state.seal import Sealer

if TYPE_CHECKING:
    from gateway.state.disk import Disk

log = logging.getLogger(__name__)


class LocalCluster:
    """The store without Redis.

    Durable values are sealed and kept in the state folder, or in memory while that fails.
    """

    shared = False

    def __init__(self, config: Config, sealer: Sealer) -> None:
        self.replica = new_replica()
        self._sealer = sealer
        self._path = config.state_dir / "state.sqlite"
        self._opened: Disk | None = None
        self._error: str | None = None
        self._values = Memory()
        self._unwritten = Memory()
        self._counters = Memory()

    async def start(self) -> None:
        pass

    async def close(self) -> None:
        self._write_waiting()
        if self._opened is not None:
            self._opened.close()

    def status(self) -> dict[str, Any]:
        return {"store": "local", "replica": self.replica, "last_error": self._error}

    async def get(self, key: str) -> bytes | None:
        for memory in (self._values, self._unwritten):
            if (value := memory.get(key)) is not None:
                return value
        if self._has_file():
            with self._tolerate():
                if (sealed := self._disk().get(digest(key))) is not None:
                    return self._sealer.open(f"value {key}", sealed)
        return None

    async def put(self, key: str, value: bytes, ttl: float, *, durable: bool = False) -> None:
        if durable:
            self._values.delete(key)
            self._unwritten.put(key, value, ttl)
            # The others are looked at only once the file works, however many of them wait.
            if self._write(key):
                self._write_waiting()
        else:
            await self.delete(key)
            self._values.put(key, value, ttl)

    async def delete(self, key: str) -> None:
        self._values.delete(key)
        self._unwritten.delete(key)
        if self._has_file():
            with self._tolerate():
                self._disk().delete(digest(key))

    async def add(self, key: str, amount: int, ttl: float) -> int | None:
        if (entry := self._counters.entry(key)) is not None:
            amount, ttl = amount + int(entry.value), entry.ends - clock.now()
        self._counters.put(key, b"%d" % amount, ttl)
        return amount

    # There is no other replica to hold anything, to ask or to tell.

    async def claim(self, key: str, known: str = "") -> str:
        return self.replica

    async def holder(self, key: str, known: str = "") -> str | None:
        return None

    async def has_ended(self, replica: str) -> bool:
        return True

    async def release(self, key: str) -> None:
        pass

    def serve(self, topic: str, handler: Handler) -> None:
        pass

    async def ask(
        self, replica: str, topic: str, payload: bytes, on_event: Emit | None = None
    ) -> bytes:
        raise ReplicaGoneError(replica, delivered=False)

    async def tell_others(self, topic: str, payload: bytes) -> None:
        pass

    def on_recovery(self, callback: Callable[[], None]) -> None:
        pass

    def _write_waiting(self) -> None:
        for key, _ in self._unwritten.items():
            if not self._write(key):
                break

    def _write(self, key: str) -> bool:
        """Move a value that waits into the file. False if that cannot be used."""
        with self._tolerate():
            if (entry := self._unwritten.entry(key)) is not None:
                sealed = self._sealer.seal(f"value {key}", entry.value)
                self._disk().put(digest(key), sealed, entry.ends - clock.now())
                self._unwritten.delete(key)
                self._error = None
            return True
        return False

    def _has_file(self) -> bool:
        with self._tolerate():
            return self._opened is not None or self._path.exists()
        return False

    def _disk(self) -> "Disk":
        if self._opened is None:
            from gateway.state.disk import Disk

            self._opened = Disk(self._path)
        return self._opened

    @contextmanager
    def _tolerate(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ConfigError) as error:
            if self._error != str(error):
                self._error = str(error)
                log.warning(
                    "Cannot use %s (%s), so changes to sessions will not outlive this process. "
                    "Set `state_dir` to a folder that can be written.",
                    self._path,
                    error,
                )
