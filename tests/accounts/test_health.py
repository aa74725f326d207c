"""One caller's token never takes an upstream down, and trouble for all of them shows."""

import asyncio

import pytest
from aiohttp import web

from tests.accounts.people import PER_CALLER, Page, person_of
from tests.support import ANN, BOB, ERAS, TWO_CALLERS, failure, until

OFTEN = {"health_check": 0.05}


@pytest.fixture
def connected(serve):
    """Gives a gateway, and the clients of Ann and Bob, who have connected but not called."""

    async def start(notes, **settings):
        servers = {"notes": notes.entry(oauth=PER_CALLER)}
        gateway = await serve(servers, auth=TWO_CALLERS, **settings)
        await gateway.reaches("notes", state="up")
        await Page(gateway, ANN).connect("ann")
        await Page(gateway, BOB).connect("bob")
        return gateway, await gateway.connect(key=ANN), await gateway.connect(key=BOB)

    return start


def answer_for(notes, people, answer):
    """Gives the list of those whose requests follow, with None for a request without a token."""
    guard, senders = notes.intercept, []

    async def intercept(request, message):
        person = person_of(request.headers) if "Authorization" in request.headers else None
        senders.append(person)
        return await (answer() if person in people else guard(request, message))

    notes.intercept = intercept
    return senders


async def server_error():
    return web.Response(status=500)


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("called", [(), ("ann",), ("ann", "bob")], ids=len)
async def test_server_errors_for_one_token_concern_nobody_else(
    era, called, start_notes, connected, caplog
):
    notes = await start_notes(era)
    gateway, ann, bob = await connected(notes, timeouts=OFTEN)
    for client in (ann, bob)[: len(called)]:
        await client.get("notes__whoami")
    senders = answer_for(notes, {"ann"}, server_error)

    for _ in range(4):
        assert "HTTP 500" in (await failure(ann.get("notes__whoami"))).message
    await until(lambda: len(senders) - senders.count("ann") >= 2)

    assert await bob.text("notes__whoami") == "bob"
    status = await gateway.status("notes")
    assert (status["state"], status["failing"]) == ("up", False)
    assert "Down" not in caplog.text


async def test_a_hang_for_one_token_concerns_nobody_else(notes, connected, caplog):
    gateway, ann, bob = await connected(notes, timeouts=OFTEN)
    await ann.get("notes__whoami")
    released = asyncio.Event()

    async def hang():
        await released.wait()
        return await server_error()

    senders = answer_for(notes, {"ann"}, hang)
    await until(lambda: "ann" in senders and None in senders)
    assert await bob.text("notes__whoami") == "bob"
    assert (await gateway.status("notes"))["state"] == "up"
    assert "Down" not in caplog.text
    released.set()


async def test_server_errors_for_every_request_take_it_down(notes, connected):
    gateway, ann, _ = await connected(notes, timeouts={"retry_max": 0.1})
    await ann.get("notes__whoami")
    people = {"ann", None}
    answer_for(notes, people, server_error)
    await failure(ann.get("notes__whoami"))
    await gateway.reaches("notes", state="down")
    people.remove(None)
    await gateway.reaches("notes", state="up")


async def test_a_dead_upstream_is_down_before_anybody_has_called(notes, connected):
    gateway, _, _ = await connected(notes, timeouts=OFTEN)
    await notes.stop()
    await gateway.reaches("notes", state="down")


async def test_a_dead_upstream_is_down_though_no_session_has_a_token(
    notes, connected, provider, clock
):
    gateway, ann, _ = await connected(notes, timeouts=OFTEN)
    await ann.get("notes__whoami")
    await provider.stop()
    clock.advance(provider.lifetime + 1)
    await failure(ann.get("notes__whoami"))
    await notes.stop()
    await gateway.reaches("notes", state="down")


async def test_an_issuer_that_fails_the_refreshes_of_two_callers_makes_it_failing(
    notes, connected, provider, clock
):
    gateway, ann, bob = await connected(notes)
    provider.intercept = lambda request: server_error()
    clock.advance(provider.lifetime + 1)

    for client, failing in ((ann, False), (bob, True)):
        for _ in range(3):
            await failure(client.get("notes__whoami"))
        status = await gateway.status("notes")
        assert (status["state"], status["failing"]) == ("up", failing)
        assert "HTTP 500" in status["last_error"]
