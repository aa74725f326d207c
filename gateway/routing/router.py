"""The core's one entrance: it takes a call in the stateless form and gives a reply."""

import asyncio
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache

from gateway.cache.store import Cache
from gateway.config.model import Config
from gateway.protocol import errors, methods, wire
from gateway.protocol.call import MERGED, Call, Endpoint, Reply
from gateway.protocol.caller import Caller
from gateway.protocol.errors import McpError
from gateway.routing.calls import prompt_tools
from gateway.routing.calls.dispatch import Dispatcher
from gateway.routing.catalog.describe import describe
from gateway.routing.catalog.lists import Catalog
from gateway.routing.catalog.merge import Merger, clashes
from gateway.routing.changes.listener import Listener
from gateway.routing.changes.notices import Notices
from gateway.routing.changes.subscriptions import Subscriptions
from gateway.routing.mount import Mount
from gateway.routing.naming.view import Links, View
from gateway.state.interface import Cluster
from gateway.tasks import Tasks, wait_while
from gateway.telemetry.metrics import Metrics
from gateway.upstream.adapters.parking import Parking
from gateway.upstream.site import Streams, Surroundings
from gateway.upstream.upstream import REACH, Upstream

if TYPE_CHECKING:
    from gateway.routing.catalog.lock import Lock

_MAX_VIEWS = 1000
_MAX_LINKS = 10_000


class Router:
    def __init__(
        self, config: Config, metrics: Metrics, cluster: Cluster, streams: Streams
    ) -> None:
        self.cache = Cache(config.limits.cache_bytes, metrics.cache)
        self._catalog = Catalog(self.cache)
        self.notices = Notices(self._catalog)
        self.subscriptions = Subscriptions(self._view)
        self.parking = Parking(cluster.replica)
        self._around = Surroundings(config, metrics, cluster, self.parking, self.notices, streams)
        self._merger = Merger(self._catalog, self._around)
        self._dispatcher = Dispatcher(self._catalog)
        self.mounts: dict[str, Mount] = {}
        self._views: dict[Endpoint, View] = {}
        self._links: Links = LRUCache(_MAX_LINKS)
        self._retiring: set[Mount] = set()
        self._tasks = Tasks()
        cluster.on_recovery(self._distrust)

    def handle(self, call: Call) -> Awaitable[Reply]:
        view, method = self._views.get(call.endpoint) or self._view(call.endpoint), call.method
        if kind := methods.USES.get(method):
            if kind is methods.TOOLS and self._around.config.prompts_as_tools and not view.own:
                name = wire.text(call.params.get("name")) or ""
                if name in prompt_tools.TOOLS:
                    return prompt_tools.run(name, call, self.handle)
            return self._dispatcher.use(view, kind, call)
        if kind := methods.LISTS.get(method):
            return self._merger.merged(view, kind, call)
        if method == methods.COMPLETE:
            return self._dispatcher.complete(view, call)
        if method in (methods.DISCOVER, methods.INITIALIZE):
            return describe(view, call)
        raise errors.method_not_found(method)

    def resolve(self, name: str, caller: Caller) -> str | None:
        """The server that a URL names by its key or prefix, if the caller may know of it."""
        mount = self.mounts.get(name)
        mount = mount or next((m for m in self.mounts.values() if m.label == name), None)
        return mount.name if mount and mount.visible_to(caller) else None

    def _view(self, endpoint: Endpoint) -> View:
        if endpoint not in self._views:
            own = endpoint.own
            if own is not None and own not in self.mounts:
                raise McpError(errors.INVALID_REQUEST, "This server has been removed", status=404)
            mounts = [mount for name, mount in self.mounts.items() if endpoint.has(name)]
            if len(self._views) >= _MAX_VIEWS:
                self._views.clear()
            separator = self._around.config.separator
            view = View(mounts, own is not None, separator, self._catalog, self._links)
            self._views[endpoint] = view
        return self._views[endpoint]

    def configure(self, config: Config, lock: "Lock | None") -> None:
        """Start new upstreams and retire old ones. The unchanged keep their connections."""
        before, old = self._around.config, self.mounts
        self._around.config = config
        self.cache.resize(config.limits.cache_bytes)
        self.mounts = {name: self._mount(name, old.get(name), lock) for name in config.servers}
        self._views = {}
        self.notices.configure(self.mounts)
        gone = [mount for name, mount in old.items() if self.mounts.get(name) is not mount]
        come = [mount for name, mount in self.mounts.items() if old.get(name) is not mount]
        self._forget_retired()
        for mount in gone:
            self._retiring.add(mount)
            self._tasks.spawn(self._retire(mount))
        reordered = [n for n in old if n in self.mounts] != [n for n in self.mounts if n in old]
        everything = reordered or before.prompts_as_tools != config.prompts_as_tools
        self.notices.tell_all([*gone, *(self.mounts.values() if everything else come)])
        for listener in self.notices.listeners if come else ():
            self._tasks.spawn(self.notices.attend(listener))
        for listener in self.subscriptions.listeners:
            for uri in listener.watches:
                self._tasks.spawn(self.subscriptions.renew(listener, uri))

    def _mount(self, name: str, old: Mount | None, lock: "Lock | None") -> Mount:
        config = self._around.config
        server = config.servers[name]
        if old and old.settings == Mount.settings_in(config, name, lock):
            return old
        if old and all(getattr(old.server, key) == getattr(server, key) for key in REACH):
            old.upstream.site.server = server
            return Mount(old.upstream, config, lock)
        upstream = Upstream(name, server, self._around)
        upstream.health.start()
        return Mount(upstream, config, lock)

    async def _retire(self, mount: Mount) -> None:
        """Requests that began with the old config end with it."""
        upstream, timeouts = mount.upstream, self._around.config.timeouts
        await mount.tasks.close(max(timeouts.list_wait, timeouts.start_wait))
        if all(other.upstream is not upstream for other in self.mounts.values()):
            await wait_while(lambda: upstream.busy, mount.server.max_call_time)
            await upstream.close()
        self._retiring.discard(mount)
        self._forget_retired()

    def _forget_retired(self) -> None:
        """A merged list's key holds its view, and so every upstream of its config."""
        self.cache.keep_only({s for mount in self.mounts.values() for s in mount.shelves.values()})
        self._merger.forget()

    def _distrust(self) -> None:
        """Other replicas' messages may have been missed."""
        for name, mount in self.mounts.items():
            if mount.upstream.affinity:
                mount.upstream.affinity.forget_holders()
            self.notices.changed(name, methods.KINDS, None, False)

    def forget(self, listener: Listener) -> None:
        listener.gone = True
        self.notices.listeners.discard(listener)
        for uri in list(listener.watches):
            self.subscriptions.remove(listener, uri)

    def roots_changed(self, call: Call) -> None:
        for mount in self.mounts.values():
            mount.upstream.roots_changed(call)

    def session_ended(self, call: Call) -> None:
        for mount in self.mounts.values():
            mount.upstream.session_ended(call)

    def owners(self) -> set[str]:
        """The client sessions that have an upstream's session here."""
        pools = (mount.upstream.pool for mount in self.mounts.values())
        return {key.session for pool in pools for key in pool.connections}

    def status(self) -> dict[str, Any]:
        return {
            "upstreams": {name: mount.status() for name, mount in self.mounts.items()},
            "clashes": clashes(self._view(MERGED)),
        }

    def _upstreams(self) -> set[Upstream]:
        return {mount.upstream for mount in (*self.mounts.values(), *self._retiring)}

    def leave(self) -> None:
        """Take no new calls from other replicas."""
        for upstream in self._upstreams():
            if upstream.affinity:
                upstream.affinity.leaving = True

    @property
    def busy(self) -> bool:
        """Whether a client's call is in flight or parked."""
        calls = (call for upstream in self._upstreams() for call in upstream.gate.calls)
        return bool(self.parking) or any(c.relayed or c.method in methods.USES for c in calls)

    async def close(self) -> None:
        self.notices.listeners.clear()
        self.parking.close()
        await self._tasks.close()
        await asyncio.gather(*(m.tasks.close() for m in (*self.mounts.values(), *self._retiring)))
        await asyncio.gather(*(upstream.close() for upstream in self._upstreams()))
