"""The core's one entrance: it takes a call in the stateless form and gives a reply."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from cachetools import FIFOCache

from gateway.background import BackgroundTasks
from gateway.cache.store import Cache
from gateway.config.model import Config
from gateway.config.settings import Settings
from gateway.protocol import errors, methods
from gateway.protocol.call import MERGED, Call, Endpoint, Reply
from gateway.protocol.caller import Caller
from gateway.protocol.encoding import wire
from gateway.protocol.errors import McpError
from gateway.routing.backend import Audience, Backend, Change, ClientEvent, Status
from gateway.routing.calls.dispatch import Dispatcher
from gateway.routing.calls.skills import Lookups
from gateway.routing.calls.tasks.calls import TaskCalls
from gateway.routing.catalog.describe import describe
from gateway.routing.catalog.lists import Catalog
from gateway.routing.catalog.merge import Merger
from gateway.routing.catalog.owners import clashes
from gateway.routing.catalog.search import ListSearch
from gateway.routing.catalog.skill_guard import SkillGuard
from gateway.routing.catalog.view import Links, View
from gateway.routing.changes.listener import Listener
from gateway.routing.changes.notices import Notices
from gateway.routing.changes.subscriptions import Subscriptions
from gateway.routing.mount import Mount
from gateway.routing.naming.lock import Lock
from gateway.routing.naming.unmatched import ConfigWarnings
from gateway.routing.tools import prompt_tools, search_tools
from gateway.routing.tools.own_tools import OwnTool
from gateway.state.interface import Cluster
from gateway.state.seal import Sealer
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.traffic import Traffic
from gateway.telemetry.trail import Trail

log = logging.getLogger(__name__)

_MAX_VIEWS = 1000
_MAX_LINKS = 10_000

MakeBackend = Callable[[str, Audience], Backend]
"""Makes the backend for an entry of the config in force, not yet started."""


def _own_tools(config: Config, endpoint: Endpoint) -> dict[str, OwnTool]:
    if endpoint.own is not None or endpoint.bare:
        return {}
    return {
        **(search_tools.TOOLS if config.search_at(endpoint.profile) else {}),
        **(prompt_tools.TOOLS if config.prompts_as_tools_at(endpoint.profile) else {}),
    }


def _tool_options(config: Config) -> dict[str | None, object]:
    """What decides, besides the mounts and the rules, which tools each endpoint lists."""
    return {
        profile: (config.search_at(profile), config.prompts_as_tools_at(profile))
        for profile in (None, *config.profiles)
    }


class Router:
    """Owns the mounts and their backends, and hands each request to the part that serves it."""

    def __init__(
        self,
        settings: Settings,
        metrics: Metrics,
        cluster: Cluster,
        sealer: Sealer,
        make_backend: MakeBackend,
    ) -> None:
        self._settings = settings
        self._metrics = metrics
        self._cluster = cluster
        self._make_backend = make_backend
        self.cache = Cache(settings.config.limits.cache_bytes, metrics.cache)
        self._catalog = Catalog(self.cache, settings, metrics)
        self.notices = Notices(self._catalog)
        self.subscriptions = Subscriptions(self._view, settings)
        self._merger = Merger(self._catalog, settings, metrics, self.notices.missed)
        self._search = ListSearch(self._merger, self._view, settings)
        self._tool_options = _tool_options(settings.config)
        self.tasks = TaskCalls(self._view, settings, metrics, cluster, sealer)
        self._dispatcher = Dispatcher(self._catalog, settings, metrics, self.tasks)
        self._lookups = Lookups(settings)
        self._skills = SkillGuard(self._catalog)
        self.mounts: dict[str, Mount] = {}
        self._warnings = ConfigWarnings(self._may_list)
        self._views: FIFOCache[Endpoint, View] = FIFOCache(_MAX_VIEWS)
        self._links: Links = FIFOCache(_MAX_LINKS)
        self._merged = self._view(MERGED)
        self._retiring: set[Mount] = set()
        self._tasks = BackgroundTasks()

    def handle(self, call: Call, trail: Trail) -> Awaitable[Reply]:
        view = self._merged if call.endpoint is MERGED else self._view(call.endpoint)
        method = call.method
        if kind := methods.USES.get(method):
            if view.tools and kind is methods.TOOLS:
                name = wire.text(call.params.get("name")) or ""
                if name in view.tools:
                    trail.target = name
                    return view.tools[name].run(call, trail, self.handle)
            return self._dispatcher.use(view, kind, call, trail)
        if kind := methods.LISTS.get(method):
            if view.tools or call.meta:
                return self._search.listed(view, kind, call, trail)
            return self._merger.merged(view, kind, call, trail)
        if method == methods.COMPLETE:
            return self._dispatcher.complete(view, call, trail)
        if method in methods.ABOUT_A_TASK:
            return self.tasks.handle(call, trail)
        if method in methods.LOOKUPS:
            return self._lookups.look_up(view, call, trail)
        if method == methods.DISCOVER:
            return describe(view, call, trail)
        raise errors.method_not_found(method)

    def resolve(self, name: str, caller: Caller) -> str | None:
        """The server that a URL names by its key or prefix, if the caller may know of it."""
        mount = self.mounts.get(name)
        mount = mount or next((m for m in self.mounts.values() if m.names.label == name), None)
        return mount.name if mount and mount.names.visible_to(caller) else None

    def _view(self, endpoint: Endpoint) -> View:
        view = self._views.get(endpoint)
        if view is None:
            own, config = endpoint.own, self._settings.config
            if own is not None and own not in self.mounts:
                raise McpError(errors.INVALID_REQUEST, "This server has been removed", status=404)
            mounts = [mount for name, mount in self.mounts.items() if endpoint.has(name)]
            tools = _own_tools(config, endpoint)
            view = self._views[endpoint] = View(
                mounts,
                own is not None,
                config.separator,
                tools,
                self._catalog,
                self._links,
                self._skills,
            )
        return view

    def configure(self, lock: Lock | None) -> None:
        """Follow the config in force: start new backends and retire old ones."""
        config, old = self._settings.config, self.mounts
        self._search.configure()
        self.cache.resize(config.limits.cache_bytes)
        self.mounts = {name: self._mount(name, old.get(name), lock) for name in config.servers}
        self._warnings.configure(config, {name: m.latest for name, m in self.mounts.items()})
        self._views.clear()
        self._merged = self._view(MERGED)
        self.notices.configure(self.mounts)
        gone = [mount for name, mount in old.items() if self.mounts.get(name) is not mount]
        come = [mount for name, mount in self.mounts.items() if old.get(name) is not mount]
        self._forget_retired()
        for mount in gone:
            self._retiring.add(mount)
            self._tasks.spawn(self._retire(mount))
        reordered = [n for n in old if n in self.mounts] != [n for n in self.mounts if n in old]
        old_options, self._tool_options = self._tool_options, _tool_options(config)
        everything = reordered or old_options != self._tool_options
        self.notices.tell_all([*gone, *(self.mounts.values() if everything else come)])
        for listener in self.notices.listeners if come else ():
            self._tasks.spawn(self.notices.attend(listener))
        for listener in self.subscriptions.listeners:
            for uri in listener.watches:
                self._tasks.spawn(self.subscriptions.renew(listener, uri))

    def _mount(self, name: str, old: Mount | None, lock: Lock | None) -> Mount:
        config = self._settings.config
        if old and old.fits(config, lock):
            return old
        traffic = old.traffic if old else Traffic(name, self._metrics)
        if old and old.backend.reconfigure(config.servers[name]):
            backend = old.backend
        else:
            backend = self._make_backend(name, self.notices)
            backend.start()
            traffic.begin_anew()
        return Mount(backend, config, lock, traffic, self._cluster, self._warnings.listed)

    def restart(self, name: str) -> None:
        mount = self.mounts[name]
        log.info("Restarting", extra=mount.log_extra)
        mount.backend.restart()
        mount.traffic.begin_anew()
        self.notices.changed(name, Change())

    def _may_list(self, name: str, kind: methods.Kind) -> bool:
        return name not in self.mounts or self.mounts[name].may_list(kind)

    async def _retire(self, mount: Mount) -> None:
        """Requests that began with the old config end with it."""
        timeouts = self._settings.config.timeouts
        await mount.tasks.close(max(timeouts.list_wait, timeouts.start_wait))
        if all(other.backend is not mount.backend for other in self.mounts.values()):
            await mount.backend.close(mount.server.max_call_time)
        self._retiring.discard(mount)
        self._forget_retired()

    def _forget_retired(self) -> None:
        """A merged list's key holds its view, and so every backend of its config."""
        self._catalog.keep_only(self.mounts.values())
        self._merger.forget()

    def forget(self, listener: Listener) -> None:
        listener.leave()
        self.notices.remove(listener)
        for uri in list(listener.watches):
            self.subscriptions.remove(listener, uri)

    def client_did(self, session: str, event: ClientEvent) -> None:
        for mount in self.mounts.values():
            mount.backend.client_did(session, event)

    def status(self) -> dict[str, Any]:
        return {
            "upstreams": {
                name: mount.status() | {"tasks": self.tasks.live.count(name)}
                for name, mount in self.mounts.items()
            },
            "clashes": clashes(self._merged),
            "warnings": list(map(str, self._warnings.current())),
            "search_models": self._search.searcher.status(),
        }

    def _backends(self) -> set[Backend]:
        return {mount.backend for mount in (*self.mounts.values(), *self._retiring)}

    def _statuses(self) -> list[Status]:
        return [backend.status() for backend in self._backends()]

    @property
    def asking(self) -> bool:
        """Whether a call waits for a client's answer."""
        return any(status.parked for status in self._statuses())

    @property
    def busy(self) -> bool:
        """Whether a client's call is in flight or parked."""
        return any(status.parked or status.serving for status in self._statuses())

    async def close(self) -> None:
        self.notices.close()
        await self.tasks.close()
        await self._search.close()
        await self._tasks.close()
        await asyncio.gather(*(m.tasks.close() for m in (*self.mounts.values(), *self._retiring)))
        await asyncio.gather(*(backend.close() for backend in self._backends()))
