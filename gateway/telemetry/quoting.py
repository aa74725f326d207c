"""An upstream's error message for the operator, without the arguments that it repeats."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec import Raw

from gateway.protocol.call import Call
from gateway.protocol.encoding import wire
from gateway.telemetry import redact

_LONGEST = 300
_START = 16
"""A message that has this much of a value may have more of it, in some shortened form."""
_MOST_BYTES, _MOST_VALUES = 128 * 1024, 1000
_MARK, _MASK = "\0", "[argument]"
_TOO_MUCH = "(left out, since it may repeat some of the many arguments)"
_FROM_THE_USER = ("arguments", "argument", "context")


def quoted(message: str, call: Call) -> str:
    values = _values(call)
    if values is None:
        return _TOO_MUCH
    forms = {form for value in values for form in redact.forms(value)}
    text = redact.excerpt(message, _LONGEST + _START).replace(_MARK, "")
    # The cut may have gone through the start of a value.
    unsure = _START if len(text) > _LONGEST + _START else 0
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, _MARK)
        if (at := text.find(form[:_START])) >= 0:
            text, unsure = text[:at] + _MARK + "…", 0
    return (text[:-unsure] + "…" if unsure else text).replace(_MARK, _MASK)


def _values(call: Call) -> list[str] | None:
    """The texts and numbers among a call's arguments and answers. None if they are too many."""
    parts = [call.params[key] for key in _FROM_THE_USER if key in call.params]
    sent = wire.encode([*parts, call.retry and call.retry.responses])
    if len(sent) > _MOST_BYTES or type(decoded := wire.value(Raw(sent))) is Raw:
        return None
    values = list(islice(_leaves(decoded), _MOST_VALUES + 1))
    return values if len(values) <= _MOST_VALUES else None


def _leaves(value: Any) -> Iterator[str]:
    left = [value]
    while left:
        match each := left.pop():
            case dict():
                left += each.values()
            case list():
                left += each
            case None | bool():
                pass
            case _ if len(str(each)) >= redact.SHORTEST:
                yield str(each)
