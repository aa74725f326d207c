"""A library that follows a git repository."""

import asyncio
import shutil

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.support import failure
from tests.support.library import Repository, becomes, problems, skill, write


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "remote")


def following(url, **settings):
    return {"team": {"git": url, "refresh": 0.05, "prefix": "", **settings}}


async def test_it_follows_the_default_branch_and_swaps_whole_versions(repository, serve):
    first = repository.commit({"commands/a.md": "One"})
    gateway = await serve(following(repository.url))
    client = await gateway.connect()
    await client.listen()
    assert await client.names() == ["a"]
    assert (await gateway.status("team"))["commit"] == first
    second = repository.commit({"commands/a.md": None, "commands/b.md": "B", "commands/c.md": "C"})
    await client.hears("prompts/list_changed")
    assert await client.names() == ["b", "c"]
    assert (await gateway.status("team"))["commit"] == second
    repository.git("reset", "--hard", first)
    await becomes(client.names, ["a"])


@pytest.mark.parametrize("kind", ["branch", "tag", "commit"])
async def test_a_ref_and_a_folder_choose_what_is_served(repository, serve, kind):
    commit = repository.commit({".claude/commands/a.md": "Pinned", "commands/other.md": "No"})
    repository.git("branch", "branch")
    repository.git("tag", "--annotate", "tag", "--message=Release")
    repository.commit({".claude/commands/a.md": "Later"})
    ref = commit if kind == "commit" else kind
    gateway = await serve(following(repository.url, ref=ref, folder="./.claude/commands/"))
    client = await gateway.connect()
    assert (await client.names(), await client.text("a")) == (["a"], "Pinned")


async def test_the_last_good_version_outlives_the_remote_and_a_restart(repository, serve):
    good = repository.commit({"lib/commands/a.md": "Good"})
    servers = following(repository.url, folder="lib")
    gateway = await serve(servers)
    repository.commit({"lib/commands/a.md": None, "elsewhere.md": "Moved"})
    await gateway.reaches("team", outdated=True, state="up")
    await gateway.close()
    shutil.rmtree(repository.folder)
    gateway = await serve(servers)
    await gateway.reaches("team", outdated=True, commit=good, reason="git_failed")
    assert await (await gateway.connect()).text("a") == "Good"
    Repository(repository.folder).commit({"lib/commands/a.md": "Back"})
    await gateway.reaches("team", outdated=False)
    assert await (await gateway.connect()).text("a") == "Back"


async def test_bytes_stay_as_committed_and_links_stay_inside(repository, serve, tmp_path):
    write(tmp_path, {"private.md": "Private"})
    (repository.folder / "out.prompt.md").symlink_to(tmp_path / "private.md")
    text = skill("x", "$Id$")
    repository.commit({".gitattributes": "*.md text eol=crlf ident", "x/SKILL.md": text})
    gateway = await serve(following(repository.url))
    client = await gateway.connect()
    assert await client.names() == ["x"]
    assert await client.resource_text("skill://x/SKILL.md") == text
    assert "leaves the library" in (await problems(gateway))["warning out.prompt.md:None"]


async def test_two_gateways_share_a_state_folder(repository, serve):
    repository.commit({"commands/a.md": "One"})
    gateways = await asyncio.gather(*(serve(following(repository.url)) for _ in range(2)))
    commit = repository.commit({"commands/a.md": "Two"})
    for gateway in gateways:
        await gateway.reaches("team", commit=commit, last_error=None)


async def test_a_plain_web_server_will_do_and_nobody_is_asked_for_a_password(
    repository, serve, tmp_path, monkeypatch
):
    async def refuse(request):
        return web.Response(status=401, headers={"WWW-Authenticate": "Basic"})

    repository.commit({"commands/a.md": "One"})
    repository.git("update-server-info")
    write(tmp_path, {"ask": f"#!/bin/sh\ntouch {tmp_path}/asked\n"})
    (tmp_path / "ask").chmod(0o700)
    monkeypatch.setenv("GIT_ASKPASS", str(tmp_path / "ask"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    app = web.Application()
    app.add_routes([web.static("/open", repository.folder / ".git"), web.get("/{any:.*}", refuse)])
    async with TestServer(app) as server:
        closed = server.make_url("/closed").with_user("token-0123456789")
        servers = {"open": {"git": str(server.make_url("/open"))}, "closed": {"git": str(closed)}}
        gateway = await serve(servers)
        client = await gateway.connect()
        assert await client.text("open__a") == "One"
        assert "git fetch" in (await failure(client.get("closed__a"))).message
        assert "prompts disabled" in (await gateway.status("closed"))["last_error"]
        assert "token-0123456789" not in (await gateway.get("/status"))[1]
    assert not (tmp_path / "asked").exists()


async def test_a_remote_that_hangs_is_given_up(serve, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    held = []
    async with await asyncio.start_server(lambda _, writer: held.append(writer), "127.0.0.1") as s:
        url = f"http://127.0.0.1:{s.sockets[0].getsockname()[1]}/x.git"
        gateway = await serve(following(url, refresh=60), timeouts={"launch": 0.3})
        assert "timeouts.launch" in (await gateway.status("team"))["last_error"]
        await gateway.close()
        for writer in held:
            writer.close()


@pytest.mark.parametrize("leaf", ["file", "folder"])
async def test_a_small_commit_of_endless_paths_is_refused(repository, serve, leaf):
    repository.commit({"commands/a.md": "Good"})
    gateway = await serve(following(repository.url))
    blob = repository.git("rev-parse", "HEAD:commands/a.md")
    tree = repository.git("mktree", given=f"100644 blob {blob}\ta.md\n" * (leaf == "file"))
    for _ in range(10):
        tree = repository.git(
            "mktree", given="".join(f"40000 tree {tree}\t{n}\n" for n in range(9))
        )
    repository.git("update-ref", "HEAD", repository.git("commit-tree", tree, "-m", "Endless"))
    await gateway.reaches("team", outdated=True)
    assert "200,000 files" in (await gateway.status("team"))["last_error"]
    assert await (await gateway.connect()).text("a") == "Good"


async def test_a_remote_that_talks_without_end_is_given_up(serve, monkeypatch):
    monkeypatch.setenv("GIT_SSH_COMMAND", "yes >&2 #")
    monkeypatch.setenv("GIT_SSH_VARIANT", "simple")
    gateway = await serve(following("localhost:x.git", refresh=60))
    assert "printed too much" in (await gateway.status("team"))["last_error"]


@pytest.mark.parametrize("damaged", ["HEAD", "refs/library/*", "objects/??/*", "shallow"])
async def test_a_copy_that_a_crash_damaged_is_made_again(repository, serve, tmp_path, damaged):
    repository.commit({"commands/a.md": "One"})
    await (await serve(following(repository.url))).close()
    for path in (files := list(tmp_path.glob(f"state/git/*/{damaged}"))):
        path.chmod(0o600)
        path.write_bytes(bytes(len(path.read_bytes())))
    assert files
    gateway = await serve(following(repository.url))
    await gateway.reaches("team", state="up", outdated=False)
    assert await (await gateway.connect()).text("a") == "One"
