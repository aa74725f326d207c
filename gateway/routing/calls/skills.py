"""`skills/get` and `resources/directory/read`, which name a URI but read no file."""

from collections.abc import Awaitable, Callable

from msgspec import Raw
from msgspec.structs import replace

from gateway.config.settings import Settings
from gateway.protocol import errors, methods
from gateway.protocol.call import Call, InputRequired, Result
from gateway.protocol.encoding import wire
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Fault, UndeclaredError
from gateway.protocol.methods import RESOURCES, SKILLS
from gateway.protocol.reasons import Reason
from gateway.routing.calls import results
from gateway.routing.calls.checks import required_text
from gateway.routing.catalog.view import View, unknown
from gateway.routing.mount import Mount
from gateway.routing.naming import entries
from gateway.telemetry.trail import Trail


class Lookups:
    """Sends each to the owner of its URI, and gives the URIs in the answer their prefix."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._present: dict[str, Callable[[View, Mount, str, Result, Call], Awaitable[Result]]] = {
            methods.GET_SKILL: self._skill,
            methods.READ_DIRECTORY: self._children,
        }

    async def look_up(self, view: View, call: Call, trail: Trail) -> Result:
        uri = trail.target = required_text(call.params, "uri", call.method)
        with trail.waiting():
            mount, own = await view.route(RESOURCES, uri, call)
            trail.upstream = mount.name
            cursor = {key: call.params[key] for key in ("cursor",) if key in call.params}
            result = await _ask(view, mount, uri, replace(call, params={**cursor, "uri": own}))
            return await self._present[call.method](view, mount, uri, result, call)

    async def _skill(
        self, view: View, mount: Mount, uri: str, result: Result, call: Call
    ) -> Result:
        config, names = self._settings.config, mount.names
        try:
            entry = Raw(wire.encode(result.get("skill")))
            own, definition = entries.read(SKILLS, entry, config.limits.nesting)
        except ValueError as error:
            what = f"sent a skill that cannot be used: {error}"
            raise mount.unusable(call.method, what) from None
        # The skill may have changed since it was listed.
        offered = wire.value(Raw(definition.body))
        if names.lock and names.lock.difference(mount.name, SKILLS.key, own, offered):
            raise unknown(RESOURCES, uri, call, Reason.WITHHELD)
        exposed = view.expose(mount, SKILLS, own)
        body = definition.body if exposed == own else names.renamed(SKILLS, definition, exposed)
        hints = {"ttlMs": 0, "cacheScope": "private"}
        return self._scoped({**hints, **result, "skill": Raw(body)})

    async def _children(
        self, view: View, mount: Mount, uri: str, result: Result, call: Call
    ) -> Result:
        children = []
        for raw in wire.items(result.get("resources")) or ():
            child = wire.without_nulls(wire.fields(raw) or {})
            own = wire.text(child.get("uri"))
            if own and await view.skills.permits(mount, RESOURCES, own, call):
                children.append({**child, "uri": view.links(mount, [own], call)[0]})
        return self._scoped({**result, "resources": children})

    def _scoped(self, result: Result) -> Result:
        if "cacheScope" in result and self._settings.config.auth.enabled:
            result["cacheScope"] = "private"
        return result


async def _ask(view: View, mount: Mount, uri: str, call: Call) -> Result:
    try:
        reply = await mount.call(call)
    except UndeclaredError:
        raise (
            errors.method_not_found(call.method) if view.own else unknown(RESOURCES, uri, call)
        ) from None
    except Fault:
        raise
    except McpError as error:
        # What a caller may not use must look just like what does not exist.
        raise (
            unknown(RESOURCES, uri, call)
            if error.code in errors.NOT_FOUND
            else results.cleaned(error)
        ) from None
    assert not isinstance(reply, InputRequired)
    return reply
