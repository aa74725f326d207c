"""Stored tokens that no request touches, since their owner is away."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from gateway.auth.errors import CredentialsError
from gateway.auth.outbound.token_store import Provenance, TokenStore, Vault
from gateway.state.interface import Cluster, claimed

FOR_GOOD = 10 * 365 * 86400
_INDEX = "token stores"


class Upkeep:
    """Finds all stores: by their files, and by an index of those that only Redis may hold."""

    def __init__(self, vault: Vault, cluster: Cluster) -> None:
        self._vault = vault
        self._cluster = cluster
        self._turn = asyncio.Lock()

    async def index(self, *names: str) -> set[str]:
        """Add stores to the index, and give all that it holds."""
        if not self._cluster.shared:
            return set(names)
        async with self._turn, claimed(self._cluster, _INDEX):
            known = {*(await self._cluster.get(_INDEX) or b"").decode().split(), *names}
            await self._cluster.put(_INDEX, " ".join(known).encode(), FOR_GOOD)
        return known

    def _files(self) -> set[str]:
        return {path.stem for path in self._vault.folder.glob("*.json")}

    async def connected(self, owners: set[str]) -> AsyncIterator[tuple[TokenStore, Provenance]]:
        """The stores in which these owners have a connection, whichever entry it was for."""
        for name in await self.index(*self._files()):
            if owners.intersection(name.split("-")):
                store = TokenStore(name, self._vault)
                if (held := await store.load()) and held.provenance:
                    yield store, held.provenance

    async def run(self, reseal: bool) -> bool:
        """Give Redis what it lacks of this replica's files. True if it lacked any.

        With `reseal`, every copy is also written again under the current secret.
        """
        files = self._files()
        indexed, restored = await self.index(*files), False
        for name in sorted(indexed if reseal else files if self._cluster.shared else ()):
            with suppress(OSError, CredentialsError):
                restored |= await TokenStore(name, self._vault).repair(reseal)
            await asyncio.sleep(0)
        return restored
