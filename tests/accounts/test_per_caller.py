"""`grant: per_caller`, as clients see it."""

import asyncio

import pytest

from gateway.config.model import Config
from gateway.routing.naming.lock import Lock
from tests.accounts.people import PER_CALLER, Page, person_of
from tests.cluster.fleet import counting
from tests.support import ERAS, HANDSHAKE, STATELESS, failure, until
from tests.support.running import ANN, BOB, TWO_CALLERS


def stored(gateway):
    return list((gateway.folder / "state/tokens").glob("*.json"))


@pytest.mark.parametrize("client_era", ERAS)
@pytest.mark.parametrize("server", [(STATELESS,), (HANDSHAKE,), ("2024-11-05", "sse")], ids=str)
async def test_from_the_connect_tool_to_ones_own_account_and_back(
    client_era, server, start_notes, upstream, serve
):
    notes, docs = await start_notes(*server, ttl_ms=60_000, scope="public"), await upstream()
    docs.tool("find")
    servers = {"notes": notes.entry(oauth=PER_CALLER), "docs": docs}
    gateway = await serve(servers, auth=TWO_CALLERS)
    ann, bob = [await gateway.connect(client_era, key=key) for key in (ANN, BOB)]
    await ann.listen()
    await bob.listen()
    assert await ann.names("tools") == ["notes__connect", "docs__find"]
    assert (await ann.tool_text("notes__connect")).endswith(f" {gateway.url}/connect/notes")

    await Page(gateway, ANN).connect("ann@notes")
    await ann.hears("tools/list_changed")
    assert await ann.names("tools") == ["notes__whoami", "docs__find"]
    assert await ann.names() == ["notes__whoami", "notes__of-ann@notes"]
    (uri,) = await ann.names("resources")
    assert await ann.resource_text(uri) == "ann@notes"

    assert await bob.names("tools") == ["notes__connect", "docs__find"]
    assert await bob.names() == []
    assert "/connect/notes" in (await failure(bob.read(uri))).message
    assert (await bob.call("notes__whoami"))["isError"]
    assert not bob.heard("tools/list_changed")
    await Page(gateway, BOB).connect("bob@notes")
    assert await bob.resource_text(uri) == "bob@notes"

    ann.notices.clear()
    await Page(gateway, ANN).disconnect()
    await until(lambda: ann.heard("tools/list_changed"))
    assert await ann.names("tools") == ["notes__connect", "docs__find"]
    await failure(ann.read(uri))
    assert await bob.tool_text("notes__whoami") == "bob@notes"
    assert (await gateway.status("notes"))["state"] == "up"
    assert len(stored(gateway)) == 1


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize(("tool", "told"), [("whoami", "ann"), ("connect", "is connected.")])
async def test_a_url_question_leads_there_and_the_call_goes_on(era, tool, told, gateway):
    client = await gateway.connect(era, key=ANN, answers={})
    call = client.start(client.tool_text(f"notes__{tool}"))
    (question,) = await until(lambda: client.questions)
    assert question["params"]["url"] == f"{gateway.url}/connect/notes"
    await Page(gateway, ANN).connect("ann")
    assert (await call).endswith(told)


async def test_whoever_declines_is_not_asked_again(gateway):
    client = await gateway.connect(key=ANN, answers={})
    client.answer = lambda question: {"action": "decline"}
    assert "/connect/notes" in (await failure(client.get("notes__whoami"))).message
    assert len(client.questions) == 1


@pytest.mark.parametrize("era", ERAS)
async def test_the_servers_own_endpoint_works_before_and_after(era, gateway):
    client = await gateway.connect(era, "/servers/notes/mcp", key=BOB)
    assert (await client.describe())["capabilities"]["tools"] == {"listChanged": True}
    assert await client.names("tools") == ["connect"]
    await Page(gateway, BOB).connect("bob")
    assert await client.tool_text("whoami") == "bob"


async def test_a_session_outlives_a_refresh_but_not_another_sign_in(
    start_notes, serve, provider, clock
):
    notes = counting(await start_notes(HANDSHAKE))
    gateway = await serve({"notes": notes.entry(oauth=PER_CALLER)}, auth=TWO_CALLERS)
    client, page = await gateway.connect(key=ANN), Page(gateway, ANN)
    await page.connect("at-work")
    assert await client.tool_text("notes__count") == "1"
    provider.revoke(lambda grant: True, refresh_tokens=False)
    counts = await asyncio.gather(*(client.tool_text("notes__count") for _ in range(5)))
    assert sorted(counts) == list("23456")
    assert len(provider.grants("refresh_token")) == 1

    await page.connect("at-home")
    assert await client.tool_text("notes__count") == "1"
    people = {
        (call.session.id, person_of(call.headers)) for call in notes.received if call.session.id
    }
    assert len(people) == len(dict(people))


@pytest.mark.parametrize("era", ERAS)
async def test_notices_and_subscriptions_follow_the_account(era, start_notes, serve):
    notes = await start_notes(era)
    gateway = await serve({"notes": notes.entry(oauth=PER_CALLER)}, auth=TWO_CALLERS)
    client, page = await gateway.connect(key=ANN), Page(gateway, ANN)
    await page.connect("ann")
    await client.listen(*await client.names("resources"))
    await client.names()
    await until(lambda: notes.subscriptions)
    notes.updated("memo://whoami")
    await client.hears("resources/updated")
    notes.prompt("new")
    notes.changed()
    await client.hears("prompts/list_changed")

    await page.disconnect()
    await client.hears("tools/list_changed")
    notes.updated("memo://whoami")
    await client.names()
    assert len(client.heard("resources/updated")) == 1
    await page.connect("ann")
    await client.hears("resources/updated")


async def test_a_revoked_sign_in_concerns_its_owner_alone(gateway, provider):
    ann, bob = [await gateway.connect(key=key) for key in (ANN, BOB)]
    await Page(gateway, ANN).connect("ann")
    await Page(gateway, BOB).connect("bob")
    assert await ann.text("notes__whoami") == "ann"
    provider.revoke(lambda grant: grant["person"] == "ann")
    assert "/connect/notes" in await ann.tool_text("notes__whoami")
    assert await ann.names("tools") == ["notes__connect"]
    assert await bob.text("notes__whoami") == "bob"
    status = await gateway.status("notes")
    assert (status["state"], status["last_error"]) == ("up", None)


async def test_more_scopes_are_asked_for_at_the_next_connection(gateway, notes, provider):
    client, page = await gateway.connect(key=ANN), Page(gateway, ANN)
    await page.connect("ann")
    provider.guard(notes, "write")
    assert "/connect/notes" in (await failure(client.get("notes__whoami"))).message
    await page.connect("ann")
    assert await client.text("notes__whoami") == "ann"


@pytest.mark.parametrize("era", ERAS)
async def test_disconnecting_closes_that_persons_streams(era, start_notes, serve):
    notes = await start_notes(era)
    gateway = await serve({"notes": notes.entry(oauth=PER_CALLER)}, auth=TWO_CALLERS)
    for key in (ANN, BOB):
        await Page(gateway, key).connect(key)
        await (await gateway.connect(key=key)).call("notes__whoami")
    await until(lambda: len(notes.channels) == 2)
    await Page(gateway, ANN).disconnect()
    await until(lambda: len(notes.channels) == 1)
    assert (await gateway.status("notes"))["connections"] == 1


async def test_disconnecting_revokes_at_the_issuer(gateway, provider):
    await Page(gateway, ANN).connect("ann")
    await Page(gateway, ANN).disconnect()
    await until(lambda: not provider.live and not provider.refreshable)


async def test_tokens_are_sealed_for_their_owner_and_outlive_a_restart(
    gateway, notes, serve, provider
):
    await Page(gateway, ANN).connect("ann")
    (anns,) = stored(gateway)
    await Page(gateway, BOB).connect("bob")
    await gateway.close()
    kept = b"".join(path.read_bytes() for path in gateway.folder.rglob("*") if path.is_file())
    assert not [token for token in provider.issued if token.encode() in kept]
    (bobs,) = set(stored(gateway)) - {anns}
    bobs.write_bytes(anns.read_bytes())

    gateway = await serve({"notes": notes.entry(oauth=PER_CALLER)}, auth=TWO_CALLERS)
    assert await (await gateway.connect(key=ANN)).text("notes__whoami") == "ann"
    assert await (await gateway.connect(key=BOB)).names("tools") == ["notes__connect"]


async def test_a_connection_that_nobody_uses_moves_to_a_new_secret(notes, serve):
    servers, old, new = (
        {"notes": notes.entry(oauth=PER_CALLER)},
        "old secret " * 4,
        "new secret " * 4,
    )
    gateway = await serve(servers, auth=TWO_CALLERS, secret=old)
    await Page(gateway, ANN).connect("ann")
    (path,) = stored(gateway)
    before = path.read_bytes()
    await gateway.apply(servers, auth=TWO_CALLERS, secret=new, previous_secrets=[old])
    await until(lambda: path.read_bytes() != before)
    await gateway.close()
    gateway = await serve(servers, auth=TWO_CALLERS, secret=new)
    assert await (await gateway.connect(key=ANN)).text("notes__whoami") == "ann"


@pytest.mark.parametrize("how", ["reload", "restart"])
async def test_a_new_key_under_an_old_name_inherits_nothing(how, gateway, notes, serve):
    await Page(gateway, ANN).connect("ann")
    await Page(gateway, BOB).connect("bob")
    servers, successor = {"notes": notes.entry(oauth=PER_CALLER)}, "another-key-0123456789abcdef"
    auth = {"keys": TWO_CALLERS["keys"] | {"bob": {"key": successor}}}
    if how == "reload":
        await gateway.apply(servers, auth=auth)
    else:
        await gateway.close()
        gateway = await serve(servers, auth=auth)
    assert await (await gateway.connect(key=successor)).names("tools") == ["notes__connect"]
    await until(lambda: len(stored(gateway)) == 1)
    assert await (await gateway.connect(key=ANN)).text("notes__whoami") == "ann"


async def test_a_removed_key_loses_its_tokens_on_a_removed_upstream_too(
    gateway, upstream, provider
):
    await Page(gateway, ANN).connect("ann")
    await Page(gateway, BOB).connect("bob")
    await gateway.apply({"docs": await upstream()}, auth={"keys": {"ann": {"key": ANN}}})
    await until(lambda: len(stored(gateway)) == 1)
    await until(lambda: [grant["person"] for grant in provider.refreshable.values()] == ["ann"])


@pytest.mark.parametrize("changed", ["parameters", "url"])
async def test_disconnecting_ends_the_connection_of_an_earlier_entry_too(
    changed, gateway, notes, start_notes, provider
):
    await Page(gateway, ANN).connect("ann")
    await Page(gateway, BOB).connect("bob")
    entry = notes.entry(oauth=PER_CALLER | {"parameters": {"prompt": "consent"}})
    if changed == "url":
        entry = (await start_notes()).entry(oauth=PER_CALLER)
    await gateway.apply({"notes": entry}, auth=TWO_CALLERS)
    await Page(gateway, BOB).connect("bob")
    await Page(gateway, BOB).disconnect()
    assert len(stored(gateway)) == 1
    await until(lambda: [grant["person"] for grant in provider.refreshable.values()] == ["ann"])


async def test_disconnecting_leaves_other_upstreams_and_other_gateways_alone(
    notes, start_notes, serve
):
    entry, listen = notes.entry(oauth=PER_CALLER), {"public_url": "https://a.invalid", "port": 0}
    other = await serve({"notes": entry}, auth=TWO_CALLERS, listen=listen)
    await Page(other, BOB).connect("bob")
    await other.close()
    entry = (await start_notes()).entry(oauth=PER_CALLER)
    gateway = await serve({"notes": entry, "wiki": entry}, auth=TWO_CALLERS)
    await Page(gateway, BOB, "wiki").connect("bob")
    before = set(stored(gateway))
    await Page(gateway, BOB).connect("bob")
    await Page(gateway, BOB).disconnect()
    assert len(before) == 2
    assert set(stored(gateway)) == before


async def test_a_persons_connection_goes_with_each_of_their_tokens(notes, serve, provider):
    auth = {"oauth": {"issuer": provider.issuer, "audiences": ["gateway"]}}
    gateway = await serve({"notes": notes.entry(oauth=PER_CALLER)}, auth=auth)
    await Page(gateway, provider.token("gateway", sub="ada")).connect("ada@notes")
    ada, eve = [await gateway.connect(key=provider.token("gateway", sub=s)) for s in ("ada", "eve")]
    assert await ada.text("notes__whoami") == "ada@notes"
    assert await eve.names("tools") == ["notes__connect"]


async def test_no_rule_or_lock_hides_the_way_in_or_is_escaped_by_it(notes, serve, tmp_path):
    notes.tool("connect", "to the database")
    keys = {
        "ann": {"key": ANN, "admin": True},
        "bob": {"key": BOB, "allow": ["notes__who*"]},
        "eve": {"key": "key-of-eve-0123456789", "deny": ["notes__*"]},
        "joe": {"key": "key-of-joe-0123456789", "deny": ["*__connect"]},
    }
    servers = {"notes": notes.entry(oauth=PER_CALLER, include_tools=["whoami", "connect"])}
    gateway = await serve(servers, auth={"keys": keys})
    ann, bob, eve, joe = [await gateway.connect(key=key["key"]) for key in keys.values()]
    assert await bob.names("tools") == ["notes__connect"]
    assert await eve.names("tools") == []
    assert (await Page(gateway, keys["eve"]["key"]).send("connect/begin"))[0] == 404

    for name in ("ann", "bob", "joe"):
        await Page(gateway, keys[name]["key"]).connect(name)
    assert await ann.tool_text("notes__connect_") == "to the database"
    for client in (bob, joe):
        assert await client.names("tools") == ["notes__whoami"]
        assert "is connected" in await client.tool_text("notes__connect")
        await failure(client.call("notes__connect_"))

    await Page(gateway, BOB).disconnect()
    Lock().write(tmp_path / "empty.lock")
    await gateway.apply(servers, auth={"keys": keys}, lock_file=tmp_path / "empty.lock")
    assert await bob.names("tools") == ["notes__connect"]
    assert "/connect/notes" in await bob.tool_text("notes__connect")
    assert await ann.names("tools") == []
    assert "is connected" in await ann.tool_text("notes__connect")


@pytest.mark.parametrize("overrides", [{"connect": {"name": "a"}}, {"drop": {"name": "connect"}}])
def test_no_override_takes_the_tools_name(overrides):
    entry = {"url": "https://notes.invalid/mcp", "oauth": PER_CALLER, "overrides": overrides}
    with pytest.raises(ValueError, match="connect_"):
        Config(servers={"notes": entry})


def test_beyond_loopback_the_link_needs_a_public_url():
    servers = {"notes": {"url": "https://notes.invalid/mcp", "oauth": PER_CALLER}}
    with pytest.raises(ValueError, match="public_url"):
        Config(servers=servers, listen={"host": "0.0.0.0"}, auth=TWO_CALLERS)
