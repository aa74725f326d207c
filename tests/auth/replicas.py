"""Replicas that share a store in memory, as far as gateway/auth uses one."""

import asyncio
from collections import Counter

from gateway.auth.outbound.token_store import Vault
from gateway.config.model import Config
from gateway.state.seal import Sealer


class Store:
    def __init__(self):
        self.values, self.claims, self.counters = {}, {}, Counter()
        self.away = False
        self.additions = 0


class Replica:
    def __init__(self, name="alone", store=None):
        self.replica, self.shared, self.store = name, store is not None, store

    async def get(self, key):
        await asyncio.sleep(0)
        return self.store.values.get(key)

    async def put(self, key, value, ttl):
        self.store.values[key] = value

    async def add(self, key, amount, ttl):
        self.store.additions += 1
        if self.store.away:
            return None
        self.store.counters[key] += amount
        return self.store.counters[key]

    async def claim(self, key):
        return self.store.claims.setdefault(key, self.replica)

    async def release(self, key):
        if self.store.claims.get(key) == self.replica:
            del self.store.claims[key]


def vault(folder, cluster=None, **settings):
    """Where a gateway with this state folder keeps tokens."""
    config = Config(servers={"any": {"command": "any"}}, state_dir=folder, **settings)
    return Vault(folder, Sealer(config), cluster)
