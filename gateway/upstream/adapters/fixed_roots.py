"""A stateless server's questions for roots that the config answers, so no client sees them."""

import orjson

from gateway.protocol import methods
from gateway.protocol.call import InputRequired, Retry
from gateway.protocol.wire import Fields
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


def answered(retry: Retry, roots: Roots) -> tuple[Fields | None, str | None]:
    """The responses and the state that the server gets."""
    if retry.state is None or not retry.state.startswith(_MARK):
        return retry.responses, retry.state
    keys, state = orjson.loads(retry.state.removeprefix(_MARK))
    return {**(retry.responses or {}), **dict.fromkeys(keys, roots.answer)}, state
