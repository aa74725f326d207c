"""A member in a process of its own, to be killed or frozen: python -m tests.cluster.member."""

import asyncio
import sys

from gateway.config.model import Config
from gateway.replicas.connect import cluster_for
from gateway.state.seal import Sealer
from gateway.telemetry.metrics import Metrics


async def main(config):
    member = cluster_for(config, Sealer(config), Metrics())

    async def hang(payload, emit):
        emit(b"started")
        await asyncio.Future()

    async def ask_back(payload, emit):
        return await member.ask(payload.decode(), "hang", b"")

    async def holder(payload, emit):
        return (await member.holder("session")).encode()

    for handler in (hang, ask_back, holder):
        member.serve(handler.__name__, handler)
    await member.start()
    await member.claim("session")
    print(member.replica, flush=True)
    await asyncio.Future()


if __name__ == "__main__":
    url, secret = sys.argv[1:]
    servers = {"unused": {"command": "unused"}}
    asyncio.run(main(Config(mcpServers=servers, redis=url, secret=secret)))
