"""Whom a connection serves."""

from typing import NamedTuple

from gateway.upstream.settings import Forwarded


class Key(NamedTuple):
    """Whom a connection serves. With a `caller`, it may hold that caller's state."""

    forwarded: Forwarded = ()
    capabilities: str | None = None
    """None for a connection that serves all callers."""
    caller: str | None = None
    session: str = ""

    @property
    def spare(self) -> "Key":
        """That of the session that has only listed, and could become this one."""
        return Key(self.forwarded, self.capabilities)
