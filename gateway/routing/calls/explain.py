"""What a client is told when a backend fails its get, call or read."""

from typing import NamedTuple

from gateway.protocol import errors, methods
from gateway.protocol.call import Call
from gateway.protocol.encoding import wire
from gateway.protocol.errors import McpError, NoResourceError
from gateway.protocol.faults import UndeclaredError, is_upstreams_own
from gateway.protocol.methods import Kind
from gateway.routing.calls import results
from gateway.routing.catalog.lists import Catalog
from gateway.routing.catalog.view import View, unknown
from gateway.routing.mount import Mount
from gateway.routing.naming import names


class Target(NamedTuple):
    """What a request names, and who owns it."""

    view: View
    mount: Mount
    kind: Kind
    name: str
    """As the client gave it."""
    own: str
    """As the backend knows it."""


async def explained(catalog: Catalog, target: Target, call: Call, error: McpError) -> McpError:
    view, mount, kind, name, own = target
    if isinstance(error, UndeclaredError):
        return errors.method_not_found(call.method) if view.own else unknown(kind, name, call)
    if not is_upstreams_own(error):
        return error
    not_found = error.code in errors.NOT_FOUND
    # Where some names are refused, an unknown one must look just like those.
    guarded = call.caller.rules is not None or mount.names.filtered
    if kind.by_uri:
        if not_found and not guarded:
            error = results.cleaned(error)
            data = {**(wire.fields(error.data) or {}), "uri": name}
            return NoResourceError(error.message, data, "upstream")
        if not_found or (error.code == 0 and await _unlisted(catalog, mount, own, call)):
            return unknown(kind, name, call)
    elif error.code != errors.MISSING_CAPABILITY and (
        guarded or error.code != errors.INVALID_PARAMS
    ):
        listing = await catalog.relist(mount, kind, call, anew=True)
        if listing is not None and own not in listing.entries:
            return unknown(kind, name, call)
    return results.cleaned(error)


async def _unlisted(catalog: Catalog, mount: Mount, uri: str, call: Call) -> bool:
    listed = await catalog.relist(mount, methods.RESOURCES, call, anew=True)
    if listed is None or uri in listed.entries:
        return False
    templates = await catalog.definitions(mount, methods.TEMPLATES, call)
    return templates is not None and not any(names.matches(t, uri) for t in templates.entries)
