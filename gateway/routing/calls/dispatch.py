"""A get, call, read or completion on its way to the upstream that owns the name."""

from typing import NoReturn

from gateway.protocol import errors, headers, methods, wire
from gateway.protocol.call import Call, InputRequired, Reply, Result
from gateway.protocol.errors import McpError, NoResourceError
from gateway.protocol.faults import Fault, UndeclaredError
from gateway.protocol.methods import PROMPTS, TOOLS, Kind
from gateway.routing.calls import results, reuse
from gateway.routing.catalog.listing import Listing
from gateway.routing.catalog.lists import Catalog
from gateway.routing.mount import Mount
from gateway.routing.naming import names
from gateway.routing.naming.view import View, unknown

_REFERENCES = {"ref/prompt": (PROMPTS, "name"), "ref/resource": (methods.TEMPLATES, "uri")}
_QUOTE = ord('"')


def required_text(fields: wire.Fields, key: str, of: str) -> str:
    found = wire.text(fields.get(key))
    if found is None:
        raise errors.invalid_params(f"{of} needs a {key!r} that is a string")
    return found


class Dispatcher:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    async def use(self, view: View, kind: Kind, call: Call) -> Reply:
        params, field = call.params, kind.name_field
        name = call.target = required_text(params, field, call.method)
        route = view.direct(kind, name)
        if route is None or not route[0].permits(call.caller, kind, route[1]):
            route = await view.route(kind, name, call)
        mount, own = route
        if call.upstream and call.upstream != mount.name:
            raise errors.invalid_params("The name has a new owner; send it without requestState")
        # The checked name goes last: a decoder that ignores case lets the last spelling win.
        del params[field]
        params[field] = own
        if not kind.by_uri:
            listing = self._catalog.known(mount, kind, call)
            if listing is None or mount.lock or _problem(kind, listing, own, call):
                await self._vet(mount, kind, own, call, listing)
        changes = mount.changes
        try:
            try:
                reply = await reuse.send(self._catalog.cache, mount, kind, call)
            except McpError as error:
                noticed = mount.changes != changes
                if not await self._worth_retrying(mount, kind, own, call, error, noticed):
                    raise
                reply = await reuse.send(self._catalog.cache, mount, kind, call)
        except McpError as error:
            await self._explain(view, mount, kind, own, call, error)
        if not isinstance(reply, InputRequired):
            results.present(view, mount, kind, reply, call)
            if "cacheScope" in reply and mount.upstream.site.around.config.auth.enabled:
                reply["cacheScope"] = "private"
        return reply

    async def _vet(
        self, mount: Mount, kind: Kind, own: str, call: Call, listing: Listing | None
    ) -> None:
        """Raise what is wrong with a call. An old definition is never the reason for a refusal."""

        def problem(listing: Listing | None) -> McpError | None:
            if mount.lock and listing is not None and own not in listing.entries:
                return unknown(kind, call.target)
            return _problem(kind, listing, own, call)

        if malformed := _problem(kind, None, own, call):
            raise malformed
        if listing is None or problem(listing):
            anew = listing is not None
            listing = await self._catalog.relist(mount, kind, call, anew) or listing
        if mount.lock and listing is not None and call.ticket is None:
            listing = await self._catalog.unchanged(mount, kind, call)
        if error := problem(listing):
            raise error
        if mount.lock and listing is None:
            await mount.upstream.health.admit(call)
            message = f"Upstream {mount.name!r} did not list, so its lock cannot be checked"
            raise McpError(errors.INTERNAL_ERROR, message, source="upstream")

    async def _worth_retrying(
        self, mount: Mount, kind: Kind, own: str, call: Call, error: McpError, noticed: bool
    ) -> bool:
        if error.source != "upstream" or call.is_retry:
            return False
        if kind is PROMPTS and error.code == errors.INVALID_PARAMS and noticed:
            outcome = (await self._catalog.gather([mount], kind, call))[mount]
            return not isinstance(outcome, McpError) and own in outcome.value.entries
        if kind is TOOLS and error.code == errors.HEADER_MISMATCH:
            sent, call.mirrored = call.param_headers, False
            _problem(kind, await self._catalog.relist(mount, kind, call, anew=True), own, call)
            return call.param_headers != sent
        return False

    async def _explain(
        self, view: View, mount: Mount, kind: Kind, own: str, call: Call, error: McpError
    ) -> NoReturn:
        if isinstance(error, UndeclaredError):
            raise errors.method_not_found(call.method) if view.own else unknown(kind, call.target)
        if isinstance(error, Fault) or error.source != "upstream":
            raise error
        not_found = error.code in (errors.INVALID_PARAMS, errors.RESOURCE_NOT_FOUND)
        # Where some names are refused, an unknown one must look just like those.
        guarded = call.caller.rules is not None or mount.filtered
        if kind.by_uri:
            if not_found and not guarded:
                error = results.cleaned(error)
                data = {**(wire.fields(error.data) or {}), "uri": call.target}
                raise NoResourceError(error.message, data, "upstream")
            if not_found or (error.code == 0 and await self._unlisted(mount, own, call)):
                raise unknown(kind, call.target)
        elif error.code != errors.MISSING_CAPABILITY and (
            guarded or error.code != errors.INVALID_PARAMS
        ):
            listing = await self._catalog.relist(mount, kind, call, anew=True)
            if listing is not None and own not in listing.entries:
                raise unknown(kind, call.target)
        raise results.cleaned(error)

    async def _unlisted(self, mount: Mount, uri: str, call: Call) -> bool:
        listed = await self._catalog.relist(mount, methods.RESOURCES, call, anew=True)
        if listed is None or uri in listed.entries:
            return False
        templates = await self._catalog.definitions(mount, methods.TEMPLATES, call)
        return templates is not None and not any(names.matches(t, uri) for t in templates.entries)

    async def complete(self, view: View, call: Call) -> Result:
        reference = wire.fields(call.params.get("ref")) or {}
        sort = wire.text(reference.get("type")) or ""
        if sort not in _REFERENCES:
            raise errors.invalid_params(f"{call.method} needs a 'ref' to a prompt or a resource")
        argument = wire.fields(call.params.get("argument")) or {}
        for key in ("name", "value"):
            required_text(argument, key, "The argument")
        kind, field = _REFERENCES[sort]
        name = call.target = required_text(reference, field, "The ref")
        mount, own = await view.route(kind, name, call)
        if mount.lock and not kind.by_uri:
            listing = await self._catalog.definitions(mount, kind, call)
            if listing is None or own not in listing.entries:
                raise unknown(kind, name)
        del call.params["ref"]
        call.params["ref"] = {"type": sort, field: own}
        nothing: Result = {"completion": {"values": []}}
        try:
            result = await mount.upstream.call(call)
        except McpError as error:
            if error.code == errors.METHOD_NOT_FOUND:
                return nothing
            if kind.by_uri and not isinstance(error, Fault):
                raise results.cleaned(error) from None
            await self._explain(view, mount, kind, own, call, error)
        assert not isinstance(result, InputRequired)
        completion = wire.without_nulls(wire.fields(result.get("completion")) or {})
        return {**result, "completion": {"values": [], **completion}}


def _problem(kind: Kind, listing: Listing | None, own: str, call: Call) -> McpError | None:
    """What speaks against a call, by this list. Notes on the call what its definition implies."""
    definition = listing.entries.get(own) if listing else None
    raw = call.params.get("arguments")
    if raw is not None and raw == wire.NULL:
        raw = None
        del call.params["arguments"]
    if kind is TOOLS:
        if raw is not None and memoryview(raw)[0] != ord("{"):
            return errors.invalid_params("The arguments must be an object")
        if definition is None:
            return None
        call.wraps_output = definition.wraps_output
        if not definition.mirrors:
            call.param_headers = None
            return None
        call.param_headers = headers.build(definition.mirrors, raw)
        return headers.check(definition.mirrors, raw, call.headers) if call.mirrored else None
    arguments = {} if raw is None else wire.fields(raw)
    if arguments is None:
        return errors.invalid_params("The arguments must be an object")
    for name, value in arguments.items():
        if memoryview(value)[0] != _QUOTE:
            return errors.invalid_params(f"The argument {errors.quoted(name)} must be a string")
    if definition and (missing := [n for n in definition.required if n not in arguments]):
        named = ", ".join(map(errors.quoted, missing))
        return errors.invalid_params(f"Missing required argument: {named}")
    return None
