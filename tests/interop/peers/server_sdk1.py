"""A server on the official SDK 1.x: server_sdk1.py LABEL stdio|sse|streamable-http.

Every reply holds the label, which shows where it came from. With SDK 1.6.0 it has no more than
that release can serve.
"""

import sys
from contextlib import suppress
from importlib.metadata import version

import anyio
from basics import add_basics
from mcp import types
from mcp.server.fastmcp import Context, FastMCP
from mcp.server.fastmcp.prompts import Prompt
from mcp.server.lowlevel import NotificationOptions
from pydantic import BaseModel

LABEL, TRANSPORT = sys.argv[1:]
server = FastMCP(LABEL, host="127.0.0.1", port=0)
subscribed = set()
add_basics(server, LABEL, Context)


class Colour(BaseModel):
    colour: str


async def ask_colour(ctx):
    return (await ctx.elicit("Which colour?", Colour)).data.colour


def declare_notices(low_level):
    """FastMCP can send these notices, but has no setting that declares them."""
    create = low_level.create_initialization_options

    def options():
        made = create(NotificationOptions(prompts_changed=True))
        made.capabilities.resources.subscribe = True
        return made

    low_level.create_initialization_options = options


async def steps(ctx: Context) -> str:
    for step in range(1, 6):
        await ctx.report_progress(step, 5)
    # Clients drop progress that the result overtakes. The answer to a ping shows it was read.
    await ctx.session.send_ping()
    return "done"


def add_later_features():
    declare_notices(server._mcp_server)

    @server.completion()
    async def complete(ref, argument, context):
        return types.Completion(values=[f"{argument.value}-{ref.type}-{LABEL}"])

    server.tool()(steps)

    @server.tool(structured_output=False)
    def link():
        return types.ResourceLink(type="resource_link", uri="note://pages/7", name="seven")

    @server.tool()
    async def interview(ctx: Context) -> str:
        colour = await ask_colour(ctx)
        question = types.TextContent(type="text", text=colour)
        message = types.SamplingMessage(role="user", content=question)
        sampled = await ctx.session.create_message(
            [message], max_tokens=9, related_request_id=ctx.request_id
        )
        roots = await ctx.session.list_roots()
        return f"{LABEL}: {colour}, {sampled.content.text}, {roots.roots[0].uri}"

    @server.prompt()
    async def paint() -> str:
        return f"{LABEL} paints it {await ask_colour(server.get_context())}"

    @server.resource("note://walls/{wall}")
    async def wall(wall: str) -> str:
        return f"{LABEL} paints {wall} {await ask_colour(server.get_context())}"

    @server.tool()
    async def grow(name: str, ctx: Context) -> str:
        server.add_prompt(Prompt.from_function(lambda: "New", name=name))
        await ctx.session.send_prompt_list_changed()
        return "grown"

    @server._mcp_server.subscribe_resource()
    async def subscribe(uri):
        subscribed.add(server.get_context().session)

    @server._mcp_server.unsubscribe_resource()
    async def unsubscribe(uri):
        subscribed.discard(server.get_context().session)

    @server.tool()
    async def touch() -> str:
        for session in subscribed:
            with suppress(anyio.ClosedResourceError):
                await session.send_resource_updated("note://board")
        return "touched"


if version("mcp") != "1.6.0":
    add_later_features()
server.run(TRANSPORT)
