"""What is kept of one request. It holds no arguments, content or messages."""

import msgspec

from gateway.protocol import methods
from gateway.protocol.reasons import Reason

OK = "ok"
INPUT_REQUIRED = "input_required"
TOOL_ERROR = "tool_error"
CANCELLED = "cancelled"
NOT_FAILED = frozenset({OK, INPUT_REQUIRED, CANCELLED})
TASK = "task"
"""Stands for the method in the record of a task that failed after its call had been answered."""


class Record(msgspec.Struct, gc=False):
    """The fields of an audit line. Those with a default may be absent from an older line."""

    caller: str
    method: str
    name: str
    """The prompt, tool or URI as the client gave it."""
    upstream: str
    outcome: str
    """One of this module's four words, a JSON-RPC code, or `http_` and a status."""
    duration_us: int = 0
    reason: str = ""
    """A `Reason`, if the request failed."""
    client: str = ""
    """The name that the application gives itself."""
    request_id: str = ""
    task: str = ""
    """A digest of the id of the task that the request started or was about."""
    task_status: str = ""

    @property
    def failed(self) -> bool:
        return self.outcome not in NOT_FAILED

    @property
    def is_use(self) -> bool:
        """Whether it is a get, call or read. One with questions counts at its last round."""
        return self.method in methods.USES and self.outcome != INPUT_REQUIRED

    @property
    def names_an_entry(self) -> bool:
        return bool(self.upstream) and self.reason != Reason.UNKNOWN_NAME
