"""Many callers at once: nothing that is marked for one reaches another."""

import asyncio
import random
import re

import aiohttp
import pytest

from tests.support import ERAS, HANDSHAKE, META, STATELESS, form, roots, until

CALLERS = [f"({n})" for n in range(50)]


def keys_of(callers):
    keys = {f"caller {n}": {"key": f"key-{n}"} for n in range(callers)}
    return {"keys": {"ops": {"key": "ops-key", "admin": True}, **keys}}


def personal(fake):
    """Marks all that a server says with the forwarded token, or with its session's first user."""

    def owner(call):
        state = vars(call.session)
        return call.headers.get("X-User") or state.setdefault("owner", call.arguments.get("mark"))

    async def listing(call):
        mine = [{"name": f"of {call.headers['X-User']}"}] if "X-User" in call.headers else []
        return await fake.usual(call) | {"prompts": mine}

    async def work(call):
        call.progress(1, message=owner(call))
        call.log("error", owner(call))
        answers = await call.ask(who=form(f"Are you {owner(call)}?"), where=roots())
        return f"{owner(call)} {answers}"

    fake.on("prompts/list", listing)
    fake.tool("work", work)
    fake.resource("memo://mine", lambda call: f"Of {call.headers.get('X-User')}")
    for n in range(len(CALLERS)):
        fake.resource(f"memo://{CALLERS[n]}")
    return fake


@pytest.mark.parametrize("seed", [1, 2])
async def test_fifty_callers_interleave(upstream, serve, seed):
    fakes = {
        "new": await upstream(STATELESS, ttl_ms=60_000),
        "old": await upstream(HANDSHAKE),
        "sse": await upstream("2024-11-05", "sse"),
        "shared": await upstream(HANDSHAKE),
    }
    forwarding = {"forward_headers": {"X-Mark": "X-User"}, "cache_ttl": 60, "roots": "client"}
    servers = {name: personal(fake).entry(**forwarding) for name, fake in fakes.items()}
    # With one credential for all, only the gateway keeps this server's sessions apart.
    servers["shared"] = fakes["shared"].entry(roots="client")
    auth = keys_of(len(CALLERS))
    for n, mark in enumerate(CALLERS):
        allow = ["*__work", "*__of *", "*__memo://mine", f"*__memo://{mark}"]
        auth["keys"][f"caller {n}"]["allow"] = allow
    gateway = await serve(servers, auth=auth)

    async def act(n, mark, chance):
        options = {"answers": {"answer": mark}, "roots": [f"file:///{mark}"]}
        revision, path = chance.choice([*((era, "/mcp") for era in ERAS), (HANDSHAKE, "/sse")])
        client = await gateway.connect(
            revision, path, key=f"key-{n}", headers={"X-Mark": mark}, **options
        )
        await client.set_level("info")
        uris = await client.names("resources")
        watched = [uri for uri in uris if mark in uri]
        await client.listen(*watched)

        async def lists():
            assert await client.names() == [f"{name}__of {mark}" for name in ("new", "old", "sse")]

        async def reads():
            uri = chance.choice([uri for uri in uris[:6] if "mine" in uri])
            assert await client.resource_text(uri) == f"Of {mark}"

        async def calls():
            name = chance.choice(["new", "old", "shared"])
            params = {"name": f"{name}__work", "arguments": {"mark": mark}}
            meta = {"_meta": {"progressToken": "the same for all"}}
            result = await client.request("tools/call", params | meta)
            assert result["content"][0]["text"].count(mark) == 3

        async def updates():
            def heard():
                fake.updated(f"memo://{mark}")
                return client.heard("resources/updated")

            fake = chance.choice(list(fakes.values()))
            fake.changed()
            await until(heard)

        for step in chance.sample([lists, reads, calls, updates] * 2, 8):
            await step()
        return client

    clients = await asyncio.gather(
        *(act(n, mark, random.Random(f"{seed} {n}")) for n, mark in enumerate(CALLERS))
    )
    for mark, client in zip(CALLERS, clients, strict=True):
        assert set(re.findall(r"\(\d+\)", str(client.received))) == {mark}
        assert client.heard("progress")
        assert client.questions
    assert fakes["new"].count("resources/read") <= len(CALLERS), "reads were to come from the cache"


async def test_one_caller_with_two_tokens_shares_nothing_private(upstream, serve, provider):
    docs = await upstream(ttl_ms=60_000)
    docs.resource("memo://count", lambda call: str(docs.count("resources/read")))
    oauth = {"issuer": provider.issuer, "audiences": ["gateway"]}
    gateway = await serve({"docs": docs}, auth={"oauth": oauth})
    one, other = [
        await gateway.connect(path="/servers/docs/mcp", key=provider.token("gateway")) for _ in "12"
    ]
    read = [await client.resource_text("memo://count") for client in (one, other, one, other)]
    assert read == ["1", "2", "1", "2"]


@pytest.mark.timeout(180)
async def test_listing_opens_no_session_for_each_caller(upstream, serve):
    fakes = {f"server{n}": await upstream(HANDSHAKE) for n in range(40)}
    for fake in fakes.values():
        fake.prompt("review")
    gateway = await serve(fakes, auth=keys_of(3000), log={"audit": False})
    waiting, capabilities = iter(range(3000)), {"roots": {"listChanged": True}}
    hello = {"protocolVersion": HANDSHAKE, "capabilities": capabilities}
    meta = {META + "protocolVersion": STATELESS, META + "clientCapabilities": capabilities}

    async def post(http, headers, method, params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        async with http.post(gateway.url + "/mcp", json=message, headers=headers) as response:
            return response.headers, (await response.json())["result"]

    async def list_in_turn(http):
        for n in waiting:
            headers = {"Authorization": f"Bearer key-{n}", "Accept": "application/json"}
            if n % 2:
                params = {**hello, "clientInfo": {"name": f"client {n}", "version": "1"}}
                given, _ = await post(http, headers, "initialize", params)
                headers["Mcp-Session-Id"] = given["Mcp-Session-Id"]
            else:
                headers |= {"MCP-Protocol-Version": STATELESS, "Mcp-Method": "prompts/list"}
            _, listed = await post(http, headers, "prompts/list", {} if n % 2 else {"_meta": meta})
            assert len(listed["prompts"]) == 40

    async with aiohttp.ClientSession() as http:
        await asyncio.gather(*(list_in_turn(http) for _ in range(20)))
    assert max(len(fake.sessions) for fake in fakes.values()) <= 3
