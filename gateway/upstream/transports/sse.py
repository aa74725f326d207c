"""The HTTP+SSE transport of 2024-11-05."""

from gateway.background import BackgroundTasks
from gateway.protocol.claim import UNCOUNTED, Claim
from gateway.protocol.encoding.framing import Events
from gateway.protocol.encoding.headers import EVENTS
from gateway.protocol.faults import Fault
from gateway.upstream.settings import Forwarded
from gateway.upstream.transports.cookies import Cookies
from gateway.upstream.transports.multiplexed import Multiplexed
from gateway.upstream.transports.remote import Remote
from gateway.upstream.transports.streamable import is_stream, next_events
from gateway.web import Response


class Sse(Multiplexed):
    """One event stream from the server, and a POST for each message to it."""

    name = "sse"

    def __init__(self, remote: Remote, forwarded: Forwarded) -> None:
        super().__init__(remote.settings)
        self._remote = remote
        self._headers = dict(forwarded)
        self._events = Events(self.settings.limits.upstream_message_bytes)
        self._endpoint: str | None = None
        self._response: Response | None = None
        self._tasks = BackgroundTasks()

    async def start(self) -> None:
        remote = self._remote
        headers = {**self._headers, "accept": EVENTS}
        response = self._response = await remote.open("GET", remote.url, headers)
        if not is_stream(response):
            raise remote.refusal(response)
        while self._endpoint is None:
            await self._read_some(response)
        Cookies(self.settings.server, self._headers).take(response, remote.url, self._endpoint)
        self._tasks.spawn(self._read(response))

    async def _read_some(self, response: Response) -> None:
        for name, data in await next_events(self._remote, response, self._events):
            if name == b"endpoint":
                reference = data.decode(errors="replace").strip()
                self._endpoint = self._remote.resolve(reference, self._remote.url)
            elif type(data) is not bytes:
                self._receive_fragment(data)
            elif name == b"message":
                self._receive(data)
        if not self._has_room(self._events.pending):
            await self._make_room(self._events)

    async def _read(self, response: Response) -> None:
        try:
            while True:
                await self._read_some(response)
        except Fault as fault:
            self._lose(fault)
        finally:
            self._lose(self.settings.disconnected())

    async def send(self, body: bytes, claim: Claim = UNCOUNTED) -> None:
        self._check_open()
        assert self._endpoint is not None
        response = await self._remote.open("POST", self._endpoint, self._headers, body)
        self._remote.linger(response)
        if response.status >= 300:
            raise self._remote.refusal(response)

    async def close(self) -> None:
        self._lose(self.settings.disconnected())
        await self._tasks.close()
        if self._response is not None:
            self._response.close()
