"""Tasks of 2025-11-25 on the official SDK 1.x, over stdio: server_jobs1.py LABEL."""

import sys

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

LABEL = sys.argv[1]
COLOUR = {"type": "object", "properties": {"colour": {"type": "string"}}}
server = Server(LABEL)
server.experimental.enable_tasks()


async def paint(task):
    answer = await task.elicit("Which colour?", COLOUR)
    text = f"{LABEL} paints it {answer.content['colour']}"
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)])


async def dry(task):
    await anyio.sleep(60)


JOBS = {"paint": paint, "dry": dry}


@server.list_tools()
async def list_tools():
    required = types.ToolExecution(taskSupport="required")
    return [types.Tool(name=n, inputSchema={"type": "object"}, execution=required) for n in JOBS]


@server.call_tool()
async def call_tool(name, arguments):
    context = server.request_context.experimental
    context.validate_task_mode("required")
    return await context.run_task(JOBS[name])


async def main():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


anyio.run(main)
