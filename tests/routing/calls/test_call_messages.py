"""Progress, log messages and cancellation."""

import asyncio

import pytest

from tests.support import ANN, BOB, ERAS, HANDSHAKE, STATELESS, TWO_CALLERS, form, until

UPSTREAMS = [(era, transport) for era in ERAS for transport in ("http", "stdio")]


@pytest.fixture(params=UPSTREAMS, ids=" ".join)
async def jobs(request, upstream):
    return await upstream(*request.param)


@pytest.fixture(params=ERAS, ids=lambda era: f"client {era}")
def era(request):
    return request.param


def chatty(call):
    for level in ("debug", "warning", "error"):
        call.log(level, f"{level} text")
    return "Done"


async def test_progress_reaches_only_its_own_client_though_tokens_are_equal(jobs, serve, era):
    async def work(call):
        await jobs.receives("tools/call", 2)
        for step in (1, 2):
            call.progress(step, total=2, message=call.arguments["who"])
        return "Done"

    jobs.tool("work", work)
    gateway = await serve({"jobs": jobs})
    clients = {who: await gateway.connect(era) for who in ("first", "second")}

    call = {"name": "jobs__work", "_meta": {"progressToken": 0}}
    await asyncio.gather(
        *(
            each.request("tools/call", {**call, "arguments": {"who": who}})
            for who, each in clients.items()
        )
    )

    for who, client in clients.items():
        assert client.heard("progress") == [
            {"progressToken": 0, "progress": step, "total": 2, "message": who} for step in (1, 2)
        ]


async def test_no_progress_is_sent_to_a_client_that_asked_for_none(jobs, serve, era):
    jobs.tool("work", lambda call: call.progress(1) or "Done")
    client = await (await serve({"jobs": jobs})).connect(era)

    await client.call("jobs__work")

    assert client.notices == []


async def test_progress_after_a_question_has_the_retrys_token(upstream, serve):
    async def work(call):
        await call.ask(sure=form("Sure?"))
        call.progress(1)
        return "Done"

    jobs = await upstream(HANDSHAKE)
    jobs.tool("work", work)
    client = await (await serve({"jobs": jobs})).connect(answers={})
    call = {"name": "jobs__work", "_meta": {"progressToken": "first"}}
    retry = await client.retry_fields(await client.once("tools/call", call))

    await client.once("tools/call", call | retry | {"_meta": {"progressToken": "second"}})

    assert client.heard("progress") == [{"progressToken": "second", "progress": 1}]


async def test_each_client_gets_log_messages_at_its_own_level(jobs, serve, era):
    jobs.tool("work", chatty)
    gateway = await serve({"jobs": jobs})
    terse, verbose = await gateway.connect(era), await gateway.connect(era)
    await terse.set_level("error")
    await verbose.set_level("debug")

    for client in (terse, verbose, terse):
        await client.call("jobs__work")

    assert [each["data"] for each in terse.heard("message")] == ["error text"] * 2
    assert [each["level"] for each in verbose.heard("message")] == ["debug", "warning", "error"]


async def test_a_stateless_client_gets_no_log_messages_unasked(jobs, serve):
    jobs.tool("work", chatty)
    client = await (await serve({"jobs": jobs})).connect(STATELESS)

    await client.call("jobs__work")

    assert client.notices == []


async def test_a_handshake_client_gets_a_handshake_upstreams_log_messages_unasked(upstream, serve):
    jobs = await upstream(HANDSHAKE)
    jobs.tool("work", chatty)
    client = await (await serve({"jobs": jobs})).connect(HANDSHAKE)

    await client.call("jobs__work")

    assert {"level": "error", "data": "error text"} in client.heard("message")


@pytest.mark.parametrize("upstream_era", ERAS)
async def test_a_log_message_is_never_guessed_between_people(upstream, serve, upstream_era):
    async def work(call):
        await jobs.receives("prompts/get")
        return chatty(call)

    jobs = await upstream(upstream_era, "stdio")
    jobs.tool("work", work)
    jobs.prompt("wait")
    jobs.hold("prompts/get")
    gateway = await serve({"jobs": jobs.entry(isolation="shared")}, auth=TWO_CALLERS)
    ann, bob = await gateway.connect(key=ANN), await gateway.connect(key=BOB)
    ann.level = bob.level = "debug"
    earlier = ann.start(ann.call("jobs__work"))
    await jobs.receives("tools/call")
    waiting = bob.start(bob.get("jobs__wait"))

    await earlier
    await ann.call("jobs__work")
    jobs.release()
    await waiting

    assert bob.notices == []


async def test_a_cancellation_reaches_only_its_own_call_though_ids_are_equal(jobs, serve, era):
    jobs.tool("work", "Done")
    jobs.hold("tools/call")
    gateway = await serve({"jobs": jobs})
    keeper, quitter = await gateway.connect(era), await gateway.connect(era)
    kept = keeper.start(keeper.once("tools/call", {"name": "jobs__work"}, id=9))
    await jobs.receives("tools/call")
    dropped = quitter.start(quitter.once("tools/call", {"name": "jobs__work"}, id=9))
    call = await jobs.receives("tools/call", 2)

    await quitter.cancel(9, dropped)

    await until(lambda: call.cancelled)
    jobs.release()
    assert (await kept)["content"][0]["text"] == "Done"
    await gateway.reaches("jobs", in_flight=0)


@pytest.mark.parametrize("breaks", [1, 3])
async def test_a_broken_event_stream_is_resumed_by_last_event_id(upstream, serve, era, breaks):
    def resumptions():
        return sum("Last-Event-ID" in request.headers for request in jobs.http_requests)

    async def work(call):
        for step in range(breaks):
            call.progress(step)
            call.outlet.close()
            await until(lambda step=step: resumptions() > step)
        return "Done"

    jobs = await upstream(HANDSHAKE, "http-stream", resumable=True)
    jobs.tool("work", work)
    client = await (await serve({"jobs": jobs})).connect(era)

    result = await client.request(
        "tools/call", {"name": "jobs__work", "_meta": {"progressToken": 1}}
    )

    assert result["content"][0]["text"] == "Done"
    assert [each["progress"] for each in client.heard("progress")] == list(range(breaks))
    assert jobs.count("tools/call") == 1
