"""Durations, sizes and counts, as numbers or as text such as `500ms` and `16MiB`."""

import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import BeforeValidator, Field, WithJsonSchema

from gateway.config.errors import Invalid

MIB = 1024 * 1024
SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
BYTES = {"b": 1} | {
    letter + suffix: base**power
    for power, letter in enumerate("kmg", start=1)
    for suffix, base in (("b", 1000), ("ib", 1024), ("i", 1024))
}

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?"
_TERM = re.compile(rf"({_NUMBER})\s*([a-z]+)\s*")


def _amount(value: object, units: Mapping[str, float], advice: str) -> float:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    if isinstance(value, str) and len(value) <= 40:
        text = value.strip().lower()
        if re.fullmatch(f"[+-]?{_NUMBER}", text):
            return float(text)
        terms = _TERM.findall(text)
        if terms and not _TERM.sub("", text) and all(unit in units for _, unit in terms):
            return sum(float(number) * units[unit] for number, unit in terms)
    raise Invalid(advice)


def _seconds(value: object) -> float:
    return _amount(value, SECONDS, "must be seconds, or text such as 500ms, 30s, 2m, 1h30m or 7d")


def _bytes(value: object) -> float:
    amount = _amount(value, BYTES, "must be bytes, or text such as 512KiB, 16MiB or 1GB")
    return amount // 1


def _whole(value: object) -> object:
    if isinstance(value, bool):
        raise Invalid("must be a whole number")
    return value


def _number_or_text(kind: str) -> WithJsonSchema:
    return WithJsonSchema({"type": [kind, "string"], "minimum": 0, "pattern": r"^\s*[\d.]|\$\{"})


Duration = Annotated[
    float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_seconds), _number_or_text("number")
]
Timeout = Annotated[
    float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_seconds), _number_or_text("number")
]
"""A duration for which zero would mean that nothing works, or that a loop spins."""
Size = Annotated[int, Field(gt=0), BeforeValidator(_bytes), _number_or_text("integer")]
Count = Annotated[int, Field(ge=0), BeforeValidator(_whole)]
Positive = Annotated[int, Field(gt=0), BeforeValidator(_whole)]
Port = Annotated[int, Field(ge=0, le=65535), BeforeValidator(_whole)]
