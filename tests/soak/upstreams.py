"""The soak's upstream processes, and what is done to them."""

import asyncio
import contextlib
import signal
import socket
import sys
from pathlib import Path

import psutil

from tests.support.wire import HANDSHAKE, STATELESS

WAYS = {
    "new-http": (STATELESS, "http"),
    "old-http": (HANDSHAKE, "http"),
    "old-sse": ("2024-11-05", "sse"),
    "new-stdio": (STATELESS, "stdio"),
    "old-stdio": (HANDSHAKE, "stdio"),
    "stateful-http": (HANDSHAKE, "http"),
    "stateful-stdio": (HANDSHAKE, "stdio"),
}


class Upstream:
    """A `well` one is never touched. Its twin is killed, frozen and restarted."""

    def __init__(self, way, well, folder):
        self.name, self.well = f"{'well' if well else 'sick'}-{way}", well
        self.era, self.transport = WAYS[way]
        self.stateful = way.startswith("stateful")
        """Whether it is the windows' to use, who give it roots and rely on its state."""
        self.ledger = folder / f"{self.name}.ledger"
        server = str(Path(__file__).with_name("server.py"))
        self.arguments = [server, self.era, self.transport, str(self.ledger)]
        self.process = self._reserved = None
        if self.transport != "stdio":
            # Bound and not listening, it refuses connections and keeps the port from others.
            self._reserved = self._bind(0)

    @staticmethod
    def _bind(port):
        bound = socket.socket()
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        bound.bind(("127.0.0.1", port))
        return bound

    def entry(self, stormy=False):
        # A window's first call may have to start a process.
        short = {"call_timeout": 3 if self.stateful else 1}
        settings = short if stormy and not self.well else {}
        if self._reserved is None:
            return {"command": sys.executable, "args": ["-IS", *self.arguments], **settings}
        return {"url": f"http://127.0.0.1:{self._reserved.getsockname()[1]}/mcp", **settings}

    async def start(self):
        if self._reserved is not None:
            with self._bind(self._reserved.getsockname()[1]) as listening:
                listening.listen(1024)
                number = listening.fileno()
                self.process = await asyncio.create_subprocess_exec(
                    sys.executable, *self.arguments, str(number), pass_fds=[number]
                )

    def send_signal(self, number, gateway):
        """To its own process, or to the children that the gateway has started for it."""
        if self.process:
            self.process.send_signal(number)
            return
        for child in gateway.children():
            with contextlib.suppress(psutil.NoSuchProcess):
                if str(self.ledger) in child.cmdline():
                    child.send_signal(number)

    async def suffer(self, fault, seconds, gateway):
        self.send_signal(signal.SIGKILL if fault == "killed" else signal.SIGSTOP, gateway)
        await asyncio.sleep(seconds)
        if fault == "killed":
            await self.stop()
            await self.start()
        else:
            self.send_signal(signal.SIGCONT, gateway)

    async def stop(self):
        if process := self.process:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    def runs(self):
        return self.ledger.read_text().split() if self.ledger.exists() else []
