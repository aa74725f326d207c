"""The Streamable HTTP transport."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress

from msgspec import UNSET

from gateway.protocol.claim import SMALL, UNCOUNTED, Claim
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.framing import Events, EventTooLargeError
from gateway.protocol.encoding.headers import EVENTS, SESSION
from gateway.protocol.encoding.wire import MalformedError, Message
from gateway.protocol.faults import Cause, Fault, too_large
from gateway.upstream.settings import Forwarded
from gateway.upstream.transports.arrival import Arrival, read_counted
from gateway.upstream.transports.base import Sink, Transport
from gateway.upstream.transports.cookies import Cookies
from gateway.upstream.transports.remote import Remote
from gateway.web import Response, TooLargeError, WebError

_RESUME_PAUSE = 0.1
_FRUITLESS_RESUMES = 5
_GOODBYE = 1
_GET_WAIT = 1
_LONGEST_RETRY = 3600


def is_stream(response: Response) -> bool:
    kind = response.header("content-type")
    return response.status < 300 and kind.lower().startswith(EVENTS)


async def next_events(
    remote: Remote, response: Response, events: Events
) -> list[tuple[bytes, bytes]]:
    """What the next chunk of a stream completes. The stream's end is a fault."""
    settings = remote.settings
    try:
        chunk = await response.chunk()
        if chunk is None:
            raise settings.fault(Cause.BROKEN, "ended its stream without an answer")
        # A reload may have changed the limit since the stream began.
        events.limit = settings.limits.upstream_message_bytes
        return events.feed(chunk)
    except WebError as error:
        raise remote.broken(error) from None
    except EventTooLargeError:
        raise too_large(settings.name, settings.limits.upstream_message_bytes) from None


def _is_answer(message: Message, id: int) -> bool:
    """Servers leave the id out of an error, or make one up, but a number is some request's."""
    return message.id == id or (message.error is not None and type(message.id) is not int)


class Streamable(Transport):
    """A POST for each message, whose reply is JSON or an event stream."""

    name = "http"
    multiplexed = False

    def __init__(self, remote: Remote, forwarded: Forwarded) -> None:
        super().__init__(remote.settings)
        self._remote = remote
        self.headers = dict(forwarded)
        """Sent with every request."""
        self.opening = True
        """While true, the server may issue a session id."""
        self._cookies = Cookies(remote.settings.server, self.headers)
        self._listening = False
        self._answers: dict[object, asyncio.Future[Message]] = {}
        """For each request, in case that its answer comes on the GET stream."""

    async def request(
        self, id: int, body: bytes, headers: Mapping[str, str], sink: Sink, claim: Claim = UNCOUNTED
    ) -> Message:
        remote = self._remote
        if self.headers:
            headers = {**self.headers, **headers} if headers else self.headers
        if self._listening:
            self._answers[id] = asyncio.get_running_loop().create_future()
        session = self.headers.get(SESSION, "")
        try:
            response = await remote.open("POST", remote.url, headers, body)
            if session or self.opening:
                self._keep_session(response, session)
            if is_stream(response):
                return await self._follow(response, id, sink, claim)
            limit, length = self.settings.limits.upstream_message_bytes, response.length
            small = length is not None and length <= SMALL
            try:
                data = await (
                    response.read(limit) if small else read_counted(response, limit, claim)
                )
            except WebError as error:
                raise remote.broken(error) from None
            except TooLargeError:
                raise too_large(self.settings.name, limit) from None
            finally:
                response.close()
            return await self._answer(response, data, id, sink)
        finally:
            if self._answers:
                self._answers.pop(id, None)

    def _keep_session(self, response: Response, sent: str) -> None:
        """Take the session's id, which some servers replace, and its cookies."""
        issued = response.header(SESSION)
        if issued not in ("", sent) and (self.opening or response.status < 300):
            self.headers[SESSION] = issued
        # On a session that all callers share, a later cookie could be one caller's sign-in.
        if SESSION in self.headers and (self.opening or self.settings.server.isolation != "shared"):
            self._cookies.take(response, self._remote.url, self._remote.url)

    def drop_session(self) -> None:
        """From now on, send nothing that the server has issued."""
        self.opening = False
        self.headers.pop(SESSION, None)
        self._cookies.forget()

    async def _answer(self, response: Response, data: bytes, id: int, sink: Sink) -> Message:
        accepted = response.status < 300
        try:
            messages = wire.parse_from_server(data)
        except MalformedError as error:
            if accepted and data.startswith(b"{"):
                raise self.settings.unreadable(error) from None
            messages = []
        for message in messages:
            if message.method is not None:
                sink(message)
            elif accepted and (message.id == id or message.error is not None):
                return message
        if response.status == 202 and (answer := self._answers.get(id)):
            # Until a server has shown that it answers there, this is more likely a fault.
            await asyncio.wait([answer], timeout=None if self._remote.answers_on_get else _GET_WAIT)
            if answer.done():
                self._remote.answers_on_get = True
                return answer.result()
        reply = next((m for m in messages if m.error is not None and m.jsonrpc), None)
        fault = self._remote.refusal(response)
        if reply is not None and reply.id == id and fault.cause is Cause.FAILED:
            return reply
        fault.reply = reply
        raise fault

    def events(self) -> Events:
        return Events(self.settings.limits.upstream_message_bytes)

    async def _follow(self, response: Response, id: int, sink: Sink, claim: Claim) -> Message:
        events, fruitless = self.events(), 0
        while True:
            reached = events.last_id
            try:
                reply = await self._read(response, events, id, sink, claim)
            except BaseException as error:
                response.close()
                if not (isinstance(error, Fault) and error.cause is Cause.BROKEN):
                    raise
                # A server that names a pause is polled for as long as the call may last.
                stuck = events.last_id == reached and events.retry is None
                fruitless = fruitless + 1 if stuck else 0
                if self.stateless or not events.last_id or fruitless > _FRUITLESS_RESUMES:
                    raise
                await asyncio.sleep(max(events.retry or 0, _RESUME_PAUSE))
                try:
                    response = await self._get(events)
                except Fault:
                    # The request may have run, whatever this refusal says.
                    raise error from None
            else:
                self._remote.linger(response)
                return reply

    async def _read(
        self,
        response: Response,
        events: Events,
        id: int | None,
        sink: Sink,
        claim: Claim = UNCOUNTED,
    ) -> Message:
        arrival = Arrival()
        try:
            while True:
                for name, data in await next_events(self._remote, response, events):
                    for message in self._messages(name, data, id):
                        # Unlike a notification, an answer or a question stays for the call.
                        arrival.end(UNCOUNTED if message.id is UNSET else claim)
                        if message.method is not None:
                            sink(message)
                        elif id is not None and _is_answer(message, id):
                            return message
                        elif (answer := self._answers.get(message.id)) and not answer.done():
                            answer.set_result(message)
                if arrival.outgrows(events.pending):
                    await arrival.wait_to_grow(events.pending, claim)
        finally:
            arrival.end()

    def _messages(self, name: bytes, data: bytes, id: int | None) -> list[Message]:
        """An event that cannot be read fails the request only if it may have been the answer."""
        if name == b"endpoint":
            raise Fault(self.settings.name, Cause.REFUSED, "speaks HTTP+SSE", http_status=405)
        if name != b"message":
            return []
        try:
            return wire.parse_from_server(data)
        except MalformedError as error:
            notice = error.id != id and b'"method"' in data
            if id is None or notice or not data.startswith(b"{"):
                return []
            raise self.settings.unreadable(error) from None

    async def _get(self, events: Events) -> Response:
        headers = {**self.headers, "accept": EVENTS}
        if events.last_id:
            headers["last-event-id"] = events.last_id.decode(errors="replace")
        events.restart()
        response = await self._remote.open("GET", self._remote.url, headers)
        if not is_stream(response):
            response.close()
            raise self._remote.refusal(response)
        return response

    async def listen(self, events: Events, opened: Callable[[], None]) -> None:
        """Read a session's GET stream until it breaks."""
        self._listening = True
        try:
            response = await self._get_or_start_over(events)
        except Fault:
            self._listening = False
            raise
        try:
            opened()
            await self._read(response, events, None, lambda message: self.on_message(message))
        except Fault as fault:
            fault.retry_after = min(events.retry or 0, _LONGEST_RETRY)
            raise
        finally:
            response.close()

    async def _get_or_start_over(self, events: Events) -> Response:
        try:
            return await self._get(events)
        except Fault as fault:
            if not events.last_id or fault.cause is Cause.UNREACHABLE:
                raise
        # The server may have forgotten the event and still know the session.
        events.last_id = b""
        return await self._get(events)

    async def send(self, body: bytes) -> None:
        remote = self._remote
        response = await remote.open("POST", remote.url, self.headers, body)
        remote.linger(response)
        if response.status >= 300:
            raise remote.refusal(response)

    async def close(self) -> None:
        if SESSION in self.headers:
            with suppress(Fault, TimeoutError):
                async with asyncio.timeout(_GOODBYE):
                    response = await self._remote.open("DELETE", self._remote.url, self.headers)
                    response.close()
