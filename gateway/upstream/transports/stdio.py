"""The stdio transport: a child process in a process group of its own."""

import asyncio
import os
import shutil
import signal
import sys
from collections.abc import Callable
from typing import cast

from gateway.background import BackgroundTasks, wait_at_most, wait_while
from gateway.protocol.claim import SMALL, UNCOUNTED, Claim
from gateway.protocol.encoding import framing
from gateway.protocol.faults import Cause, Fault
from gateway.protocol.reasons import Reason
from gateway.upstream.settings import UpstreamSettings
from gateway.upstream.transports import windows
from gateway.upstream.transports.child_output import ChildOutput
from gateway.upstream.transports.environment import child_environment
from gateway.upstream.transports.last_lines import LastLines
from gateway.upstream.transports.multiplexed import Multiplexed

_PATIENCE = 1.0
"""How long a process has after its input closes, and again after SIGTERM."""
_LAST_WORDS = 0.1


class Stdio(Multiplexed, asyncio.SubprocessProtocol):
    """One run of a server's program."""

    name = "stdio"

    def __init__(
        self, settings: UpstreamSettings, is_down: Callable[[], bool], shown: LastLines
    ) -> None:
        super().__init__(settings)
        self._lines = framing.Lines(settings.limits.upstream_message_bytes)
        self.output = ChildOutput(settings, is_down, shown)
        self._exited = asyncio.Event()
        self._process: asyncio.SubprocessTransport | None = None
        self._input: asyncio.WriteTransport
        self._closing = False
        self._turns = asyncio.Lock()
        """Orders the messages that wait while the process is behind with its input."""
        self._caught_up = asyncio.Event()
        self._caught_up.set()
        self._unread = UNCOUNTED
        """The claim of a message that the process has yet to read, even if its call has ended."""
        self._tasks = BackgroundTasks()

    async def start(self) -> None:
        server = self.settings.server
        command, environment = server.command or "", child_environment(server.env)
        program = _find(command, os.path.abspath(server.cwd or ""), environment)
        if server.cwd and not server.cwd.is_dir():
            why = "its working folder does not exist"
            raise self._cannot_start(why, Reason.NO_WORKING_FOLDER, str(server.cwd))
        if program is None:
            spaced = " " in (server.command or "")
            reason = Reason.ARGUMENTS_IN_COMMAND if spaced else Reason.COMMAND_NOT_FOUND
            raise self._cannot_start("its command was not found", reason, command)
        try:
            line = [program, *server.args]
            if sys.platform == "win32":
                line, environment = windows.invocation(program, server.args, environment)
            self._process, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: self,
                *line,
                env=environment,
                cwd=server.cwd,
                start_new_session=True,
            )
        except OSError as error:
            path = error.filename or command
            raise self._cannot_start(error.strerror, Reason.CANNOT_START, path) from None
        except UnicodeEncodeError as error:
            why = f"its args or env hold text that the locale's encoding ({error.encoding}) lacks"
            raise self._cannot_start(why, Reason.CANNOT_START, command) from None
        self._input = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))

    def _cannot_start(self, why: object, reason: Reason, path: str) -> Fault:
        what = f"cannot be started: {why}"
        return Fault(self.settings.name, Cause.UNREACHABLE, what, reason=reason, detail=path)

    async def send(self, body: bytes, claim: Claim = UNCOUNTED) -> None:
        if self._input.is_closing() and self._lost is None:
            # The process is ending, and its exit code and last words say more than this does.
            await asyncio.sleep(_LAST_WORDS)
            self._ended()
        if self._caught_up.is_set() and not self._turns.locked():
            self._write(body, claim)
            return
        async with self._turns:
            await self._caught_up.wait()
            self._write(body, claim)

    def _write(self, body: bytes, claim: Claim) -> None:
        self._check_open()
        if len(body) <= SMALL:
            self._input.write(framing.line(body))
            return
        self._input.write(framing.flat(body))
        self._input.write(b"\n")
        if not self._caught_up.is_set():
            claim.retain()
            self._unread = claim

    def pause_writing(self) -> None:
        if self._lost is None:
            self._caught_up.clear()

    def resume_writing(self) -> None:
        self._caught_up.set()
        self._unread.release()
        self._unread = UNCOUNTED

    def _lose(self, fault: Fault) -> None:
        super()._lose(fault)
        self.resume_writing()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.output.feed(data)
            return
        # A reload may have changed the limit since the process began.
        self._lines.limit = self.settings.limits.upstream_message_bytes
        for line in self._lines.feed(data):
            if type(line) is not bytes:
                self._receive_fragment(line)
                continue
            # A banner without a line break of its own may stand before the message.
            start = 0 if line[:1] in b"{[" else line.find(b'{"')
            if start < 0 or not self._receive(line[start:]):
                self._arrival.end()
                self.output.line(line)
        reading = self._lost is None and not self._tasks
        if self._process and reading and not self._has_room(self._lines.pending):
            output = cast(asyncio.ReadTransport, self._process.get_pipe_transport(1))
            output.pause_reading()
            self._tasks.spawn(self._read_on(output))

    async def _read_on(self, output: asyncio.ReadTransport) -> None:
        await self._make_room(self._lines)
        if not output.is_closing():
            output.resume_reading()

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
        if self._lost:
            return
        code = self._process.get_returncode() if self._process else None
        what = "closed its input or output" if code is None else f"exited with code {code}"
        name, detail = self.settings.name, self.output.exited(what)
        self._lose(Fault(name, Cause.BROKEN, what, reason=Reason.EXITED, detail=detail))

    async def close(self) -> None:
        process = self._process
        if process is None or self._closing:
            return
        self._closing = True
        self._lose(self.settings.fault(Cause.BROKEN, "was stopped"))
        self._input_closed()
        await self._tasks.close()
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


def _find(command: str, folder: str, environment: dict[str, str]) -> str | None:
    """A program's absolute path. A command that has a path is relative to `folder`."""
    if sys.platform == "win32":
        return windows.find_program(command, folder, environment, os.path.isfile)
    named = os.path.join(folder, command) if os.path.dirname(command) else command
    found = shutil.which(named, path=environment.get("PATH"))
    return found and os.path.abspath(found)


def _signal(group: int, number: int) -> bool:
    """Whether the process group still exists."""
    try:
        os.killpg(group, number)
    except OSError:
        return False
    return True
