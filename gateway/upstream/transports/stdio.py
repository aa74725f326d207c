"""The stdio transport: a child process in a process group of its own."""

import asyncio
import os
import shutil
import signal
import sys
from typing import cast

from gateway.protocol import framing
from gateway.protocol.faults import Cause, Fault, too_large
from gateway.tasks import wait_at_most, wait_while
from gateway.upstream.site import Site
from gateway.upstream.transports.child_output import Noise
from gateway.upstream.transports.environment import child_environment
from gateway.upstream.transports.multiplexed import Multiplexed

_PATIENCE = 1.0
"""How long a process has after its input closes, and again after SIGTERM."""
_LAST_WORDS = 0.1


class Stdio(Multiplexed, asyncio.SubprocessProtocol):
    name = "stdio"

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._limit = site.around.config.limits.upstream_message_bytes
        self._lines = framing.Lines(self._limit)
        self.noise = Noise(site)
        self._exited = asyncio.Event()
        self._process: asyncio.SubprocessTransport | None = None
        self._input: asyncio.WriteTransport
        self._closing = False

    async def start(self) -> None:
        server = self.site.server
        command, environment = server.command or "", child_environment(server.env)
        if server.cwd and os.path.dirname(command):
            command = os.path.join(server.cwd, command)
        program = shutil.which(command, path=environment.get("PATH"))
        try:
            if server.cwd and not server.cwd.is_dir():
                raise OSError(0, "its working folder does not exist", str(server.cwd))
            if program is None:
                raise OSError(0, "its command was not found", command)
            self._process, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: self,
                *(os.path.abspath(program), *server.args),
                env=environment,
                cwd=server.cwd,
                start_new_session=True,
            )
        except OSError as error:
            reason = f"cannot be started: {error.strerror}"
            raise Fault(
                self.site.name, Cause.UNREACHABLE, reason, detail=error.filename or command
            ) from None
        self._input = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))

    async def send(self, body: bytes) -> None:
        if self._input.is_closing() and self._lost is None:
            # The process is ending, and its exit code and last words say more than this does.
            await asyncio.sleep(_LAST_WORDS)
            self._ended()
        self._check_open()
        if self._input.get_write_buffer_size() > self._limit:
            reason = "is not reading its input (limits.upstream_message_bytes are waiting)"
            raise self.site.fault(Cause.BUSY, reason)
        self._input.write(framing.line(body))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.noise.feed(data)
            return
        for line in self._lines.feed(data):
            if type(line) is not bytes:
                self._fail_answer(line, too_large(self.site.name, self._limit))
                continue
            # A banner without a line break of its own may stand before the message.
            start = 0 if line[:1] in b"{[" else line.find(b'{"')
            if start < 0 or not self._receive(line[start:]):
                self.noise.line(line)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            asyncio.get_running_loop().call_later(_LAST_WORDS, self._ended)

    def process_exited(self) -> None:
        self._exited.set()
        self._input_closed()
        asyncio.get_running_loop().call_later(_LAST_WORDS, self._ended)

    def _input_closed(self) -> None:
        if self._process is not None:
            self._input.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self._ended()

    def _ended(self) -> None:
        code = self._process.get_returncode() if self._process else None
        reason = "closed its input or output" if code is None else f"exited with code {code}"
        self._lose(Fault(self.site.name, Cause.BROKEN, reason, detail=self.noise.last))

    async def close(self) -> None:
        process = self._process
        if process is None or self._closing:
            return
        self._closing = True
        self._lose(self.site.fault(Cause.BROKEN, "was stopped"))
        self._input_closed()
        group = process.get_pid()
        try:
            await wait_at_most(self._exited.wait(), _PATIENCE)
            # A wrapper such as npx or a shell may have left the real server behind.
            if sys.platform == "win32":
                if not self._exited.is_set():
                    command = ("taskkill", "/T", "/F", "/PID", str(group))
                    quiet = asyncio.subprocess.DEVNULL
                    await (await asyncio.create_subprocess_exec(*command, stdout=quiet)).wait()
            elif _signal(group, signal.SIGTERM):
                await wait_while(lambda: _signal(group, 0), _PATIENCE)
        finally:
            if sys.platform != "win32":
                _signal(group, signal.SIGKILL)
            process.close()
        await wait_at_most(self._exited.wait(), _PATIENCE)


def _signal(group: int, number: int) -> bool:
    """Whether the process group still exists."""
    try:
        os.killpg(group, number)
    except OSError:
        return False
    return True
