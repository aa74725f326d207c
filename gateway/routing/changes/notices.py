"""Who listens for changes, and what a backend's notice makes stale."""

import asyncio
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from gateway.protocol import methods
from gateway.protocol.call import Call
from gateway.protocol.caller import Caller
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault
from gateway.protocol.methods import Kind
from gateway.routing.backend import Change
from gateway.routing.catalog.lists import Catalog, scope_of
from gateway.routing.changes.listener import Listener
from gateway.routing.changes.rounds import Known, Rounds
from gateway.routing.mount import Mount
from gateway.routing.naming.listing import EMPTY, Listing

_ATTEND_WAIT = 1.0
_CACHED_USES = {methods.PROMPTS: methods.GET, methods.RESOURCES: methods.READ}


class Notices:
    """The `Audience` of all backends. It owns the set of listeners."""

    def __init__(self, catalog: Catalog) -> None:
        self._cache = catalog.cache
        self._mounts: Mapping[str, Mount] = {}
        self.listeners: set[Listener] = set()
        self._rounds = Rounds(catalog, self.listeners)
        self._missed: dict[Mount, Known] = {}
        """What clients were given in place of the lists that failed."""

    def configure(self, mounts: Mapping[str, Mount]) -> None:
        self._mounts = mounts
        self._missed = {m: known for m, known in self._missed.items() if mounts.get(m.name) is m}
        self._rounds.keep_only(mounts)

    def add(self, listener: Listener) -> None:
        self.listeners.add(listener)
        self._rounds.someone_joined()

    def remove(self, listener: Listener) -> None:
        self.listeners.discard(listener)

    def close(self) -> None:
        self.listeners.clear()

    async def attend(self, listener: Listener) -> None:
        """Wait a moment for the backends to get ready to hear this client's notices."""
        seen = (mount for mount in self._mounts.values() if listener.sees(mount))
        if work := [task for mount in seen if (task := mount.backend.attend(listener.call))]:
            await asyncio.wait(work, timeout=_ATTEND_WAIT)

    def renew(self, callers: Mapping[Any, Caller]) -> None:
        """After a reload: who the caller of each open stream now is."""
        for listener in [listener for listener in self.listeners if listener.stream in callers]:
            listener.renew_caller(callers[listener.stream])

    def tell_all(self, mounts: Iterable[Mount]) -> None:
        """These backends have come, gone or been changed by a reload."""
        mounts = list(mounts)
        for listener in list(self.listeners):
            if any(listener.sees(mount) for mount in mounts):
                listener.tell_everything_changed()

    def missed(
        self, mount: Mount, kind: Kind, call: Call, error: McpError, stale: Listing | None
    ) -> None:
        """Many clients list only once, so one that got no current list is told later."""
        if self._mounts.get(mount.name) is not mount:
            return
        known = self._missed.setdefault(mount, {})
        known[kind] = known.get(kind, stale) if stale else EMPTY
        # A backend that is down or slow says by itself when it is back.
        hopeless = isinstance(error, Fault) and error.cause in (Cause.DENIED, Cause.TIMEOUT)
        if not (stale or hopeless or mount.backend.fault):
            self.left_out(mount.name, kind, scope_of(mount, call))

    def _invalidate(self, mount: Mount, method: str) -> None:
        self._cache.invalidate(mount.shelves[method])
        if shared := mount.shared(method):
            shared.invalidate()

    # The rest is the backends' `Audience`.

    def listening(self, backend: str) -> Iterable[Call]:
        mount = self._mounts.get(backend)
        return [each.call for each in self.listeners if mount and each.sees(mount)]

    def replaced(self, backend: str, scope: Hashable) -> None:
        mount = self._mounts.get(backend)
        if mount is None:
            return
        for method in methods.LISTS:
            self._cache.invalidate_one(mount.shelves[method], None, scope)
        for listener in list(self.listeners):
            if listener.sees(mount) and scope in mount.backend.list_scopes(listener.call):
                listener.tell_everything_changed()

    def updated(self, backend: str) -> None:
        if mount := self._mounts.get(backend):
            self._invalidate(mount, methods.READ)

    def recovered(self, backend: str) -> None:
        if mount := self._mounts.get(backend):
            missed = self._missed.pop(mount, {})
            for notice in methods.NOTICES:
                self._rounds.schedule(mount, notice, None, False, missed, hurry=True)

    def changed(self, backend: str, change: Change) -> None:
        mount = self._mounts.get(backend)
        if mount is None:
            return
        kinds, sure, scope, only_scope = change
        for kind in kinds:
            if only_scope:
                self._cache.invalidate_one(mount.shelves[kind.list_method], None, scope)
            else:
                self._invalidate(mount, kind.list_method)
            if kind in _CACHED_USES:
                self._invalidate(mount, _CACHED_USES[kind])
        if sure:
            mount.noticed()
            if not only_scope and any(mount.shelves[k.list_method].public for k in kinds):
                # The first notice replaces a public list for all who share it.
                scope = None
        for notice in {kind.notice for kind in kinds}:
            self._rounds.schedule(mount, notice, scope, sure, {})

    def left_out(self, backend: str, kind: Kind, scope: Hashable) -> None:
        mount = self._mounts.get(backend)
        if mount and kind in self._missed.get(mount, ()):
            self._rounds.schedule(mount, kind.notice, scope, False, {kind: EMPTY})
