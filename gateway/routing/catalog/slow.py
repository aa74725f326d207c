"""A list that has missed its deadline is not waited for again until the upstream answers one."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from gateway.cache.store import Entry
from gateway.protocol.call import Call
from gateway.protocol.faults import Cause, Fault
from gateway.protocol.methods import KINDS, Kind
from gateway.routing.mount import Mount, Slow
from gateway.upstream import silence
from gateway.upstream.site import Key

Fetch = Callable[[Mount, Kind, Call], Coroutine[Any, Any, Entry]]

_CHECK_EVERY = 1.0


def _key(mount: Mount, kind: Kind, call: Call) -> Slow:
    """One caller's busy session says nothing about the others', nor one list about the rest."""
    key = mount.upstream.pool.list_key(call)
    return kind, Key(key.forwarded) if key.caller is None else key


def is_marked(mount: Mount, kind: Kind, call: Call) -> bool:
    return bool(mount.slow) and _key(mount, kind, call) in mount.slow


def mark(mount: Mount, kind: Kind, call: Call, late: asyncio.Task[Entry], fetch: Fetch) -> None:
    """The server may have hung, so at first its other lists are marked too."""
    if (key := _key(mount, kind, call)) not in mount.slow:
        others = {(other, key[1]) for other in KINDS if other is not kind} - mount.slow
        mount.slow |= {key, *others}
        mount.tasks.spawn(_acquit(mount, call, key, others))
        mount.tasks.spawn(_keep_asking(mount, call, key, late, fetch))


async def _acquit(mount: Mount, call: Call, key: Slow, others: set[Slow]) -> None:
    """The other lists are waited for again once the server shows that it has not hung."""
    upstream = mount.upstream
    while key in mount.slow and not await silence.responds(upstream, call):
        await asyncio.sleep(_CHECK_EVERY)
    mount.slow -= others
    for kind in {kind for kind, _ in others} & mount.missed.keys():
        upstream.site.around.audience.left_out(mount.name, kind, upstream.pool.list_key(call))


async def _keep_asking(
    mount: Mount, call: Call, key: Slow, late: asyncio.Task[Entry], fetch: Fetch
) -> None:
    """Until some attempt is answered. Once down, an upstream fails at once."""
    upstream, kind, attempts = mount.upstream, key[0], {late}
    around = upstream.site.around
    while key in mount.slow:
        done, attempts = await asyncio.wait(
            attempts, timeout=around.config.timeouts.retry_max, return_when=asyncio.FIRST_COMPLETED
        )
        if not all(map(_timed_out, done)):
            around.audience.recovered(mount.name)
            break
        if upstream.health.fault or _key(mount, kind, call) != key:
            break
        attempts.add(mount.tasks.spawn(fetch(mount, kind, call)))
    mount.slow.discard(key)


def _timed_out(attempt: asyncio.Task[Entry]) -> bool:
    error = None if attempt.cancelled() else attempt.exception()
    return isinstance(error, Fault) and error.cause is Cause.TIMEOUT
