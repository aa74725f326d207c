"""Servers that open, keep or describe a session in an unusual way."""

import asyncio

from aiohttp import web

from tests.bends.bend import bend, rewrite_replies
from tests.support import RpcError

DISCOVER = "server/discover"


@bend()
def discover_gets_500(fake):
    fake.refuse(500, "Internal Server Error", method=DISCOVER)


@bend()
def discover_gets_403(fake):
    """A firewall lets only the methods through that it knows."""
    fake.refuse(403, "Forbidden", method=DISCOVER)


@bend()
def discover_gets_202(fake):
    fake.refuse(202, method=DISCOVER)


@bend()
def discover_gets_silence(fake):
    async def intercept(request, message):
        if message.get("method") == DISCOVER:
            await asyncio.Future()

    fake.intercept = intercept


def refuse_greetings(fake, objection):
    async def greet(call):
        if error := objection(call.params):
            raise error
        return await fake.usual(call)

    fake.on("initialize", greet)


def refuse_newer(fake, message, data=None):
    error = RpcError(-32602, message, data)
    refuse_greetings(fake, lambda params: params["protocolVersion"] > fake.revision and error)


@bend("http", "stdio", revision="2025-06-18")
def lists_older_revisions(fake):
    refuse_newer(fake, "Unsupported protocol version", {"supported": ["2024-11-05", "2025-06-18"]})


@bend(revision="2025-06-18")
def refuses_newer_revisions(fake):
    refuse_newer(fake, "Invalid request")


@bend("http", "stdio", revision="2025-06-18")
def refuses_newer_capabilities(fake):
    """As the Java SDK did, whose classes for these two had no fields."""

    def objection(params):
        declared = params["capabilities"]
        if declared.get("elicitation") or declared.get("sampling"):
            return RpcError(-32603, 'Unrecognized field "form", not marked as ignorable')
        return None

    refuse_greetings(fake, objection)


def change_greeting(fake, **fields):
    def rewrite(reply, call):
        if call.method == "initialize":
            reply["result"] |= fields
        return reply

    rewrite_replies(fake, rewrite)


@bend("stdio", revision="2024-11-05")
def revision_of_october_2024(fake):
    change_greeting(fake, protocolVersion="2024-10-07")


@bend(tolerated=False)
def bare_greeting(fake):
    change_greeting(fake, serverInfo={"name": "bare"}, instructions=None)


@bend()
def declares_too_much(fake):
    for method in ("logging/setLevel", "resources/templates/list"):
        fake.on(method, RpcError(-32601, "Method not found"))


@bend(repaired=["tools"])
def declares_nothing(fake):
    """The TypeScript 2 client then takes it to have no tools. The others ask."""
    change_greeting(fake, capabilities={})
    fake.capabilities = {"tools": {}}
    fake.entries |= {"prompts": [], "resources": [], "resourceTemplates": []}


@bend(revision="2025-03-26")
def completes_undeclared(fake):
    change_greeting(fake, capabilities={"prompts": {}, "tools": {}, "resources": {}})


@bend()
def initialized_gets_404(fake):
    async def intercept(request, message):
        if message.get("method") != "notifications/initialized":
            return None
        for session in fake.sessions:
            session.initialized |= session.id == request.headers["Mcp-Session-Id"]
        return web.Response(status=404)

    fake.intercept = intercept


@bend()
def get_gets_400(fake):
    fake.refuse(400, "Bad Request", method="GET")


@bend()
def get_gets_404(fake):
    fake.refuse(404, "Cannot GET /mcp", method="GET")


@bend()
def get_gets_a_page(fake):
    fake.refuse(200, "<h1>It works</h1>", method="GET", headers={"Content-Type": "text/html"})


@bend()
def second_get_gets_400(fake):
    """A proxy has ended the first stream, which the server still takes for open."""
    seen = set()

    async def intercept(request, message):
        if request.method != "GET":
            return None
        id = request.headers.get("Mcp-Session-Id")
        if id in seen:
            return web.Response(status=400, text="A stream is already open")
        seen.add(id)
        return web.Response(text="retry: 10\n\n", content_type="text/event-stream")

    fake.intercept = intercept


@bend()
def pinned_by_cookie(fake):
    """A balancer sends a request without its cookie to a node that lacks the session."""

    async def intercept(request, message):
        id = request.headers.get("Mcp-Session-Id")
        if id:
            return None if request.cookies.get("node") == id else web.Response(status=404)
        if message.get("method") != "initialize":
            return None
        response = await fake._front._handshake(request, message, b"")
        response.set_cookie("other", "1")
        response.set_cookie("node", response.headers["Mcp-Session-Id"], httponly=True)
        return response

    fake.intercept = intercept


@bend()
def session_id_changes(fake):
    """It issues a new id with a prompt, and runs tools only under that one."""

    async def intercept(request, message):
        id, method = request.headers.get("Mcp-Session-Id"), message.get("method")
        if not id:
            return None
        first = id.removesuffix("-new")
        if id == first and method == "tools/call":
            return web.Response(status=404)
        headers = request.headers.copy()
        headers["Mcp-Session-Id"] = first
        response = await fake._front._handshake(request.clone(headers=headers), message, b"")
        if method == "prompts/get":
            response.headers["Mcp-Session-Id"] = f"{first}-new"
        return response

    fake.intercept = intercept
