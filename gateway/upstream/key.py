"""Whom a connection serves."""

from typing import NamedTuple

from gateway.upstream.settings import Forwarded


class Key(NamedTuple):
    """Calls with equal keys share a connection. The empty key serves everybody."""

    forwarded: Forwarded = ()
    capabilities: str | None = None
    """What the upstream is told of the client. None for a connection that serves all callers."""
    caller: str | None = None
    session: str = ""
    """The handshake client that has the connection to itself."""
    roots: str = ""
    """For a connection that several clients share: a digest of the roots that it is bound to."""

    @property
    def is_spare(self) -> bool:
        """Whether the session has only listed, and has no owner."""
        return self.caller is None and self.capabilities is not None

    @property
    def is_owned(self) -> bool:
        """Whether the session is meant for one caller, or for one set of roots."""
        return self.caller is not None or bool(self.roots)

    @property
    def spare(self) -> "Key":
        """The key of the spare that could become this connection."""
        return Key(self.forwarded, self.capabilities)

    @property
    def unbound(self) -> "Key":
        """The key of the same clients, whatever their roots."""
        return Key(*self[:4]) if self.roots else self
