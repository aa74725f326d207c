"""Which connections close: to make room for another, or because they have been idle.

A session that has run a tool may hold state, so it never closes for another caller. Any other is
disposable, unless it holds a subscription or is the last one that supplies the lists and notices
of an upstream that is not lazy.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import groupby
from operator import attrgetter

from gateway import clock, memory
from gateway.capacity.shares import within_share
from gateway.config.model import MIB
from gateway.protocol import errors
from gateway.upstream.adapters.connection import Connection
from gateway.upstream.key import Key
from gateway.upstream.pool.directory import Directory
from gateway.upstream.settings import UpstreamSettings

_MOST = 4096
_PROCESS_BYTES = 128 * MIB
"""What one more process is expected to take. Node and Python servers take 60 to 100 MB."""
_RESERVE_BYTES = 256 * MIB
_DISPOSABLE_FOR = 120
_DAY = 86400
_SPARE_FOR = 1
"""A process that has only listed stays for its client's other lists, and its first call."""


def needed(
    settings: UpstreamSettings,
    directory: Directory,
    launching: Collection[Key],
    is_idle: Callable[[Connection], bool],
    key: Key,
    alone: bool,
) -> list[Connection]:
    """Those that must close before one can open for `key`. Raises if not enough may."""
    connections, own = directory.connections.values(), list(directory.of_caller(key.caller))
    cap = 1 if alone else _cap(settings, len(connections))
    held = len(connections) + len(launching)
    own_held = len(own) + sum(other.caller == key.caller for other in launching)
    shared_out = settings.several_callers and key.caller is not None
    if shared_out and not alone and _over_share(cap, connections, own_held):
        candidates, refusal = own, _full(settings, own_held, "this caller's ")
    elif held >= cap:
        candidates, refusal = list(connections), _full(settings, cap)
    else:
        return []
    idle, going = set(filter(is_idle, candidates)), []
    for _ in range(held if alone else 1):
        if (first := _first_to_go(idle, key)) is None:
            raise refusal
        idle.remove(first)
        going.append(first)
    return going


def _cap(settings: UpstreamSettings, running: int) -> int:
    """How many connections the upstream may have, given how many it has."""
    server = settings.server
    if server.max_connections or not server.command:
        return server.max_connections or _MOST
    return min(_MOST, max(2, running + (memory.available() - _RESERVE_BYTES) // _PROCESS_BYTES))


def _over_share(cap: int, connections: Collection[Connection], own: int) -> bool:
    """Whether a caller that holds `own` sessions may have no more. Disposable ones are free."""
    kept = sum(bool(each.tools_run or each.waiting or each.watches) for each in connections)
    return own > 0 and not within_share(own + 1, max(0, cap - kept - 1))


def _full(settings: UpstreamSettings, limit: int, whose: str = "") -> errors.McpError:
    what = f"The number of {whose}connections to {settings.name!r}"
    setting = "max_connections; with `isolation: shared` all callers use one"
    return errors.over_limit(what, setting, limit)


def _first_to_go(idle: Iterable[Connection], newcomer: Key) -> Connection | None:
    """Spares go first, then other disposable ones, then the newcomer's caller's own."""

    def may_go(each: Connection) -> bool:
        own = not newcomer.is_spare and each.key.caller == newcomer.caller
        return own or not each.tools_run

    def order(each: Connection) -> tuple[bool, bool, float]:
        return bool(each.tools_run), not each.key.is_spare, each.used_at

    return min(filter(may_go, idle), key=order, default=None)


def expired(
    settings: UpstreamSettings,
    connections: Collection[Connection],
    is_idle: Callable[[Connection], bool],
    listened: Callable[[], Counter[Key]],
) -> Iterator[Connection]:
    """Those that have been idle for long enough. `listened` counts the clients' streams."""
    longest, now = settings.timeouts.idle_connection, clock.now()
    last = set() if settings.lazy else _last_of_each(connections)
    for each in list(connections):
        if not is_idle(each):
            each.needed()
            continue
        idle_for, key = now - max(each.used_at, each.needed_at), each.key
        if not (each.tools_run or each in last):
            brief = (key.is_spare and settings.server.command) or (
                settings.lazy and not each.called_at
            )
            if idle_for >= min(longest, _SPARE_FOR if brief else _DISPOSABLE_FOR):
                yield each
        elif idle_for >= longest and (each.tools_run or key.forwarded):
            streams = listened()[key.unbound if each.tools_run else Key(key.forwarded)]
            if streams and not _is_left_over(each, connections, streams):
                each.needed()
            else:
                yield each


def _is_left_over(session: Connection, connections: Iterable[Connection], streams: int) -> bool:
    """A stateless client's stream names no project, so it keeps all for a day, and then one."""
    if not session.key.roots or clock.now() - session.used_at < _DAY:
        return False
    projects = (each for each in connections if each.key.unbound == session.key.unbound)
    return sum(each.used_at > session.used_at for each in projects) >= streams


def _last_of_each(connections: Collection[Connection]) -> set[Connection]:
    """For each set of forwarded headers, the connection that would be the last to close."""

    headers = attrgetter("key.forwarded")

    def worth(each: Connection) -> tuple[bool, bool, bool, float]:
        kept = bool(each.tools_run or each.watches)
        return kept, not each.key.is_spare, each.used, -each.opened_at

    groups = groupby(sorted(connections, key=headers), headers)
    return {max(group, key=worth) for _, group in groups}
