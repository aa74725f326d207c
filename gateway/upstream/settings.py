"""The settings that the parts of one upstream follow."""

import hashlib
from collections.abc import Mapping

from gateway.config.model import Limits, ServerConfig, Timeouts
from gateway.config.settings import Settings
from gateway.protocol.capabilities import Capabilities
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import MalformedError
from gateway.protocol.faults import Cause, Fault
from gateway.protocol.reasons import Reason
from gateway.upstream.roots import Roots

Forwarded = tuple[tuple[str, str], ...]
"""The headers that one caller's requests take upstream."""

_REACH = frozenset({
    "url", "command", "args", "env", "cwd", "headers", "forward_headers", "ca_file", "oauth",
    "transport", "protocol", "isolation",
})  # fmt: skip
"""The settings whose change needs new connections."""


class UpstreamSettings:
    """An upstream's name, its entry, and the limits and time-outs in force.

    It keeps its entry when a reload removes that, so that the last calls can end.
    """

    def __init__(self, name: str, settings: Settings) -> None:
        self.name = name
        self.server = settings.config.servers[name]
        self.log_extra = {"upstream": name}
        self._settings = settings
        self._roots = settings.config.roots(name)
        self.fixed_roots = None if self._roots == "client" else Roots.of_paths(self._roots)
        """The roots that the server gets in place of its clients', if it does not get theirs."""
        self.lazy = settings.config.is_lazy(name)
        reach = self.server.model_dump(
            mode="json", include={"url", "command", "args", "env", "cwd"}
        )
        self.identity = hashlib.sha256(wire.canonical((name, reach))).hexdigest()
        """Names what is stored about this server."""

    @property
    def several_callers(self) -> bool:
        config = self._settings.config
        return config.auth.enabled and not config.on_stdio

    @property
    def one_off(self) -> bool:
        """Whether a command asks for itself. It needs exact lists, and leaves nothing behind."""
        return self._settings.config.one_off

    @property
    def marks_last(self) -> bool:
        """Whether this process's clients may come back to another."""
        return not (self.one_off or self._settings.config.on_stdio)

    def declared(self, client: Capabilities) -> Capabilities:
        """What the server is told of a client."""
        if self._roots == "client" or client.roots == bool(self._roots):
            return client
        return client.with_roots(bool(self._roots))

    @property
    def limits(self) -> Limits:
        return self._settings.config.limits

    @property
    def timeouts(self) -> Timeouts:
        return self._settings.config.timeouts

    def take(self, server: ServerConfig) -> bool:
        """Follow a changed entry, unless that needs new connections."""
        same = all(getattr(self.server, key) == getattr(server, key) for key in _REACH)
        same &= self._roots == self._settings.config.roots(self.name)
        same &= self.lazy == self._settings.config.is_lazy(self.name)
        if same:
            self.server = server
        return same

    def forwarded(self, headers: Mapping[str, str]) -> Forwarded:
        wanted = self.server.forward_headers
        if not wanted:
            return ()
        return tuple([(to.lower(), headers[key]) for key, to in wanted.items() if key in headers])

    def fault(self, cause: Cause, what: str, reason: Reason | None = None) -> Fault:
        return Fault(self.name, cause, what, reason=reason)

    def disconnected(self) -> Fault:
        return self.fault(Cause.BROKEN, "was disconnected")

    def unreadable(self, error: MalformedError) -> Fault:
        return self.fault(Cause.UNUSABLE, f"sent an unreadable answer. {error.message}")
