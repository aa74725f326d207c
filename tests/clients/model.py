"""A model that makes the tool calls of a script, and records what it is shown."""

import json
import re
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web

from tests.clients.model_apis import APIS


def named(tools, name):
    """A client's names for the gateway's tool `name`: each puts something of its own in front."""
    return [each for each in tools if re.search(rf"gw[_.-]+{re.escape(name)}$", each)]


class Model:
    """Serves every API at `url`. After the n-th tool result, it takes the script's n-th step.

    A step is `(tool, arguments)`, or a function of the `Turn` that gives that pair. The tool is
    named as the gateway lists it, or in full if it is the client's own. The model ends the
    conversation when the script is over, or when the client does not offer the tool.
    """

    def __init__(self, script):
        self.script, self.turns, self.url = script, [], None

    @asynccontextmanager
    async def serving(self):
        app = web.Application(client_max_size=2**26)
        app.add_routes(web.post(api.path, partial(self._answer, api)) for api in APIS)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
            yield self
        finally:
            await runner.cleanup()

    def _next_call(self, turn):
        if len(turn.results) >= len(self.script):
            return None, None
        step = self.script[len(turn.results)]
        tool, arguments = step(turn) if callable(step) else step
        offered = [tool] if tool in turn.tools else named(turn.tools, tool)
        return next(iter(offered), None), arguments

    async def _answer(self, api, request):
        turn, call = api.read(await request.json()), (None, None)
        # A request without tools is the client's own, such as one for a title.
        if turn.tools:
            self.turns.append(turn)
            call = self._next_call(turn)
        events = api.answer(turn, *call)
        if hasattr(api, "whole") and not turn.body.get("stream"):
            return web.json_response(api.whole(events))
        lines = (
            (f"event: {event['type']}\n" if "type" in event else "")
            + f"data: {json.dumps(event)}\n\n"
            for event in events
        )
        return web.Response(text="".join(lines), content_type="text/event-stream")
