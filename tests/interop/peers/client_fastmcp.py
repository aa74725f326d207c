"""FastMCP's client with its tasks extension."""

import asyncio
from contextlib import asynccontextmanager

import remote
from fastmcp import Client
from fastmcp_tasks import call_tool_task


async def on_elicit(message, response_type, params, context):
    # This client checks an answer against the form.
    fields = params.requested_schema["properties"]
    return {"colour": "teal"} if "colour" in fields else {"interpretation": "technical"}


@asynccontextmanager
async def connect(target, root):
    async with Client(*target, elicitation_handler=on_elicit) as client:

        async def task(name, arguments):
            started = await call_tool_task(client, name, arguments)
            return {"created": True, "content": (await started.result()).content}

        async def cancelled_task(name, arguments):
            started = await call_tool_task(client, name, arguments)
            await started.cancel()
            return (await started.wait()).status

        yield {"revision": None}, {"task": task, "cancelled task": cancelled_task}


asyncio.run(remote.obey(connect))
