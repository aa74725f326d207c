"""A server that is still starting when a client arrives."""

import asyncio
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import psutil


@asynccontextmanager
async def starting_late(spawn, servers, slow, seconds, **settings):
    """Gives a new gateway's URL. `slow` is silent until `seconds` after a client has connected."""
    slow.hold()
    # This wait counts from the gateway's start, and a busy machine is slow to start a client.
    gateway = await spawn(servers, wait=False, timeouts={"start_wait": 120}, **settings)
    port = urlsplit(gateway.url).port

    async def release():
        while not any(each.raddr and each.raddr.port == port for each in psutil.net_connections()):
            await asyncio.sleep(0.1)
        await asyncio.sleep(seconds)
        slow.release()

    releasing = asyncio.create_task(release())
    try:
        yield gateway.url + "/mcp"
    finally:
        releasing.cancel()
        await asyncio.wait([releasing])
