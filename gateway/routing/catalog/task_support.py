"""How a tool is listed to a client of the older form, which starts a task only where it may."""

from collections.abc import Iterable

from msgspec import Raw

from gateway.protocol import tasks
from gateway.protocol.call import Call
from gateway.protocol.encoding import wire
from gateway.routing.mount import Mount
from gateway.routing.naming.entries import Definition
from gateway.routing.naming.listing import Listing

Optional = frozenset[tuple[str, str]]
"""An upstream's name and a `taskSupport` of its tools that is listed as `optional`."""


def optional(parts: Iterable[tuple[Mount, Listing]], call: Call) -> Optional:
    """A server that decides for itself says nothing of tasks in its list. And a client refuses to
    call a tool that is listed as `required`, although the gateway would wait for it."""
    found = set()
    for mount, listing in parts if call.task else ():
        offer = mount.backend.offer(call)
        if offer and offer.task_support("") == tasks.OPTIONAL:
            found.add((mount.name, ""))
        if listing.task_only and mount.server.wait_for_tasks:
            found.add((mount.name, tasks.REQUIRED))
    return frozenset(found)


def entry(body: bytes, mount: Mount, definition: Definition, optional: Optional) -> bytes:
    if not optional or (mount.name, definition.task_support) not in optional:
        return body
    tool = wire.fields(Raw(body)) or {}
    execution = {**(wire.fields(tool.get("execution")) or {}), "taskSupport": tasks.OPTIONAL}
    return wire.encode({**tool, "execution": execution})
