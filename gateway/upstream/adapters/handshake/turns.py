"""When calls from different clients take turns, so that a question can be only one's."""

import asyncio
import math
from collections.abc import Collection, Hashable, Iterable

from gateway import clock
from gateway.background import wait_while
from gateway.protocol.call import Call
from gateway.upstream.adapters.cancelled import CancelledCalls
from gateway.upstream.adapters.handshake.live_call import LiveCall
from gateway.upstream.habits import Habits

_TRIAL = 1.0
"""A server asks within this time if it wants roots in its first call, or has a next question."""
_ANSWER_WAIT = 5
"""How long an answer waits for its turn. The call that has the turn may be waiting for it."""
_STARVED = 3.0
"""After this long, a call that must run alone keeps new calls out, unless an older one is slow."""
_STILL_WAITING = 0.5
"""A call that waits for its turn asks again well within this time."""
_GATHER = 0.005
"""Questions that a server asks at once arrive within this time, and go in one round."""


def _name(call: Call) -> Hashable:
    return call.method, call.params.get("name")


class Turns:
    """Owns one session's turn. A call has it until its question is placed, or it ends.

    Two sorts of call take it: the first ones on a server that may yet ask for roots, and those of a
    tool that was running when a question could not be placed. Those take it again with each answer.
    """

    def __init__(self, habits: Habits, cancelled: CancelledCalls) -> None:
        self._habits = habits
        self._cancelled = cancelled
        self._holder: LiveCall | None = None
        self._until = 0.0
        self._first_sent: dict[str, float] = {}
        self._wanted_since = self._wanted_at = self._reserved_until = -math.inf
        """When a call that must run alone first and last asked in vain, and its hold on others."""

    def _is_anothers(self, call: Call) -> bool:
        holder = self._holder
        return holder is not None and holder.client != call.session and clock.now() < self._until

    def must_wait(self, call: Call, live: Iterable[LiveCall]) -> bool:
        lone = self._habits.lone
        if not ((self._holder or lone) and call.capabilities.takes_questions):
            return False
        if self._is_anothers(call):
            return True
        if _name(call) not in lone:
            return clock.now() < self._reserved_until
        # A call that has its question is as good as ended, and a stateless one is nobody's own.
        own = call.session or None
        running = [
            each
            for each in live
            if each.client != own and not each.asked and each.call.capabilities.takes_questions
        ]
        if not running and not any(
            each.session != own and each.capabilities.takes_questions
            for each in self._cancelled.not_repeated_by([call])
        ):
            return False
        self._waits_for(running)
        return True

    def _waits_for(self, running: list[LiveCall]) -> None:
        """Under steady traffic a session is never free unless new calls hold back."""
        now = clock.now()
        if now - self._wanted_at > _STILL_WAITING:
            self._wanted_since = now
        self._wanted_at = now
        soon_free = all(now - each.flight.began < _STARVED for each in running)
        if soon_free and now - self._wanted_since > _STARVED:
            self._reserved_until = now + _STILL_WAITING

    def began(self, live: LiveCall, may_ask_roots: bool) -> None:
        call, now = live.call, clock.now()
        if self._habits.lone and _name(call) in self._habits.lone:
            self._holder, self._until = live, math.inf
            self._wanted_at = self._reserved_until = -math.inf
        elif may_ask_roots and self._holder is None:
            trial_ends = self._first_sent.setdefault(call.method, now) + _TRIAL
            if now < trial_ends:
                self._holder, self._until = live, trial_ends

    async def resume(self, live: LiveCall) -> None:
        """The call is about to be given its answers, after which it may ask more."""
        if self._habits.lone and _name(live.call) in self._habits.lone:
            if self._is_anothers(live.call):
                await wait_while(lambda: self._is_anothers(live.call), _ANSWER_WAIT)
            if not self._is_anothers(live.call):
                self._holder, self._until = live, clock.now() + _TRIAL

    async def gather(self, live: LiveCall) -> None:
        """Wait for any further questions of this round, unless the call is known to have none."""
        if _name(live.call) not in self._habits.asks_singly:
            await asyncio.sleep(_GATHER)
            if len(live.asked) == 1:
                self._habits.asks_singly[_name(live.call)] = None

    def known_to_ask(self, live: LiveCall) -> bool:
        name = _name(live.call)
        return name in self._habits.asks_singly or name in self._habits.lone

    def asked(self, live: LiveCall) -> None:
        if len(live.asked) > 1:
            self._habits.asks_singly.pop(_name(live.call), None)
        if self._holder is live:
            self._holder = None

    def ended(self, live: LiveCall) -> None:
        if self._holder is live:
            self._holder = None
            if self._until == math.inf and live.task.done() and not live.task.cancelled():
                # It ran alone without asking, so it was only a bystander.
                self._habits.lone.pop(_name(live.call), None)

    def went_astray(self, causes: Collection[LiveCall]) -> None:
        if self._holder in causes:
            self._holder = None
        self._habits.lone.update(dict.fromkeys(_name(live.call) for live in causes))
