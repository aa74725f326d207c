"""Builds the upstreams that are called as each caller, and connects and disconnects people."""

import asyncio
import logging
from collections.abc import Callable
from itertools import product

import msgspec

from gateway.accounts.backends import Exchanging
from gateway.accounts.base import AccountAudience
from gateway.accounts.exchanged import ExchangedAccounts
from gateway.accounts.links import connect_url
from gateway.accounts.per_caller import PerCaller
from gateway.accounts.personal import PersonalAccounts, key_owner
from gateway.accounts.upkeep import FOR_GOOD, Upkeep
from gateway.auth.bearer import Keyring
from gateway.auth.errors import CredentialsError
from gateway.auth.outbound.discovery import Protection
from gateway.auth.outbound.token_requests import TokenRequests
from gateway.auth.outbound.token_store import Provenance, Tokens, Vault, binding
from gateway.background import BackgroundTasks
from gateway.config.model import Config, ServerConfig, UpstreamOAuth
from gateway.config.settings import Settings
from gateway.protocol.call import Call
from gateway.routing.backend import Audience, Backend
from gateway.state.interface import Cluster, Emit
from gateway.state.seal import Sealer

log = logging.getLogger(__name__)

_TOPIC = "accounts"


def _issuer_place(accounts: PersonalAccounts) -> str:
    return f"issuer:{binding(accounts.name, accounts.server)}"


def _address(config: Config) -> str:
    """What tells a gateway from others that share its state folder."""
    listen = config.listen
    return listen.public_url or f"{listen.host}:{listen.port}"


class AccountDirectory:
    """Knows the accounts of the config in force, and tells other replicas when one changes."""

    def __init__(self, settings: Settings, sealer: Sealer, cluster: Cluster, pages: bool) -> None:
        """`pages` is whether the gateway serves the page on which people connect."""
        self._pages = pages
        self._settings = settings
        self._cluster = cluster
        self._vault = Vault(settings.config.state_dir, sealer, cluster)
        self._upstreams: dict[str, PersonalAccounts] = {}
        self._last_requests: dict[str, TokenRequests] = {}
        """Also of the upstreams that have left the config, whose tokens may yet be revoked."""
        self._upkeep = Upkeep(self._vault, cluster)
        self._owners: set[str] | None = None
        self._secrets: object = None
        """These two are as in the config that was last followed."""
        self._following = asyncio.Lock()
        self._tasks = BackgroundTasks()
        cluster.serve(_TOPIC, self._heard)
        cluster.on_recovery(self._recovered)

    def backend(
        self, name: str, audience: Audience, upstream: Callable[[Audience, Keyring], Backend]
    ) -> Backend:
        server = self._settings.config.servers[name]
        if not server.connects:
            exchanged = ExchangedAccounts(name, server, self._vault)
            return Exchanging(upstream(AccountAudience(audience, exchanged), exchanged), exchanged)
        accounts = self._upstreams[name] = PersonalAccounts(name, server, self._vault)
        self._last_requests[name] = accounts.requests
        inner = upstream(AccountAudience(audience, accounts), accounts)

        def link(call: Call) -> str | None:
            return connect_url(self._settings.config, call.headers.get("host", ""), name)

        return PerCaller(inner, accounts, audience, link if self._pages else None)

    def upstreams(self) -> dict[str, PersonalAccounts]:
        """Those with `grant: per_caller`."""
        servers = self._settings.config.servers
        self._upstreams = {
            name: accounts
            for name, accounts in self._upstreams.items()
            if name in servers and servers[name].connects
        }
        return self._upstreams

    async def discover(self, accounts: PersonalAccounts) -> Protection:
        """Who issues an upstream's tokens. Only the first is shown a configured client."""
        place = _issuer_place(accounts)
        known = await self._cluster.get(place)
        found = await accounts.requests.discover(known.decode() if known else None)
        await self._cluster.put(place, found.issuer.issuer.encode(), FOR_GOOD, durable=True)
        return found

    async def connect(self, accounts: PersonalAccounts, owner: str, tokens: Tokens) -> None:
        gateway, issuer = _address(self._settings.config), accounts.requests.oauth.issuer
        provenance = Provenance(gateway, accounts.name, accounts.server.url, issuer)
        await accounts.of(owner).replace(msgspec.structs.replace(tokens, provenance=provenance))
        await self._announce(accounts, owner)
        await self._upkeep.index(self._vault.store(accounts.name, accounts.server, owner).name)

    async def disconnect(self, accounts: PersonalAccounts, owner: str) -> None:
        await self._remove_current(accounts, owner)
        await self._remove_earlier({owner}, accounts.name)

    async def _remove_current(self, accounts: PersonalAccounts, owner: str) -> None:
        if removed := await accounts.of(owner).replace(None):
            await self._announce(accounts, owner)
            self._tasks.spawn(accounts.requests.revoke(removed))

    async def _remove_earlier(self, owners: set[str], upstream: str | None = None) -> None:
        """End the connections that were made here for entries that have changed or gone."""
        here = _address(self._settings.config)
        async for store, provenance in self._upkeep.connected(owners):
            concerned = provenance.gateway == here and upstream in (None, provenance.upstream)
            if concerned and (removed := await store.remove()):
                self._tasks.spawn(self._requests_for(provenance, removed).revoke(removed))

    def _requests_for(self, provenance: Provenance, tokens: Tokens) -> TokenRequests:
        """An entry's `client_secret` goes only to the issuer that it was meant for."""
        last = self._last_requests.get(provenance.upstream)
        if (
            last
            and (last.server.url, last.oauth.issuer) == (provenance.url, provenance.issuer)
            and last.oauth.client_id in (None, tokens.client.id)
        ):
            return last
        oauth = UpstreamOAuth.model_construct(issuer=provenance.issuer)
        return TokenRequests(ServerConfig.model_construct(url=provenance.url, oauth=oauth))

    async def _announce(self, accounts: PersonalAccounts, owner: str) -> None:
        await self._cluster.tell_others(_TOPIC, msgspec.json.encode((accounts.name, owner)))

    async def _heard(self, payload: bytes, emit: Emit) -> bytes:
        """An empty payload means that any account may have changed."""
        if not payload:
            self._look_again()
            return b""
        name, owner = msgspec.json.decode(payload, type=tuple[str, str])
        if accounts := self.upstreams().get(name):
            await accounts.of(owner).look()
        return b""

    def _look_again(self) -> None:
        for accounts in self.upstreams().values():
            self._tasks.spawn(accounts.look_again())

    def _recovered(self) -> None:
        self._look_again()
        self._secrets = None
        self.follow_config()

    def follow_config(self) -> None:
        """Disconnect the keys that have left the config, and move the tokens to a new secret."""
        # A command, or the stdio front, does not know the keys of the gateway that serves.
        if self._pages:
            self._tasks.spawn(self._follow_config())

    async def _follow_config(self) -> None:
        async with self._following:
            config = self._settings.config
            try:
                await self._disconnect_removed_keys(config)
            except CredentialsError as error:
                log.warning("A removed key is still connected: %s", error)
            secrets = config.secret, config.previous_secrets
            if secrets != self._secrets:
                self._secrets = secrets
                await self._keep_up(reseal=bool(config.previous_secrets))

    async def _keep_up(self, reseal: bool) -> None:
        if await self._upkeep.run(reseal):
            await self._cluster.tell_others(_TOPIC, b"")
        for accounts in list(self.upstreams().values()) if reseal else ():
            if issuer := await self._cluster.get(place := _issuer_place(accounts)):
                await self._cluster.put(place, issuer, FOR_GOOD, durable=True)

    async def _disconnect_removed_keys(self, config: Config) -> None:
        owners = {key_owner(key.digest.hex()) for key in config.auth.keys.values()}
        place = f"keys:{_address(config)}"
        recorded = set((await self._cluster.get(place) or b"").decode().split())
        # At a reload, a key that this replica never had is one that another has got first.
        if removed := (recorded if self._owners is None else self._owners) - owners:
            for accounts, owner in product(self.upstreams().values(), removed):
                await self._remove_current(accounts, owner)
            await self._remove_earlier(removed)
        record = " ".join(recorded - removed | owners).encode()
        await self._cluster.put(place, record, FOR_GOOD, durable=True)
        self._owners = owners

    async def close(self) -> None:
        await self._tasks.close(grace=1)
