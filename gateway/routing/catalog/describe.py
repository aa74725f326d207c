"""What an endpoint says of itself: its capabilities and instructions."""

import asyncio

from gateway import clock
from gateway.protocol import capabilities
from gateway.protocol.call import Call, Result
from gateway.protocol.wire import Fields
from gateway.routing.mount import Mount
from gateway.routing.naming.view import View
from gateway.upstream import silence
from gateway.upstream.upstream import Upstream

_INSTRUCTIONS = 2000
"""Clients cut instructions at about this many characters."""
_PERSONAL_WAIT = 1.0


async def describe(view: View, call: Call) -> Result:
    began = clock.now()
    try:
        return await (_own(view.mounts[0], call) if view.own else _merged(view, call))
    finally:
        call.waited += clock.now() - began


async def _own(mount: Mount, call: Call) -> Result:
    upstream = mount.upstream
    call.upstream = mount.name
    offer = upstream.offer(call) or (await upstream.connect(call)).offer
    return _result(offer.capabilities, offer.instructions)


async def _merged(view: View, call: Call) -> Result:
    """All that can be routed is declared, so an upstream that comes late is usable."""
    mounts = [mount for mount in view.mounts if mount.visible_to(call.caller)]
    await _await_offers(mounts, call)
    declared, texts = dict(capabilities.ROUTED), {}
    for mount in mounts:
        if offer := mount.upstream.offer(call):
            for group in offer.capabilities.keys() - capabilities.ROUTED.keys():
                declared[group] = offer.capabilities[group] | declared.get(group, {})
            if offer.instructions.strip():
                texts[f"## {mount.label}\n"] = offer.instructions.strip()
    return _result(declared, _shared_out(texts))


async def _await_offers(mounts: list[Mount], call: Call) -> None:
    """An upstream that is starting gets a list's time, counted from its launch."""
    opening, until, starting = [], 0.0, []
    for mount in mounts:
        upstream = mount.upstream
        upstream.pool.wish(call)
        if upstream.offer(call) is None and not upstream.health.fault:
            opening.append(mount.tasks.spawn(upstream.connect(call)))
            if upstream.site.state == "starting":
                starting.append(upstream)
                until = max(until, upstream.pool.launched_at + _list_wait(upstream))
            else:
                until = max(until, clock.now() + _PERSONAL_WAIT)
    if until > clock.now() and (await asyncio.wait(opening, timeout=until - clock.now()))[1]:
        for upstream in starting:
            # It has had its time, so the client's first list need not wait again.
            if upstream.site.state == "starting" and upstream.site.server.url:
                silence.missed_deadline(upstream, call, _list_wait(upstream))


def _list_wait(upstream: Upstream) -> float:
    return upstream.site.around.config.timeouts.list_wait


def _shared_out(texts: dict[str, str]) -> str:
    """Each text gets an equal share, and what a short one leaves goes to the longer ones."""
    left = _INSTRUCTIONS - sum(len(heading) + 2 for heading in texts)
    cut = {}
    for done, heading in enumerate(sorted(texts, key=lambda heading: len(texts[heading]))):
        text, share = texts[heading], max(left // (len(texts) - done), 1)
        cut[heading] = text if len(text) <= share else text[: share - 1] + "…"
        left -= len(cut[heading])
    return "\n\n".join(heading + cut[heading] for heading in texts)[:_INSTRUCTIONS]


def _result(declared: Fields, instructions: str) -> Result:
    result: Result = {"capabilities": declared}
    return {**result, "instructions": instructions} if instructions else result
