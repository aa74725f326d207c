"""A stateless server's questions for roots that the config answers, so no client sees them."""

import orjson

from gateway.protocol import methods, tasks
from gateway.protocol.call import InputRequired, Retry
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields
from gateway.upstream.roots import Roots

_MARK = "\0roots"


def withheld(asked: InputRequired) -> InputRequired:
    """Without the questions for roots. Their keys travel in the state, which the client returns."""
    keys = [key for key, (method, _) in asked.requests.items() if method == methods.ROOTS]
    if not keys:
        return asked
    others = {key: request for key, request in asked.requests.items() if key not in keys}
    state = _MARK + orjson.dumps((keys, asked.state)).decode()
    return InputRequired(others, state, extra=asked.extra)


def withhold_from_task(task: Fields, roots: Roots) -> Fields:
    """Take the questions for roots out of a task. Gives the responses to them."""
    asked = wire.fields(task.get("inputRequests")) or {}
    questions = tasks.questions({"inputRequests": asked})
    keys = [key for key, (method, _) in questions.items() if method == methods.ROOTS]
    if keys:
        task["inputRequests"] = {key: raw for key, raw in asked.items() if key not in keys}
        if not task["inputRequests"]:
            task["status"] = tasks.WORKING
    return dict.fromkeys(keys, roots.answer)


def answered(retry: Retry, roots: Roots) -> tuple[Fields | None, str | None]:
    """The responses and the state that the server gets."""
    if retry.state is None or not retry.state.startswith(_MARK):
        return retry.responses, retry.state
    keys, state = orjson.loads(retry.state.removeprefix(_MARK))
    return {**(retry.responses or {}), **dict.fromkeys(keys, roots.answer)}, state
