"""Clients' subscriptions to resources, each placed with the resource's owner."""

from collections.abc import Callable

from msgspec.structs import replace

from gateway.config.settings import Settings
from gateway.protocol import errors, methods
from gateway.protocol.call import Call, Endpoint
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Fault, UndeclaredError
from gateway.routing.backend import Watch
from gateway.routing.calls import results
from gateway.routing.catalog.view import View, unknown
from gateway.routing.changes.listener import Listener
from gateway.routing.mount import Mount

_WATCH_BYTES = 4000
"""What a subscription takes beside its URI and its request's headers."""


class Subscriptions:
    """Owns every listener's `watches`."""

    def __init__(self, view_for: Callable[[Endpoint], View], settings: Settings) -> None:
        self._settings = settings
        self._view_for = view_for
        self.listeners: set[Listener] = set()
        """Those that have a subscription."""

    async def add(self, listener: Listener, uri: str, call: Call | None = None) -> None:
        """`call` is the request that asks for it, if that is not the listener's own."""
        call = call or listener.call
        view, renewing = self._view_for(call.endpoint), uri in listener.watches
        mount, own = await view.route(methods.RESOURCES, uri, call)
        backend, held = mount.backend, listener.watches.get(uri)
        # Finding the owner may take a list, which gives the client time to leave.
        if listener.gone or (renewing and not held):
            return

        def deliver(params: Fields) -> None:
            updated = params["uri"]
            # The URI that was subscribed to may be permitted only as a file of its skill.
            check = mount.names.may_admit if updated == own else mount.names.admits
            if check(listener.call.caller.rules, methods.RESOURCES, updated):
                exposed = updated if uri == own else view.expose(mount, methods.RESOURCES, updated)
                listener.send(
                    methods.UPDATED, {**params, "uri": uri if updated == own else exposed}
                )

        if held and held[0] is backend and held[1].uri == own:
            held[1].deliver = deliver
            return
        self.remove(listener, uri)
        limit = self._settings.config.limits.subscriptions
        if len(listener.watches) >= limit:
            raise errors.too_many_subscriptions(limit)
        claim = call.claim.another()
        claim.keep(_WATCH_BYTES + 4 * len(uri) + sum(map(len, call.headers.values())))
        watching = replace(call.derive(methods.SUBSCRIBE, {"uri": own}), claim=claim)
        watch = Watch(own, watching, deliver)
        listener.watches[uri] = backend, watch
        self.listeners.add(listener)
        try:
            await backend.subscribe(watch)
        except BaseException as error:
            self.remove(listener, uri)
            if isinstance(error, McpError):
                raise _refusal(error, view, mount, uri, call) from None
            raise

    def remove(self, listener: Listener, uri: str) -> None:
        if held := listener.watches.pop(uri, None):
            held[0].unsubscribe(held[1])
            held[1].call.claim.release()
        if not listener.watches:
            self.listeners.discard(listener)

    async def renew(self, listener: Listener, uri: str) -> None:
        """After a reload, the URI may have another owner, or none that the caller may use."""
        if uri in listener.watches:
            try:
                await self.add(listener, uri)
            except McpError:
                self.remove(listener, uri)


def _refusal(error: McpError, view: View, mount: Mount, uri: str, call: Call) -> McpError:
    """What a client is told when a backend does not take its subscription."""
    if isinstance(error, UndeclaredError) and not view.own:
        return errors.invalid_params(f"Upstream {mount.name!r} does not offer subscriptions")
    if isinstance(error, Fault | UndeclaredError):
        return error
    if error.code in errors.NOT_FOUND:
        return unknown(methods.RESOURCES, uri, call)
    return results.cleaned(error)
