"""A client on the official SDK 1.x, 1.6.0 included."""

import asyncio
from contextlib import asynccontextmanager
from functools import partial

import remote
from mcp import ClientSession, StdioServerParameters, stdio_client, types
from mcp.client.sse import sse_client


def transport(target, *args):
    if target.partition("?")[0].endswith("/sse"):
        return sse_client(target)
    if target.startswith("http://"):
        from mcp.client import streamable_http as http  # Not in 1.6.0.

        return getattr(http, "streamable_http_client", http.streamablehttp_client)(target)
    return stdio_client(StdioServerParameters(command=target, args=list(args)))


async def on_message(message):
    match getattr(message, "root", None):
        case types.PromptListChangedNotification():
            remote.emit(event="prompts changed", value=None)
        case types.ResourceUpdatedNotification(params=params):
            remote.emit(event="updated", value=str(params.uri))


async def task(session, name, arguments):
    tasks = session.experimental
    id = (await tasks.call_tool_as_task(name, arguments)).task.taskId
    async for state in tasks.poll_task(id):
        if state.status == "input_required":
            break
    return {"created": True, **remote.plain(await tasks.get_task_result(id, types.CallToolResult))}


async def cancelled_task(session, name, arguments):
    tasks = session.experimental
    id = (await tasks.call_tool_as_task(name, arguments)).task.taskId
    await tasks.cancel_task(id)
    return (await tasks.get_task(id)).status


@asynccontextmanager
async def connect(target, root):
    callbacks = remote.answering(root)
    if hasattr(types, "ElicitResult"):
        callbacks["elicitation_callback"] = remote.on_elicit
    async with (
        transport(*target) as (read, write, *_),
        ClientSession(read, write, message_handler=on_message, **callbacks) as session,
    ):
        greeting = await session.initialize()
        if greeting.capabilities.logging:
            await session.set_logging_level("info")
        actions = remote.common_actions(session) | {"watch": session.subscribe_resource}
        actions["task"] = partial(task, session)
        actions["cancelled task"] = partial(cancelled_task, session)
        yield {"revision": greeting.protocolVersion, "instructions": greeting.instructions}, actions


asyncio.run(remote.obey(connect))
