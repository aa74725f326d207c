"""Servers whose messages have an unusual form, or arrive in an unusual place."""

from aiohttp import web

from tests.bends.bend import bend, rewrite_replies, steps
from tests.support import STATELESS, RpcError, text
from tests.support.waiting import until


@bend("http", "http-stream", "sse", "stdio")
def straight(fake):
    """It bends nothing, so a difference here is the gateway's own."""


@bend("http", "stdio", revision=STATELESS)
def stateless(fake):
    fake.tool("steps")


@bend("http", "http-stream", "stdio")
def ids_as_text(fake):
    rewrite_replies(fake, lambda reply, call: {**reply, "id": str(reply["id"])})


@bend("http", "stdio")
def ids_as_fractions(fake):
    def rewrite(reply, call):
        return {**reply, "id": float(call.id)} if isinstance(call.id, int) else reply

    rewrite_replies(fake, rewrite)


@bend("http", "stdio")
def token_as_text(fake):
    fake.tool("steps", steps(token=str))


@bend()
def progress_on_get(fake):
    fake.tool("steps", steps(outlet=lambda call: call.session.channel))


@bend()
def answers_on_get(fake):
    async def accept(request, message):
        id = request.headers.get("Mcp-Session-Id")
        if not (id and "id" in message and "method" in message):
            return None
        (session,) = (each for each in fake.sessions if each.id == id)
        channel = await until(lambda: session.channel)
        fake.dispatcher.take(session, message, channel, request.headers, b"")
        return web.Response(status=202)

    fake.intercept = accept


@bend("stdio")
def null_beside_answer(fake):
    rewrite_replies(fake, lambda reply, call: {"result": None, "error": None, **reply})


@bend("stdio")
def extra_envelope_field(fake):
    rewrite_replies(fake, lambda reply, call: {**reply, "took": 3})


@bend("http", "stdio", repaired=["structuredContent"])
def not_a_number(fake):
    """Python's `json` writes NaN, and the Python clients read it."""
    result = {"content": [text("NaN")], "structuredContent": {"mean": float("nan")}}
    fake.tool("NaN", result)


@bend("http-stream", "stdio")
def malformed_notice(fake):
    def noisy(call):
        call.outlet.send({"jsonrpc": "2.0", "method": "notifications/message", "params": "busy"})
        return "noisy"

    fake.tool("noisy", noisy)


@bend("http-stream")
def stray_error(fake):
    """An error for some other request arrives before the answer."""

    def stray(call):
        call.outlet.send(RpcError(-32603, "An earlier request failed").reply(987654321))
        return "stray"

    fake.tool("stray", stray)


@bend("stdio")
def talks_before_greeting(fake):
    async def greet(call):
        call.outlet.send(b"Starting up\n")
        call.notify("notifications/message", {"level": "info", "data": "ready"})
        return await fake.usual(call)

    fake.on("initialize", greet)


@bend(tolerated=False)
def php_empty_objects(fake):
    """PHP writes an empty object as `[]`."""
    fake.capabilities = {"tools": [], "prompts": [], "resources": [], "logging": []}
    for method in ("ping", "logging/setLevel"):
        fake.on(method, [])
    fake.tool("bare", inputSchema=[], annotations=[], _meta=[])

    async def usual(call):
        fake.capabilities, declared = {name: {} for name in fake.capabilities}, fake.capabilities
        return {**await fake.usual(call), "capabilities": declared}

    fake.on("initialize", usual)
