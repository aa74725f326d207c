"""What a request can ask of the budget of memory. `capacity/budget.py` keeps the budget."""

from gateway.protocol.errors import INTERNAL_ERROR, McpError

SMALL = 1 << 16
"""A reply of up to this size is not counted."""


class Claim:
    """The part of the budget that one request holds.

    This base class counts nothing. It serves the requests that the gateway makes for itself.
    Sizes are those of messages. A method that waits raises McpError if no room comes soon.
    """

    __slots__ = ()

    @property
    def caller(self) -> str:
        return ""

    @property
    def callers_total(self) -> int:
        """What all claims of the same caller hold."""
        return 0

    def another(self) -> "Claim":
        """A new, empty claim of the same caller. It is owed a `release`."""
        return self

    def request(self, size: int) -> bool:
        """Count so much of the request, if there is room now."""
        return True

    async def wait_for_request(self, size: int) -> None:
        """Wait for room, and count so much of the request."""

    def reply(self, size: int) -> bool:
        """Count so much of a reply, if there is room now."""
        return True

    async def wait_for_reply(self, size: int) -> None:
        """Wait for room, and count so much of a reply."""

    def answer(self, size: int) -> int:
        """Count an answer to the client. Gives 0, or the size to wait for as a reply first.

        What came from an upstream has been counted already, but what came from the cache has not.
        """
        return 0

    def adopt(self, reading: "Claim") -> None:
        """Take over a reply that was counted before its owner was known. Raises without room."""
        reading.release()

    def keep(self, amount: int) -> None:
        """Count bytes of memory that may stay for long, such as a stream's. Raises without room."""

    def refusal(self) -> McpError:
        """The error for a reply that found no room."""
        return McpError(INTERNAL_ERROR, "There is no memory for the reply", source="gateway")

    def give_back(self, amount: int) -> None:
        """Undo a `keep`."""

    def retain(self) -> None:
        """Become one more owner, who owes a `release` too."""

    def release(self) -> None:
        """When its last owner has called this, a claim holds nothing and counts nothing more."""


UNCOUNTED = Claim()
