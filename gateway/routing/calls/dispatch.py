"""A get, call, read or completion on its way to the backend that owns the name."""

from functools import partial

from msgspec import Raw
from msgspec.structs import replace

from gateway import clock
from gateway.cache.store import CacheEntry
from gateway.config.settings import Settings
from gateway.protocol import errors, methods, older, tasks
from gateway.protocol.call import Call, InputRequired, Reply, Result
from gateway.protocol.encoding import headers, wire
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Fault
from gateway.protocol.methods import PROMPTS, TOOLS, Kind
from gateway.routing.backend import DEFINED
from gateway.routing.calls import results
from gateway.routing.calls.checks import check_width, problem, required_text
from gateway.routing.calls.explain import Target, explained
from gateway.routing.calls.reuse import Reuse
from gateway.routing.calls.tasks.calls import TaskCalls, may_be_task, must_be_task
from gateway.routing.catalog.lists import Catalog
from gateway.routing.catalog.skill_guard import needs_guard
from gateway.routing.catalog.view import Route, View, unknown
from gateway.routing.mount import Mount
from gateway.routing.naming.entries import Definition
from gateway.routing.naming.listing import Listing
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.trail import Trail

_NO_ARGUMENTS = Raw(b"{}")
_NEW_OWNER = "The name has a new owner; send it without requestState"
_REFERENCES = {"ref/prompt": (PROMPTS, "name"), "ref/resource": (methods.TEMPLATES, "uri")}


class Dispatcher:
    """Finds a name's owner, checks the request, sends it, and presents the reply."""

    def __init__(
        self, catalog: Catalog, settings: Settings, metrics: Metrics, tasks: TaskCalls
    ) -> None:
        self._tasks = tasks
        self._catalog = catalog
        self._settings = settings
        self._reuse = Reuse(catalog.cache, metrics)

    async def use(self, view: View, kind: Kind, call: Call, trail: Trail) -> Reply:
        trail.method = call.method
        name = trail.target = required_text(call.params, kind.name_field, call.method)
        # What came among the arguments of the gateway's own tools has passed no check.
        if not kind.by_uri and len(name) > (limit := self._settings.config.limits.name_length):
            message = f"The name is over the limit of {limit:,} characters (limits.name_length)"
            raise errors.invalid_params(message)
        if call.by_model:
            check_width(call, self._settings.config.limits.fields)
        # From here until the reply, nearly all time goes to waiting for a backend.
        began = clock.now()
        try:
            route = view.direct(kind, name)
            if route is None or (
                (call.caller.rules or route[0].names.restricts)
                and not _permitted_by_name(route, kind, call)
            ):
                route = await view.route(kind, name, call)
            mount, own = route
            trail.upstream, trail.quotable = mount.name, mount.quotable
            if call.retry and call.retry.upstream not in ("", mount.name):
                raise errors.invalid_params(_NEW_OWNER)
            target = Target(view, mount, kind, name, own)
            definition = None if kind.by_uri else await self._definition(target, call)
            trail.unlisted = definition is None and mount.lacks(kind, own)
            for tried_again in (False, True):
                sent = _addressed(call, mount, kind, own, definition)
                try:
                    if kind is not TOOLS:
                        reply = await self._send(target, sent)
                        break
                    reply = await self._call_tool(target, sent, definition, trail)
                    if tasks.is_created(reply):
                        return reply
                    break
                except McpError as error:
                    definition = await self._vet_again(target, call, error, tried_again)
        finally:
            trail.waited_since(began)
        if isinstance(reply, InputRequired):
            reply.upstream = mount.name
            return reply
        results.present(view, mount, kind, reply, call, own)
        if definition and definition.wraps_output:
            older.mark_wrapped(reply)
        if "cacheScope" in reply and self._settings.config.auth.enabled:
            reply["cacheScope"] = "private"
        return reply

    async def _call_tool(
        self, target: Target, sent: Call, definition: Definition | None, trail: Trail
    ) -> Reply:
        if not may_be_task(target.mount, sent, definition):
            try:
                return await self._send(target, replace(sent, task=None) if sent.task else sent)
            except McpError as error:
                if not must_be_task(target.mount, sent, error):
                    raise
        return await self._tasks.call(target, sent, definition, partial(self._send, target), trail)

    async def _send(self, target: Target, sent: Call) -> Reply:
        """Send a call, and once more if that may help. Raises what the client is told."""
        mount, kind, changes = target.mount, target.kind, target.mount.changes
        try:
            return await self._reuse.send(mount, kind, sent)
        except McpError as first:
            error = first
            if again := await self._second_try(target, sent, error, mount.changes != changes):
                try:
                    return await self._reuse.send(mount, kind, again)
                except McpError as second:
                    error = second
            raise await explained(self._catalog, target, sent, error) from None

    async def _definition(self, target: Target, call: Call) -> Definition | None:
        """The entry's definition, if it is listed. Raises what is wrong with the call."""
        _, mount, kind, _, own = target
        listing = self._catalog.known(mount, kind, call)
        definition = listing.entries.get(own) if listing else None
        guarded = mount.names.listed_only or call.read_only
        if listing is None or guarded or problem(kind, definition, call):
            return await self._vet(target, call, listing)
        return definition

    async def _vet(self, target: Target, call: Call, listing: Listing | None) -> Definition | None:
        """Raise what is wrong with a call. An old definition is never the reason for a refusal."""
        _, mount, kind, _, own = target
        guarded = _is_guarded(target, call)
        if malformed := _refusal(target, call, None):
            raise malformed
        if listing is None or _refusal(target, call, listing):
            anew = listing is not None
            listing = await self._catalog.relist(mount, kind, call, anew) or listing
            if _refusal(target, call, listing):
                listing = await self._checked(mount, kind, call) or listing
        if guarded and listing is not None and call.parked is None:
            listing = await self._catalog.unchanged(mount, kind, call)
        if error := _refusal(target, call, listing):
            raise error
        if guarded and listing is None:
            raise mount.did_not_list()
        return listing.entries.get(own) if listing else None

    async def _checked(self, mount: Mount, kind: Kind, call: Call) -> Listing | None:
        """The list for a refusal, which a remembered one cannot justify. It may start a program,
        so the caller's rules must have permitted the name."""
        await mount.backend.wake(call)
        return await self._catalog.unchanged(mount, kind, call)

    async def _vet_again(
        self, target: Target, call: Call, error: McpError, tried_again: bool
    ) -> Definition:
        """If the call's session has another definition, judge by that. Raises any other error."""
        _, mount, kind, _, own = target
        data = wire.fields(error.data) if error.source == "gateway" else None
        if not data or DEFINED not in data:
            raise error
        if tried_again:
            # The entry may be one that the lock withholds.
            raise McpError(error.code, error.message, source="gateway")
        await self._catalog.relist(mount, kind, call, anew=True)
        listing = self._catalog.of_one(mount, kind, own, data[DEFINED])
        if refusal := _refusal(target, call, listing):
            raise refusal
        return listing.entries[own]

    async def _second_try(
        self, target: Target, sent: Call, error: McpError, noticed: bool
    ) -> Call | None:
        _, mount, kind, _, own = target
        if error.source != "upstream" or sent.retry:
            return None
        if kind is PROMPTS and error.code == errors.INVALID_PARAMS and noticed:
            outcome = await self._catalog.current(mount, kind, sent)
            return (
                sent if isinstance(outcome, CacheEntry) and own in outcome.value.entries else None
            )
        if kind is TOOLS and error.code == errors.HEADER_MISMATCH:
            listing = await self._catalog.relist(mount, kind, sent, anew=True)
            definition = listing.entries.get(own) if listing else None
            if definition and (definition.read_only or not sent.read_only):
                again = _addressed(sent, mount, kind, own, definition)
                return again if again.param_headers != sent.param_headers else None
        return None

    async def complete(self, view: View, call: Call, trail: Trail) -> Result:
        reference = wire.fields(call.params.get("ref")) or {}
        sort = wire.text(reference.get("type")) or ""
        if sort not in _REFERENCES:
            raise errors.invalid_params(f"{call.method} needs a 'ref' to a prompt or a resource")
        argument = wire.fields(call.params.get("argument")) or {}
        for key in ("name", "value"):
            required_text(argument, key, "The argument")
        kind, field = _REFERENCES[sort]
        name = trail.target = required_text(reference, field, "The ref")
        with trail.waiting():
            mount, own = await view.route(kind, name, call)
            trail.upstream, trail.quotable = mount.name, mount.quotable
            params = _with_last(
                call.params, "ref", {"type": sort, field: mount.names.overrides.original(kind, own)}
            )
            target = Target(view, mount, kind, name, own)
            return await self._complete(target, replace(call, params=params))

    async def _complete(self, target: Target, call: Call) -> Result:
        _, mount, kind, name, own = target
        if mount.names.listed_only and not kind.by_uri:
            listing = await self._catalog.definitions(mount, kind, call)
            if listing and own not in listing.entries:
                listing = await self._checked(mount, kind, call)
            if listing is None or own not in listing.entries:
                raise unknown(kind, name, call, mount.why_refused(kind, own))
            if fixed := listing.entries[own].fixed:
                call = replace(call, params=fixed.completing(call.params))
        try:
            result = await mount.call(call)
        except McpError as error:
            if error.code == errors.METHOD_NOT_FOUND:
                return {"completion": {"values": []}}
            if kind.by_uri and not isinstance(error, Fault):
                raise results.cleaned(error) from None
            raise await explained(self._catalog, target, call, error) from None
        assert not isinstance(result, InputRequired)
        completion = wire.without_nulls(wire.fields(result.get("completion")) or {})
        return {**result, "completion": {"values": [], **completion}}


def _permitted_by_name(route: Route, kind: Kind, call: Call) -> bool:
    mount, own = route
    return not needs_guard(mount, kind, call) and mount.names.permits(call.caller, kind, own)


def _is_guarded(target: Target, call: Call) -> bool:
    """Whether the call may run only under a definition that has been vetted."""
    _, mount, kind, _, own = target
    return call.read_only or (mount.names.listed_only and not mount.names.is_connect(kind, own))


def _refusal(target: Target, call: Call, listing: Listing | None) -> McpError | None:
    """What speaks against a call by this list, or with None, by any."""
    _, mount, kind, name, own = target
    definition = listing.entries.get(own) if listing else None
    if listing is not None and definition is None and _is_guarded(target, call):
        if listing.placeholder:
            return errors.needs_account(listing.placeholder)
        return unknown(kind, name, call, mount.why_refused(kind, own))
    return problem(kind, definition, call)


def _with_last(params: wire.Fields, key: str, value: object) -> wire.Fields:
    """The checked value goes last: a decoder that ignores case lets the last spelling win."""
    params = params.copy()
    del params[key]
    params[key] = value
    return params


def _addressed(
    call: Call, mount: Mount, kind: Kind, own: str, definition: Definition | None
) -> Call:
    """The call as its backend gets it."""
    overrides = mount.names.overrides
    original = overrides.original(kind, own) if overrides.renames else own
    params = _with_last(call.params, kind.name_field, original)
    # Only `Call.task` may ask for a task, or an upstream's own id for it would reach the client.
    params.pop("task", None)
    if not kind.by_uri and params.get("arguments", wire.NULL) == wire.NULL:
        # The TypeScript SDK 1.25 wants the object even where every argument is optional.
        params["arguments"] = _NO_ARGUMENTS
    mirrors = definition and definition.mirrors
    if definition and definition.fixed:
        params, mirrors = definition.fixed.added_to(params), definition.fixed.mirrors
    built = headers.build(mirrors, params.get("arguments")) if mirrors else None
    if definition and (call.read_only or mount.names.listed_only):
        return replace(call, params=params, param_headers=built, vetted=definition.fingerprint)
    return replace(call, params=params, param_headers=built)
