"""An MCP server of either era. It trusts its requests, and encodes what it can beforehand."""

import asyncio
import itertools
from typing import Any, Protocol

import orjson

from bench.trial import ENTRIES_KEY, NEVER, REVISIONS, TASKS, Upstreams
from bench.upstream import content

Json = dict[str, Any]
INFO = {"name": "bench-upstream", "version": "1"}
CAPABILITIES = {
    "prompts": {"listChanged": True},
    "tools": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
}


class Outlet(Protocol):
    """Where the messages for one request go."""

    def send(self, message: bytes) -> None: ...

    def finish(self, message: bytes) -> None: ...


def encode(**message: Any) -> bytes:
    return orjson.dumps({"jsonrpc": "2.0", **message})


def respond(outlet: Outlet, request: Json, *result: bytes) -> None:
    head = b'{"jsonrpc":"2.0","id":%b,"result":' % orjson.dumps(request["id"])
    outlet.finish(b"".join((head, *result, b"}")))


class Server:
    def __init__(self, spec: Upstreams, name: str) -> None:
        self.spec = spec
        self.name = name
        self.stateless = spec.era == "stateless"
        self.listeners: dict[Outlet, Json] = {}
        """Each open channel for change notices, with the `params` that its notices carry."""
        self._entries = spec.entries
        self._pages: dict[tuple[str, int], bytes] = {}
        self._asked: dict[int, tuple[Outlet, Json]] = {}
        self._numbers = itertools.count()
        self._results = {}
        for method, result in content.results(spec).items():
            encoded = self._complete(result, spec.read_ttl_ms if "contents" in result else None)
            self._results[method] = encoded.split(content.MARK.encode())

    def receive(self, message: Json, outlet: Outlet) -> None:
        method = message.get("method")
        if "id" not in message:
            if method == "notifications/initialized" and self.spec.asks_roots:
                outlet.send(encode(id="roots", method="roots/list"))
        elif method is None:
            asked = self._asked.pop(message["id"], None)
            if asked and "result" in message:
                self._answer(*asked, message["result"]["content"])
        elif method in ("tools/call", "tasks/get") and self.spec.tasks:
            self._task(outlet, message)
        elif method == "tools/call" and self.spec.asks:
            self._ask(outlet, message)
        elif method in self._results:
            self._answer(outlet, message, message["params"].get("arguments"))
        elif method in ENTRIES_KEY:
            self._list(outlet, message)
        elif method == "subscriptions/listen" and self.stateless:
            params = {"_meta": {"io.modelcontextprotocol/subscriptionId": message["id"]}}
            self.listeners[outlet] = params
            agreed = {**params, "notifications": message["params"]["notifications"]}
            outlet.send(encode(method="notifications/subscriptions/acknowledged", params=agreed))
        elif (result := self._describe(method)) is not None:
            respond(outlet, message, self._complete(result, self.spec.list_ttl_ms))
        else:
            error = {"code": -32601, "message": "Method not found"}
            outlet.finish(encode(id=message["id"], error=error))

    def _list(self, outlet: Outlet, request: Json) -> None:
        start = int(request.get("params", {}).get("cursor", 0))
        page = self._page(ENTRIES_KEY[request["method"]], start)
        if self.spec.list_changes:
            page = page.replace(b'"title":"', b'"title":"%d ' % next(self._numbers), 1)
        if delay := self.spec.list_seconds:
            asyncio.get_running_loop().call_later(delay, respond, outlet, request, page)
        else:
            respond(outlet, request, page)

    def add_prompt(self) -> None:
        self._entries += 1
        self._pages.clear()
        for outlet, params in self.listeners.items():
            outlet.send(encode(method="notifications/prompts/list_changed", params=params))

    def _describe(self, method: str) -> Json | None:
        revision = REVISIONS[self.spec.era]
        if method == "server/discover" and self.stateless:
            meta = {"io.modelcontextprotocol/serverInfo": INFO}
            offered = CAPABILITIES | ({"extensions": {TASKS: {}}} if self.spec.tasks else {})
            return {"supportedVersions": [revision], "capabilities": offered, "_meta": meta}
        if method == "initialize" and not self.stateless:
            return {"protocolVersion": revision, "capabilities": CAPABILITIES, "serverInfo": INFO}
        if method in ("ping", "resources/subscribe", "resources/unsubscribe"):
            return {}
        return {"resourceTemplates": []} if method == "resources/templates/list" else None

    def _complete(self, result: Json, ttl_ms: int | None) -> bytes:
        if self.stateless:
            result = {"resultType": "complete", **result}
            if ttl_ms is not None:
                result |= {"ttlMs": ttl_ms, "cacheScope": "public" if ttl_ms else "private"}
        return orjson.dumps(result)

    def _page(self, kind: str, start: int) -> bytes:
        if (kind, start) not in self._pages:
            end = min(start + (self.spec.page or self._entries), self._entries)
            page: Json = {
                kind: [content.entry(self.spec, self.name, kind, n) for n in range(start, end)]
            }
            if end < self._entries:
                page["nextCursor"] = str(end)
            self._pages[kind, start] = self._complete(page, self.spec.list_ttl_ms)
        return self._pages[kind, start]

    def _ask(self, outlet: Outlet, request: Json) -> None:
        if not self.stateless:
            question_id = next(self._numbers)
            self._asked[question_id] = outlet, request
            outlet.send(encode(id=question_id, **content.QUESTION))
        elif answers := request["params"].get("inputResponses"):
            self._answer(outlet, request, answers["topic"]["content"])
        else:
            result = {"resultType": "input_required", "inputRequests": {"topic": content.QUESTION}}
            respond(outlet, request, orjson.dumps(result))

    def _task(self, outlet: Outlet, request: Json) -> None:
        """A task's id is the mark that its result ends with."""
        params = request["params"]
        if request["method"] == "tools/call":
            mark = f"{self.name}/{params['name']} {params['arguments']['topic']}"
            task = {"resultType": "task", "taskId": mark, "status": "working"}
        else:
            mark = params["taskId"]
            result = orjson.Fragment(mark.encode().join(self._results["tools/call"]))
            task = {"resultType": "complete", "taskId": mark, "status": "completed"}
            task["result"] = result
        respond(outlet, request, orjson.dumps(task | content.TASK))

    def _answer(self, outlet: Outlet, request: Json, arguments: Json | None) -> None:
        params = request["params"]
        if arguments:
            if arguments["topic"] == NEVER:
                return
            mark = f"{self.name}/{params['name']} {arguments['topic']}"
        elif "ref" in params:
            mark = f"{self.name}/{params['ref']['name']} {params['argument']['value']}"
        else:
            mark = f"{self.name}/{params['uri'].rpartition('/')[2]}"
        before, after = self._results[request["method"]]
        respond(outlet, request, before, orjson.dumps(mark)[1:-1], after)
