"""Once a server has listed, no list waits long for a further process of it."""

import asyncio

import pytest

from tests.sessions.windows import A, count, window
from tests.support import ANN, BOB, ERAS, HANDSHAKE, STATELESS, TWO_CALLERS, until

PROMPTLY = 4
"""Seconds: a second and what a busy machine adds, but less than `timeouts.list_wait`."""


@pytest.fixture
async def server(stateful):
    """Its prompts are `always`, the session's capabilities, and `private` once it has counted."""

    def prompts(call):
        names = ["always", *sorted(call.capabilities)]
        names += ["private"] if server.states[call.session].count else []
        return {"prompts": [{"name": name} for name in names]}

    server = await stateful()
    server.upstream.on("prompts/list", prompts)
    return server


async def names(client):
    listed = await asyncio.wait_for(client.names(), PROMPTLY)
    return [name.removeprefix("up__") for name in listed]


async def comes_to_list(client, *expected):
    async def listed():
        return await names(client) == list(expected)

    await until(listed)


@pytest.mark.parametrize("revision", ERAS)
async def test_the_first_client_of_a_running_gateway_gets_all_tools(server, serve, revision):
    gateway = await serve({"up": server.entry()})
    server.upstream.hold("initialize")
    client = await window(gateway, revision, A, name="a")

    listed = await asyncio.wait_for(client.list("tools"), PROMPTLY)

    assert len(listed["tools"]) == len(server.upstream.entries["tools"])
    assert listed.get("ttlMs") == (0 if client.stateless else None)


async def test_the_running_process_is_asked_before_a_further_one_competes_with_it(server, serve):
    def prompts(call):
        running.append(len(server.upstream.sessions))
        return {"prompts": [{"name": "always"}]}

    running = []
    server.upstream.on("prompts/list", prompts)
    gateway = await serve({"up": server.entry()})

    assert await names(await window(gateway, STATELESS, name="a")) == ["always"]
    assert running[0] == 1


async def test_the_exact_list_follows_with_a_notice_and_its_process_goes(server, serve):
    gateway = await serve({"up": server.entry()})
    assert await names(await window(gateway, STATELESS)) == ["always"]
    server.upstream.hold("initialize")
    client = await window(gateway, HANDSHAKE, sample="text")
    assert await names(client) == ["always"]

    server.upstream.release()

    await client.hears("prompts/list_changed")
    assert await names(client) == ["always", "sampling"]
    await until(lambda: len(server.upstream.open_sessions) == 1)


async def test_the_list_of_the_nearest_capabilities_stands_in(server, serve):
    gateway = await serve({"up": server.entry()})
    both = await window(gateway, STATELESS, name="a", sample="text")
    await comes_to_list(both, "always", "elicitation", "sampling")
    await comes_to_list(await window(gateway, STATELESS), "always")
    server.upstream.hold("initialize")

    client = await window(gateway, STATELESS, A, name="a", sample="text")

    assert await names(client) == ["always", "elicitation", "sampling"]


async def test_exact_lists_are_remembered_across_restarts(server, serve):
    exact = {"sample": ["always", "sampling"], "name": ["always", "elicitation"]}
    gateway = await serve({"up": server.entry()})
    for option, expected in exact.items():
        await comes_to_list(await window(gateway, STATELESS, **{option: "x"}), *expected)
    await gateway.close()

    gateway = await serve({"up": server.entry()})
    server.upstream.hold("initialize")

    for option, expected in exact.items():
        assert await names(await window(gateway, STATELESS, **{option: "x"})) == expected


async def test_a_list_from_a_session_with_state_never_stands_in(server, serve):
    gateway = await serve({"up": server.entry()}, auth=TWO_CALLERS)
    ann, bob = await window(gateway, HANDSHAKE, key=ANN), await window(gateway, HANDSHAKE, key=BOB)
    assert await names(ann) == ["always"]
    await count(ann)
    server.upstream.changed("prompts")
    await comes_to_list(ann, "always", "private")
    server.upstream.hold("initialize")

    assert await names(bob) == ["always"]


async def test_a_list_for_other_forwarded_headers_never_stands_in(upstream, serve):
    up = await upstream(HANDSHAKE)
    up.on("prompts/list", lambda call: {"prompts": [{"name": call.headers.get("X-User", "none")}]})
    gateway = await serve({"up": up.entry(forward_headers={"X-User": "X-User"})})
    ann, bob = [await gateway.connect(headers={"X-User": name}) for name in ("ann", "bob")]
    assert await ann.names() == ["up__ann"]
    up.hold("initialize")

    listing = bob.start(bob.names())
    await asyncio.wait([listing], timeout=1.5)
    up.release()

    assert await listing == ["up__bob"]
