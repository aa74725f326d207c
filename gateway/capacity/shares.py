"""The one rule by which callers share anything that has a limit.

A caller may hold four times as much as is left free. Alone it reaches four fifths of the limit,
and the rest is there for the next caller at once. Nothing is taken away from anyone: a caller that
holds too much gets nothing new, so those who keep asking end up with equal parts. Without auth all
clients are one caller, which may have everything.
"""

from gateway.protocol import errors
from gateway.protocol.caller import LOCAL
from gateway.protocol.errors import McpError

_TIMES_THE_REST = 4
_EVERYONE = LOCAL.name


def within_share(held: int, free: int) -> bool:
    """Whether a caller may hold this much, if that leaves `free`."""
    # The 1 lets a caller that holds nothing have the last free place.
    return held <= _TIMES_THE_REST * free + 1


class Shares:
    """How much of one limited thing each caller holds, by the caller's name.

    The limit comes with each question, so that it follows a reload.
    """

    __slots__ = ("_held", "used")

    def __init__(self) -> None:
        self._held: dict[str, int] = {}
        self.used = 0

    def held(self, caller: str) -> int:
        return self._held.get(caller, 0)

    def take(self, caller: str, limit: int, amount: int = 1, spare: int = 0) -> bool:
        """Count `amount` for the caller, unless that and `spare` more would be over its share."""
        held = self._held.get(caller, 0) + amount
        free = limit - self.used - amount - spare
        if free < 0 or not (caller == _EVERYONE or within_share(held + spare, free)):
            return False
        self._held[caller] = held
        self.used += amount
        return True

    def add(self, caller: str, amount: int = 1) -> None:
        """Count what cannot be refused."""
        self._held[caller] = self._held.get(caller, 0) + amount
        self.used += amount

    def give_back(self, caller: str, amount: int = 1) -> None:
        self.used -= amount
        if left := self._held.pop(caller, 0) - amount:
            self._held[caller] = left


def refusal(
    caller: str, what: str, setting: str, limit: int, status: int | None = None
) -> McpError:
    """The error for what `Shares.take` has refused."""
    error = errors.over_limit(what, setting, limit, status)
    if caller == _EVERYONE:
        return error
    message = f"{error.message}, or over this caller's share of it"
    return McpError(
        error.code, message, source=error.source, status=error.status, reason=error.reason
    )
