"""What an operator sees of, and does to, an upstream that each person uses as themselves."""

from tests.accounts.people import PER_CALLER, Page
from tests.support import ANN, BOB, HANDSHAKE, TWO_CALLERS, failure, until


async def test_people_who_have_not_signed_in_do_not_make_it_fail(gateway):
    bob = await gateway.connect(key=BOB)
    for _ in range(4):
        await bob.list()
        await failure(bob.get("notes__whoami"))
    status = await gateway.status("notes")
    assert (status["state"], status["failing"], status["errors"]) == ("up", False, 0)


async def test_a_restart_replaces_each_persons_session_and_keeps_their_sign_in(start_notes, serve):
    notes = await start_notes(HANDSHAKE)
    gateway = await serve({"notes": notes.entry(oauth=PER_CALLER)}, auth=TWO_CALLERS)
    people = {"ann": await gateway.connect(key=ANN), "bob": await gateway.connect(key=BOB)}
    for name, key in (("ann", ANN), ("bob", BOB)):
        await Page(gateway, key).connect(name)
        await people[name].call("notes__whoami")
    old = notes.open_sessions

    assert (await Page(gateway, ANN).send("restart", upstream="notes"))[0] == 200
    await until(lambda: all(session.closed for session in old))
    for name, client in people.items():
        assert await client.tool_text("notes__whoami") == name
    assert (await gateway.status("notes"))["state"] == "up"
