"""A handshake upstream's call while it waits for an answer, and questions outside any call."""

import asyncio

import pytest

from tests.support import ANN, BOB, ERAS, HANDSHAKE, TWO_CALLERS, failure, form, roots, until

CALL = {"name": "bugs__triage", "arguments": {"team": "core"}}
ANSWERS = {"ticket": "BUG-1"}


@pytest.fixture
async def bugs(upstream):
    bugs = await upstream(HANDSHAKE)
    bugs.asks_once()
    bugs.prompt("plain")
    return bugs


async def parked(client):
    """Starts the call, and returns the params of the retry that answers its question."""
    result = await client.once("tools/call", CALL)
    assert result["resultType"] == "input_required"
    return CALL | await client.retry_fields(result)


async def resumed(client, retry):
    return (await client.once("tools/call", retry))["content"][0]["text"]


async def test_the_retry_resumes_the_same_call_and_works_once(bugs, serve):
    gateway = await serve({"bugs": bugs})
    client = await gateway.connect(answers=ANSWERS)
    retry = await parked(client)
    await gateway.reaches("bugs", parked=1, in_flight=0)

    assert await resumed(client, retry) == "Triage BUG-1"
    assert (await failure(resumed(client, retry))).code == -32602
    assert bugs.count("tools/call") == 1
    await gateway.reaches("bugs", parked=0, in_flight=0)


@pytest.mark.parametrize(
    "misuse", ["altered", "invented", "not text", "caller", "name", "arguments", "method"]
)
async def test_state_is_bound_to_its_caller_and_request(bugs, serve, misuse):
    bugs.asks_once(name="other")
    gateway = await serve({"bugs": bugs}, auth=TWO_CALLERS)
    ann, bob = [await gateway.connect(key=key, answers=ANSWERS) for key in (ANN, BOB)]
    retry = await parked(ann)
    state, middle = retry["requestState"], len(retry["requestState"]) // 2
    change = {
        "altered": {
            "requestState": state[:middle] + "AB"[state[middle] == "A"] + state[middle + 1 :]
        },
        "invented": {"requestState": "é"},
        "not text": {"requestState": 7},
        "name": {"name": "bugs__other"},
        "arguments": {"arguments": {"team": "web"}},
    }.get(misuse, {})
    sender = bob if misuse == "caller" else ann

    wrong = sender.once("prompts/get" if misuse == "method" else "tools/call", retry | change)

    assert (await failure(wrong)).code == -32602
    assert await resumed(ann, retry) == "Triage BUG-1"
    assert (bugs.count("tools/call"), bugs.count("prompts/get")) == (1, 0)


async def test_a_retry_may_order_and_space_its_arguments_differently(bugs, serve):
    client = await (await serve({"bugs": bugs})).connect(answers=ANSWERS)
    asked = await client.once("tools/call", CALL | {"arguments": {"a": 1, "b": 2}})

    retry = CALL | {"arguments": {"b": 2, "a": 1}} | await client.retry_fields(asked)

    assert await resumed(client, retry) == "Triage BUG-1"


async def test_a_retry_without_the_answer_is_asked_again(bugs, serve):
    client = await (await serve({"bugs": bugs})).connect(answers=ANSWERS)
    retry = await parked(client)

    again = await client.once("tools/call", retry | {"inputResponses": {"unasked": {"roots": []}}})

    assert await resumed(client, CALL | await client.retry_fields(again)) == "Triage BUG-1"
    assert bugs.count("tools/call") == 1


async def test_state_expires(bugs, serve, clock):
    client = await (await serve({"bugs": bugs}, timeouts={"grace": 0})).connect(answers=ANSWERS)
    retry = await parked(client)
    clock.advance(601)

    assert (await failure(resumed(client, retry))).code == -32602


async def test_an_abandoned_call_is_cancelled_upstream(bugs, serve):
    gateway = await serve({"bugs": bugs}, timeouts={"question": 0.2})
    await parked(await gateway.connect(answers=ANSWERS))

    cancellation = await bugs.receives("notifications/cancelled")

    assert cancellation.params["requestId"] == bugs.calls("tools/call")[0].id
    await gateway.reaches("bugs", parked=0, in_flight=0)


@pytest.mark.parametrize("era", ERAS)
async def test_a_handshake_client_that_never_answers_gets_an_error(upstream, serve, era):
    bugs = await upstream(era)
    bugs.asks_once()
    gateway = await serve({"bugs": bugs}, timeouts={"question": 0.2})
    client = await gateway.connect(HANDSHAKE, answers={})
    client.answer = lambda question: asyncio.Future()

    await failure(client.call("bugs__triage"))

    await gateway.reaches("bugs", parked=0, in_flight=0)


async def test_cancelling_a_call_that_is_asking_cancels_it_upstream(bugs, serve):
    gateway = await serve({"bugs": bugs})
    client = await gateway.connect(HANDSHAKE, answers={})
    client.answer = lambda question: asyncio.Future()
    call = client.start(client.once("tools/call", CALL, id="mine"))
    await until(lambda: client.questions)

    await client.cancel("mine", call)

    await bugs.receives("notifications/cancelled")
    await gateway.reaches("bugs", parked=0, in_flight=0)


async def test_a_parked_call_leaves_the_cap_and_its_retry_skips_the_queue(bugs, serve):
    gateway = await serve({"bugs": bugs.entry(max_in_flight=1)})
    client = await gateway.connect(answers=ANSWERS)
    await client.list()
    retry = await parked(client)
    bugs.hold("prompts/get")
    for _ in range(2):
        client.start(client.get("bugs__plain"))
    await gateway.reaches("bugs", parked=1, in_flight=1, queued=1)

    assert await resumed(client, retry) == "Triage BUG-1"


async def test_the_deadline_pauses_while_a_call_is_parked(bugs, serve):
    client = await (await serve({"bugs": bugs.entry(call_timeout=0.4)})).connect(answers=ANSWERS)
    retry = await parked(client)
    bugs.hold("prompts/get")
    await failure(client.get("bugs__plain"))

    assert await resumed(client, retry) == "Triage BUG-1"


async def test_a_retry_after_the_upstream_died_fails_and_runs_nothing(upstream, serve):
    bugs = await upstream(HANDSHAKE, "stdio")
    bugs.asks_once()
    client = await (await serve({"bugs": bugs})).connect(answers=ANSWERS)
    retry = await parked(client)
    await bugs.restart()

    assert (await failure(resumed(client, retry))).code in (-32602, -32603)
    assert bugs.count("tools/call") == 1


async def test_over_http_a_shared_session_still_asks_the_right_person(bugs, serve):
    bugs.hold("prompts/get")
    gateway = await serve({"bugs": bugs.entry(isolation="shared")}, auth=TWO_CALLERS)
    ann, bob = [await gateway.connect(key=key, answers=ANSWERS) for key in (ANN, BOB)]
    bob.start(bob.get("bugs__plain"))
    await bugs.receives("prompts/get")

    assert await ann.tool_text("bugs__triage") == "Triage BUG-1"
    assert bob.questions == []


async def owning(gateway, bugs, **options):
    """A listening handshake client, and the upstream session that it has taken over."""
    client = await gateway.connect(HANDSHAKE, **options)
    await client.listen()
    await client.list()
    await client.get("bugs__plain")
    session = bugs.calls("prompts/get")[-1].session
    await until(lambda: session.channel)
    return client, session


@pytest.mark.parametrize("transport", ["http", "stdio"])
async def test_a_question_outside_a_call_goes_to_the_sessions_owner(upstream, serve, transport):
    bugs = await upstream(HANDSHAKE, transport)
    bugs.prompt("plain")
    gateway = await serve({"bugs": bugs})
    _, first = await owning(gateway, bugs, roots=["file:///a"], answers={"answer": "a"})
    _, second = await owning(gateway, bugs, roots=["file:///b"], answers={"answer": "b"})

    assert await first.ask(roots()) == {"roots": [{"uri": "file:///a"}]}
    assert await second.ask(roots()) == {"roots": [{"uri": "file:///b"}]}
    assert (await first.ask(form("Who?")))["content"] == {"answer": "a"}


async def test_without_an_owner_there_are_no_roots_and_no_answers(bugs, serve):
    client = await (await serve({"bugs": bugs})).connect(HANDSHAKE, roots=["file:///a"], answers={})
    await client.listen()
    await client.list()
    session = bugs.calls("prompts/list")[-1].session
    await until(lambda: session.channel)

    assert await session.ask(roots()) == {"roots": []}
    await failure(session.ask(form("Who?")))
    assert client.questions == []


async def test_when_the_owner_has_gone_the_last_roots_are_given(bugs, serve):
    gateway = await serve({"bugs": bugs})
    client, session = await owning(gateway, bugs, roots=["file:///a"])
    known = await session.ask(roots())
    await client.close()

    async def no_streams():
        return await gateway.metric("mcp_gateway_open_streams") == 0

    await until(no_streams)
    assert await session.ask(roots()) == known == {"roots": [{"uri": "file:///a"}]}


async def test_an_owners_notice_says_that_roots_changed(bugs, serve):
    client, session = await owning(await serve({"bugs": bugs}), bugs, roots=["file:///a"])

    await client.notify("notifications/roots/list_changed")
    assert (await bugs.receives("notifications/roots/list_changed")).session is session


async def test_a_server_that_asked_for_roots_at_once_has_the_owners_by_its_first_call(
    upstream, serve
):
    async def follow_roots():
        """As real servers do: asks after the handshake, and again after each notice."""
        nonlocal known
        greeting = await bugs.receives("notifications/initialized")
        known = await greeting.session.ask(roots())
        await bugs.receives("notifications/roots/list_changed")
        known = await greeting.session.ask(roots())

    known = None
    bugs = await upstream(HANDSHAKE, "stdio")
    bugs.tool("where", lambda call: known["roots"][0]["uri"])
    client = await (await serve({"bugs": bugs})).connect(HANDSHAKE, roots=["file:///a"])
    await until(lambda: bugs.count("notifications/initialized"))
    bugs.received.clear()
    client.start(follow_roots())
    await client.listen()
    await client.list("tools")
    await until(lambda: known)

    assert await client.tool_text("bugs__where") == "file:///a"


@pytest.mark.parametrize("era", ERAS)
async def test_a_server_that_stops_waiting_for_its_answer_can_still_finish(bugs, serve, era):
    async def impatient(call):
        question = asyncio.create_task(call.ask(it=form("Sure?")))
        await until(lambda: client.questions)
        question.cancel()
        call.notify("notifications/cancelled", {"requestId": next(iter(call.session.questions))})
        return "Went on"

    async def too_late(question):
        if era == HANDSHAKE:
            await asyncio.Future()
        await until(lambda: not bugs.calls("tools/call")[0].session.running)
        return {"action": "cancel"}

    bugs.tool("impatient", impatient)
    client = await (await serve({"bugs": bugs})).connect(era, answers={})
    client.answer = too_late

    assert await client.tool_text("bugs__impatient") == "Went on"
    withdrawn = [each["requestId"] for each in client.heard("cancelled")]
    assert withdrawn == [each["id"] for each in client.questions if "id" in each]


async def test_a_log_message_outside_a_call_goes_to_the_owner_at_its_level(bugs, serve):
    gateway = await serve({"bugs": bugs})
    bystander, _ = await owning(gateway, bugs, roots=[])
    client, session = await owning(gateway, bugs, roots=[])
    await client.set_level("warning")

    for level in ("info", "error"):
        session.notify("notifications/message", {"level": level, "data": "text"})

    assert (await client.hears("message"))["level"] == "error"
    assert bystander.notices == []


async def test_a_question_outlives_the_wrong_call_that_carried_it(upstream, serve):
    """On stdio, the gateway cannot know which of one client's two calls is asking."""

    async def after_the_other_call(question):
        bugs.release()
        await until(lambda: len(bugs.sessions[-1].running) == 1)
        await client.list()
        return usual(question)

    bugs = await upstream(HANDSHAKE, "stdio")
    bugs.asks_once()
    bugs.prompt("plain")
    bugs.hold("prompts/get")
    client = await (await serve({"bugs": bugs})).connect(HANDSHAKE, answers=ANSWERS)
    usual, client.answer = client.answer, after_the_other_call
    other = client.start(client.text("bugs__plain"))
    await bugs.receives("prompts/get")

    assert await client.tool_text("bugs__triage") == "Triage BUG-1"
    assert await other == "plain"


@pytest.mark.parametrize("responses", [[], "yes", {"1": "yes"}], ids=str)
async def test_malformed_answers_are_refused_and_the_call_stays_parked(bugs, serve, responses):
    client = await (await serve({"bugs": bugs})).connect(answers=ANSWERS)
    retry = await parked(client)

    assert (await failure(resumed(client, retry | {"inputResponses": responses}))).code == -32602
    assert await resumed(client, retry) == "Triage BUG-1"
