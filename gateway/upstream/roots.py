"""A client's roots, and the round in which a call asks for them before it is sent."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec import Raw
from msgspec.structs import replace

from gateway.protocol import errors, methods
from gateway.protocol.call import Call, InputRequired
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields

TICKET = "roots"
"""Marks the retry. No call is parked, since nothing has been sent yet."""

_MOST_BYTES = 64 * 1024


class Roots(NamedTuple):
    """The answer to `roots/list`. Equal roots have equal digests."""

    answer: Fields
    digest: str

    @classmethod
    def read(cls, answer: Fields) -> "Roots":
        listed = wire.encode(answer.get("roots", []))
        if len(listed) > _MOST_BYTES:
            raise errors.invalid_params(f"The client's roots are over {_MOST_BYTES:,} bytes")
        digest = hashlib.sha256(wire.canonical(wire.value(Raw(listed)))).hexdigest()
        return cls({"roots": Raw(listed)}, digest)

    @classmethod
    def of_paths(cls, paths: Iterable[Path]) -> "Roots":
        return cls.read({"roots": [{"uri": p.absolute().as_uri(), "name": p.name} for p in paths]})


NO_ROOTS = Roots.read({})


def question() -> InputRequired:
    return InputRequired({TICKET: (methods.ROOTS, {})}, ticket=TICKET)


def answer_in(call: Call) -> tuple[Call, Roots | None]:
    """The call as it was first sent, and the roots that its retry has brought."""
    retry, roots = call.retry, None
    if retry and retry.responses and TICKET in retry.responses:
        roots = Roots.read(wire.fields(retry.responses[TICKET]) or {})
    elif retry and retry.refusals:
        roots = NO_ROOTS
    return replace(call, retry=None), roots
