"""A client on the official SDK 2, which finds the era."""

import asyncio
from contextlib import asynccontextmanager

import remote
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.shared.subscriptions import ResourceUpdated


async def watch(client, uri, acknowledged):
    async with client.listen(prompts_list_changed=True, resource_subscriptions=[uri]) as events:
        acknowledged.set()
        async for event in events:
            if isinstance(event, ResourceUpdated):
                remote.emit(event="updated", value=event.uri)
            else:
                remote.emit(event="prompts changed", value=None)


def transport(target, *args):
    if target.endswith("/sse"):
        return sse_client(target)
    if target.startswith("http://"):
        return target
    return StdioServerParameters(command=target, args=list(args))


@asynccontextmanager
async def connect(target, root):
    callbacks = remote.answering(root) | {"elicitation_callback": remote.on_elicit}
    watchers = []

    async def start_watching(uri):
        acknowledged = asyncio.Event()
        watchers.append(tasks.create_task(watch(client, uri, acknowledged)))
        await acknowledged.wait()

    async with (
        Client(transport(*target), log_level="info", **callbacks) as client,
        asyncio.TaskGroup() as tasks,
    ):
        actions = remote.common_actions(client) | {"watch": start_watching}
        yield {"revision": client.protocol_version, "instructions": client.instructions}, actions
        for watcher in watchers:
            watcher.cancel()


asyncio.run(remote.obey(connect))
