"""What the two eras' adapters share: each request ends in one answer and one record."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable

from gateway.config.errors import ConfigError
from gateway.config.model import Config
from gateway.config.settings import Settings
from gateway.protocol import errors, revisions
from gateway.protocol.call import Call, InputRequired, Progress, Result
from gateway.protocol.claim import SMALL
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.errors import McpError
from gateway.routing.router import Router
from gateway.telemetry.records.record import CANCELLED, INPUT_REQUIRED, OK, TOOL_ERROR
from gateway.telemetry.records.recorder import Recorder
from gateway.telemetry.trail import Trail

log = logging.getLogger(__name__)

_NOT_PASSED = revisions.HOP_KEYS | {"progressToken"}

Answer = tuple[int, bytes]
"""An HTTP status and a message."""


def split_meta(meta: Fields) -> tuple[Fields | None, Progress | None]:
    """What passes through of a request's `_meta`, and its wish for progress."""
    token, progress = meta.get("progressToken"), None
    if token is not None and token != wire.NULL:
        if type(wire.value(token)) not in (int, str):
            raise errors.invalid_params("The progressToken must be a string or an integer")
        progress = Progress(token)
    return {key: raw for key, raw in meta.items() if key not in _NOT_PASSED} or None, progress


def check_questions(config: Config, call: Call, asked: InputRequired) -> int:
    """Raise if these questions cannot be put to the client. Gives the number of their round."""
    for method, params in asked.requests.values():
        if refusal := call.capabilities.refusal(method, params):
            raise refusal
    rounds, limit = 1 + (call.retry.rounds if call.retry else 0), config.limits.question_rounds
    if rounds > limit:
        raise errors.over_limit("The number of question rounds", "limits.question_rounds", limit)
    return rounds


class Adapter(ABC):
    """Turns one era's requests into calls for the router, and its replies into answers."""

    def __init__(self, settings: Settings, router: Router, recorder: Recorder) -> None:
        self._settings = settings
        self._router = router
        self._recorder = recorder

    @abstractmethod
    def _in_era(self, call: Call, error: McpError) -> McpError:
        """The error with the code and status that this client's revision has for it."""

    async def _answer(
        self, id: object, call: Call, revision: str, trail: Trail, work: Awaitable[Result]
    ) -> Answer:
        outcome: McpError | str = CANCELLED
        try:
            result = await work
            data = wire.response(id, result)
            while len(data) > SMALL and (missing := call.claim.answer(len(data))):
                # Many may wait for a copy of one cached result, and none keeps it meanwhile.
                del data
                await call.claim.wait_for_reply(missing)
                data = wire.response(id, result)
            answer = 200, data
            if "isError" in result and result["isError"] in (wire.TRUE, True):
                outcome = TOOL_ERROR
            else:
                outcome = INPUT_REQUIRED if "requestState" in result else OK
        except Exception as error:
            outcome = self._in_era(call, as_mcp_error(error, trail.request_id))
            answer = outcome.status or 200, wire.failure(id, outcome)
        finally:
            self._recorder.finish(id, call, revision, trail, outcome)
        return answer


def as_mcp_error(error: Exception, request_id: str = "") -> McpError:
    """What a client may be told of the error that ended its request."""
    if isinstance(error, ConfigError):
        log.error("A request failed: %s", error, extra={"request_id": request_id})
    elif not isinstance(error, McpError):
        log.error("A request failed", exc_info=error, extra={"request_id": request_id})
    # A traceback's frames hold the error, so the request's body would wait for the collector.
    cause: BaseException | None = error
    while cause:
        cause.__traceback__, cause = None, cause.__context__
    if isinstance(error, McpError):
        return error
    return McpError(errors.INTERNAL_ERROR, "The gateway failed; its log says why", source="gateway")
