"""The roots of one handshake session.

Servers keep the roots that they were given, so a session is given only one client's, or those of
clients with equal roots. The first call waits until the server has taken them.
"""

import asyncio
from collections.abc import Awaitable, Callable

from gateway import clock
from gateway.background import wait_at_most
from gateway.protocol import methods
from gateway.protocol.encoding import wire
from gateway.upstream.adapters.handshake.live_call import Question
from gateway.upstream.habits import Habits
from gateway.upstream.roots import NO_ROOTS, Roots

_ASKS_WITHIN = 1.0
"""A server that asks at its start, or after a notice, does so within this time."""
_MOMENT = 0.05
"""Servers check new roots against their file system, and do not say when they are done."""
_HOLD = 5
"""How long a request waits for the call that is about to bring the owner's roots."""
_MOST_HELD = 100


class SessionRoots:
    """Owns what a session's server has been told of roots, and is yet to be told."""

    def __init__(
        self,
        habits: Habits,
        declared: bool,
        fixed: Roots | None,
        send: Callable[[bytes], None],
        ping: Callable[[], Awaitable[object]],
    ) -> None:
        self._habits = habits
        self._send = send
        self._ping = ping
        self._fixed = fixed is not None
        self.given = fixed
        """The owner's roots, once they are known."""
        self.declared = declared
        self._settled = not declared
        self._ownerless = self._outdated = self._moved = self._told_none = False
        self._held: dict[Question, asyncio.TimerHandle] = {}
        self._asked = asyncio.Event()
        self._opened_at = self._answered_at = clock.now()
        self._settling = asyncio.Lock()

    @property
    def unbound(self) -> bool:
        """Whether the server may yet ask for roots that are not known."""
        return self.declared and self.given is None

    @property
    def known(self) -> bool:
        """Whether the owner has given its roots, and has not changed them since."""
        return self.given is not None and not self._outdated

    def opened(self) -> None:
        """The server may ask from now on, however long its program has taken to start."""
        self._opened_at = clock.now()

    def cannot_be_kept(self) -> None:
        """The server keeps no sessions, so each of its requests for roots is a plain question."""
        self.declared, self._settled = False, True

    def suits(self, roots: Roots | None) -> bool:
        """Whether another client with these roots could not tell that the session is not new."""
        if self._fixed or self.given is None:
            return True
        return not self._moved and roots is not None and roots.digest == self.given.digest

    # What the server asks.

    def asked(self, question: Question, has_served: bool, in_a_call: bool) -> bool:
        """False if the answer must come from the owner."""
        young = clock.now() - self._opened_at < _ASKS_WITHIN
        self._habits.asked_for_roots(at_start=not has_served or (young and not in_a_call))
        self._asked.set()
        known = self._ownerless or self.known
        if known:
            self.answer(question)
        return known

    def answer(self, question: Question) -> None:
        """With the owner's last known roots, or with none."""
        if timer := self._held.pop(question, None):
            timer.cancel()
        self._told_none, self._answered_at = self.given is None, clock.now()
        self._send(wire.response(question.id, (self.given or NO_ROOTS).answer))

    def hold(self, question: Question) -> None:
        if not self.unbound or len(self._held) >= _MOST_HELD:
            self.answer(question)
        else:
            loop = asyncio.get_running_loop()
            self._held[question] = loop.call_later(_HOLD, self.answer, question)

    def _answer_held(self) -> None:
        for question in list(self._held):
            self.answer(question)

    def went_unanswered(self) -> None:
        self._told_none |= self.given is None

    # What the owner says.

    def owner_gave(self, roots: Roots) -> None:
        """The server is being sent the owner's own answer."""
        self._moved |= self.given is not None and self.given.digest != roots.digest
        self.given, self._outdated, self._told_none = roots, False, False
        self._answered_at = clock.now()
        self._answer_held()

    def owner_changed(self) -> None:
        if self.declared and not self._fixed:
            self._outdated = True
            self._announce()

    def has_no_owner(self) -> None:
        self._ownerless = True
        self._answer_held()

    def owner_came(self, brings_roots: bool) -> None:
        """A server that was given no roots for lack of an owner should ask again."""
        self._ownerless = False
        if self._told_none and not brings_roots:
            self._announce()

    def _announce(self) -> None:
        self._send(wire.notification(methods.ROOTS_CHANGED))

    # The first call, and the first after a change that the server has not learned of.

    def ready_for(self, roots: Roots | None) -> bool:
        return self._settled and (roots is None or self.known)

    async def settle(self, roots: Roots | None) -> bool:
        """False if the server cannot be made to take these roots."""
        async with self._settling:
            if self.ready_for(roots):
                return True
            self._settled = self._ownerless = False
            before = self.given
            if roots is not None and before is None:
                self.given, self._outdated = roots, False
                self._answer_held()
            if roots is not None and before is not None and self._outdated:
                self.owner_gave(roots)
                if roots.digest != before.digest:
                    # If it ignores this, it would ignore its client too.
                    await self._asks_after_notice()
            elif self.given and self._told_none and self.given.digest != NO_ROOTS.digest:
                if not await self._asks_again():
                    return False
            elif not self._asked.is_set():
                await self._await_first_request()
            if self.given and self._asked.is_set():
                await self._caught_up(self._answered_at)
            self._settled = True
            return True

    async def _asks_after_notice(self) -> bool:
        self._asked.clear()
        self._announce()
        await wait_at_most(self._asked.wait(), _ASKS_WITHIN)
        return self._asked.is_set()

    async def _asks_again(self) -> bool:
        if not self._habits.ignores_roots_notice:
            if await self._asks_after_notice():
                return True
            self._habits.ignored_roots_notice()
        return False

    async def _await_first_request(self) -> None:
        if self._habits.asks_at_start:
            await wait_at_most(self._asked.wait(), _ASKS_WITHIN)
        else:
            await self._caught_up(self._opened_at)

    async def _caught_up(self, sent_at: float) -> None:
        """Wait until the server has read, and acted on, what it was sent at that time."""
        if clock.now() - sent_at < _ASKS_WITHIN:
            await wait_at_most(self._ping(), _ASKS_WITHIN)
            await asyncio.sleep(_MOMENT)
            # On a busy machine the server may not have run meanwhile.
            await wait_at_most(self._ping(), _ASKS_WITHIN)

    def close(self) -> None:
        while self._held:
            self._held.popitem()[1].cancel()
