"""Why a program crashed, and its last lines."""

import json
import shutil
import sys

import pytest

from gateway.upstream.transports.last_lines import cause_in
from tests.support import BOB, TWO_CALLERS, until

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs node")


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("Starting\nNo such database", "No such database"),
        ("panic: no config\n\ngoroutine 1 [running]:\n\t/a.go:5 +0x1d", "panic: no config"),
        ("thread 'main' panicked:\nno key\nnote: run with `RUST_BACKTRACE=1`", "no key"),
        ("  + Exception Group\n    | KeyError: 'a'\n    +------------", "KeyError: 'a'"),
        ('Exception in thread "main" a.BException: b\n\tat a.B.main(B.java:1)', "BException: b"),
        ("npm error code E404\nnpm error 404 Not Found\nnpm error See the log", "404 Not Found"),
    ],
)  # fmt: skip
def test_a_runtimes_footer_is_not_taken_for_the_cause(output, cause):
    assert cause_in(output.splitlines()).endswith(cause)


@pytest.mark.parametrize(
    ("command", "code", "cause"),
    [
        pytest.param("node", "require('no-such-thing')", "Cannot find module", marks=needs_node),
        pytest.param(
            "node", "throw new TypeError('no key')", "TypeError: no key", marks=needs_node
        ),
        (sys.executable, "import os; os.write(2, b'no key'); os._exit(1)", "no key"),
    ],
)
async def test_a_crash_is_reported_with_its_cause(serve, command, code, cause):
    entry = {"command": command, "args": ["-e" if command == "node" else "-c", code]}
    status = await (await serve({"up": entry})).status("up")
    assert status["last_error"].startswith("exited with code 1: ")
    assert cause in status["last_error"]


async def test_admins_get_the_last_lines_though_a_new_process_prints_more(serve, tmp_path):
    script = """
import os, sys, gateway.demo.stdio
if not os.path.exists("ran"):
    open("ran", "w")
    print(*range(500), "Bad token " + os.environ["API_TOKEN"], sep="\\n", file=sys.stderr)
    sys.exit(3)
print(*["chatter"] * 500, sep="\\n", file=sys.stderr, flush=True)
gateway.demo.stdio.main()
"""
    entry = {"command": sys.executable, "args": ["-c", script], "cwd": str(tmp_path)}
    entry |= {"env": {"API_TOKEN": "hunter2-hunter2"}, "protocol": "2025-06-18"}
    gateway = await serve({"up": entry}, auth=TWO_CALLERS)
    await gateway.reaches("up", state="up", has_output=True)

    async def output():
        lines = json.loads((await gateway.get("/console/output?upstream=up"))[1])["lines"]
        return len(lines) == 100 and lines

    assert (await until(output))[47:51] == [
        *("499", "Bad token [redacted]", "(the process exited with code 3)", "chatter")
    ]
    member = {"Authorization": f"Bearer {BOB}"}
    assert (await gateway.get("/console/output?upstream=up", member))[0] == 403
    assert (await gateway.get("/console/output?upstream=other"))[0] == 404
