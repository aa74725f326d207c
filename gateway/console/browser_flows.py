"""Sign-ins that leave the console for another site, and may come back to any replica.

The gateway keeps nothing while the browser is away. The page keeps a `proof`, which is the sealed
state of the flow, and no link or redirect carries it. So an answer counts only in the browser that
began the flow, for the `purpose` that it was begun for, and once.
"""

import hmac
import secrets

import msgspec

from gateway import clock
from gateway.auth.errors import DeniedError
from gateway.auth.outbound import code_flow
from gateway.auth.outbound.code_flow import PATIENCE, Pending
from gateway.auth.outbound.discovery import Protection
from gateway.auth.outbound.token_requests import TokenRequests
from gateway.auth.outbound.token_store import Tokens
from gateway.state.interface import Cluster
from gateway.state.seal import Sealer


class Returned(msgspec.Struct):
    """What the page sends when the browser is back."""

    proof: str
    response: dict[str, str]


class BrowserFlows:
    """Begins and finishes authorization code flows for the console's page."""

    def __init__(self, sealer: Sealer, cluster: Cluster) -> None:
        self._sealer = sealer
        self._cluster = cluster

    async def begin(
        self,
        purpose: str,
        requests: TokenRequests,
        found: Protection,
        earlier: Tokens | None,
        redirect: str,
    ) -> dict[str, str]:
        state = secrets.token_urlsafe(32)
        url, pending = await code_flow.begin(requests, found, earlier, redirect, state)
        kept = msgspec.json.encode((clock.wall() + PATIENCE, pending))
        return {"url": url, "proof": self._sealer.seal_text(purpose, kept)}

    async def finish(self, purpose: str, requests: TokenRequests, returned: Returned) -> Tokens:
        elsewhere = DeniedError(400, "This sign-in was not begun by you in this browser.")
        kept = self._sealer.open_text(purpose, returned.proof)
        if kept is None:
            raise elsewhere
        ends, pending = msgspec.json.decode(kept, type=tuple[float, Pending])
        shown = returned.response.get("state", "")
        if not hmac.compare_digest(shown.encode(), pending.state.encode()):
            raise elsewhere
        if clock.wall() > ends:
            raise DeniedError(400, f"This sign-in took over {PATIENCE // 60} minutes.")
        uses = await self._cluster.add(f"sign-in:{pending.state}", 1, 2 * PATIENCE)
        if uses is None:
            raise DeniedError(503, "A sign-in cannot be finished while Redis is away.")
        if uses > 1:
            raise DeniedError(400, "This sign-in has been used already.")
        return await code_flow.finish(requests, pending, returned.response)
