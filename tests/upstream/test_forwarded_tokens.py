"""With `forward_headers`, what an upstream says about one caller's token is that caller's alone."""

from contextlib import suppress

import pytest
from aiohttp import web

from tests.support import ANN, BOB, HANDSHAKE, TWO_CALLERS, RpcError, failure, until

FORWARDED = {"X-Token": "X-Token"}
TOKEN = "anns-own-0123456789"


async def test_one_callers_refused_handshake_is_not_anothers_error(upstream, serve):
    docs = await upstream(HANDSHAKE)
    docs.prompt("review")

    async def check_token(request, message):
        token = request.headers.get("X-Token")
        if token is None:
            return web.Response(status=401)
        if token == TOKEN and message.get("method") == "initialize":
            return web.json_response(RpcError(-32001, "Ann is suspended").reply(message["id"]))
        return None

    docs.intercept = check_token
    gateway = await serve({"docs": docs.entry(forward_headers=FORWARDED)}, auth=TWO_CALLERS)
    ann = await gateway.connect(key=ANN, headers={"X-Token": TOKEN})
    bob = await gateway.connect(key=BOB, headers={"X-Token": "bobs"})
    assert "suspended" in (await failure(ann.get("docs__review"))).message
    assert await bob.text("docs__review") == "review"


async def test_a_token_that_a_failed_list_quotes_is_not_logged(upstream, serve, caplog):
    docs = await upstream()
    docs.on("prompts/list", lambda call: RpcError(-32001, f"{call.headers['X-Token']} has expired"))
    gateway = await serve({"docs": docs.entry(forward_headers=FORWARDED)})
    await failure((await gateway.connect(headers={"X-Token": TOKEN})).list())
    assert TOKEN not in caplog.text + str(await gateway.status())


async def test_an_open_stream_hears_the_session_of_a_renewed_token(upstream, serve):
    docs = await upstream(HANDSHAKE)
    docs.prompt("review")
    gateway = await serve({"docs": docs.entry(forward_headers=FORWARDED)})
    client = await gateway.connect(HANDSHAKE, headers={"X-Token": "old"})
    await client.listen()
    client.link.headers["X-Token"] = "new"
    await client.get("docs__review")
    await client.list()

    docs.prompt("new")
    docs.calls("prompts/get")[0].session.notify("notifications/prompts/list_changed")
    await client.hears("prompts/list_changed")


async def served(client):
    with suppress(RpcError):
        return await client.get("docs__review")


@pytest.mark.parametrize("without_token", [401, 500])
async def test_server_errors_for_one_token_take_nothing_down(without_token, upstream, serve):
    docs, revoked, tokens = await upstream(HANDSHAKE), set(), []
    docs.prompt("review")

    async def check_token(request, message):
        tokens.append(token := request.headers.get("X-Token"))
        if token is None:
            return web.Response(status=without_token)
        return web.Response(status=500) if token in revoked else None

    docs.intercept = check_token
    servers, timeouts = {"docs": docs.entry(forward_headers=FORWARDED)}, {"retry_max": 0.1}
    gateway = await serve(servers, auth=TWO_CALLERS, timeouts=timeouts | {"health_check": 0.05})
    ann = await gateway.connect(key=ANN, headers={"X-Token": TOKEN})
    bob = await gateway.connect(key=BOB, headers={"X-Token": "bobs"})
    await until(lambda: served(ann))
    await bob.get("docs__review")

    revoked.add(TOKEN)
    await failure(ann.get("docs__review"))
    tokens.clear()
    await until(lambda: tokens.count("bobs") >= 2)
    assert await bob.text("docs__review") == "review"
