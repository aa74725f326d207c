"""The offers of server_jobs1.py with FastMCP's tasks extension: server_jobs2.py LABEL TRANSPORT."""

import asyncio
import sys
from datetime import timedelta

import uvicorn
from fastmcp import Context, FastMCP
from fastmcp.utilities.tasks import TaskConfig
from fastmcp_tasks import TasksExtension
from mcp import types

LABEL, TRANSPORT = sys.argv[1:]
COLOUR = {"type": "object", "properties": {"colour": {"type": "string"}}}
REQUIRED = TaskConfig(mode="required", poll_interval=timedelta(milliseconds=100))
server = FastMCP(LABEL)
server.add_extension(TasksExtension())


@server.tool(task=REQUIRED)
async def paint(ctx: Context) -> str | types.InputRequiredResult:
    if ctx.input_responses:
        return f"{LABEL} paints it {ctx.input_responses['colour'].content['colour']}"
    form = types.ElicitRequestFormParams(message="Which colour?", requested_schema=COLOUR)
    return types.InputRequiredResult(input_requests={"colour": types.ElicitRequest(params=form)})


@server.tool(task=REQUIRED)
async def dry() -> None:
    await asyncio.sleep(60)


@server.tool
def mix() -> str:
    return "mixed"


if TRANSPORT == "stdio":
    # The banner would look for a newer release.
    server.run(show_banner=False)
else:
    uvicorn.run(server.http_app(), port=0)
