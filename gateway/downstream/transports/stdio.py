"""The gateway on standard input and output, for clients that only launch commands."""

import asyncio
import os
import queue
import sys
import threading
from contextlib import suppress

from gateway import clock
from gateway.background import BackgroundTasks, wait_while
from gateway.capacity.budget import Budget
from gateway.config.settings import Settings
from gateway.downstream import reading
from gateway.downstream.front import Front
from gateway.downstream.outlet import Outlet
from gateway.downstream.transports.duplex import Duplex
from gateway.protocol import errors, methods
from gateway.protocol.call import Call
from gateway.protocol.caller import LOCAL
from gateway.protocol.claim import Claim
from gateway.protocol.encoding import framing, wire
from gateway.protocol.errors import McpError

_CHUNK = 1 << 16
_POLL = 0.02


class StdioFront(Outlet):
    """Serves one client. Threads read and write, which works for pipes, files and consoles."""

    def __init__(self, front: Front, settings: Settings, budget: Budget) -> None:
        self._front = front
        self._settings = settings
        self._budget = budget
        self._loop = asyncio.get_running_loop()
        origin = Call("", {}, claim=budget.claim(LOCAL.name))
        self._duplex = Duplex(front, settings, origin, self, self._put)
        self._lines = framing.Lines(settings.config.limits.request_bytes)
        self._output: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._queued = self._written = 0
        self._read_ahead = threading.Semaphore(4)
        self._input: asyncio.Queue[bytes] = asyncio.Queue()
        self._tasks = BackgroundTasks()
        self._tasks.spawn(self._take_input())
        self.ended = asyncio.Event()
        for work in (self._read, self._write):
            threading.Thread(target=work, daemon=True).start()

    def _read(self) -> None:
        with suppress(RuntimeError):
            with suppress(OSError):
                while self._read_ahead.acquire() and (chunk := os.read(sys.stdin.fileno(), _CHUNK)):
                    self._loop.call_soon_threadsafe(self._input.put_nowait, chunk)
            for last in (b"\n", b""):
                self._loop.call_soon_threadsafe(self._input.put_nowait, last)

    def _write(self) -> None:
        with suppress(OSError), open(sys.stdout.fileno(), "wb", closefd=False) as output:
            while data := self._output.get():
                output.write(data)
                output.flush()
                self._written += len(data)
        self._written = sys.maxsize
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self.ended.set)

    async def _take_input(self) -> None:
        """Nothing more is read while a message waits for memory."""
        try:
            while chunk := await self._input.get():
                self._read_ahead.release()
                for line in self._lines.feed(chunk):
                    await self._take(line)
        finally:
            self.ended.set()

    async def _take(self, line: bytes) -> None:
        front, message = self._front, None
        limits, claim = self._settings.config.limits, self._budget.claim(LOCAL.name)
        try:
            if isinstance(line, framing.Overlong):
                raise errors.request_too_large(limits.request_bytes)
            if type(line) is bytes and line.strip():
                message = reading.read(line, limits)
                if not claim.request(len(line)):
                    await claim.wait_for_request(len(line))
                self._duplex.receive(message, claim)
        except McpError as error:
            self.send(front.refusal(error, message if isinstance(message, wire.Message) else None))
        finally:
            claim.release()

    @property
    def _behind(self) -> bool:
        return self._queued - self._written > self._settings.config.limits.stream_backlog_bytes

    def _enqueue(self, message: bytes) -> None:
        data = framing.line(message)
        self._queued += len(data)
        self._output.put(data)

    def send(self, message: bytes) -> bool:
        """A client that is far behind misses progress and logs; there is no stream to reset."""
        if self._behind and message.startswith(_EXPENDABLE):
            return False
        self._enqueue(message)
        return True

    def hold(self) -> None:
        """The connection is open anyway."""

    async def _put(self, message: bytes, claim: Claim) -> None:
        while self._behind:
            await asyncio.sleep(_POLL)
        self._enqueue(message)

    async def close(self, grace: float) -> None:
        """Answer what was asked before the input ended, as a pipe from `echo` needs."""
        until = clock.now() + grace
        await wait_while(lambda: self._duplex.busy and not self._front.asking_in_session, grace)
        self._front.end_streams()
        await asyncio.sleep(_POLL)
        await self._tasks.close()
        await self._duplex.close()
        await wait_while(lambda: self._written < self._queued, until - clock.now())
        self._output.put(b"")


_EXPENDABLE = tuple(
    wire.notification(method)[:-1] for method in (methods.PROGRESS, methods.LOG, methods.UPDATED)
)
