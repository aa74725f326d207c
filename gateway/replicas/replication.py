"""The messages that replicas send each other about upstreams, sorted by upstream."""

from typing import Protocol

from gateway.capacity.budget import Budget
from gateway.state.interface import Cluster, Emit, Handler

MOVED = b"moved"
"""The answer of a replica that no longer takes this upstream's calls."""


class Member(Protocol):
    """One upstream on this replica."""

    name: str
    handlers: dict[str, Handler]

    def distrust(self) -> None:
        """Other replicas' messages may have been missed."""


class Replication:
    """Knows which backend answers for each upstream's name, so that a removed one is let go."""

    def __init__(self, cluster: Cluster, budget: Budget) -> None:
        self.cluster = cluster
        self.budget = budget
        self.leaving = False
        """Whether this replica is stopping, and takes no new sessions."""
        self._members: dict[str, Member] = {}
        cluster.serve("upstream", self._received)
        cluster.on_recovery(self._distrust)

    def join(self, member: Member) -> None:
        self._members[member.name] = member

    def answers_for(self, name: str) -> Member | None:
        return self._members.get(name)

    def part(self, member: Member) -> None:
        if self._members.get(member.name) is member:
            del self._members[member.name]

    def leave(self) -> None:
        self.leaving = True

    async def ask(
        self, replica: str, name: str, verb: str, payload: bytes, on_event: Emit | None = None
    ) -> bytes:
        """Raises ReplicaGoneError."""
        return await self.cluster.ask(replica, "upstream", _letter(name, verb, payload), on_event)

    async def tell_others(self, name: str, verb: str, payload: bytes) -> None:
        await self.cluster.tell_others("upstream", _letter(name, verb, payload))

    async def _received(self, letter: bytes, emit: Emit) -> bytes:
        name, verb, payload = letter.split(b"\n", 2)
        member = self._members.get(name.decode())
        return await member.handlers[verb.decode()](payload, emit) if member else MOVED

    def _distrust(self) -> None:
        for member in self._members.values():
            member.distrust()


def _letter(name: str, verb: str, payload: bytes) -> bytes:
    return b"\n".join((name.encode(), verb.encode(), payload))
