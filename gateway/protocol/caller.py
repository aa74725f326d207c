"""Who is asking."""

from dataclasses import dataclass
from typing import Protocol


class Rules(Protocol):
    """What a caller may use. Equal rules are equal objects, so their callers share one list."""

    def permits(self, label: str, name: str, *others: str) -> bool:
        """Whether an entry of the server `label` may be used, by its own name or URI.

        If it has `others` too, one of its names must be allowed, and none denied.
        """

    def denies(self, label: str, name: str) -> bool:
        """Whether a `deny` matches, whatever is allowed."""

    def reaches(self, label: str) -> bool:
        """Whether anything at all of the server `label` could be permitted."""

    def __hash__(self) -> int: ...


@dataclass(frozen=True, slots=True, eq=False)
class Caller:
    """The holder of one key or token, with what it may do."""

    name: str
    """Unique to a key, or to a token's issuer and subject."""
    credential: str = ""
    """A digest of the token: private answers are never shared between two tokens."""
    rules: Rules | None = None
    """None permits everything."""
    admin: bool = False
    scrape: bool = False
    expires: float | None = None
    """When the token ends, by `clock.wall`."""
    caveat: str = ""
    """Why the rules may be narrower than the caller expects. It is added to a refusal."""

    def with_caveat(self, refusal: str) -> str:
        return f"{refusal}. {self.caveat}" if self.caveat else refusal


LOCAL = Caller("local", admin=True)
"""Every client of a gateway without authentication."""
