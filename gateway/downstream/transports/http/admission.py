"""Who is calling over HTTP, and whether they may go on."""

import math
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from aiohttp.web import BaseRequest

from gateway.auth.errors import DeniedError
from gateway.auth.inbound.callers import METADATA_PATH, Authenticator
from gateway.auth.inbound.rates import RateLimiter
from gateway.auth.inbound.rules import narrowed, of_profile
from gateway.config.model import Config
from gateway.downstream.transports.http.exchange import Exchange
from gateway.protocol import errors
from gateway.protocol.caller import Caller, Rules
from gateway.protocol.errors import RATE_LIMITED, McpError
from gateway.protocol.reasons import Reason
from gateway.telemetry.metrics import Metrics


def _profiles(config: Config) -> dict[str, Rules]:
    return {name: of_profile(config, name) for name in config.profiles}


class Admission:
    """Identifies the caller of each HTTP request, and applies that caller's rate limit."""

    def __init__(self, config: Config, rates: RateLimiter, metrics: Metrics) -> None:
        self._profiles = _profiles(config)
        self._public_url = config.listen.public_url
        self._metrics = metrics
        self.callers = Authenticator(config)
        self.rates = rates
        self.rates.configure(config.auth)

    async def configure(
        self, config: Config, exchanges: Iterable[Exchange]
    ) -> dict[Exchange, Caller]:
        """Cut off whoever a new config no longer admits. Gives the others' new callers."""
        previous, self.callers = self.callers, Authenticator(config, self.callers)
        self._profiles, self._public_url = _profiles(config), config.listen.public_url
        self.rates.configure(config.auth)
        renewed = {}
        for exchange in list(exchanges):
            try:
                caller = self.within(exchange.profile, await self.verify(exchange.request))
            except DeniedError:
                caller = None
            if caller is None or caller.name != exchange.caller.name:
                exchange.abort()
                continue
            exchange.caller = renewed[exchange] = caller
        await previous.close()
        return renewed

    def within(self, profile: str | None, caller: Caller) -> Caller:
        """The caller at a profile's endpoint, where it may use less but never more."""
        if profile is None:
            return caller
        if profile not in self._profiles:
            raise DeniedError(404, f"Unknown profile: {errors.quoted(profile)}")
        return narrowed(caller, self._profiles[profile])

    def _resource(self, request: BaseRequest, path: str) -> str:
        """The URL just as the client wrote it, or it would refuse the metadata (RFC 9728, 3.3)."""
        _, mark, query = request.raw_path.partition("?")
        return (self._public_url or f"{request.scheme}://{request.host}") + path + mark + query

    async def verify(self, request: BaseRequest) -> Caller:
        resource = self._resource(request, request.rel_url.raw_path)
        return await self.identify(request.headers.get("authorization"), resource)

    async def identify(self, authorization: str | None, resource: str) -> Caller:
        while True:
            callers = self.callers
            caller = await callers.verify(authorization, resource)
            # A reload may have come while the issuer was asked for its keys.
            if callers is self.callers:
                return caller

    def spend(self, exchange: Exchange, cost: int) -> None:
        if wait := self.rates.wait(exchange.caller, cost):
            seconds = math.ceil(wait)
            exchange.headers = {**(exchange.headers or {}), "Retry-After": str(seconds)}
            self._metrics.refusals[str(RATE_LIMITED),] += 1
            message = f"Too many requests (rate_limit); try again in {seconds} s"
            raise McpError(RATE_LIMITED, message, status=RATE_LIMITED, reason=Reason.RATE_LIMITED)

    def described_path(self, path: str) -> str | None:
        """The endpoint whose RFC 9728 metadata a path asks for, under any proxy's prefix."""
        if not path.startswith(METADATA_PATH):
            return None
        rest, mounted = path.removeprefix(METADATA_PATH), urlsplit(self._public_url or "").path
        if f"{rest}/".startswith(f"{mounted}/"):
            rest = rest.removeprefix(mounted)
        return rest or "/mcp"

    def metadata(self, request: BaseRequest, path: str) -> dict[str, Any] | None:
        return self.callers.metadata(self._resource(request, path))

    async def close(self) -> None:
        await self.rates.close()
        await self.callers.close()
