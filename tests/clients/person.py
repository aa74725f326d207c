"""Someone who has a home folder, follows the manual, and runs a client application."""

import asyncio
import contextlib
import json
import os
import shlex
import signal
import tempfile
from dataclasses import dataclass

from tests.clients import manual
from tests.clients.applications import MODEL
from tests.clients.model import Model, named
from tests.conformance.processes import TOOLS

INSTALLED = TOOLS / "clients/applications"
PROGRAMS = INSTALLED / "node_modules/.bin"
NODE = TOOLS / "node/bin/node"


@dataclass
class Run:
    """What one run of a client printed, and what it showed the model."""

    code: int
    output: str
    turns: list

    @property
    def _last(self):
        assert self.turns, f"Nothing reached the model. The client printed:\n{self.output}"
        return self.turns[-1]

    @property
    def said(self):
        return "\n".join(self._last.said)

    @property
    def results(self):
        return self._last.results

    def offered(self, names):
        """Those of the gateway's tools `names` that the model's first request had."""
        assert self._last
        return [name for name in names if named(self.turns[0].tools, name)]


class Person:
    """A user of one application. Its runs have `home` and `env`, and none of your settings."""

    def __init__(self, application, folder):
        self.application, self.folder, self.home = application, folder, folder / "home"
        self.home.mkdir(parents=True)
        path = os.pathsep.join(map(str, (PROGRAMS, NODE.parent, os.defpath)))
        self.env = {"HOME": str(self.home), "PATH": path, "LANG": "C.UTF-8", "NO_COLOR": "1"}
        self.env |= {"TMPDIR": str(self.project("tmp")), "DO_NOT_TRACK": "1"}
        # Copilot CLI unpacks itself at its first start, which takes seconds.
        self.env["COPILOT_PKG_CACHE_HOME"] = str(INSTALLED / "copilot")
        for name, content in application.files.items():
            self._write(self.home / name, json.dumps(content))

    def project(self, name="project"):
        folder = self.folder / name
        folder.mkdir(exist_ok=True)
        return folder

    async def add(self, url, key=None):
        """Adds the gateway as the manual says. With a key, sets it as the manual says, too."""
        if key:
            self.env["GATEWAY_KEY"] = key
        for snippet in manual.setup(self.application.name, url, bool(key)):
            await self._follow(snippet)

    async def _follow(self, snippet):
        if snippet.language == "sh":
            code, output = await self.shell(snippet.text)
            assert code == 0, output
            return
        path, text = self.home / (snippet.file or "agent.py").removeprefix("~/"), snippet.text
        if path.exists():
            text = json.dumps(json.loads(path.read_text()) | json.loads(text))
        self._write(path, text)

    async def run(self, message="Go.", calls=(), *, project="project", options="", check=True):
        """Sends one message. `calls` is the model's script, and `options` go to the client."""
        application = self.application
        async with Model(calls).serving() as model:
            env = {name: each.replace(MODEL, model.url) for name, each in application.env.items()}
            command = application.command.replace(MODEL, model.url)
            line = f"{command} {shlex.quote(message)} {options}"
            code, output = await self.shell(line, project, env)
        assert code == 0 or not check, output
        return Run(code, output, model.turns)

    async def shell(self, line, project="project", env=None):
        """A command's exit code and output. Whatever it leaves running is ended."""
        with tempfile.TemporaryFile() as output:
            process = await asyncio.create_subprocess_shell(
                line,
                cwd=self.project(project),
                env=(env or {}) | self.env,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                await process.wait()
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                output.seek(0)
                text = output.read().decode(errors="replace")
                print(f"$ {line}\n{text}")
        return process.returncode, text

    @staticmethod
    def _write(path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
