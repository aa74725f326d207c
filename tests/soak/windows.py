"""The soak's clients that have a project each, and rely on what an upstream keeps for them."""

import weakref
from dataclasses import dataclass
from types import MappingProxyType

from tests.sessions.windows import SAYS_LOST, restarted
from tests.soak.traffic import Traffic
from tests.support.wire import RpcError


@dataclass
class Known:
    """What one window knows of its state in one upstream."""

    session: str | None = None
    count: int = 0
    told: bool = False
    """Whether the gateway has said, since the latest count, that state was lost."""


class Windows(Traffic):
    """A window that goes is followed by another in its project, as when a client restarts."""

    MIX = MappingProxyType({"count": 70, "ask": 20, "leave": 10})
    CLIENTS = 4
    VISIT = 25

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._windows = weakref.WeakKeyDictionary()

    def _roots(self, seat):
        return [f"file:///work/{seat}"]

    def _known(self, client, upstream):
        return self._windows.setdefault(client, {}).setdefault(upstream, Known())

    async def _request(self, client, upstream, params):
        known = self._known(client, upstream)
        try:
            result = await super()._request(client, upstream, params)
        except RpcError as error:
            known.told |= bool(SAYS_LOST.search(error.message))
            raise
        known.told |= restarted(result)
        return result

    async def _count(self, client, upstream, token):
        known = self._known(client, upstream)
        echo, session, folder, count = (await self._tool(client, upstream, "count", token)).split()
        # A count that failed on its way back has run all the same, so it may rise by more than one.
        if known.session and not (session == known.session and int(count) > known.count):
            if known.told:
                self.outcomes["reset with notice"] += 1
            else:
                self.referee.fault(f"{token} found its state in {upstream.name} reset", known)
        known.session, known.count, known.told = session, int(count), False
        return (echo, [folder]), (token, client.roots)

    async def _leave(self, client, upstream, token):
        # The notice of a loss could be on an answer that crosses the cancellation.
        self._known(client, upstream).session = None
        return await super()._leave(client, upstream, token)
