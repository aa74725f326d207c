"""FastMCP as a gateway, `python -m bench.fastmcp_proxy SERVERS`, run in its own environment.

The set-up is the fastest found: clients open side by side and stay open, and lists are cached.
"""

import asyncio
import json
import sys
from contextlib import AsyncExitStack
from typing import Any

import uvloop
from fastmcp import Client, FastMCP
from fastmcp.client.transports import StdioTransport
from fastmcp.server.middleware.caching import ResponseCachingMiddleware
from fastmcp.server.providers.proxy import ProxyProvider

from bench.listener import listen


async def serve(servers: dict[str, dict[str, Any]]) -> None:
    off = {"enabled": False}
    lists_only = ResponseCachingMiddleware(
        get_prompt_settings=off, call_tool_settings=off, read_resource_settings=off
    )
    proxy = FastMCP("proxy", middleware=[lists_only])
    clients = [
        Client(server.get("url") or StdioTransport(**server), mode="auto")
        for server in servers.values()
    ]
    async with AsyncExitStack() as stack:
        await asyncio.gather(*map(stack.enter_async_context, clients))
        for name, client in zip(servers, clients, strict=True):
            proxy.add_provider(ProxyProvider(lambda client=client: client), namespace=name)
        await proxy.run_http_async(
            sockets=[listen()], json_response=True, show_banner=False, log_level="warning"
        )


if __name__ == "__main__":
    uvloop.run(serve(json.loads(sys.argv[1])))
