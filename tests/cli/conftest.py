"""The command line, run as a process in a folder of its own."""

import asyncio
import contextlib
import json
import os
from dataclasses import dataclass

import pytest

from tests.support import until
from tests.support.running import COMMAND, config_data, end


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Terminal:
    """A command whose three streams are a pseudo-terminal."""

    def __init__(self, process, descriptor):
        self.process, self._descriptor, self._shown = process, descriptor, b""

    @property
    def shown(self):
        with contextlib.suppress(OSError):
            while chunk := os.read(self._descriptor, 65536):
                self._shown += chunk
        return self._shown.decode(errors="replace")

    async def shows(self, text):
        await until(lambda: text in self.shown, 40)

    def type(self, text):
        os.write(self._descriptor, text.encode())


class Shell:
    def __init__(self, folder, endings):
        self.folder, self._endings = folder, endings
        inherited = {k: v for k, v in os.environ.items() if "GATEWAY_" not in k}
        homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME"), str(folder))
        self.env = inherited | homes | {"TERM": "xterm", "COLUMNS": "80"}

    def configure(self, servers, **settings):
        """Writes the config that commands get through their environment."""
        data = config_data(servers, self.folder / "state", **settings)
        (self.folder / "gw.json").write_text(json.dumps(data))
        self.env["PROMPT_GATEWAY_CONFIG"] = "gw.json"

    async def start(self, *arguments, env=None, **streams):
        pipes = {
            "stdin": asyncio.subprocess.DEVNULL,
            "stdout": asyncio.subprocess.PIPE,
            "stderr": asyncio.subprocess.PIPE,
        }
        process = await asyncio.create_subprocess_exec(
            *COMMAND, *arguments, cwd=self.folder, env=self.env | (env or {}), **pipes | streams
        )
        self._endings.gateways.push_async_callback(end, process)
        return process

    async def __call__(self, *arguments, **env):
        process = await self.start(*arguments, env=env)
        out, err = await process.communicate()
        assert b"Traceback" not in err, err.decode()
        return Ran(process.returncode, out.decode(), err.decode())

    async def terminal(self, *arguments):
        ours, theirs = pytest.importorskip("pty").openpty()
        self._endings.upstreams.callback(os.close, ours)
        os.set_blocking(ours, False)
        process = await self.start(*arguments, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        return Terminal(process, ours)


@pytest.fixture
def cli(tmp_path, endings):
    return Shell(tmp_path, endings)


@pytest.fixture
async def docs(upstream):
    docs = await upstream()
    docs.prompt("review", "Review {code}", required=["code"], optional=["tone"], description="Look")
    docs.tool("search")
    return docs
