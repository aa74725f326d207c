"""What stdio and HTTP+SSE share: all messages come on one stream, and ids tell them apart."""

import asyncio
import re
from collections.abc import Mapping

from gateway.protocol import lenient, revisions, wire
from gateway.protocol.faults import Cause, Fault
from gateway.protocol.wire import MalformedError, Message
from gateway.upstream.settings import UpstreamSettings
from gateway.upstream.transports.base import Sink, Transport

_VERSION = rb'"jsonrpc"\s*:\s*"2.0"\s*'
_ID = rb'"id"\s*:\s*(\d{1,18})\s*'
_ANSWER_STARTS = re.compile(rb'\s*\{\s*(?:%b,\s*)?%b,\s*(?:%b,\s*)?"(?:result|error)"' % (
    _VERSION, _ID, _VERSION
))  # fmt: skip
_ANSWER_ENDS = re.compile(rb"(?:%b,\s*%b|%b,\s*%b)\}\s*$" % (_VERSION, _ID, _ID, _VERSION))


class Multiplexed(Transport):
    """A transport that matches each answer on its one stream to the request with its id."""

    multiplexed = True

    def __init__(self, settings: UpstreamSettings) -> None:
        super().__init__(settings)
        self._pending: dict[object, tuple[asyncio.Future[Message], Sink]] = {}
        self._lost: Fault | None = None

    async def request(
        self, id: int, body: bytes, headers: Mapping[str, str], sink: Sink
    ) -> Message:
        answer: asyncio.Future[Message] = asyncio.get_running_loop().create_future()
        self._pending[id] = answer, sink
        try:
            await self.send(body)
            return await answer
        finally:
            del self._pending[id]
            if not answer.cancel() and not answer.cancelled():
                answer.exception()

    def _check_open(self) -> None:
        if lost := self._lost:
            raise lost.again(Cause.REFUSED)

    def _receive(self, data: bytes) -> bool:
        """Deliver a message. False if it was none."""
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
            elif (pending := self._pending.get(message.id)) and not pending[0].done():
                pending[0].set_result(message)
        return bool(messages)

    def _sink_for(self, message: Message) -> Sink:
        params = message.params or {}
        meta = wire.fields(params.get("_meta")) or {}
        named = meta.get(revisions.SUBSCRIPTION_ID) or params.get("progressToken")
        if self.stateless:
            named = named or params.get("requestId")
        id = lenient.own_id(wire.value(named))
        pending = self._pending.get(id) if type(id) is int else None
        return pending[1] if pending else self.on_message

    def _fail_answer(self, fragment: bytes, fault: Fault, id: object = None) -> bool:
        """Fail the request that an unusable answer is for, if its start or end tells which."""
        found = _ANSWER_STARTS.match(fragment) or _ANSWER_ENDS.search(fragment[-200:])
        if found:
            id = int(found[found.lastindex or 1])
        pending = self._pending.get(id)
        if pending and not pending[0].done():
            pending[0].set_exception(fault)
        return pending is not None

    def _lose(self, fault: Fault) -> None:
        if self._lost is None:
            self._lost = fault
            for answer, _ in self._pending.values():
                if not answer.done():
                    answer.set_exception(fault)
            self.on_lost(fault)
