"""What 0.1.0 stored opens whole.

Commit 8eab51e wrote all that is in `released`, with lifetimes of a hundred years. Do not write it
again. Its token file is in tests/auth/released, and its audit lines are in tests/cli/released.
"""

import base64
import json
import shutil
from pathlib import Path

import pytest

from gateway.auth.outbound.token_store import Vault
from gateway.config.model import Config, ServerConfig
from gateway.replicas.connect import cluster_for
from gateway.state.seal import Sealer
from gateway.telemetry.metrics import Metrics
from tests.cli.conftest import Shell
from tests.cluster.servers import Redis
from tests.support import ANN, BOB, HANDSHAKE, TWO_CALLERS, failure, until
from tests.upgrade import servers

RELEASED = Path(__file__).parent / "released"
ISSUED = json.loads((RELEASED / "issued.json").read_text())
"""What its clients held."""
SECRET = json.loads((RELEASED / "key.json").read_text())["secret"]


@pytest.fixture
def local(tmp_path):
    """The settings of a gateway that inherits the state folder."""
    folder = tmp_path / "state"
    folder.mkdir()
    for name in ("key.json", "state.sqlite"):
        shutil.copy(RELEASED / name, folder)
    return {"state_dir": folder, "auth": TWO_CALLERS}


@pytest.fixture
async def redis(tmp_path, endings):
    """The settings of a replica that inherits the contents of Redis."""
    server = await endings.upstreams.enter_async_context(Redis(tmp_path / "redis"))
    for key, value in json.loads((RELEASED / "redis.json").read_text()).items():
        server.run("SET", key, base64.b64decode(value))
    return {"redis": server.url, "secret": SECRET, "auth": TWO_CALLERS}


async def resume(gateway, session_id, key=ANN):
    client = await gateway.connect(HANDSHAKE, key=key, initialize=False)
    client.link.session_id = session_id
    return client


async def sessions_carry_on(upstream, serve, settings, ids):
    docs = await servers.docs(upstream)
    gateway = await serve({"docs": docs}, **settings)
    client = await resume(gateway, ids["open"])
    await client.listen()
    await until(lambda: docs.subscriptions and docs.channels)
    docs.updated("memo://plan")
    assert (await client.hears("resources/updated"))["uri"] == "memo://docs__plan"
    assert await client.tool_text("docs__chatty") == "done"
    assert [line["data"] for line in client.heard("message")] == ["loud"]
    assert "elicitation" in docs.calls("initialize")[-1].params["capabilities"]
    for refused in (await resume(gateway, ids["ended"]), await resume(gateway, ids["open"], BOB)):
        assert (await refused.post(refused.message("ping"))).status == 404


async def test_sessions_in_the_state_folder_carry_on(upstream, serve, local):
    await sessions_carry_on(upstream, serve, local, ISSUED["local"])


@pytest.mark.replicas
async def test_sessions_in_redis_carry_on(upstream, serve, redis):
    await sessions_carry_on(upstream, serve, redis, ISSUED["redis"])


@pytest.mark.replicas
async def test_tokens_in_redis_open(redis, tmp_path, endings):
    notes = ServerConfig(url="https://notes.example.com/mcp", oauth={})
    config = Config(mcpServers={"notes": notes}, redis=redis["redis"], secret=SECRET)
    cluster = cluster_for(config, Sealer(config), Metrics())
    endings.gateways.push_async_callback(cluster.close)
    await cluster.start()
    tokens = await Vault(tmp_path, Sealer(config), cluster).store("notes", notes).load()
    assert (tokens.access_token, tokens.refresh_token, tokens.client.secret, tokens.scopes) == (
        "example-access-token",
        "example-refresh-token",
        "example-client-secret",
        ("read",),
    )


async def test_a_question_can_still_be_answered(upstream, serve, local):
    gateway = await serve({"tickets": await servers.tickets(upstream)}, **local)
    retry = {
        "name": "tickets__triage",
        "arguments": {"queue": "caf\u00e9"},
        "requestState": ISSUED["requestState"],
        "inputResponses": {"ticket": {"action": "decline"}},
    }
    ann, bob = [await gateway.connect(key=key, answers={}) for key in (ANN, BOB)]
    assert (await ann.once("prompts/get", retry))["messages"][0]["content"]["text"] == "step 2"
    assert (await failure(bob.once("prompts/get", retry))).code == -32602


async def test_a_program_starts_with_its_first_clients_capabilities(upstream, serve, local):
    notes = await upstream(HANDSHAKE, "stdio")
    await serve({"notes": servers.program(notes)}, **local)
    assert "sampling" in notes.calls("initialize")[0].params["capabilities"]


async def test_the_lock_accepts_what_it_did_and_no_more(upstream, serve):
    docs = await servers.docs(upstream)
    docs.tool("new")
    gateway = await serve({"docs": docs}, lock_file=RELEASED / "prompt-gateway.lock")
    client = await gateway.connect()
    assert (await client.names(), len(await client.names("tools"))) == (["docs__review"], 4)
    assert [entry["name"] for entry in (await gateway.status("docs"))["withheld"]] == ["new"]


async def test_tab_completes_the_names_that_it_listed(tmp_path, endings):
    (names,) = RELEASED.glob("names-*.json")
    (tmp_path / "prompt-gateway").mkdir()
    shutil.copy(names, tmp_path / "prompt-gateway")
    ran = await Shell(tmp_path, endings)(
        COMP_WORDS="prompt-gateway get --url http://127.0.0.1:18808/mcp docs__review ",
        COMP_CWORD="5",
        _PROMPT_GATEWAY_COMPLETE="complete_bash",
    )
    assert ran.out.split() == ["code=", "tone="]
