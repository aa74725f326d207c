"""What the gateway has learned about how a handshake server behaves."""

import hashlib
from collections.abc import Hashable

from cachetools import LRUCache

from gateway import clock
from gateway.background import BackgroundTasks
from gateway.protocol import capabilities
from gateway.protocol.capabilities import Capabilities
from gateway.protocol.encoding import wire
from gateway.state.interface import Store
from gateway.upstream.settings import UpstreamSettings

_LASTS = 90 * 86400
_AT_START, _IN_CALLS = b"at start", b"in calls"
_MAX_LONE = 1000
_RUNS_ONCE_FOR = 60
"""A program that is broken for a moment, as during an upgrade, looks like one that runs once."""


class Habits:
    """Owns what was learned. What would cost a wrong first call to learn again is stored."""

    def __init__(
        self, settings: UpstreamSettings, store: Store | None, chores: BackgroundTasks
    ) -> None:
        self._store = store
        self._chores = chores
        self._roots_key = f"roots:{settings.identity}"
        # A new token in `env` does not change who the first client is.
        launch = wire.encode((settings.name, settings.server.command, settings.server.args))
        self._capabilities_key = f"usual:{hashlib.sha256(launch).hexdigest()}"
        self._stored = b""
        self.asks_roots = False
        """Whether it has asked for roots without saying for which call, and so may keep them."""
        self.asks_at_start = False
        self.ignores_roots_notice = False
        self._runs_once_until = 0.0
        self.first_capabilities = capabilities.NONE
        """Those of its first client last time. A program is started with them, before any client
        has come, so that this client need not wait for another start."""
        self.lone: LRUCache[Hashable, None] = LRUCache(_MAX_LONE)
        """The tools, prompts and resources that were running when a question went astray."""
        self.asks_singly: LRUCache[Hashable, None] = LRUCache(_MAX_LONE)
        """Those that have been seen to wait for each answer before they ask more."""
        self.omits_task = False
        """Whether a task has asked a question without naming itself, as it should."""

    async def recall(self) -> None:
        """Take up what earlier runs and other replicas have learned."""
        if self._store is None:
            return
        if not self.asks_roots and (when := await self._store.get(self._roots_key)):
            self.asks_roots = True
            self.asks_at_start |= when == _AT_START
        if stored := await self._store.get(self._capabilities_key):
            self.first_capabilities = capabilities.read(stored) or capabilities.NONE

    def asked_for_roots(self, at_start: bool) -> None:
        self.asks_roots = True
        self.asks_at_start |= at_start
        when = _AT_START if self.asks_at_start else _IN_CALLS
        if when != self._stored:
            self._stored = when
            self._remember(self._roots_key, when)

    def ignored_roots_notice(self) -> None:
        self.ignores_roots_notice = True

    @property
    def runs_once(self) -> bool:
        """Whether a further process has lately exited at its start while another ran."""
        return clock.now() < self._runs_once_until

    def ran_only_alone(self) -> None:
        self._runs_once_until = clock.now() + _RUNS_ONCE_FOR

    def restarted(self) -> None:
        """The operator may have mended the program."""
        self._runs_once_until = 0

    def first_client_declared(self, declared: Capabilities) -> None:
        if declared.key != self.first_capabilities.key:
            self.first_capabilities = declared
            self._remember(self._capabilities_key, wire.encode(declared.raw))

    def _remember(self, key: str, value: bytes) -> None:
        if self._store:
            self._chores.spawn(self._store.put(key, value, _LASTS, durable=True))
