"""Builds the upstreams that are called as each caller, and connects and disconnects people."""

import asyncio
import logging
from collections.abc import Callable

import msgspec

from gateway.accounts.backends import Exchanging
from gateway.accounts.base import AccountAudience
from gateway.accounts.exchanged import ExchangedAccounts
from gateway.accounts.links import connect_url
from gateway.accounts.per_caller import PerCaller
from gateway.accounts.personal import PersonalAccounts, key_owner
from gateway.auth.bearer import Keyring
from gateway.auth.errors import CredentialsError
from gateway.auth.outbound.discovery import Protection
from gateway.auth.outbound.token_file import TokenFile
from gateway.auth.outbound.token_store import Tokens, Vault, binding
from gateway.config.settings import Settings
from gateway.protocol.call import Call
from gateway.routing.backend import Audience, Backend
from gateway.state.interface import Cluster, Emit
from gateway.state.seal import Sealer
from gateway.tasks import Tasks

log = logging.getLogger(__name__)

_TOPIC = "accounts"
_FOR_GOOD = 10 * 365 * 86400


class Directory:
    """Knows the accounts of the config in force, and tells other replicas when one changes."""

    def __init__(self, settings: Settings, sealer: Sealer, cluster: Cluster, pages: bool) -> None:
        """`pages` is whether the gateway serves the page on which people connect."""
        self._pages = pages
        self._settings = settings
        self._cluster = cluster
        self._vault = Vault(settings.config.state_dir, sealer, cluster)
        self._upstreams: dict[str, PersonalAccounts] = {}
        self._sweeping = asyncio.Lock()
        self._tasks = Tasks()
        cluster.serve(_TOPIC, self._heard)
        cluster.on_recovery(self._look_again)

    def backend(
        self, name: str, audience: Audience, upstream: Callable[[Audience, Keyring], Backend]
    ) -> Backend:
        server = self._settings.config.servers[name]
        if not server.connects:
            exchanged = ExchangedAccounts(name, server, self._vault)
            return Exchanging(upstream(AccountAudience(audience, exchanged), exchanged), exchanged)
        accounts = self._upstreams[name] = PersonalAccounts(name, server, self._vault)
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
        place = f"issuer:{binding(accounts.name, accounts.server)}"
        known = await self._cluster.get(place)
        found = await accounts.requests.discover(known.decode() if known else None)
        await self._cluster.put(place, found.issuer.issuer.encode(), _FOR_GOOD, durable=True)
        return found

    async def connect(self, accounts: PersonalAccounts, owner: str, tokens: Tokens) -> None:
        await accounts.of(owner).replace(tokens)
        await self._announce(accounts, owner)

    async def disconnect(self, accounts: PersonalAccounts, owner: str) -> None:
        if removed := await accounts.of(owner).replace(None):
            await self._announce(accounts, owner)
            self._tasks.spawn(accounts.requests.revoke(removed))

    async def _announce(self, accounts: PersonalAccounts, owner: str) -> None:
        await self._cluster.tell_others(_TOPIC, msgspec.json.encode((accounts.name, owner)))

    async def _heard(self, payload: bytes, emit: Emit) -> bytes:
        name, owner = msgspec.json.decode(payload, type=tuple[str, str])
        if accounts := self.upstreams().get(name):
            await accounts.of(owner).look()
        return b""

    def _look_again(self) -> None:
        for accounts in self.upstreams().values():
            self._tasks.spawn(accounts.look_again())

    def follow_config(self) -> None:
        """Disconnect the keys that have left the config, and move the tokens to a new secret."""
        # A command, or the stdio front, does not know the keys of the gateway that serves.
        if self._pages:
            self._tasks.spawn(self._sweep())

    async def _sweep(self) -> None:
        async with self._sweeping:
            for accounts in list(self.upstreams().values()):
                try:
                    await self._sweep_one(accounts)
                except CredentialsError as error:
                    extra = {"upstream": accounts.name}
                    log.warning("A removed key is still connected: %s", error, extra=extra)
            # People who are away while the secret is rotated must not lose their connections.
            if self._settings.config.previous_secrets:
                for path in sorted(self._vault.state_dir.glob("tokens/*.json")):
                    await TokenFile(path, self._vault.sealer).reseal()
                    await asyncio.sleep(0)

    async def _sweep_one(self, accounts: PersonalAccounts) -> None:
        config = self._settings.config
        # Gateways with other keys may share the state folder.
        gateway = config.listen.public_url or f"{config.listen.host}:{config.listen.port}"
        place = f"keys:{gateway}:{binding(accounts.name, accounts.server)}"
        owners = {key_owner(key.digest.hex()) for key in config.auth.keys.values()}
        before = set((await self._cluster.get(place) or b"").decode().split())
        for owner in before - owners:
            await self.disconnect(accounts, owner)
        await self._cluster.put(place, " ".join(owners).encode(), _FOR_GOOD, durable=True)

    async def close(self) -> None:
        await self._tasks.close(grace=1)
