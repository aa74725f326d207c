"""The Python clients' end of the line protocol that ../clients.py describes."""

import asyncio
import json
import sys
from functools import partial

from mcp import types


def plain(value):
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, exclude_none=True)
    return value


def emit(**line):
    print(json.dumps(line, default=plain), flush=True)


class Link:
    """One connection. A task of its own holds it, since the SDKs' failures cancel their task."""

    def __init__(self, connect, params):
        self._ready = asyncio.get_running_loop().create_future()
        self._left = asyncio.Event()
        self.holder = asyncio.create_task(self._hold(connect, params))

    def leave(self):
        self._left.set()
        if not self._ready.done():
            self.holder.cancel()

    async def _hold(self, connect, params):
        async with connect(**params) as opened:
            self._ready.set_result(opened)
            await self._left.wait()

    async def _run(self, action, params):
        greeting, actions = await asyncio.shield(self._ready)
        return greeting if action == "connect" else await actions[action](**params)

    async def do(self, action, params, within):
        work = asyncio.create_task(self._run(action, params))
        await asyncio.wait([work, self.holder], timeout=within, return_when="FIRST_COMPLETED")
        if work.done():
            return work.result()
        work.cancel()
        if self.holder.done():
            raise ConnectionError(repr(self.holder.exception()))
        raise TimeoutError


async def obey(connect):
    """`connect` opens a connection, and yields its greeting and its actions."""
    links = []
    while line := await asyncio.to_thread(sys.stdin.readline):
        order = json.loads(line)
        if order["action"] in ("connect", "leave") and links:
            links[-1].leave()
        if order["action"] == "connect":
            links.append(Link(connect, order["params"]))
        try:
            emit(result={} if order["action"] == "leave" else await links[-1].do(**order))
        except Exception as error:
            late = isinstance(error, TimeoutError)
            emit(error=getattr(error, "error", None) or {"message": repr(error), "late": late})
    for link in links[-1:]:
        link.leave()
    await asyncio.wait([link.holder for link in links], timeout=15)


async def on_progress(progress, total, message):
    emit(event="progress", value=progress)


async def on_log(params):
    emit(event="log", value=params.data)


async def on_elicit(context, params):
    if getattr(params, "mode", None) == "url":
        emit(event="url", value=params.url)
        return types.ElicitResult(action="accept")
    return types.ElicitResult(action="accept", content={"colour": "teal"})


async def on_sample(context, params):
    reply = types.TextContent(type="text", text=params.messages[0].content.text.upper())
    return types.CreateMessageResult(role="assistant", content=reply, model="upper")


def answering(root):
    async def on_roots(context):
        return types.ListRootsResult(roots=[types.Root(uri=root)])

    callbacks = {"sampling_callback": on_sample, "logging_callback": on_log}
    return callbacks | ({"list_roots_callback": on_roots} if root else {})


def reference(ref):
    kind = "PromptReference" if "name" in ref else "ResourceTemplateReference"
    return getattr(types, kind)(**ref)


def common_actions(client):
    """These have the same names in both SDKs."""
    return {
        "prompts/list": client.list_prompts,
        "prompts/get": client.get_prompt,
        "tools/list": client.list_tools,
        "tools/call": client.call_tool,
        "resources/list": client.list_resources,
        "resources/templates/list": client.list_resource_templates,
        "resources/read": client.read_resource,
        "completion/complete": lambda ref, argument: client.complete(reference(ref), argument),
        "call with progress": partial(client.call_tool, progress_callback=on_progress),
    }
