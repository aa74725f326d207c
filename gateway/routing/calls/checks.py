"""What speaks against a request before it is sent. Nothing here changes the request."""

from typing import Any

from gateway.protocol import errors, methods, skills
from gateway.protocol.call import Call
from gateway.protocol.encoding import bounds, headers, wire
from gateway.protocol.errors import McpError
from gateway.protocol.methods import Kind
from gateway.protocol.reasons import Reason
from gateway.routing.naming import apps
from gateway.routing.naming.entries import Definition

_QUOTE, _BRACE = ord('"'), ord("{")


def required_text(fields: wire.Fields, key: str, of: str) -> str:
    found = wire.text(fields.get(key))
    if found is None:
        raise errors.invalid_params(f"{of} needs a {key!r} that is a string")
    return found


def check_width(call: Call, limit: int) -> None:
    """For arguments that stood too deep in their request for `limits.fields` to count them."""
    if bounds.wider_than(call.params.get("arguments", wire.NULL), limit):
        message = f"The number of arguments is over the limit of {limit:,} (limits.fields)"
        raise errors.invalid_params(message, Reason.OVER_LIMIT)


def problem(kind: Kind, definition: Definition | None, call: Call) -> McpError | None:
    """What is wrong with a get's or call's arguments, by its definition if that is known."""
    raw = call.params.get("arguments")
    if raw is not None and memoryview(raw)[0] != _BRACE:
        if raw != wire.NULL:
            return errors.invalid_params("The arguments must be an object")
        raw = None
    if (
        definition
        and definition.fixed
        and (error := definition.fixed.refusal(wire.arguments(raw) or ()))
    ):
        return error
    if kind is not methods.TOOLS:
        return _prompt_problem(definition, raw)
    if definition and call.by_model and apps.hidden_from_model(definition.body):
        return errors.invalid_params("This tool is only for its app's page, and not for a model")
    if definition and call.read_only and not definition.read_only:
        return errors.invalid_params("This tool is not marked read-only; use call_tool for it")
    if definition and definition.mirrors and call.mirrored:
        return headers.check(definition.mirrors, raw, call.headers)
    return None


def _prompt_problem(definition: Definition | None, raw: Any) -> McpError | None:
    arguments = {} if raw is None else wire.arguments(raw) or {}
    for name, value in arguments.items():
        if memoryview(value)[0] != _QUOTE:
            return errors.invalid_params(f"The argument {errors.quoted(name)} must be a string")
    if definition is None or all(map(arguments.__contains__, definition.required)):
        return None
    if definition.belonging and skills.FILE in arguments:
        return None  # Nothing is rendered.
    named = ", ".join(errors.quoted(name) for name in definition.required if name not in arguments)
    return errors.invalid_params(f"Missing required argument: {named}", Reason.MISSING_ARGUMENT)
