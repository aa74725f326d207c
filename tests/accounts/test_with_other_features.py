"""`grant: per_caller` beside search, the lock, overrides and the operator's status."""

import inspect

import pytest

from gateway.accounts.backends import AsCaller
from gateway.protocol.call import Call
from gateway.routing.backend import Backend, Watch
from gateway.routing.naming.lock import Lock
from tests.accounts.people import PER_CALLER, Page, person_of
from tests.support import ERAS, failure, until
from tests.support.running import ANN, BOB, TWO_CALLERS
from tests.support.tasks import Jobs, start
from tests.support.waiting import settled


async def test_search_shows_the_way_in_and_then_only_ones_own_tools(notes, serve):
    async def tools(call):
        own = {"name": f"diary_of_{person_of(call.headers)}", "inputSchema": {"type": "object"}}
        listed = await notes.usual(call)
        return listed | {"tools": [*listed["tools"], own]}

    notes.on("tools/list", tools)
    gateway = await serve({"notes": notes.entry(oauth=PER_CALLER)}, auth=TWO_CALLERS, search=True)
    for key, person in ((ANN, "ann"), (BOB, "bob")):
        client = await gateway.connect(key=key, answers={})
        assert "notes__connect" in await client.names("tools")
        call = client.start(client.tool_text("call_tool", name="notes__whoami"))
        await until(lambda client=client: client.questions)
        await Page(gateway, key).connect(person)
        assert await call == person
        assert not [name for name in await client.names("tools") if name.startswith("notes")]
        found = (await client.call("search_tools", query="diary"))["structuredContent"]["tools"]
        assert [tool["name"] for tool in found] == [f"notes__diary_of_{person}"]


async def test_the_connect_tool_is_not_taken_for_the_upstreams_list(notes, serve):
    notes.tool("erase")
    entry = notes.entry(oauth=PER_CALLER, exclude_tools=["erase"])
    gateway = await serve({"notes": entry}, auth=TWO_CALLERS)
    ann, bob = [await gateway.connect(key=key) for key in (ANN, BOB)]
    assert await bob.names("tools") == ["notes__connect"]
    assert (await gateway.status())["warnings"] == []
    await Page(gateway, ANN).connect("ann")
    await ann.names()
    await bob.names()
    assert (await gateway.status("notes"))["counts"] == {"prompts": 2}


@pytest.mark.parametrize("guard", ["lock", "fixed argument"])
async def test_a_call_that_must_be_listed_gets_the_link_and_is_not_sent(
    guard, notes, serve, tmp_path
):
    Lock().write(tmp_path / "empty.lock")
    settings = {"lock_file": tmp_path / "empty.lock"} if guard == "lock" else {}
    overrides = {} if settings else {"whoami": {"arguments": {"team": "ours"}}}
    servers = {"notes": notes.entry(oauth=PER_CALLER, overrides=overrides)}
    gateway = await serve(servers, auth=TWO_CALLERS, **settings)
    client = await gateway.connect(key=BOB, answers={})
    assert "/connect/notes" in (await failure(client.call("notes__whoami"))).message
    assert not client.questions


async def test_so_does_a_call_that_must_be_read_only(notes, serve):
    gateway = await serve({"notes": notes.entry(oauth=PER_CALLER)}, auth=TWO_CALLERS, search=True)
    client = await gateway.connect(key=BOB, answers={})
    error = await failure(client.call("call_read_only_tool", name="notes__whoami"))
    assert "/connect/notes" in error.message
    assert not client.questions


async def test_a_fixed_argument_holds_right_after_connecting(notes, serve):
    notes.tool("find", lambda call: str(call.params["arguments"]))
    overrides = {"find": {"arguments": {"team": "ours"}}}
    gateway = await serve(
        {"notes": notes.entry(oauth=PER_CALLER, overrides=overrides)}, auth=TWO_CALLERS
    )
    client = await gateway.connect(key=BOB)
    await failure(client.call("notes__find"))
    await Page(gateway, BOB).connect("bob")
    assert "ours" in await client.tool_text("notes__find")


def test_no_call_reaches_the_upstream_without_its_account():
    """A method that `AsCaller` only inherited would put all callers in one scope."""
    for name, method in inspect.getmembers(Backend, inspect.isfunction):
        if {Call, Watch} & {
            each.annotation for each in inspect.signature(method).parameters.values()
        }:
            assert name in vars(AsCaller) or name == "call", name


@pytest.mark.parametrize("client_era", ERAS)
@pytest.mark.parametrize("server_era", ERAS)
async def test_each_step_of_a_task_has_its_callers_account(
    start_notes, serve, server_era, client_era
):
    jobs = Jobs(await start_notes(server_era))
    jobs.tool("sync", "required")
    gateway = await serve({"notes": jobs.upstream.entry(oauth=PER_CALLER)}, auth=TWO_CALLERS)
    for key, person in ((ANN, "ann"), (BOB, "bob")):
        await Page(gateway, key).connect(person)
    ann, bob = [await gateway.connect(client_era, key=key) for key in (ANN, BOB)]
    task, anns = await start(ann, "notes__sync"), await jobs.started()
    call, bobs = bob.start(bob.tool_text("notes__sync")), await jobs.started()
    asked, usual = set(), jobs.upstream.intercept

    async def note(request, message):
        if id := ((message or {}).get("params") or {}).get("taskId"):
            asked.add((id, person_of(request.headers)))
        return await settled(usual(request, message))

    jobs.upstream.intercept = note
    assert await task.status() == "working"
    bobs.finish("synced")
    assert await call == "synced"
    assert asked == {(anns.id, "ann"), (bobs.id, "bob")}

    await Page(gateway, ANN).disconnect()
    assert "/connect/notes" in (await failure(task.status())).message
    assert len(jobs.all) == 2
