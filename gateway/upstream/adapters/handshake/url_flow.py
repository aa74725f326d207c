"""Error -32042 has no stateless form, so it crosses the core as URL questions."""

from msgspec.structs import replace

from gateway.protocol import errors, methods
from gateway.protocol.call import Call, InputRequired
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.errors import McpError

TICKET = "url"
"""Marks the retry. No call is parked: the server refused it, and it is sent anew."""


def url_questions(error: McpError) -> list[Fields]:
    if error.code != errors.URL_REQUIRED:
        return []
    listed = wire.items((wire.fields(error.data) or {}).get("elicitations")) or ()
    asked = (wire.without_nulls(wire.fields(raw) or {}) for raw in listed)
    return [{**params, "mode": "url"} for params in asked if "url" in params]


def as_questions(call: Call, error: McpError) -> InputRequired:
    """Raises any other error."""
    asked = url_questions(error)
    if not asked or call.method not in methods.USES:
        raise error
    requests = {f"url-{n}": (methods.ELICIT, params) for n, params in enumerate(asked, 1)}
    return InputRequired(requests, ticket=TICKET, url_error=error)


def sent_anew(call: Call) -> Call:
    """The call without its answers, if they accept the visits."""
    answers = (call.retry and call.retry.responses) or {}
    actions = [(wire.fields(raw) or {}).get("action") for raw in answers.values()]
    if any(wire.text(action) != "accept" for action in actions):
        message = "The server requires a visit to its URL, and that was declined"
        raise McpError(errors.INTERNAL_ERROR, message)
    return replace(call, retry=None)
