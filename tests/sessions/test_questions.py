"""A question that does not say which call it belongs to is shown to that call's client alone."""

import asyncio
import itertools

import pytest

from tests.sessions.windows import begin, call, forms, window
from tests.support import ANN, BOB, ERAS, HANDSHAKE, STATELESS, TWO_CALLERS, form, until

both_eras = pytest.mark.parametrize("revision", ERAS)


@pytest.fixture
async def server(stateful):
    return await stateful()


@pytest.fixture
def two_windows(serve):
    """Two windows of one caller that declare the same, and so share a session."""

    async def two_windows(server, first, second=None, **settings):
        gateway = await serve({"up": server.entry(**settings)})
        a, b = (
            await window(gateway, first, name="a"),
            await window(gateway, second or first, name="b"),
        )
        return a, b

    return two_windows


async def answer(client, question, **arguments):
    return (await call(client, "confirm", question=question, **arguments))["answer"]


def hesitates(client):
    """Makes a client leave its forms open until the event that this returns is set."""
    decided, usual = asyncio.Event(), client.answer

    async def slowly(question):
        await decided.wait()
        return usual(question)

    client.answer = slowly
    return decided


async def gives_up(server, client, gate, task):
    await client.cancel(gate, task)
    calls = server.upstream.calls("tools/call")
    [run] = [each for each in calls if gate in each.arguments.values()]
    # The withdrawal of its question may end the tool before the cancellation arrives.
    await until(lambda: run.cancelled or run.task.done())


@pytest.mark.parametrize("asker_is_first", [True, False])
@pytest.mark.parametrize(
    ("transport", "eras"),
    [("stdio", eras) for eras in itertools.product(ERAS, ERAS)]
    + [(transport, (era, era)) for transport in ("sse", "http") for era in ERAS],
    ids=str,
)
async def test_only_the_window_whose_call_asked_is_asked(
    stateful, two_windows, transport, eras, asker_is_first
):
    server = await stateful(transport)
    a, b = await two_windows(server, *eras)
    if asker_is_first:
        asking = await begin(server, a, "confirm", "a", question="Delete?")
    other = await begin(server, b, "look", "b")
    if not asker_is_first:
        asking = await begin(server, a, "confirm", "a", question="Delete?")

    server.open("a")
    await server.has_asked("Delete?")
    server.open("b")

    assert (await asking)["answer"] == "a"
    await other
    assert (forms(a), forms(b)) == (["Delete?"], [])


async def test_a_question_is_never_guessed_between_callers_that_share(server, serve):
    gateway = await serve({"up": server.entry(isolation="shared")}, auth=TWO_CALLERS)
    ann, bob = [await window(gateway, HANDSHAKE, key=key, name=key) for key in (ANN, BOB)]
    other = await begin(server, bob, "look", "b")
    asking = ann.start(answer(ann, "Delete?"))
    await server.has_asked("Delete?")
    server.open("b")

    assert await asking == ANN
    await other
    assert forms(bob) == []


async def test_a_call_does_not_hang_because_a_stateless_window_left(server, two_windows):
    a, b = await two_windows(server, STATELESS)
    hesitates(b)
    asking = await begin(server, a, "confirm", "a", question="Delete?")
    await begin(server, b, "look", "b")
    server.open("a")
    await server.has_asked("Delete?")
    await a.list("tools")

    await b.close()
    server.open("b")

    # B's call may have been the cause, so A need not be asked. It must not be left waiting.
    assert (await asyncio.wait_for(asking, 15))["answer"] in ("a", None)
    assert forms(b) == []


@both_eras
async def test_a_call_that_cannot_have_asked_holds_nothing_up(server, serve, revision):
    gateway = await serve({"up": server.entry(isolation="shared")})
    other = await begin(server, await window(gateway, revision), "look", "slow")

    assert await answer(await window(gateway, revision, name="a"), "Delete?") == "a"
    assert not other.done()


async def test_a_handshake_clients_own_calls_hold_nothing_up(server, two_windows):
    a, _ = await two_windows(server, HANDSHAKE)
    other = await begin(server, a, "look", "slow")

    assert await answer(a, "Delete?") == "a"
    assert not other.done()


@both_eras
async def test_an_open_question_does_not_hold_up_another_windows(server, two_windows, revision):
    a, b = await two_windows(server, revision)
    decided = hesitates(a)
    first = a.start(answer(a, "First?"))
    await until(lambda: forms(a))

    assert await answer(b, "Second?") == "b"

    decided.set()
    assert await first == "a"
    assert (forms(a), forms(b)) == (["First?"], ["Second?"])


@both_eras
async def test_a_second_question_does_not_go_to_a_window_that_is_only_busy(
    server, two_windows, revision
):
    async def twice(call):
        first = asyncio.create_task(call.session.ask(form("First?")))
        await until(lambda: "b" in server.arrived)
        second = asyncio.create_task(call.session.ask(form("Second?")))
        await call.session.ask({"method": "ping"})
        server.open("b")
        return " ".join(each["content"]["answer"] for each in await asyncio.gather(first, second))

    server.upstream.tool("twice", twice)
    a, b = await two_windows(server, revision)
    decided = hesitates(a)
    asking = a.start(a.tool_text("up__twice"))
    await until(lambda: forms(a))

    await call(b, "look", after="b")
    decided.set()

    assert await asking == "a a"
    assert (forms(a), forms(b)) == (["First?", "Second?"], [])


async def test_when_nobody_can_tell_nobody_is_asked_and_a_retry_succeeds(server, two_windows):
    a, b = await two_windows(server, STATELESS)
    calls = [await begin(server, w, "confirm", q, question=q) for w, q in ((a, "A?"), (b, "B?"))]
    server.open_all()

    # Once one call has ended, the other question may be placed after all.
    answers = [each["answer"] for each in await asyncio.gather(*calls)]
    assert answers in ([None, None], [None, "b"], ["a", None])
    assert (forms(a), forms(b)) == (["A?"] * bool(answers[0]), ["B?"] * bool(answers[1]))
    a.questions.clear()
    b.questions.clear()

    # Each turn ends when its question is shown, so both forms are open at once.
    decisions = [hesitates(a), hesitates(b)]
    retries = [a.start(answer(a, "A?")), b.start(answer(b, "B?"))]
    await until(lambda: forms(a) and forms(b))
    for decided in decisions:
        decided.set()
    assert await asyncio.gather(*retries) == ["a", "b"]
    assert (forms(a), forms(b)) == (["A?"], ["B?"])


async def test_a_retry_is_alone_for_its_second_question_too(server, serve, clock):
    gateway = await serve({"up": server.entry()})
    a, b = [await window(gateway, STATELESS, name=name) for name in "ab"]
    await gives_up(server, a, "gone", await begin(server, a, "look", "gone"))
    assert await answer(b, "Astray?") is None
    clock.advance(11)

    decided = hesitates(a)
    first = a.start(answer(a, "A?", times=2))
    await until(lambda: forms(a))
    second = await begin(server, b, "confirm", "b", question="B?", times=2)
    decided.set()
    await gateway.reaches("up", in_flight=2)
    server.open("b")

    assert [await first, (await second)["answer"]] == ["a", "b"]
    assert (forms(a), forms(b)) == (["A?"] * 2, ["B?"] * 2)


async def test_steady_traffic_does_not_starve_a_call_that_must_run_alone(server, two_windows):
    a, b = await two_windows(server, STATELESS)
    calls = [await begin(server, w, "confirm", q, question=q) for w, q in ((a, "A?"), (b, "B?"))]
    server.open("A?")
    server.open("B?")
    await asyncio.gather(*calls)

    async def overlapping_calls():
        """Each ends once the next has arrived, or has been held back for a moment."""
        for number in itertools.count(1):
            following = b.start(begin(server, b, "look", str(number)))
            await asyncio.wait([following], timeout=0.2)
            server.open(str(number - 1))
            await following

    await begin(server, b, "look", "0")
    b.start(overlapping_calls())

    assert await asyncio.wait_for(answer(a, "Again?"), 15) == "a"


@both_eras
@pytest.mark.parametrize("seconds", [0, 11])
async def test_a_cancelled_calls_late_question_goes_to_nobody(
    server, two_windows, clock, revision, seconds
):
    a, b = await two_windows(server, revision)
    await gives_up(server, a, "a", await begin(server, a, "confirm", "a", question="Delete?"))
    clock.advance(seconds)
    other = await begin(server, b, "look", "b")

    server.open("a")
    await server.has_asked("Delete?")
    server.open("b")

    await other
    assert await server.answer_to("Delete?") is None
    assert forms(a) == forms(b) == []


@both_eras
async def test_a_held_question_does_not_move_when_its_call_is_cancelled(
    server, two_windows, revision
):
    a, b = await two_windows(server, revision)
    hesitates(a)
    other = await begin(server, b, "look", "b")
    asking = await begin(server, a, "confirm", "a", question="Delete?")
    server.open("a")
    await server.has_asked("Delete?")
    await a.list("tools")
    assert forms(b) == []

    await gives_up(server, a, "a", asking)
    server.open("b")

    await other
    assert forms(b) == []
    assert await server.answer_to("Delete?") is None


async def test_a_shown_question_is_withdrawn_with_its_call(server, two_windows):
    a, b = await two_windows(server, HANDSHAKE)
    hesitates(a)
    asking = a.start(call(a, "confirm", id="a", question="Delete?"))
    await until(lambda: forms(a))
    await begin(server, b, "look", "b")

    await a.cancel("a", asking)

    assert await server.answer_to("Delete?") is None
    assert forms(b) == []


async def test_an_abandoned_question_is_withdrawn(server, serve):
    gateway = await serve({"up": server.entry()}, timeouts={"question": 0.3})
    a, b = await window(gateway, STATELESS, name="a"), await window(gateway, STATELESS, name="b")
    await a.once("tools/call", {"name": "up__confirm", "arguments": {"question": "Delete?"}})
    await begin(server, b, "look", "b")

    assert await server.answer_to("Delete?") is None
    assert forms(b) == []


@both_eras
async def test_a_call_that_repeats_a_cancelled_one_is_asked(server, two_windows, revision):
    a, _ = await two_windows(server, revision)
    first = await begin(server, a, "confirm", "a", question="Delete?")
    await gives_up(server, a, "a", first)
    # As a server does that heeds a cancellation: it neither asks nor answers.
    server.upstream.calls("tools/call")[0].task.cancel()
    server.open("a")

    assert (await call(a, "confirm", after="a", question="Delete?"))["answer"] == "a"


@both_eras
async def test_a_cancelled_call_is_no_cause_after_ten_seconds(server, two_windows, clock, revision):
    a, b = await two_windows(server, revision)
    await gives_up(server, b, "b", await begin(server, b, "look", "b"))
    clock.advance(11)

    assert await answer(a, "Delete?") == "a"


async def test_a_cancellation_that_follows_the_result_is_no_cause(server, two_windows):
    # opencode sends one after every call.
    a, b = await two_windows(server, HANDSHAKE)
    await call(b, "look", id="done")
    await b.notify("notifications/cancelled", {"requestId": "done"})

    assert await answer(a, "Delete?") == "a"
