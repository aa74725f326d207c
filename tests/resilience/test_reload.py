"""A changed config is applied without dropping a request."""

import asyncio
import gc
import json
import signal
import weakref

import pytest

from tests.resilience.scene import ended, every_way, posix
from tests.support import ERAS, HANDSHAKE, failure, until
from tests.support.running import Process, config_data

OFTEN = {"config_poll": 0.05}


@posix
async def test_an_edit_a_swapped_link_and_sighup_apply_and_a_bad_file_does_not(
    upstream, steady, connect, endings, tmp_path
):
    kept = await upstream(HANDSHAKE, "stdio")
    kept.tool("work")

    def config(name, **timeouts):
        servers = {"kept": kept, name: steady}
        return json.dumps(config_data(servers, tmp_path / "state", timeouts=OFTEN | timeouts))

    def publish(version, text):
        """As Kubernetes does: the file is a link through a link to a folder, which is swapped."""
        (tmp_path / version).mkdir()
        (tmp_path / version / "gateway.json").write_text(text)
        (tmp_path / "..next").symlink_to(version)
        (tmp_path / "..next").rename(tmp_path / "..data")

    gateway = Process(connect, tmp_path)
    endings.gateways.push_async_callback(gateway.close)
    file = tmp_path / "gateway.json"
    publish("..1", config("first"))
    file.symlink_to("..data/gateway.json")
    gateway.config_file, gateway.write_config = file, lambda *_, **__: None
    await gateway.start({})
    await gateway.settled()
    clients = [await gateway.connect(era) for era in ERAS]
    for client in clients:
        await client.listen()
    kept.hold("tools/call")
    call = clients[0].start(clients[0].tool_text("kept__work"))
    await kept.receives("tools/call")

    async def serves(name):
        async def mounted():
            return name in (await gateway.status())["upstreams"]

        await until(mounted)
        for client in clients:
            await client.hears("prompts/list_changed")
            assert await client.names() == [f"{name}__echo"]

    async def reload_error():
        return (await gateway.status())["config"]["reload_error"]

    file.write_text(config("edited"))
    await serves("edited")
    publish("..2", config("linked"))
    await serves("linked")

    errors = [None]
    for bad in (b'{"mcpServers": {', b'{"a": "\xff"}', b"[" * 100_000, b'{"mcpServers": {}}', None):
        file.write_bytes(bad) if bad else file.resolve().unlink()

        async def new_error():
            return (error := await reload_error()) != errors[-1] and error

        errors.append(await until(new_error))
        assert "gateway.json" in errors[-1]
        assert await clients[1].text("linked__echo") == "steady"

    publish("..3", config("mended", config_poll=3600))
    await serves("mended")
    assert await reload_error() is None
    file.write_text(config("signalled"))
    gateway.process.send_signal(signal.SIGHUP)
    await serves("signalled")

    kept.release()
    assert await call == "work"
    assert len(kept.sessions) == 1
    assert "Traceback" not in gateway.log


@every_way
async def test_a_removed_upstream_finishes_its_calls_and_then_goes(way, upstream, steady, serve):
    docs = await upstream(*way)
    docs.tool("work")
    gateway = await serve({"docs": docs, "steady": steady})
    client = await gateway.connect()
    docs.hold("tools/call")
    call = client.start(client.tool_text("docs__work"))
    await docs.receives("tools/call")
    await gateway.apply({"steady": steady})
    assert (await failure(client.call("docs__work"))).code == -32602
    assert not (await asyncio.wait([call], timeout=0.15))[0]
    docs.release()
    assert await call == "work"
    await until(lambda: not docs.open_sessions and not docs.channels)
    await until(lambda: all(ended(each.process["pid"]) for each in docs.sessions if each.process))


async def test_a_call_that_is_asking_outlives_its_upstreams_replacement(upstream, serve):
    docs = await upstream(HANDSHAKE, "stdio")
    docs.asks_once()
    gateway = await serve({"docs": docs})
    client, params = await gateway.connect(answers={"ticket": "7"}), {"name": "docs__triage"}
    asked = await client.once("tools/call", params)
    await gateway.apply({"docs": docs.entry(env={"LEVEL": "2"})})
    await gateway.settled()
    result = await client.once("tools/call", params | await client.retry_fields(asked))
    assert result["content"][0]["text"] == "Triage 7"
    await until(lambda: [s.process["env"].get("LEVEL") for s in docs.open_sessions] == ["2"])


@pytest.mark.parametrize("era", ERAS)
async def test_a_subscription_follows_its_upstream_to_a_new_url(era, upstream, serve):
    old, new = await upstream(era), await upstream(era)
    gateway = await serve({"docs": old})
    client = await gateway.connect()
    await client.listen("memo://docs__notes")
    await gateway.apply({"docs": new})
    await until(lambda: new.subscriptions and new.channels and not old.subscriptions)
    new.updated("memo://notes")
    await client.hears("resources/updated")


async def test_a_new_prefix_keeps_the_process_and_an_equal_config_tells_nobody(upstream, serve):
    docs = await upstream(HANDSHAKE, "stdio")
    docs.prompt("review")
    gateway = await serve({"docs": docs})
    client = await gateway.connect(HANDSHAKE, "/sse")
    await client.get("docs__review")
    await gateway.apply({"docs": docs})
    await client.request("ping")
    assert client.notices == []
    await gateway.apply({"docs": docs.entry(prefix="d")})
    await client.hears("prompts/list_changed")
    assert await client.text("d__review") == "review"
    assert len(docs.sessions) == 1


async def test_a_change_and_a_removal_in_a_row_drop_no_list(upstream, steady, serve):
    docs = await upstream(HANDSHAKE)
    docs.prompt("review")
    gateway = await serve({"docs": docs, "steady": steady})
    client = await gateway.connect()
    docs.hold("prompts/list")
    names = client.start(client.names())
    await docs.receives("prompts/list")
    await gateway.apply({"docs": docs.entry(prefix="d"), "steady": steady})
    await gateway.apply({"steady": steady})
    docs.release()
    assert await names == ["docs__review", "steady__echo"]
    await until(lambda: not docs.open_sessions)


async def test_nothing_of_an_old_config_stays_in_memory(upstream, serve):
    docs = await upstream(ttl_ms=60_000)
    docs.everywhere("echo", "hello")
    gateway = await serve({"docs": docs})
    clients, retired = [await gateway.connect(era) for era in ERAS], weakref.WeakSet()
    for round in range(3):
        for client in clients:
            await client.listen(id=round)
            await client.names()
            await client.read("memo://docs__echo")
        retired.add(gateway.app.router.mounts["docs"].backend)
        await gateway.apply({"docs": docs.entry(headers={"Round": str(round)})})

    def all_freed():
        gc.collect()
        return not retired

    await until(all_freed, 5)
