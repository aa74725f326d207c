import asyncio
import cProfile
import pstats
import sqlite3
import stat
import sys
from contextlib import closing

import pytest

from gateway.config.errors import ConfigError
from gateway.replicas import connect

WRITER = """
import sys
from pathlib import Path
from gateway.state.disk import Disk

print(flush=True)
input()
disk = Disk(Path(sys.argv[1]))
for number in range(100):
    disk.put(f"{sys.argv[2]} {number}", b"x", 60)
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "state" / "state.sqlite"


def query(file, statement):
    with closing(sqlite3.connect(file)) as db:
        return db.execute(statement).fetchone()


async def test_nothing_is_created_until_a_value_must_last(join, file):
    member = await join(secret=None)
    await member.put("passing", b"x", 60)
    await member.delete("missing")
    assert await member.get("missing") is None
    await member.close()
    assert not file.parent.exists()


async def test_the_files_are_private_and_show_nothing(join, file):
    await (await join()).put("session of alice", b"private words", 60, durable=True)
    assert query(file, "PRAGMA user_version") == (1,)
    for each in file.parent.iterdir():
        assert b"alice" not in each.read_bytes()
        assert b"private" not in each.read_bytes()
        assert sys.platform == "win32" or stat.S_IMODE(each.stat().st_mode) == 0o600


async def test_members_that_share_a_folder_see_each_others_writes(join):
    one, other = await join(secret=None), await join(secret=None)
    assert await other.get("session") is None
    await one.put("session", b"debug", 60, durable=True)
    assert await other.get("session") == b"debug"
    await other.put("session", b"ended", 60, durable=True)
    assert await one.get("session") == b"ended"


async def test_processes_that_start_together_lose_no_write(file):
    pipe = asyncio.subprocess.PIPE
    writers = [
        await asyncio.create_subprocess_exec(
            sys.executable, "-c", WRITER, str(file), name, stdin=pipe, stdout=pipe
        )
        for name in "abcd"
    ]
    for writer in writers:
        await writer.stdout.readline()
    await asyncio.gather(*(writer.communicate(b"\n") for writer in writers))
    assert query(file, "SELECT count(*) FROM state") == (400,)


async def test_expired_rows_are_purged(join, file, clock):
    member = await join()
    await member.put("old", b"x", 60, durable=True)
    clock.advance(3600)
    await member.put("new", b"x", 60, durable=True)
    assert query(file, "SELECT count(*) FROM state") == (1,)


async def test_values_wait_in_memory_while_the_folder_is_unusable(join, file, caplog):
    file.parent.touch()
    member = await join()
    await member.put("first", b"1", 60, durable=True)
    await member.put("second", b"2", 60, durable=True)
    assert await member.get("first") == b"1"
    assert member.status()["last_error"]
    assert caplog.text.count("Set `state_dir`") == 1

    file.parent.unlink()
    await member.put("third", b"3", 60, durable=True)
    assert member.status()["last_error"] is None
    assert await (await join()).get("first") == b"1"


async def test_a_value_costs_no_more_for_those_that_already_wait(join, file):
    file.mkdir(parents=True)
    member = await join()

    async def function_calls(keys):
        with cProfile.Profile() as profile:
            for key in keys:
                await member.put(f"session {key}", b"x", 60, durable=True)
        return pstats.Stats(profile).total_calls

    counts = [await function_calls(range(start, start + 100)) for start in range(0, 500, 100)]
    assert member.status()["last_error"]
    assert counts[-1] < 1.1 * counts[0]


async def test_a_file_of_a_later_format_is_left_alone(join, file):
    file.parent.mkdir()
    query(file, "PRAGMA user_version = 2")
    before = file.read_bytes()
    member = await join()
    await member.put("session", b"ended", 60, durable=True)
    assert await member.get("session") == b"ended"
    assert "format 2" in member.status()["last_error"]
    assert file.read_bytes() == before


async def test_a_missing_redis_client_names_the_extra(join, monkeypatch):
    monkeypatch.setattr(connect, "find_spec", lambda name: None)
    with pytest.raises(ConfigError, match="`redis` extra"):
        await join("redis://127.0.0.1:1")


async def test_a_bad_redis_url_is_refused_without_showing_it(join):
    with pytest.raises(ConfigError, match="not a usable URL") as refusal:
        await join("redis://:hunter2@127.0.0.1:1?no_such_option=1")
    assert "hunter2" not in str(refusal.value)
