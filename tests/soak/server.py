"""An upstream for the soak: `server.py ERA stdio|http|sse LEDGER [LISTENING_DESCRIPTOR]`.

It echoes each request's token, and writes each run of a tool to the ledger before it answers, so
that a run is on record even if the process is killed at once. It imports little, to start quickly.

Each session keeps a count, and the root that it was last given. On stdio it asks for roots at its
start and at each notice, and over HTTP only inside its first `count`.

The tool `job` runs only as a task, where the revision has tasks. Such a task may ask one question.
"""

import asyncio
import contextlib
import json
import os
import socket
import sys

ERA, TRANSPORT, LEDGER = sys.argv[1:4]
STATELESS = ERA == "2026-07-28"
CAPABILITIES = {kind: {"listChanged": True} for kind in ("prompts", "tools", "resources")}
EXTENSION, RELATED = "io.modelcontextprotocol/tasks", "io.modelcontextprotocol/related-task"
if STATELESS:
    CAPABILITIES["extensions"] = {EXTENSION: {}}
elif ERA == "2025-11-25":
    CAPABILITIES["tasks"] = {"cancel": {}, "requests": {"tools": {"call": {}}}}
TASK_SECONDS = 6
ROOTS_NOTICES = ("notifications/initialized", "notifications/roots/list_changed")
TOOLS = ("run", "ask", "count")
LISTS = {
    "prompts/list": {"prompts": [{"name": "echo"}]},
    "tools/list": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]},
    "resources/list": {"resources": []},
    "resources/templates/list": {"resourceTemplates": []},
}
LISTS["tools/list"]["tools"].append(
    {"name": "job", "inputSchema": {"type": "object"}}
    | ({} if STATELESS else {"execution": {"taskSupport": "required"}})
)
ledger = os.open(LEDGER, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
questions, sessions, jobs, tasks = {}, {}, {}, set()


class Refusal(Exception):
    """Holds a JSON-RPC error."""


def message(**fields):
    return json.dumps({"jsonrpc": "2.0", **fields}).encode()


def form(token):
    params = {"message": token, "requestedSchema": {"type": "object", "properties": {}}}
    return {"method": "elicitation/create", "params": params}


def spawn(work):
    tasks.add(task := asyncio.create_task(work))
    task.add_done_callback(tasks.discard)
    return task


async def ask(question, send):
    """The client's answer, which is empty after an error."""
    id = os.urandom(8).hex()
    questions[id] = asyncio.get_running_loop().create_future()
    await send(message(id=id, **question))
    return await questions[id]


class Session:
    """What the server keeps for one client."""

    def __init__(self, send=None):
        self.id, self.capabilities = os.urandom(8).hex(), {}
        self.folder, self.count = "none", 0
        self.send, self.listened, self._asking = send, asyncio.Event(), None

    async def take_roots(self):
        if "roots" in self.capabilities:
            if self.send is None:
                await self.listened.wait()
            for root in (await ask({"method": "roots/list"}, self.send)).get("roots", [])[:1]:
                self.folder = root["uri"]

    async def counted(self):
        if TRANSPORT != "stdio":
            self._asking = self._asking or spawn(self.take_roots())
            await asyncio.shield(self._asking)
        self.count += 1
        return f" {self.id} {self.folder} {self.count}"


class Job:
    """A task, in this server's form."""

    def __init__(self, arguments):
        self.id, self.arguments = os.urandom(8).hex(), arguments
        self.answer = asyncio.get_running_loop().create_future()
        self.asks = arguments["asks"]
        os.write(ledger, arguments["token"].encode() + b"\n")
        jobs[self.id], self.work = self, spawn(self._work())
        asyncio.get_running_loop().call_later(TASK_SECONDS, self._expire)

    async def _work(self):
        said = (await self.answer)["content"]["token"] if self.asks else ""
        await asyncio.sleep(self.arguments["delay"])
        return {"content": [{"type": "text", "text": self.arguments["token"] + said}]}

    def _expire(self):
        jobs.pop(self.id).work.cancel()

    def state(self):
        moment, status = "2026-01-02T03:04:05Z", "input_required" if self.asks else "working"
        if self.work.done() or self.work.cancelling():
            status = "cancelled" if self.work.cancelling() else "completed"
        task = {"taskId": self.id, "status": status, "createdAt": moment, "lastUpdatedAt": moment}
        if not STATELESS:
            return task | {"ttl": TASK_SECONDS * 1000, "pollInterval": 20}
        if status == "completed":
            task["result"] = self.work.result()
        elif status == "input_required":
            task["inputRequests"] = {"q": form(self.arguments["token"])}
        return task | {"ttlMs": TASK_SECONDS * 1000, "pollIntervalMs": 20}

    def answered(self, answer):
        if answer and not self.answer.done():
            self.asks = False
            self.answer.set_result(answer)

    async def serve(self, verb, params, send):
        if verb == "update":
            self.answered(params["inputResponses"].get("q"))
        elif verb == "cancel":
            self.work.cancel()
        elif verb == "result":
            if self.asks:
                question = form(self.arguments["token"])
                question["params"]["_meta"] = {RELATED: {"taskId": self.id}}
                self.answered(await ask(question, send))
            await asyncio.wait([self.work])
            if self.work.cancelled():
                raise Refusal({"code": -32603, "message": "Cancelled"})
            return self.work.result()
        return self.state() if verb == "get" or not STATELESS else {}


def start_job(params):
    if not STATELESS:
        if "task" not in params:
            raise Refusal({"code": -32601, "message": "Only as a task"})
        return {"task": Job(params["arguments"]).state()}
    declared = params["_meta"]["io.modelcontextprotocol/clientCapabilities"]
    if EXTENSION not in declared.get("extensions", ()):
        required = {"requiredCapabilities": {"extensions": {EXTENSION: {}}}}
        raise Refusal({"code": -32021, "message": "Only as a task", "data": required})
    task = Job(params["arguments"]).state()
    task.pop("inputRequests", None)
    return task | {"resultType": "task"}


async def run(params, send, session):
    tool, arguments, said = params["name"], params["arguments"], ""
    if tool == "job":
        return start_job(params)
    if tool == "ask" and STATELESS:
        if "inputResponses" not in params:
            asked = {"q": form(arguments["token"])}
            return {"resultType": "input_required", "inputRequests": asked}
        said = params["inputResponses"]["q"]["content"]["token"]
    os.write(ledger, arguments["token"].encode() + b"\n")
    if (token := params.get("_meta", {}).get("progressToken")) is not None:
        progress = {"progressToken": token, "progress": 1, "message": arguments["token"]}
        await send(message(method="notifications/progress", params=progress))
    if tool == "ask" and not STATELESS:
        answer = await ask(form(arguments["token"]), send)
        said = answer.get("content", {}).get("token", "+refused")
    elif tool == "count":
        said = await session.counted()
    await asyncio.sleep(arguments.get("delay", 0))
    return {"content": [{"type": "text", "text": arguments["token"] + said}]}


async def result_of(request, send, session):
    method, params = request["method"], request.get("params", {})
    hints = {"ttlMs": 200, "cacheScope": "public"} if STATELESS else {}
    if method in LISTS:
        return LISTS[method] | hints
    if method.startswith("tasks/"):
        if params["taskId"] not in jobs:
            raise Refusal({"code": -32602, "message": "No such task"})
        return await jobs[params["taskId"]].serve(method.removeprefix("tasks/"), params, send)
    match method, STATELESS:
        case "prompts/get", _:
            content = {"type": "text", "text": params["arguments"]["token"]}
            return {"messages": [{"role": "user", "content": content}]}
        case "resources/read", _:
            uri = params["uri"]
            return {"contents": [{"uri": uri, "text": uri.removeprefix("memo://")}], **hints}
        case "tools/call", _:
            return await run(params, send, session)
        case "server/discover", True:
            return {"supportedVersions": [ERA], "capabilities": CAPABILITIES, **hints}
        case "subscriptions/listen", True:
            tag = {"io.modelcontextprotocol/subscriptionId": request["id"]}
            agreed = {"notifications": params["notifications"], "_meta": tag}
            await send(message(method="notifications/subscriptions/acknowledged", params=agreed))
            await asyncio.Future()
        case "initialize", False:
            session.capabilities = params["capabilities"]
            info = {"name": "soak", "version": "1"}
            return {"protocolVersion": ERA, "capabilities": CAPABILITIES, "serverInfo": info}
        case "ping", False:
            return {}
    raise Refusal({"code": -32601, "message": "Method not found"})


async def answer(request, send, session):
    """The answer to any message, or None if it has none."""
    if "method" not in request:
        if (waiting := questions.pop(request["id"], None)) and not waiting.done():
            waiting.set_result(request.get("result", {}))
        return None
    if "id" not in request:
        if TRANSPORT == "stdio" and request["method"] in ROOTS_NOTICES:
            await session.take_roots()
        return None
    try:
        result = await result_of(request, send, session)
    except Refusal as refusal:
        return message(id=request["id"], error=refusal.args[0])
    return message(id=request["id"], result={"resultType": "complete"} | result)


async def answer_on_stream(request, session):
    if reply := await answer(request, session.send, session):
        await session.send(reply)


async def serve_stdio():
    async def send(data):
        os.write(1, data + b"\n")

    reader, session = asyncio.StreamReader(), Session(send)
    loop = asyncio.get_running_loop()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
    async for line in reader:
        spawn(answer_on_stream(json.loads(line), session))


async def serve_http():
    from aiohttp import web

    async def handle(request):
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})

        async def send(data, name=b"message"):
            with contextlib.suppress(ConnectionError):
                await stream.prepare(request)
                await stream.write(b"event: %b\ndata: %b\n\n" % (name, data))

        sent = json.loads(await request.read() or "{}")
        id, headers = request.headers.get("Mcp-Session-Id") or request.query.get("id"), {}
        if TRANSPORT == "sse" and id is None:
            if request.method != "GET":
                return web.Response(status=405)
            session = Session(send)
            sessions[session.id] = session
            await send(b"?id=" + session.id.encode(), b"endpoint")
            await asyncio.Future()
        if sent.get("method") == "initialize" and TRANSPORT == "http":
            session = Session()
            id = headers["Mcp-Session-Id"] = session.id
            sessions[id] = session
        elif not STATELESS and id not in sessions:
            return web.Response(status=404 if id else 400)
        if request.method == "DELETE":
            del sessions[id]
            return web.Response()
        if request.method == "GET":
            await stream.prepare(request)
            sessions[id].send = send
            sessions[id].listened.set()
            await asyncio.Future()
        if TRANSPORT == "sse":
            spawn(answer_on_stream(sent, sessions[id]))
        elif reply := await answer(sent, send, sessions.get(id) or Session()):
            if not stream.prepared:
                return web.Response(body=reply, content_type="application/json", headers=headers)
            await send(reply)
            return stream
        return web.Response(status=202)

    server = web.Server(handle, handler_cancellation=True, access_log=None)
    listening = socket.socket(fileno=int(sys.argv[4]))
    await asyncio.get_running_loop().create_server(server, sock=listening, backlog=1024)
    await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(serve_stdio() if TRANSPORT == "stdio" else serve_http())
