"""The `requestState` that stateless clients hold: sealed, and bound to a caller and a request."""

import hashlib

import msgspec
import orjson
from msgspec import Raw

from gateway import clock
from gateway.protocol import errors
from gateway.protocol.call import Call, InputRequired, Retry
from gateway.protocol.encoding import bounds, wire
from gateway.protocol.encoding.wire import Fields
from gateway.state.seal import Sealer

_PURPOSE = "request-state"
_MOST_VALUES = 20_000
"""So many take about 10 ms to decode and encode again."""


def _binding(call: Call) -> str:
    """A client may encode the same arguments differently in its retry.

    Arguments of very many values may differ only in their spacing, since they are not decoded.
    """
    named = [wire.value(call.params.get(key)) for key in ("name", "uri")]
    raw = call.params.get("arguments")
    if type(raw) is Raw and len(raw) > _MOST_VALUES and bounds.more_values_than(raw, _MOST_VALUES):
        arguments: object = Raw(msgspec.json.format(raw, indent=-1))
    else:
        arguments = wire.value(raw) or {}
    bound = wire.canonical((call.caller.name, call.endpoint.own, call.method, named, arguments))
    return hashlib.sha256(bound).hexdigest()[:32]


def seal(sealer: Sealer, call: Call, asked: InputRequired, rounds: int, lasts: float) -> str:
    fields = _binding(call), clock.wall() + lasts, rounds, asked.upstream
    return sealer.seal_text(_PURPOSE, orjson.dumps((*fields, asked.state, asked.ticket)))


def restore(sealer: Sealer, call: Call, sent: object, responses: Fields | None) -> Retry:
    opened = sealer.open_text(_PURPOSE, wire.text(sent) or "")
    if opened is not None:
        binding, expires, rounds, upstream, state, ticket = orjson.loads(opened)
        if binding == _binding(call):
            if clock.wall() > expires:
                raise errors.invalid_params(
                    "The requestState has expired (timeouts.question); send the request again"
                )
            return Retry(responses, {}, state, ticket, upstream, rounds)
    raise errors.invalid_params("The requestState was not made for this caller and request")
