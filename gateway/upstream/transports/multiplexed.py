"""What stdio and HTTP+SSE share: all messages come on one stream, and ids tell them apart."""

import asyncio
import re
from abc import abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

from gateway.protocol import revisions
from gateway.protocol.claim import UNCOUNTED, Claim
from gateway.protocol.encoding import framing, lenient, wire
from gateway.protocol.encoding.wire import MalformedError, Message
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault, too_large
from gateway.upstream.settings import UpstreamSettings
from gateway.upstream.transports.arrival import Arrival
from gateway.upstream.transports.base import Sink, Transport

_VERSION = rb'"jsonrpc"\s*:\s*"2.0"\s*'
_ID = rb'"id"\s*:\s*(\d{1,18})\s*'
_ANSWER_STARTS = re.compile(rb'\s*\{\s*(?:%b,\s*)?%b,\s*(?:%b,\s*)?"(?:result|error)"' % (
    _VERSION, _ID, _VERSION
))  # fmt: skip
_ANSWER_ENDS = re.compile(rb"(?:%b,\s*%b|%b,\s*%b)\}\s*$" % (_VERSION, _ID, _ID, _VERSION))


class _Pending(NamedTuple):
    answer: asyncio.Future[Message]
    sink: Sink
    claim: Claim


class Multiplexed(Transport):
    """A transport that matches each answer on its one stream to the request with its id."""

    multiplexed = True

    def __init__(self, settings: UpstreamSettings) -> None:
        super().__init__(settings)
        self._pending: dict[object, _Pending] = {}
        self._arrival = Arrival()
        self._patience: asyncio.Timeout | None = None
        """Set while the stream is not read for lack of memory."""
        self._skipped_for: McpError | None = None
        self._lost: Fault | None = None

    async def request(
        self, id: int, body: bytes, headers: Mapping[str, str], sink: Sink, claim: Claim = UNCOUNTED
    ) -> Message:
        answer: asyncio.Future[Message] = asyncio.get_running_loop().create_future()
        self._pending[id] = _Pending(answer, sink, claim)
        if self._patience and claim.caller not in ("", self._arrival.claim.caller):
            self._patience.reschedule(0)
            self._patience = None
        try:
            await self.send(body, claim)
            return await answer
        finally:
            del self._pending[id]
            if not answer.cancel() and not answer.cancelled():
                answer.exception()

    @abstractmethod
    async def send(self, body: bytes, claim: Claim = UNCOUNTED) -> None:
        """`claim` counts the body."""

    def _payer(self) -> Claim:
        """An answer's id may come last. Until then the waiting caller who holds least pays."""
        claims = (each.claim for each in self._pending.values() if each.claim is not UNCOUNTED)
        return min(claims, key=lambda claim: claim.callers_total, default=UNCOUNTED)

    def _has_room(self, size: int) -> bool:
        """For a message of which so much has come. If not, `_make_room` before reading on."""
        return not self._arrival.outgrows(size) or self._arrival.grow(size, self._payer())

    async def _make_room(self, reader: framing.Lines | framing.Events) -> None:
        """Wait for memory, or drop the message. No other caller's answer waits behind it."""
        callers = {each.claim.caller for each in self._pending.values()} - {""}
        claim = self._arrival.claim
        alone = callers == {claim.caller}
        try:
            async with asyncio.timeout(None if alone else 0) as patience:
                self._patience = patience if alone else None
                await self._arrival.wait_to_grow(reader.pending, self._payer())
        except (McpError, TimeoutError):
            if self._arrival.claim is claim:
                self._skipped_for = claim.refusal()
                self._receive_fragment(reader.skip())
        finally:
            self._patience = None

    def _receive_fragment(self, fragment: bytes) -> None:
        """The start or the end of a message that is not read."""
        settings = self.settings
        error = self._skipped_for or too_large(
            settings.name, settings.limits.upstream_message_bytes
        )
        self._fail_answer(fragment, error)
        self._arrival.end()
        if isinstance(fragment, framing.OverlongEnd):
            self._skipped_for = None

    def _check_open(self) -> None:
        if lost := self._lost:
            raise lost.again(Cause.REFUSED)

    def _receive(self, data: bytes) -> bool:
        """Deliver a message. False if it was none."""
        try:
            return self._deliver(data)
        finally:
            self._arrival.end()

    def _deliver(self, data: bytes) -> bool:
        try:
            messages = wire.parse_from_server(data)
        except MalformedError as error:
            fault = self.settings.unreadable(error)
            return self._fail_answer(data, fault, None if b'"method"' in data else error.id)
        for message in messages:
            if message.jsonrpc != "2.0":
                return False
            if message.method is not None:
                self._sink_for(message)(message)
            elif (pending := self._pending.get(message.id)) and not pending.answer.done():
                try:
                    self._arrival.end(pending.claim)
                except McpError as error:
                    pending.answer.set_exception(error.with_traceback(None))
                else:
                    pending.answer.set_result(message)
        return bool(messages)

    def _sink_for(self, message: Message) -> Sink:
        params = message.params or {}
        meta = wire.fields(params.get("_meta")) or {}
        named = meta.get(revisions.SUBSCRIPTION_ID) or params.get("progressToken")
        if self.stateless:
            named = named or params.get("requestId")
        id = lenient.own_id(wire.value(named))
        pending = self._pending.get(id) if type(id) is int else None
        return pending.sink if pending else self.on_message

    def _fail_answer(self, fragment: bytes, fault: McpError, id: object = None) -> bool:
        """Fail the request that an unusable answer is for, if its start or end tells which."""
        found = _ANSWER_STARTS.match(fragment) or _ANSWER_ENDS.search(fragment[-200:])
        if found:
            id = int(found[found.lastindex or 1])
        pending = self._pending.get(id)
        if pending and not pending.answer.done():
            pending.answer.set_exception(fault)
        return pending is not None

    def _lose(self, fault: Fault) -> None:
        if self._lost is None:
            self._lost = fault
            self._arrival.end()
            for answer, _, _ in self._pending.values():
                if not answer.done():
                    answer.set_exception(fault)
            self.on_lost(fault)
