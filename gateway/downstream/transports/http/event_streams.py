"""What the responses that have become event streams have in common."""

from gateway.background import BackgroundTasks
from gateway.capacity import shares
from gateway.config.model import Limits
from gateway.config.settings import Settings
from gateway.protocol.claim import Claim

_STREAM_BYTES = 11_000
"""What an open stream takes beside its request."""


class EventStreams:
    """Counts the streams that clients hold open, and owns the tasks that write to streams."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.held = shares.Shares()
        self.tasks = BackgroundTasks()

    @property
    def limits(self) -> Limits:
        return self._settings.config.limits

    def admit(self, claim: Claim) -> None:
        """`release` is owed unless this raises."""
        claim.keep(_STREAM_BYTES)
        limit = self.limits.open_streams
        if not self.held.take(claim.caller, limit):
            what = "The number of open streams"
            raise shares.refusal(claim.caller, what, "limits.open_streams", limit, 503)

    def release(self, claim: Claim) -> None:
        self.held.give_back(claim.caller)
