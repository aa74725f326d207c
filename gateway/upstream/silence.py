"""An upstream is not answering a list. Has the server hung, or is only that list slow?"""

import asyncio
from contextlib import suppress

from gateway.protocol import methods
from gateway.protocol.call import Call
from gateway.protocol.faults import Cause, Fault
from gateway.upstream.adapters.connection import Connection
from gateway.upstream.upstream import Upstream


def doubt(upstream: Upstream, call: Call) -> None:
    """A list is taking long. A check tells whether that is the list or the whole server."""
    if connection := _unoccupied(upstream, call):
        upstream.health.verify(connection)


def _unoccupied(upstream: Upstream, call: Call) -> Connection | None:
    """The connection that lists for a client, unless a call may be what keeps it silent."""
    connection = upstream.pool.connections.get(upstream.pool.list_key(call))
    if connection is None or connection.occupied:
        return None
    if connection.transport.multiplexed:
        return connection
    # Over HTTP, any session's call may be what blocks the server.
    return None if any(c.method in methods.USES for c in upstream.gate.calls) else connection


def missed_deadline(upstream: Upstream, call: Call, seconds: float) -> Fault:
    fault = upstream.site.fault(Cause.TIMEOUT, f"did not answer {call.method} within {seconds:g} s")
    pool, health, connection = upstream.pool, upstream.health, _unoccupied(upstream, call)
    others = len(pool.connections) > 1 and pool.dialer.transport != "http"
    hung = connection and health.checking(connection) and not others
    if health.fault is None and (hung or (pool.opening and not pool.connections)):
        health.failed(fault, call)
    else:
        health.note(fault, call)
        if pool.dialer.transport == "http":
            health.verify()
    return fault


async def responds(upstream: Upstream, call: Call) -> bool:
    """Whether the connection that supplies this client's lists answers a check."""
    if connection := upstream.pool.connections.get(upstream.pool.list_key(call)):
        with suppress(Fault, TimeoutError):
            await asyncio.wait_for(connection.check(), upstream.site.around.config.timeouts.connect)
            return True
    return False
