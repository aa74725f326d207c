"""What the console does for any caller: signing in through the issuer, and their connections."""

import logging
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

import msgspec
from cachetools import TTLCache

from gateway import clock
from gateway.accounts.directory import AccountDirectory
from gateway.accounts.links import connect_url, own_url
from gateway.accounts.personal import PersonalAccounts, owner_of
from gateway.auth import issuers
from gateway.auth.errors import CredentialsError, DeniedError
from gateway.auth.inbound.callers import advertised_scopes
from gateway.auth.outbound.discovery import Protection
from gateway.auth.outbound.token_requests import TokenRequests
from gateway.auth.outbound.token_store import binding
from gateway.config.model import ServerConfig, UpstreamOAuth
from gateway.config.settings import Settings
from gateway.console.browser_flows import BrowserFlows, Returned
from gateway.downstream.transports.http.routes import Submitted
from gateway.protocol.caller import Caller
from gateway.protocol.encoding.wire import Json
from gateway.telemetry import redact

log = logging.getLogger(__name__)


_SIGN_IN = "console sign-in"
_METADATA_FOR = 300
_NO_OWN_URL = "The gateway needs listen.public_url, to tell the provider where to send you back."


class _Named(msgspec.Struct):
    name: str


class Members:
    """Answers the console's requests about sign-in and accounts. `run` picks one by its name."""

    def __init__(
        self, settings: Settings, directory: AccountDirectory, flows: BrowserFlows
    ) -> None:
        self._settings = settings
        self._directory = directory
        self._flows = flows
        self._issuers = TTLCache[str, issuers.Issuer](1, _METADATA_FOR, lambda: clock.now())

    async def run(self, name: str, submitted: Submitted) -> Json:
        method: Callable[[Submitted], Awaitable[Json]] = getattr(self, name)
        try:
            return await method(submitted)
        except CredentialsError as error:
            raise DeniedError(502, redact.redact(f"The sign-in failed: {error}")) from None

    def _visible(self, caller: Caller | None) -> dict[str, PersonalAccounts]:
        """The caller's `per_caller` upstreams, by the name in their links."""
        label = self._settings.config.label
        return {
            label(name): accounts
            for name, accounts in self._directory.upstreams().items()
            if caller and (caller.rules is None or caller.rules.reaches(label(name)))
        }

    def _chosen(self, submitted: Submitted) -> tuple[PersonalAccounts, str, str]:
        """The upstream that a request names, the owner, and a purpose that binds a flow to both."""
        name, visible = submitted.read(_Named).name, self._visible(submitted.caller)
        if submitted.caller is None or name not in visible:
            raise DeniedError(404, f"You have no server {name[:100]!r} to connect.")
        accounts, owner = visible[name], owner_of(submitted.caller)
        return accounts, owner, f"connect {binding(accounts.name, accounts.server, owner)}"

    async def me(self, submitted: Submitted) -> Json:
        caller = submitted.caller
        assert caller is not None
        connections = []
        for name, accounts in self._visible(caller).items():
            account = accounts.of(owner_of(caller))
            await account.locate()
            connections.append({"name": name, "connected": bool(account.sign_in)})
        config = self._settings.config
        return {
            "name": caller.name,
            "admin": caller.admin,
            "connections": connections,
            "auth": config.auth.enabled,
            "public_url": config.listen.public_url,
        }

    async def begin_connection(self, submitted: Submitted) -> Json:
        accounts, owner, purpose = self._chosen(submitted)
        redirect = connect_url(self._settings.config, submitted.host, accounts.name)
        if redirect is None:
            raise DeniedError(400, _NO_OWN_URL)
        earlier = await accounts.of(owner).stored()
        found = await self._directory.discover(accounts)
        return await self._flows.begin(purpose, accounts.requests, found, earlier, redirect)

    async def finish_connection(self, submitted: Submitted) -> Json:
        accounts, owner, purpose = self._chosen(submitted)
        returned = submitted.read(Returned)
        tokens = await self._flows.finish(purpose, accounts.requests, returned)
        await self._directory.connect(accounts, owner, tokens)
        return await self._changed("connected", accounts, submitted)

    async def disconnect(self, submitted: Submitted) -> Json:
        accounts, owner, _ = self._chosen(submitted)
        await self._directory.disconnect(accounts, owner)
        return await self._changed("disconnected", accounts, submitted)

    async def _changed(self, how: str, accounts: PersonalAccounts, submitted: Submitted) -> Json:
        now = await self.me(submitted)
        log.info("%s has %s their account", now["name"], how, extra={"upstream": accounts.name})
        return now

    def _console_client(self, host: str) -> tuple[TokenRequests, str]:
        """The console as a public client of the gateway's issuer, and its redirect URI."""
        config = self._settings.config
        oauth, base = config.auth.oauth, own_url(config, host)
        if oauth is None or oauth.console_client_id is None:
            raise DeniedError(404, "The gateway has no auth.oauth.console_client_id.")
        if base is None:
            raise DeniedError(400, _NO_OWN_URL)
        client = UpstreamOAuth.model_construct(
            issuer=oauth.issuer,
            client_id=oauth.console_client_id,
            scopes=tuple(advertised_scopes(oauth)),
        )
        return TokenRequests(
            ServerConfig.model_construct(url=f"{base}/mcp", oauth=client)
        ), f"{base}/"

    async def ways_to_sign_in(self, submitted: Submitted) -> Json:
        oauth = self._settings.config.auth.oauth
        return {
            "issuer": urlsplit(oauth.issuer).hostname if oauth and oauth.console_client_id else None
        }

    async def begin_sign_in(self, submitted: Submitted) -> Json:
        requests, redirect = self._console_client(submitted.host)
        name = requests.oauth.issuer or ""
        # Anybody may ask for this, and should not be able to flood the issuer by it.
        issuer = self._issuers.get(name)
        if issuer is None:
            issuer = self._issuers[name] = await issuers.describe(requests.web, name)
        found = Protection(requests.server.url or "", issuer, ())
        return await self._flows.begin(_SIGN_IN, requests, found, None, redirect)

    async def finish_sign_in(self, submitted: Submitted) -> Json:
        requests, _ = self._console_client(submitted.host)
        tokens = await self._flows.finish(_SIGN_IN, requests, submitted.read(Returned))
        return {"token": tokens.access_token}
