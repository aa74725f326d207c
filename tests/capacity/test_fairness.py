"""One caller takes all that it can get, and another is served at once."""

import asyncio

from tests.resilience.scene import forever, quick_failure
from tests.support import HANDSHAKE, until
from tests.support.running import ANN, BOB, TWO_CALLERS

SHARE = "this caller's share"


async def two_callers(gateway, **options):
    return [await gateway.connect(key=key, **options) for key in (ANN, BOB)]


async def test_calls_in_flight_and_the_queue(upstream, serve):
    docs = await upstream()
    docs.tool("wait", forever)
    docs.tool("quick")
    entry = docs.entry(max_in_flight=10, max_queued=5)
    gateway = await serve({"docs": entry}, auth=TWO_CALLERS)
    ann, bob = await two_callers(gateway)
    await ann.names("tools")
    for _ in range(12):
        ann.start(ann.call("docs__wait"))
    await gateway.reaches("docs", in_flight=8, queued=4)
    await quick_failure(ann.call("docs__quick"), "max_queued", SHARE)
    assert await bob.tool_text("docs__quick") == "quick"


async def test_a_free_place_goes_to_the_caller_with_the_fewest_in_flight(upstream, serve):
    docs = await upstream()
    docs.tool("wait", forever)
    gateway = await serve({"docs": docs.entry(max_in_flight=5)}, auth=TWO_CALLERS)
    ann, bob = await two_callers(gateway)
    await asyncio.gather(ann.names("tools"), bob.names("tools"))
    running = [ann.start(ann.call("docs__wait", who="ann")) for _ in range(4)]
    await docs.receives("tools/call", 4)
    for _ in range(5):
        ann.start(ann.call("docs__wait", who="ann"))
    await gateway.reaches("docs", queued=5)
    for _ in range(2):
        bob.start(bob.call("docs__wait", who="bob"))
    await gateway.reaches("docs", in_flight=5, queued=6)
    for call in running[:2]:
        call.cancel()
    assert (await docs.receives("tools/call", 6)).arguments == {"who": "bob"}


async def test_parked_calls(upstream, serve):
    bugs = await upstream(HANDSHAKE)
    bugs.asks_once()
    gateway = await serve({"bugs": bugs}, auth=TWO_CALLERS, limits={"parked_calls": 5})
    ann, bob = await two_callers(gateway, answers={"ticket": "BUG-1"})
    for _ in range(4):
        assert "requestState" in await ann.once("tools/call", {"name": "bugs__triage"})
    await quick_failure(ann.call("bugs__triage"), "limits.parked_calls", SHARE)
    assert await bob.tool_text("bugs__triage") == "Triage BUG-1"


async def test_a_subscription_does_not_send_all_earlier_ones_again(upstream, serve):
    docs = await upstream()
    docs.template("memo://{id}")
    gateway = await serve({"docs": docs}, auth=TWO_CALLERS)
    ann, bob = await two_callers(gateway)
    streams = []
    for stream in range(3):
        uris = (f"memo://docs__{stream}-{number}".ljust(8000, "x") for number in range(20))
        streams.append(await ann.listen(*uris, id=stream))
    await bob.listen("memo://docs__mine")
    asked = [each.params["notifications"] for each in docs.calls("subscriptions/listen")]
    assert max(len(each.get("resourceSubscriptions", ())) for each in asked) < 10
    await until(lambda: len(docs.subscriptions) == 61)
    for stream in streams:
        stream.cancel()
    await until(lambda: docs.subscriptions == {"memo://mine"})
    docs.updated("memo://mine")
    assert (await bob.hears("resources/updated"))["uri"] == "memo://docs__mine"


async def test_streams(upstream, serve):
    gateway = await serve({"docs": await upstream()}, auth=TWO_CALLERS, limits={"open_streams": 5})
    ann, bob = await two_callers(gateway)
    for number in range(4):
        await ann.listen(id=number)
    reply = await ann.post(ann.message("subscriptions/listen", {"notifications": {}}))
    assert reply.status == 503 and SHARE.encode() in reply.body
    await bob.listen()


async def test_memory(upstream, serve):
    docs = await upstream()
    docs.tool("wait", forever)
    docs.tool("echo", "{text}")
    settings = {"limits": {"memory_bytes": "20MB"}, "timeouts": {"memory_wait": 30}}
    gateway = await serve({"docs": docs}, auth=TWO_CALLERS, **settings)
    ann, bob = await two_callers(gateway)
    for _ in range(30):
        ann.start(ann.call("docs__wait", text="x" * 400_000))
    metrics = gateway.app.metrics
    await until(lambda: docs.count("tools/call") + metrics.memory_waiting.read()[()] == 30)
    assert 10e6 < metrics.memory_bytes.read()[()] < 16e6
    text = "y" * 1_000_000
    assert await asyncio.wait_for(bob.tool_text("docs__echo", text=text), 10) == text
