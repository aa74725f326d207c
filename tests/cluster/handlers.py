"""Handlers for members to serve, and how asking them fails."""

import asyncio

import pytest

from gateway.state.interface import ReplicaGoneError


class Echo:
    def __init__(self, member, topic="echo"):
        self.heard = []
        member.serve(topic, self)

    async def __call__(self, payload, emit):
        self.heard.append(payload)
        return payload


class Hang:
    def __init__(self, member):
        self.started, self.cancelled, self.released = (asyncio.Event() for _ in range(3))
        member.serve("hang", self)

    async def __call__(self, payload, emit):
        self.started.set()
        try:
            await self.released.wait()
        except asyncio.CancelledError:
            self.cancelled.set()
            raise
        return b"released"


async def delivered(asking):
    with pytest.raises(ReplicaGoneError) as gone:
        await asking
    return gone.value.delivered
