"""What a caller gets from an upstream until they have connected their account."""

from msgspec import Raw
from msgspec.structs import replace

from gateway.config.sections.server import CONNECT, OWN_CONNECT
from gateway.protocol import capabilities, errors, methods, revisions
from gateway.protocol.call import Call, InputRequired, Reply, Result
from gateway.protocol.capabilities import Offer
from gateway.protocol.encoding import wire
from gateway.routing.backend import PLACEHOLDER

TICKET = "connect"
"""Marks the retry of a call that was answered with the link."""
OFFER = Offer(revisions.STATELESS, capabilities.ROUTED)


def _encoded(result: dict[str, object]) -> Result:
    return {key: Raw(wire.encode(value)) for key, value in result.items()}


def tool_result(text: str, *, failed: bool = False) -> Result:
    return _encoded({"content": [{"type": "text", "text": text}], "isError": failed})


def tool_name(call: Call) -> str | None:
    return wire.text(call.params.get("name")) if call.method == methods.CALL else None


def _advice(link: str, upstream: str) -> str:
    return f"{upstream} needs the user's own account. They can connect it in a browser at {link}"


def listed(link: str, upstream: str, kind: methods.Kind) -> Result:
    tool = {
        "name": CONNECT,
        "title": f"Connect {upstream}",
        "description": f"The tools, prompts and resources of {upstream} appear once the user has "
        "connected their own account there. Call this to get the link for that.",
        "inputSchema": {"type": "object", "properties": {}},
        "annotations": {"readOnlyHint": True},
    }
    entries = _encoded({kind.key: [tool] if kind is methods.TOOLS else []})
    return entries | {"ttlMs": 0, "cacheScope": "private", PLACEHOLDER: _advice(link, upstream)}


def lead_to(link: str, upstream: str, call: Call) -> Reply:
    """A URL question if the client takes one and has not just had it, or else a message."""
    question = _encoded(
        {"mode": "url", "url": link, "message": f"Connect your own account on {upstream}."}
    )
    may_ask = call.method in methods.USES and call.ticket != TICKET
    if may_ask and call.capabilities.refusal(methods.ELICIT, question) is None:
        return InputRequired({"connect": (methods.ELICIT, question)}, ticket=TICKET)
    text = _advice(link, upstream)
    if call.method == methods.CALL:
        return tool_result(text, failed=tool_name(call) != CONNECT)
    raise errors.needs_account(text)


def accepted(call: Call) -> bool:
    """Whether this is the retry of a client whose user has agreed to open the link."""
    if call.retry is None or call.ticket != TICKET:
        return False
    answer = wire.fields((call.retry.responses or {}).get("connect")) or {}
    return wire.text(answer.get("action")) == "accept"


def with_own_name(call: Call) -> Call:
    if tool_name(call) != OWN_CONNECT:
        return call
    return replace(call, params={**call.params, "name": CONNECT})


def out_of_the_way(page: Result) -> Result:
    """No rule or lock hides the gateway's `connect`, so an upstream's own must not pass for it."""
    tools = page.get(methods.TOOLS.key)
    if tools is None or (entries := wire.items(tools)) is None:
        return page
    for at, entry in enumerate(entries):
        if (fields := wire.fields(entry)) and wire.text(fields.get("name")) == CONNECT:
            entries[at] = Raw(wire.encode({**fields, "name": OWN_CONNECT}))
    return {**page, methods.TOOLS.key: Raw(wire.encode(entries))}
