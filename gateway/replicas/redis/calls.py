"""Running other replicas' handlers, and running this one's for them."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

from gateway.background import BackgroundTasks
from gateway.replicas.redis.link import EVERYONE, Link
from gateway.replicas.redis.mail import Letter, Mail, MailKind
from gateway.state.interface import Emit, Handler, ReplicaGoneError

log = logging.getLogger(__name__)

TELL_SECONDS = 1
PROBE_SECONDS = 0.25


@dataclass
class RemoteCall:
    """One end of a call between this replica and `peer`."""

    peer: str
    letters: asyncio.Queue[Letter | None] = field(default_factory=asyncio.Queue)
    """For the end that asks. None says that the connection was lost."""
    work: asyncio.Task[None] | None = None
    """For the end that answers."""


class Calls:
    """The calls that are open between this replica and others, in both directions."""

    def __init__(self, link: Link, mail: Mail, on_caught_up: Callable[[], None]) -> None:
        self.handlers: dict[str, Handler] = {}
        self.untold = False
        """Whether the others may have missed something that this replica told."""
        self._link = link
        self._mail = mail
        self._on_caught_up = on_caught_up
        self._ids = (f"{link.replica}.{number}" for number in count())
        self._open: dict[str, RemoteCall] = {}
        self._strangers: set[str] = set()
        self._tasks = BackgroundTasks()

    async def close(self) -> None:
        await self._tasks.close()

    async def ask(self, replica: str, topic: str, payload: bytes, on_event: Emit) -> bytes:
        name, sent = next(self._ids), None
        if self._link.answering and replica not in (self._link.replica, EVERYONE):
            sent = self._mail.send(replica, MailKind.ASK, name, topic=topic, body=payload)
        if sent is None:
            raise ReplicaGoneError(replica, delivered=False)
        call = self._open[name] = RemoteCall(replica)
        try:
            if (receivers := await sent) == 0 or isinstance(receivers, Exception):
                raise ReplicaGoneError(replica, delivered=isinstance(receivers, TimeoutError))
            while (letter := await call.letters.get()) and letter.body is not None:
                if letter.kind is MailKind.ANSWER:
                    return letter.body
                on_event(letter.body)
            refused = letter is not None and letter.kind is MailKind.REFUSE
            raise ReplicaGoneError(replica, delivered=not refused)
        except BaseException:
            self._mail.send(replica, MailKind.DROP, name)
            raise
        finally:
            del self._open[name]

    async def tell(self, topic: str, payload: bytes) -> None:
        name = next(self._ids)
        sent = self._mail.send(EVERYONE, MailKind.TELL, name, topic=topic, body=payload)
        if sent is None or not self._link.answering:
            self.untold = True
            return
        call = self._open[name] = RemoteCall(EVERYONE)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(TELL_SECONDS):
                    receivers = await sent
                    for _ in range(receivers - 1 if isinstance(receivers, int) else 0):
                        if await call.letters.get() is None:
                            break
        finally:
            del self._open[name]
            if sent.cancelled() or isinstance(sent.result(), Exception):
                self.untold = True

    def disconnected(self) -> None:
        """End every call, since any of its messages may be lost."""
        for call in self._open.values():
            _pass_on(call, None)

    async def watch(self) -> None:
        """End the calls whose other end has died or forgotten them."""
        earlier: set[str] = set()
        while True:
            await asyncio.sleep(PROBE_SECONDS)
            lasting = defaultdict(list)
            for name, call in self._open.items():
                if name in earlier and call.peer != EVERYONE:
                    lasting[call.peer].append(name)
            earlier = set(self._open)
            for peer, names in lasting.items():
                sent = self._mail.send(peer, MailKind.PROBE, *names)
                if sent is not None and await sent == 0:
                    # By way of Redis, so that it comes after any answer that the peer still sent.
                    self._mail.send(self._link.replica, MailKind.DROP, *names)

    def read(self, letter: Letter) -> None:
        mine = letter.sender == self._link.replica
        match letter.kind:
            case MailKind.ASK | MailKind.TELL if not mine:
                self._begin(letter)
            case MailKind.CAUGHT_UP if not mine:
                self._on_caught_up()
            case MailKind.PROBE:
                if unknown := [name for name in letter.calls if name not in self._open]:
                    self._mail.send(letter.sender, MailKind.DROP, *unknown)
            case MailKind.EVENT | MailKind.ANSWER | MailKind.TOLD | MailKind.REFUSE | MailKind.DROP:
                for name in letter.calls:
                    if name in self._open:
                        _pass_on(self._open[name], letter)

    def _begin(self, letter: Letter) -> None:
        handler = self.handlers.get(letter.topic)
        if letter.body is None and not letter.parts and letter.sender not in self._strangers:
            self._strangers.add(letter.sender)
            log.warning(
                "Replica %r seals with a secret that is neither `secret` nor in `previous_secrets`",
                letter.sender,
            )
        if handler is None or letter.body is None:
            self._mail.send(letter.sender, MailKind.REFUSE, *letter.calls)
        elif letter.kind is MailKind.TELL:
            self._tasks.spawn(self._hear(letter, handler, letter.body))
        else:
            name = letter.calls[0]
            work = self._tasks.spawn(self._answer(letter.sender, name, handler, letter.body))
            self._open[name] = RemoteCall(letter.sender, work=work)
            work.add_done_callback(lambda _: self._finish(name, work))

    async def _hear(self, letter: Letter, handler: Handler, payload: bytes) -> None:
        try:
            await handler(payload, lambda _event: None)
        finally:
            self._mail.send(letter.sender, MailKind.TOLD, *letter.calls)

    async def _answer(self, asker: str, name: str, handler: Handler, payload: bytes) -> None:
        def emit(event: bytes) -> None:
            self._mail.send(asker, MailKind.EVENT, name, body=event)

        self._mail.send(asker, MailKind.ANSWER, name, body=await handler(payload, emit))

    def _finish(self, name: str, work: asyncio.Task[None]) -> None:
        call = self._open.pop(name)
        if work.cancelled() or work.exception() is not None:
            self._mail.send(call.peer, MailKind.DROP, name)


def _pass_on(call: RemoteCall, letter: Letter | None) -> None:
    if call.work is None:
        call.letters.put_nowait(letter)
    else:
        call.work.cancel()
