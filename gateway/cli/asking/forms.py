"""Putting an upstream's question to the person at the terminal."""

import math
import sys
from collections.abc import Callable
from typing import Any

from gateway.cli.terminal import console, line, lines
from gateway.protocol.encoding.wire import Json

CAPABILITIES: Json = {"elicitation": {"form": {}, "url": {}}}
_YES_OR_NO = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}


def answer(question: Json) -> Json:
    """The result of one `elicitation/create`. The end of input cancels it."""
    _say(f"The server asks: {lines(question.get('message', ''))}", "bold")
    try:
        if question.get("mode") == "url":
            console(stderr=True).print(line(question.get("url")), soft_wrap=True)
            agreed = _ask("Have you finished at that address?", {"type": "boolean"}, required=True)
            return {"action": "accept" if agreed else "decline"}
        schema = question["requestedSchema"]
        values = {
            name: _ask(field.get("title") or name, field, name in schema.get("required", ()))
            for name, field in schema["properties"].items()
        }
    except EOFError:
        _say("")
        return {"action": "cancel"}
    return {"action": "accept", "content": {k: v for k, v in values.items() if v is not None}}


def _say(text: str, style: str | None = None) -> None:
    console(stderr=True).print(text, style=style, soft_wrap=True)


def _ask(title: str, field: Json, required: bool) -> Any:
    default = field.get("default")
    if description := field.get("description"):
        _say(lines(description), "dim")
    for number, (value, label) in enumerate(_choices(field).items(), 1):
        _say(line(f"  {number}. {value}" + (f" ({label})" if label != value else "")).plain)
    hint = {"boolean": " (y/n)", "array": " (separate with commas)"}.get(field.get("type", ""), "")
    if default is not None:
        hint += f" [{', '.join(map(str, default)) if isinstance(default, list) else default}]"
    elif not required:
        hint += " [optional]"
    while True:
        print(line(f"{title}{hint}: ").plain, end="", file=sys.stderr, flush=True)
        typed = input().strip()
        if not typed and (default is not None or not required):
            return default
        try:
            return _value(typed, field)
        except ValueError as problem:
            _say(line(problem).plain, "red")


def _choices(field: Json) -> dict[str, str]:
    """Each value that may be chosen, with its label."""
    options = field.get("items", field)
    if titled := options.get("oneOf") or options.get("anyOf"):
        return {option["const"]: option.get("title", option["const"]) for option in titled}
    values = options.get("enum", ())
    return {value: value for value in values} | dict(
        zip(values, options.get("enumNames", ()), strict=False)
    )


def _value(typed: str, field: Json) -> Any:
    """What was typed, in the field's type. ValueError says what to type instead."""
    if not typed:
        raise ValueError("This needs an answer. Ctrl-D cancels the question.")
    choices = list(_choices(field))
    match field.get("type"):
        case "boolean":
            if typed.lower() not in _YES_OR_NO:
                raise ValueError("Type y or n.")
            return _YES_OR_NO[typed.lower()]
        case "integer":
            return _number(typed, field, int, "a whole number")
        case "number":
            return _number(typed, field, float, "a number")
        case "array":
            chosen = list(
                dict.fromkeys(_choice(part.strip(), choices) for part in typed.split(","))
            )
            _bound(len(chosen), field.get("minItems"), field.get("maxItems"), "Choose {}.")
            return chosen
    if choices:
        return _choice(typed, choices)
    _bound(len(typed), field.get("minLength"), field.get("maxLength"), "Type {} characters.")
    return typed


def _number(typed: str, field: Json, parse: Callable[[str], float], noun: str) -> float:
    try:
        number = parse(typed)
        if not math.isfinite(number):
            raise ValueError
    except (ValueError, OverflowError):
        raise ValueError(f"Type {noun}.") from None
    _bound(number, field.get("minimum"), field.get("maximum"), "It must be {}.")
    return number


def _choice(typed: str, choices: list[str]) -> str:
    if typed in choices:
        return typed
    if typed.isdecimal() and 1 <= int(typed) <= len(choices):
        return choices[int(typed) - 1]
    raise ValueError("Type one of the choices, or its number.")


def _bound(amount: float, least: float | None, most: float | None, advice: str) -> None:
    if least is not None and amount < least:
        raise ValueError(advice.format(f"at least {least}"))
    if most is not None and amount > most:
        raise ValueError(advice.format(f"at most {most}"))
