"""The capabilities that a stdio server's first client had last time.

A server is started before any client comes, and must be told capabilities at once. If they are not
the first client's it is started again, which a slow server makes that client feel.
"""

import hashlib

from gateway.protocol import capabilities, wire
from gateway.protocol.capabilities import Capabilities
from gateway.upstream.site import Site

_LASTS = 90 * 86400


def _key(site: Site) -> str:
    launch = wire.encode((site.name, site.server.command, site.server.args))
    return "usual:" + hashlib.sha256(launch).hexdigest()


async def recall(site: Site) -> Capabilities:
    stored = None if site.around.config.one_off else await site.around.cluster.get(_key(site))
    return (stored and capabilities.read(stored)) or capabilities.NONE


async def remember(site: Site, declared: Capabilities) -> None:
    if not site.around.config.one_off:
        await site.around.cluster.put(_key(site), bytes(declared.raw), _LASTS, durable=True)
