"""A backend in its place in the gateway: its names, its cached answers and its metrics."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from gateway import clock
from gateway.background import BackgroundTasks, keep_in_step
from gateway.cache.shared import SharedShelf
from gateway.cache.store import Shelf
from gateway.config.model import Config
from gateway.protocol import errors, methods
from gateway.protocol.call import Call, Reply
from gateway.protocol.encoding import wire
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault, UndeclaredError
from gateway.protocol.methods import Kind
from gateway.protocol.reasons import Reason
from gateway.routing.backend import Backend, Incident
from gateway.routing.naming.exposure import Exposure
from gateway.routing.naming.listing import Listing
from gateway.routing.naming.lock import Lock
from gateway.state.interface import Cluster
from gateway.telemetry.quoting import quoted
from gateway.telemetry.records.record import CANCELLED, TASK, TOOL_ERROR
from gateway.telemetry.traffic import FAILING_FOR, Traffic

log = logging.getLogger(__name__)


class Mount:
    """One entry of the config, as routing uses it. A reload that changes the entry makes a new
    mount, and so an empty cache, even where the backend carries on."""

    def __init__(
        self,
        backend: Backend,
        config: Config,
        lock: Lock | None,
        traffic: Traffic,
        cluster: Cluster,
        on_listed: Callable[[str, Kind, Listing], None],
    ) -> None:
        self._on_listed = on_listed
        self.backend = backend
        self.name = name = backend.name
        self.server = server = config.servers[name]
        self.names = Exposure(config, name, lock)
        self.log_extra = {"upstream": name}
        self._made_from = _made_from(config, name, lock)
        self.traffic = traffic
        self.quotable = not server.forward_headers
        """False if its errors could quote a caller's own token, which no filter knows."""

        self.shelves = {method: Shelf(method, is_list=True) for method in methods.LISTS}
        self.shelves[methods.READ] = Shelf(methods.READ, is_list=False)
        self.shelves[methods.GET] = Shelf(methods.GET, False, reusable=bool(server.prompt_ttl))
        self.tasks = BackgroundTasks(McpError)
        self._shared: dict[str, SharedShelf] = {}
        if cluster.shared:
            identity = wire.canonical((name, server.model_dump(mode="json")))
            for method, shelf in self.shelves.items():
                self._shared[method] = SharedShelf(cluster, shelf, identity, self.tasks)

        self.latest: dict[Kind, Listing] = {}
        """The most recent list fetched for any caller."""
        self.placeholders: dict[Kind, Listing] = {}
        """The most recent stand-ins for a list. While one lives, so do the merges made from it."""
        self.changes = 0
        """How many change notices have come."""
        self._reported: Incident | None = None
        self._failed_for: dict[str, float] = {}
        """The last two callers whose latest request has failed, and when."""

    def fits(self, config: Config, lock: Lock | None) -> bool:
        """Whether the mount can stay through a reload."""
        return self._made_from == _made_from(config, self.name, lock)

    def shared(self, method: str) -> SharedShelf | None:
        """Where replicas pass these answers to each other, if they do."""
        return self._shared[method] if self._shared and self.backend.shares_answers else None

    def listed(self, kind: Kind, listing: Listing) -> None:
        self.latest[kind] = listing
        self._on_listed(self.name, kind, listing)

    def may_list(self, kind: Kind) -> bool:
        """False once the backend is known to lack the capability."""
        offer = self.backend.offer(Call(methods.DISCOVER, {}))
        return offer is None or offer.serves(kind.list_method)

    def lacks(self, kind: Kind, own: str) -> bool:
        """Whether the latest list shows that there is no such entry, for any caller."""
        listing = self.latest.get(kind)
        if listing is None or kind.by_uri:
            return False
        return own not in listing.own_names and own not in listing.entries

    def why_refused(self, kind: Kind, own: str) -> Reason:
        """For the operator: why a client is told that it does not know this name."""
        if self.lacks(kind, own):
            return Reason.UNKNOWN_NAME
        original = self.names.overrides.original(kind, own)
        withheld = kind in self.latest and original in self.latest[kind].withheld
        return Reason.WITHHELD if withheld else Reason.DENIED

    def noticed(self) -> None:
        self.changes += 1

    def call(self, call: Call) -> Awaitable[Reply]:
        return self._timed(call) if call.span is None else self._traced(call)

    async def locate(self, call: Call) -> None:
        """A request that ends here, as at a server that never came up, counts like any other."""
        began = clock.now()
        try:
            await self.backend.locate(call)
        except McpError as error:
            self._failed(call, began, error)
            raise

    async def _timed(self, call: Call) -> Reply:
        await keep_in_step()
        began, traffic = clock.now(), self.traffic
        try:
            reply = await self.backend.call(call)
        except UndeclaredError:
            raise
        except McpError as error:
            self._failed(call, began, error)
            raise
        except BaseException:
            traffic.sent(call.method, began)
            raise
        traffic.sent(call.method, began)
        traffic.judge(call.method)
        if self._failed_for:
            self._failed_for.pop(call.caller.name, None)
        if type(reply) is dict and "isError" in reply:
            traffic.tool_errors += reply["isError"] == wire.TRUE
        return reply

    def _failed(self, call: Call, began: float, error: McpError) -> None:
        method, fault = call.method, error if isinstance(error, Fault) else None
        self.traffic.sent(method, began, error)
        if error.source != "upstream" or not (fault or self._is_to_blame(call, error)):
            return
        self.traffic.failed(error)
        # Being down is a state of its own, which must leave nothing behind when it ends.
        if not self.backend.fault and self._concerns_others(call, fault):
            self.traffic.judge(method, clock.now())
        if fault is None:
            why = f": {quoted(error.message, call)}" if self.quotable else ""
            self._report(method, f"failed {method}{why} ({error.code})", error.reason)
        elif fault.cause is Cause.UNUSABLE or (
            fault.reason is Reason.NO_TOKEN and self.server.has_accounts and not fault.about_caller
        ):
            self._report(method, fault.what, fault.reason)

    def _concerns_others(self, call: Call, fault: Fault | None) -> bool:
        """Where callers have tokens of their own, a failure counts once another caller has one."""
        if fault and (fault.about_caller or fault.cause is Cause.DENIED):
            return not fault.about_caller
        if not (self.server.forward_headers and call.caller.credential):
            return True
        name, now = call.caller.name, clock.now()
        others = [(other, at) for other, at in self._failed_for.items() if other != name]
        self._failed_for = dict([*others[-1:], (name, now)])
        return any(now - at < FAILING_FOR for _, at in others)

    def task_ended(self, failure: McpError | str | None) -> None:
        """An error's message is left out, since the arguments that it may repeat are gone."""
        self.traffic.tool_errors += failure == TOOL_ERROR
        if not isinstance(failure, McpError):
            self.traffic.judge(TASK)
        elif failure.code not in errors.MISTAKES:
            self.traffic.failed(failure)
            self.traffic.judge(TASK, clock.now())
            self._report(TASK, f"failed a task ({failure.code})", failure.reason)

    def _is_to_blame(self, call: Call, error: McpError) -> bool:
        """Servers use any code for a name that they do not know, or for the end of a list."""
        if call.method in methods.LISTS:
            return error.code != errors.METHOD_NOT_FOUND and call.params.get("cursor") != ""
        kind = methods.USES.get(call.method)
        unknown = kind and self.lacks(kind, call.params[kind.name_field])
        return error.code not in errors.MISTAKES and not unknown

    async def _traced(self, call: Call) -> Reply:
        target = call.params.get("name") or call.params.get("uri") or ""
        span = call.span.child(call.method, target, self.name, self.backend.status().transport)
        outcome = None
        try:
            reply = await self._timed(replace(call, trace=span.carrier()))
            if type(reply) is dict and reply.get("isError") == wire.TRUE:
                outcome = TOOL_ERROR
            return reply
        except asyncio.CancelledError:
            outcome = CANCELLED
            raise
        except McpError as error:
            outcome = None if isinstance(error, UndeclaredError) else str(error.code)
            raise
        finally:
            span.end(revision=self.backend.status().revision or "", error=outcome)

    def unusable(self, method: str, what: str, reason: Reason | None = None) -> Fault:
        """Count an answer that has come and cannot be used. Gives the fault to raise."""
        fault = Fault(self.name, Cause.UNUSABLE, what, reason=reason)
        self.traffic.rejected(method, fault)
        self._report(method, what, fault.reason)
        return fault

    def did_not_list(self) -> McpError:
        """The error for a request that may not be sent without a list to check it by."""
        message = f"Upstream {self.name!r} did not list, so this request cannot be checked"
        return self.backend.fault or McpError(errors.INTERNAL_ERROR, message, source="upstream")

    def _report(self, method: str, what: str, reason: Reason) -> None:
        # A merged list hides the failure from its client, so no request's log line tells of it.
        if method in methods.LISTS and (self._reported is None or self._reported.text != what):
            log.warning("It %s", what, extra=self.log_extra)
        self._reported = Incident(what, reason, clock.wall())

    def status(self) -> dict[str, Any]:
        status = self.backend.status()
        incidents = filter(None, (self._reported, status.last_error))
        last = max(incidents, key=lambda incident: incident.at, default=None)
        return {
            "state": status.state,
            "transport": status.transport,
            "revision": status.revision,
            **status.details,
            "last_error": last and last.text,
            "reason": last and last.reason,
            "last_error_at": last and last.at,
            **self.traffic.status(),
            "has_output": bool(status.output),
            "connections": status.connections,
            "in_flight": status.in_flight,
            "queued": status.queued,
            "parked": status.parked,
            "slow": status.slow,
            "prefix": self.names.prefix,
            "counts": {kind.key: len(listing.entries) for kind, listing in self.latest.items()},
            "withheld": [
                {"kind": kind.key, "name": name, "diff": diff}
                for kind, listing in self.latest.items()
                for name, diff in listing.withheld.items()
            ],
        }


def _made_from(config: Config, name: str, lock: Lock | None) -> object:
    defaults = config.roots(name), config.is_lazy(name)
    return config.servers[name], defaults, config.separator, config.max_tool_name, lock
