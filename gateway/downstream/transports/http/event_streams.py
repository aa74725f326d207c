"""What the responses that have become event streams have in common."""

from gateway.config.model import Limits
from gateway.config.settings import Settings
from gateway.protocol import errors
from gateway.tasks import Tasks


class EventStreams:
    """Counts the streams that clients hold open, and owns the tasks that write to streams."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.held = 0
        self.tasks = Tasks()

    @property
    def limits(self) -> Limits:
        return self._settings.config.limits

    def admit(self) -> None:
        limit = self.limits.open_streams
        if self.held >= limit:
            raise errors.over_limit("The number of open streams", "limits.open_streams", limit, 503)
        self.held += 1

    def release(self) -> None:
        self.held -= 1
