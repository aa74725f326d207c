"""Questions in all four pairs of eras."""

import pytest

from tests.support import (
    ERAS,
    HANDSHAKE,
    STATELESS,
    USES,
    RpcError,
    failure,
    form,
    link,
    roots,
    sampling,
    until,
)

ABLE = {"answers": {"answer": "yes"}, "sample": "Paris", "roots": ["file:///work"]}
PAGE = "https://example.com/sign-in"
WITH_TOOLS = sampling("Look it up")
WITH_TOOLS["params"]["tools"] = [{"name": "search", "inputSchema": {"type": "object"}}]


@pytest.fixture(params=ERAS, ids=lambda era: f"upstream {era}")
async def bugs(request, upstream):
    return await upstream(request.param)


@pytest.fixture(params=ERAS, ids=lambda era: f"client {era}")
def era(request):
    return request.param


def asking(bugs, *rounds):
    """Offers `ask`, which asks each round in turn. Returns where the answers are put."""
    got = {}

    async def ask(call):
        for questions in rounds:
            got.update(await call.ask(**questions))
        return "Done"

    bugs.everywhere("ask", ask)
    return got


@pytest.mark.parametrize("method", USES)
async def test_a_form_is_asked_and_answered(bugs, serve, era, method):
    bugs.asks_once("Which ticket?")
    client = await (await serve({"bugs": bugs})).connect(era, answers={"ticket": "BUG-1"})

    assert await client.use(method, "bugs__triage") == "Triage BUG-1"

    [question] = client.questions
    assert form("Which ticket?", "ticket")["params"].items() <= question["params"].items()
    assert bugs.count(method) == (2 if bugs.stateless else 1)


@pytest.mark.parametrize("method", USES)
async def test_several_questions_at_once_and_several_rounds(bugs, serve, era, method):
    first = {"sure": form("Sure?"), "city": sampling("Capital?"), "where": roots()}
    got = asking(bugs, first, {"again": form("Really?")}, {"last": sampling("And?")})
    client = await (await serve({"bugs": bugs})).connect(era, **ABLE)

    assert await client.use(method, "bugs__ask") == "Done"

    assert got["sure"] == got["again"] == {"action": "accept", "content": {"answer": "yes"}}
    assert got["city"]["content"]["text"] == got["last"]["content"]["text"] == "Paris"
    assert got["where"] == {"roots": [{"uri": "file:///work"}]}
    assert len(client.questions) == 5


@pytest.mark.parametrize("transport", ["stdio", "sse"])
async def test_a_question_on_a_shared_channel_finds_its_call(upstream, serve, era, transport):
    bugs = await upstream(HANDSHAKE, transport)
    bugs.asks_once()
    client = await (await serve({"bugs": bugs})).connect(era, answers={"ticket": "BUG-1"})

    assert await client.text("bugs__triage") == "Triage BUG-1"


async def test_concurrent_calls_each_get_their_own_answer(bugs, serve, era):
    async def echo(call):
        answers = await call.ask(it=form(call.arguments["n"]))
        return answers["it"]["content"]["answer"]

    bugs.tool("echo", echo)
    client = await (await serve({"bugs": bugs})).connect(era, answers={})
    client.answer = lambda it: {"action": "accept", "content": {"answer": it["params"]["message"]}}

    calls = [client.start(client.tool_text("bugs__echo", n=n)) for n in "012345"]

    assert "".join([await call for call in calls]) == "012345"


@pytest.mark.parametrize("action", ["decline", "cancel"])
async def test_a_refusal_by_the_user_reaches_the_upstream(bugs, serve, era, action):
    got = asking(bugs, {"sure": form("Sure?")})
    client = await (await serve({"bugs": bugs})).connect(era, answers={})
    client.answer = lambda question: {"action": action}

    await client.call("bugs__ask")

    assert got == {"sure": {"action": action}}


async def test_a_url_question_has_an_id_only_where_the_revision_does(bugs, serve, era):
    got = asking(bugs, {"go": link(PAGE) if bugs.stateless else link(PAGE, elicitationId="e-1")})
    client = await (await serve({"bugs": bugs})).connect(era, answers={})

    await client.call("bugs__ask")

    [question] = client.questions
    assert got == {"go": {"action": "accept"}}
    expected = link(PAGE)["params"]
    if era == HANDSHAKE:
        expected["elicitationId"] = question["params"]["elicitationId"] if bugs.stateless else "e-1"
    assert question["params"] == expected


@pytest.mark.parametrize(
    ("question", "declared", "needed"),
    [
        (form("Sure?"), {}, "elicitation"),
        (sampling("Capital?"), {"elicitation": {}}, "sampling"),
        (roots(), {}, "roots"),
        (WITH_TOOLS, {"sampling": {}}, "sampling"),
        (link(PAGE, elicitationId="e-1"), {"elicitation": {"form": {}}}, "elicitation"),
        (form("Sure?"), {"elicitation": {"url": {}}}, "elicitation"),
    ],
)
async def test_a_client_that_cannot_answer_gets_a_clear_error(
    bugs, serve, era, question, declared, needed
):
    asking(bugs, {"it": question})
    client = await (await serve({"bugs": bugs})).connect(era, capabilities=declared)

    error = await failure(client.once("tools/call", {"name": "bugs__ask"}))

    assert needed in str(error)
    if era == STATELESS:
        assert error.code == -32021
        assert list(error.data["requiredCapabilities"]) == [needed]
    await until(lambda: not any(session.running for session in bugs.sessions))


async def test_an_upstreams_own_capability_error_has_its_http_status(upstream, serve):
    bugs, needs = await upstream(), {"requiredCapabilities": {"sampling": {}}}
    bugs.tool("ask", RpcError(-32021, "Needs sampling", needs))
    client = await (await serve({"bugs": bugs})).connect()

    reply = await client.post(client.message("tools/call", {"name": "bugs__ask"}))

    assert (reply.status, reply.code, reply.messages[0]["error"]["data"]) == (400, -32021, needs)


async def test_an_upstream_learns_what_the_client_can_answer(bugs, serve, era):
    bugs.tool("run")
    declared = {"sampling": {"tools": {}}, "elicitation": {"form": {}, "url": {}}}
    client = await (await serve({"bugs": bugs})).connect(era, capabilities=declared)

    await client.call("bugs__run")

    assert bugs.calls("tools/call")[0].capabilities == declared


async def test_a_handshake_clients_error_ends_the_call(bugs, serve):
    def reject(question):
        raise RpcError(-1, "The user said no")

    asking(bugs, {"city": sampling("Capital?")})
    client = await (await serve({"bugs": bugs})).connect(HANDSHAKE, sample="")
    client.answer = reject

    assert "The user said no" in (await failure(client.call("bugs__ask"))).message
    await until(lambda: not any(session.running for session in bugs.sessions))


async def test_a_handshake_upstream_may_recover_from_a_handshake_clients_error(upstream, serve):
    async def ask(call):
        try:
            await call.ask(city=sampling("Capital?"))
        except RpcError as error:
            return f"Went on after {error.code}"

    def reject(question):
        raise RpcError(-1, "The user said no")

    bugs = await upstream(HANDSHAKE)
    bugs.tool("ask", ask)
    client = await (await serve({"bugs": bugs})).connect(HANDSHAKE, sample="")
    client.answer = reject

    assert await client.tool_text("bugs__ask") == "Went on after -1"


async def test_state_without_questions_is_retried_as_it_came(upstream, serve, era):
    def busy(call):
        return call.params.get("requestState") or {
            "resultType": "input_required",
            "requestState": "ü",
        }

    bugs = await upstream()
    bugs.tool("busy", busy)

    assert await (await (await serve({"bugs": bugs})).connect(era)).tool_text("bugs__busy") == "ü"


async def test_questions_without_state_are_retried_without_it(upstream, serve, era):
    def ask(call):
        if "inputResponses" in call.params:
            return "Done"
        return {"resultType": "input_required", "inputRequests": {"it": form("Sure?")}}

    bugs = await upstream()
    bugs.tool("ask", ask)
    client = await (await serve({"bugs": bugs})).connect(era, answers={})

    assert await client.tool_text("bugs__ask") == "Done"
    assert "requestState" not in bugs.calls("tools/call")[1].params


@pytest.fixture
async def guarded(upstream):
    """Refuses its first call with the error by which 2025-11-25 asks for a visit to a page."""
    bugs = await upstream(HANDSHAKE)
    visit = {"elicitations": [link(PAGE, elicitationId="e-1")["params"]]}
    refusal = RpcError(-32042, "Sign in first", visit)
    bugs.everywhere("files", lambda call: "Files" if bugs.count(call.method) > 1 else refusal)
    return bugs, refusal


@pytest.mark.parametrize("method", USES)
async def test_the_url_error_and_its_completion_are_restored(guarded, serve, method):
    bugs, refusal = guarded
    gateway = await serve({"bugs": bugs})
    client, bystander = [await gateway.connect(HANDSHAKE, answers={}) for _ in range(2)]
    await client.listen()
    await bystander.listen()

    assert (await failure(client.use(method, "bugs__files"))).args == refusal.args
    session = bugs.calls(method)[0].session
    await until(lambda: session.channel)
    session.notify("notifications/elicitation/complete", {"elicitationId": "e-1"})

    assert await client.hears("elicitation/complete") == {"elicitationId": "e-1"}
    assert await client.use(method, "bugs__files") == "Files"
    assert bystander.heard("elicitation/complete") == []


@pytest.mark.parametrize("method", USES)
async def test_the_url_error_is_a_url_question_for_a_stateless_client(guarded, serve, method):
    bugs, _ = guarded
    client = await (await serve({"bugs": bugs})).connect(answers={})

    assert await client.use(method, "bugs__files") == "Files"
    assert client.questions == [link(PAGE)]


async def test_a_declined_visit_does_not_run_the_call_again(guarded, serve):
    bugs, _ = guarded
    client = await (await serve({"bugs": bugs})).connect(answers={})
    client.answer = lambda question: {"action": "decline"}

    await failure(client.call("bugs__files"))

    assert bugs.count("tools/call") == 1


async def test_the_url_error_is_a_missing_capability_without_url_questions(guarded, serve):
    client = await (await serve({"bugs": guarded[0]})).connect()

    assert (await failure(client.call("bugs__files"))).code == -32021


async def test_a_completion_notice_within_a_call_goes_only_where_it_exists(upstream, serve, era):
    async def ask(call):
        await call.ask(go=link(PAGE, elicitationId="e-1"))
        call.notify("notifications/elicitation/complete", {"elicitationId": "e-1"})
        return "Done"

    bugs = await upstream(HANDSHAKE)
    bugs.tool("ask", ask)
    client = await (await serve({"bugs": bugs})).connect(era, answers={})

    await client.call("bugs__ask")

    expected = [{"elicitationId": "e-1"}] if era == HANDSHAKE else []
    assert client.heard("elicitation/complete") == expected


@pytest.mark.parametrize("revision", ["2024-11-05", "2025-06-18"])
async def test_the_url_error_is_a_clear_error_for_a_revision_without_it(guarded, serve, revision):
    client = await (await serve({"bugs": guarded[0]})).connect(revision, answers={})

    assert "elicitation" in (await failure(client.call("bugs__files"))).message
    assert client.questions == []


@pytest.mark.parametrize(
    "result",
    [
        {"resultType": "task", "content": []},
        {"resultType": "input_required"},
        {"resultType": "input_required", "inputRequests": {"it": {"method": "tools/list"}}},
    ],
    ids=["unknown type", "nothing asked", "no question"],
)
async def test_an_interim_result_that_makes_no_sense_is_the_upstreams_fault(
    upstream, serve, result
):
    bugs = await upstream()
    bugs.tool("odd", result)
    client = await (await serve({"bugs": bugs})).connect()

    error = await failure(client.call("bugs__odd"))

    assert (error.code, "bugs" in error.message) == (-32603, True)
