"""A token whose groups are unknown is told why it is refused, and the log says so too."""

import logging

import pytest

from tests.support import ERAS, failure, until

WHY = "groups are unknown"


@pytest.fixture
async def gateway(upstream, serve, provider):
    db = await upstream()
    db.everywhere("drop", "Dropped")
    groups = {"contractors": {"deny": ["db__*"]}}
    oauth = {"issuer": provider.issuer, "audiences": ["gw"], "groups": groups}
    return await serve({"db": db}, auth={"oauth": oauth}, search=True)


@pytest.mark.parametrize("revision", ERAS)
@pytest.mark.parametrize("method", ["tools/call", "prompts/get", "resources/read"])
async def test_a_refusal_says_why_but_not_what_exists(gateway, provider, revision, method):
    client = await gateway.connect(revision, key=provider.token("gw", hasgroups=True))

    real, made_up = [await failure(client.use(method, n)) for n in ("db__drop", "db__none")]

    assert WHY in real.message and "too many" in real.message
    assert real.message.replace("drop", "none") == made_up.message


async def test_the_log_says_why_too(gateway, provider, caplog):
    caplog.set_level(logging.INFO, "gateway")
    client = await gateway.connect(key=provider.token("gw", hasgroups=True))

    assert WHY in await client.tool_text("call_tool", name="db__drop")

    await until(lambda: any("db__drop" in line and WHY in line for line in caplog.messages))


async def test_a_hidden_servers_endpoint_says_why(gateway, provider):
    headers = {"Authorization": f"Bearer {provider.token('gw', hasgroups=True)}"}
    for name in ("db", "none"):
        status, body = await gateway.get(f"/servers/{name}/mcp", headers)
        assert status == 404 and WHY in str(body)


async def test_a_member_gets_the_plain_refusal(gateway, provider):
    client = await gateway.connect(key=provider.token("gw", groups=["contractors"]))
    assert (await failure(client.call("db__drop"))).message == "Unknown tool: 'db__drop'"
