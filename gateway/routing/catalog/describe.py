"""What an endpoint says of itself: its capabilities and instructions."""

import asyncio

from gateway.protocol import capabilities, methods, skills
from gateway.protocol.call import Call, Result
from gateway.protocol.encoding.wire import Fields
from gateway.routing.catalog.view import View
from gateway.routing.mount import Mount
from gateway.telemetry.trail import Trail

_INSTRUCTIONS = 2000
"""Clients cut instructions at about this many characters."""


async def describe(view: View, call: Call, trail: Trail) -> Result:
    with trail.waiting():
        if view.own:
            trail.upstream = view.mounts[0].name
            return await _own(view.mounts[0], call)
        return await _merged(view, call)


async def _own(mount: Mount, call: Call) -> Result:
    while (offer := mount.backend.offer(call)) is None:
        await mount.backend.await_offer(call, briefly=False)
    return _result(offer.capabilities, offer.instructions)


async def _merged(view: View, call: Call) -> Result:
    """All that can be routed is declared, so an upstream that comes late is usable."""
    mounts = view.visible_to(call.caller)
    if unknown := [mount for mount in mounts if mount.backend.offer(call) is None]:
        await asyncio.wait([m.tasks.spawn(m.backend.await_offer(call, True)) for m in unknown])
    declared, texts = dict(capabilities.ROUTED), {}
    for mount in mounts:
        if offer := mount.backend.offer(call):
            for group in offer.capabilities.keys() - capabilities.ROUTED.keys():
                declared[group] = offer.capabilities[group] | declared.get(group, {})
            if offer.instructions.strip():
                texts[f"## {mount.names.label}\n"] = offer.instructions.strip()
    offers = (offer for mount in mounts if (offer := mount.backend.offer(call)))
    if with_skills := [offer for offer in offers if offer.serves(methods.GET_SKILL)]:
        # The setting is a promise for every skill.
        promised = all(offer.serves(methods.READ_DIRECTORY) for offer in with_skills)
        settings = {skills.DIRECTORY_READ: True} if promised else {}
        declared["extensions"] = declared["extensions"] | {skills.EXTENSION: settings}
    return _result(declared, _shared_out(texts))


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
