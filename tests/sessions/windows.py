"""Clients of a `StatefulServer` that the gateway serves as `up`."""

import json
import re

from tests.support import ANN

A, B = "file:///work/a", "file:///work/b"
"""Two projects."""
LOST = "mcp_gateway_upstream_sessions_lost_total"
SAYS_LOST = re.compile("restart|lost", re.IGNORECASE)
OFTEN = {"health_check": 0.05}
"""`timeouts` under which the gateway soon acts on a clock that has been moved."""


def keys(count):
    """An `auth` section with an operator and this many callers, and the callers' keys."""
    keys = {f"user{number}": f"key-of-user-{number:016}" for number in range(count)}
    entries = {name: {"key": key} for name, key in keys.items()}
    return {"keys": {"ann": {"key": ANN, "admin": True}, **entries}}, list(keys.values())


def restarted(result):
    """Whether a result tells its client that state was lost."""
    return bool(result.get("_meta", {}).get("prompt-gateway/restarted"))


def report(result):
    """What the server said in a result of any kind, and the gateway's `restarted`."""
    match result:
        case {"content": [block]} | {"contents": [block]} | {"messages": [{"content": block}]}:
            return {**json.loads(block["text"]), "restarted": restarted(result)}
    raise AssertionError(result)


async def window(gateway, revision, project=None, *, name=None, stream=True, **options):
    """A client that works in `project`, and answers every form with its `name`."""
    declared = {"roots": project and [project], "answers": name and {"answer": name}}
    client = await gateway.connect(revision, **declared | options)
    if stream and not client.stateless:
        await client.listen()
    return client


async def call(client, tool, *, id=None, server="up", **arguments):
    params = {"name": f"{server}__{tool}", "arguments": arguments}
    return report(await client.request("tools/call", params, id=id))


async def get(client):
    """Uses a session without running a tool in it."""
    return report(await client.get("up__look"))


async def folder(client):
    return (await call(client, "look"))["folder"]


async def count(client):
    return (await call(client, "count"))["count"]


async def begin(server, client, tool, gate, **arguments):
    """Starts a call whose id is `gate`, and gives its task once the tool waits at that gate."""
    task = client.start(call(client, tool, id=gate, after=gate, **arguments))
    await server.reaches(gate)
    return task


def forms(client):
    """The messages of the forms that a client has been shown."""
    shown = [each for each in client.questions if each["method"] == "elicitation/create"]
    return [each["params"]["message"] for each in shown]
