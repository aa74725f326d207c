"""Builds the parts from a config, and owns their lifetimes."""

import asyncio
import json
import logging
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import Raw

from gateway import __version__, clock
from gateway.auth.bearer import Keyring
from gateway.background import wait_while
from gateway.capacity.budget import Budget
from gateway.config.errors import INTENDED_SKIPS
from gateway.config.model import Config
from gateway.config.restart import applicable
from gateway.config.settings import Settings
from gateway.downstream.front import Front
from gateway.downstream.handshake_sessions.replicated_streams import ReplicatedStreams
from gateway.downstream.handshake_sessions.streams import Streams
from gateway.downstream.outlet import Outlet
from gateway.downstream.transports.stdio import StdioFront
from gateway.protocol import errors, methods, revisions
from gateway.protocol.call import Call, Endpoint
from gateway.protocol.caller import LOCAL, Caller
from gateway.protocol.encoding import wire
from gateway.replicas.connect import cluster_for
from gateway.replicas.forwarding import Forwarding
from gateway.replicas.replication import Replication
from gateway.replicas.restarts import Restarts
from gateway.routing.backend import Audience, Backend
from gateway.routing.mount import Mount
from gateway.routing.naming.lock import Lock
from gateway.routing.router import Router
from gateway.state.seal import Sealer
from gateway.telemetry import redact
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.records.audit import Audit
from gateway.telemetry.records.recorder import Recorder
from gateway.upstream.adapters.handshake.parking import Parking
from gateway.upstream.adapters.task_holders import TaskHolders
from gateway.upstream.settings import UpstreamSettings
from gateway.upstream.transports.remote import Remote
from gateway.upstream.upstream import Upstream

if TYPE_CHECKING:
    from gateway.accounts.directory import AccountDirectory
    from gateway.console.members import Members

log = logging.getLogger(__name__)


def _lock(config: Config) -> Lock | None:
    return Lock.read(config.lock_file) if config.lock_file else None


class _Nowhere(Outlet):
    def send(self, message: bytes) -> bool:
        return False

    def hold(self) -> None:
        raise errors.method_not_found(methods.LISTEN)


class Core:
    """The gateway without a socket."""

    _serves_pages = False

    def __init__(self, config: Config) -> None:
        redact.register(config.secrets)
        self._settings = settings = Settings(config)
        self.metrics = Metrics()
        self._budget = Budget(settings)
        self.reload_error: str | None = None
        self._waiting_for_restart: list[str] = []
        self.ready = False
        self._lock = _lock(config)
        self._sealer = Sealer(config)
        self._cluster = cluster = cluster_for(config, self._sealer, self.metrics)
        self._replication: Replication | None = None
        self._streams = Streams(settings, cluster.replica)
        if cluster.shared:
            self._replication = Replication(cluster, self._budget)
            self._streams = ReplicatedStreams(settings, cluster)
        self._recorder = Recorder(self.metrics, Audit(config), logs_failures=not config.one_off)
        self._parking = Parking(cluster.replica)
        self._task_holders = TaskHolders(cluster.replica)
        self._directory: AccountDirectory | None = None
        self.router = Router(settings, self.metrics, cluster, self._sealer, self._make_backend)
        self.front = Front(
            settings, self.router, self._streams, cluster, self._sealer, self._recorder
        )
        self._began = clock.now()
        self._read_gauges()

    @property
    def config(self) -> Config:
        return self._settings.config

    def _make_backend(self, name: str, audience: Audience) -> Backend:
        if self.config.servers[name].is_library:
            from gateway.library.backend import Library

            return Library(name, self.config, audience)
        if self.config.servers[name].has_accounts:
            return self._accounts().backend(name, audience, partial(self._make_upstream, name))
        return self._make_upstream(name, audience, self._credentials(name))

    def _make_upstream(self, name: str, audience: Audience, keyring: Keyring | None) -> Backend:
        settings = UpstreamSettings(name, self._settings)
        url = settings.server.url
        remote = Remote(settings, url, keyring) if url else None
        upstream = Upstream(
            settings,
            remote,
            audience,
            self._streams,
            self._parking,
            self._task_holders,
            self._cluster,
            self.metrics,
        )
        if self._replication:
            return Forwarding(upstream, settings, self._replication, audience)
        return upstream

    def _credentials(self, name: str) -> Keyring | None:
        server = self.config.servers[name]
        if not server.oauth:
            return None
        # The OAuth libraries take long to load, and most configs need none of them.
        from gateway.auth.outbound.credentials import Credentials
        from gateway.auth.outbound.token_requests import TokenRequests
        from gateway.auth.outbound.token_store import Vault

        vault = Vault(self.config.state_dir, self._sealer, self._cluster)
        return Credentials(name, TokenRequests(server), vault.store(name, server))

    def _accounts(self) -> "AccountDirectory":
        from gateway.accounts.directory import AccountDirectory

        if self._directory is None:
            self._directory = AccountDirectory(
                self._settings, self._sealer, self._cluster, self._serves_pages
            )
        return self._directory

    def _read_gauges(self) -> None:
        metrics, router = self.metrics, self.router
        for gauge, read in (
            (metrics.up, lambda mount: mount.backend.status().state == "up"),
            (metrics.failing, lambda mount: mount.traffic.failing),
            (metrics.in_flight, lambda mount: mount.backend.status().in_flight),
            (metrics.queued, lambda mount: mount.backend.status().queued),
            (metrics.connections, lambda mount: mount.backend.status().connections),
            (metrics.parked, lambda mount: mount.backend.status().parked),
            (metrics.tool_tasks, lambda mount: router.tasks.live.count(mount.name)),
            (metrics.withheld, lambda mount: sum(len(x.withheld) for x in mount.latest.values())),
        ):
            gauge.read = partial(_for_each_upstream, router, read)
        metrics.upstream_latency.read = lambda: {
            (name, percentile): seconds
            for name, mount in router.mounts.items()
            for percentile, seconds in mount.traffic.recent.last_minute()
        }
        metrics.missing_servers.read = lambda: {(): len(self._missing_servers())}
        metrics.restart_needed.read = lambda: {(): bool(self._waiting_for_restart)}
        metrics.memory_bytes.read = lambda: {(): self._budget.shares.used}
        metrics.memory_limit.read = lambda: {(): self._budget.limit}
        metrics.memory_waiting.read = lambda: {(): self._budget.waiting}
        metrics.cache_bytes.read = lambda: {(): router.cache.size}
        metrics.reload_ok.read = lambda: {(): self.reload_error is None}
        metrics.tasks.read = lambda: {(): len(asyncio.all_tasks())}

    async def start(self) -> None:
        await self._cluster.start()
        self.front.sessions.start()
        self._mount()
        self.ready = True

    def _mount(self, before: Config | None = None) -> None:
        # A client writes to its files all the time, and each write is a reload.
        for name, reason in self.config.skipped.items():
            if before is None or before.skipped.get(name) != reason:
                log.warning("Not started: %s", reason, extra={"upstream": name})
        self.router.configure(self._lock)
        if self._directory:
            self._directory.follow_config()

    async def apply(self, new: Config) -> None:
        """Reload. If this raises ConfigError or OSError, nothing has changed."""
        redact.register(new.secrets)
        before = self.config
        config, waiting = applicable(before, new)
        lock, audit = _lock(config), Audit(config)
        if waiting:
            log.warning("These changes wait for a restart: %s", ", ".join(waiting))
        self._settings.config, self._lock, self._waiting_for_restart = config, lock, waiting
        self._recorder.use(audit)
        self._sealer.apply(config)
        self.front.sessions.distrust_tokens()
        self._mount(before)

    def reloaded(self, error: str | None) -> None:
        """Note how a reload has ended, for the status and the metrics."""
        self.reload_error = error
        self.metrics.reloads["success" if error is None else "failure",] += 1

    def serve_stdio(self) -> StdioFront:
        return StdioFront(self.front, self._settings, self._budget)

    async def settled(self) -> None:
        """Wait until every upstream is up or down."""
        backends = [mount.backend for mount in self.router.mounts.values()]
        await wait_while(lambda: any(b.status().state == "starting" for b in backends), math.inf)

    async def request(
        self,
        method: str,
        params: dict[str, Any],
        server: str | None = None,
        capabilities: dict[str, Any] | None = None,
        caller: Caller = LOCAL,
        headers: Mapping[str, str] = {},
    ) -> dict[str, Any]:
        """One stateless request, by default of the local caller. Raises McpError."""
        meta = revisions.stateless_meta(capabilities or {}) | params.get("_meta", {})
        sent = wire.fields(Raw(wire.encode({**params, "_meta": meta}))) or {}
        call = Call(method, sent, caller, headers, endpoint=Endpoint(server))
        _, data = await self.front.stateless.answer(1, call, _Nowhere())
        answer = wire.parse(data)
        if answer.error is not None:
            error = wire.error_of(answer.error)
            error.data = wire.value(error.data)
            raise error
        return {key: json.loads(bytes(raw)) for key, raw in (answer.result or {}).items()}

    def status(self) -> dict[str, Any]:
        return {
            "version": __version__,
            "ready": self.ready,
            "uptime_seconds": round(clock.now() - self._began, 1),
            "now": clock.wall(),
            "config": {
                "reload_error": self.reload_error,
                "waiting_for_restart": self._waiting_for_restart,
            },
            "cluster": self._cluster.status(),
            "skipped": self.config.skipped,
            "skip_kinds": self.config.skip_kinds,
            "missing_servers": self._missing_servers(),
            **self.router.status(),
        }

    def _missing_servers(self) -> list[str]:
        kinds = self.config.skip_kinds
        return [name for name, kind in kinds.items() if kind not in INTENDED_SKIPS]

    async def close(self) -> None:
        self.ready = False
        await self.front.sessions.close()
        self._parking.close()
        if self._directory:
            await self._directory.close()
        await self.router.close()
        await self._streams.close()
        await self._cluster.close()
        self._recorder.close()


def _for_each_upstream(
    router: Router, read: Callable[[Mount], float]
) -> dict[tuple[str, ...], float]:
    return {(name,): read(mount) for name, mount in router.mounts.items()}


class Gateway(Core):
    """The gateway over HTTP."""

    _serves_pages = True

    def __init__(self, config: Config) -> None:
        # The stdio front and the commands that use only the core never load the HTTP server.
        from gateway.auth.inbound.rates import RateLimiter
        from gateway.auth.inbound.shared_rates import SharedRateLimiter
        from gateway.console.pages import OperatorPages
        from gateway.downstream.transports.http.routes import HttpFront
        from gateway.downstream.transports.http.server import HttpServer

        super().__init__(config)
        self._restarts: Restarts | None = None
        rates = RateLimiter()
        if self._replication:
            self._restarts = Restarts(self._settings, self._cluster, self.router.restart)
            rates = SharedRateLimiter(self._cluster)
        pages = OperatorPages(self, self._recorder, self._members)
        self._http = HttpFront(
            self.front,
            pages,
            self._settings,
            self.router,
            self._cluster,
            self._recorder,
            self._budget,
            rates,
        )
        self._server: HttpServer | None = HttpServer(self.front, self._http)
        self.metrics.streams.read = lambda: {(): self._http.exchanges.streams}
        self.url = ""

    def _members(self) -> "Members":
        from gateway.console.browser_flows import BrowserFlows
        from gateway.console.members import Members

        return Members(self._settings, self._accounts(), BrowserFlows(self._sealer, self._cluster))

    async def start(self) -> None:
        assert self._server is not None
        try:
            # A port that is taken should stop the start before any upstream is launched.
            self.url = await self._server.bind(self.config)
            await super().start()
            await self._server.start()
        except BaseException:
            await self.close()
            raise

    async def apply(self, new: Config) -> None:
        await super().apply(new)
        await self._http.configure()

    async def restart(self, name: str) -> None:
        if self._restarts:
            await self._restarts.everywhere(name)
        else:
            self.router.restart(name)

    async def drain(self) -> None:
        """The first half of an orderly end; `close` is the second."""
        self.ready = False
        await asyncio.sleep(self.config.timeouts.drain_delay)
        if self._replication:
            self._replication.leave()
        if self._server:
            await self._server.drain(self.config.timeouts, self._cluster.shared)

    async def close(self) -> None:
        server, self._server = self._server, None
        if server:
            await server.close()
            if self._restarts:
                await self._restarts.close()
            await super().close()
