"""The base of a backend that adds one job to another."""

import asyncio
from collections.abc import Callable, Hashable
from typing import Any

from gateway.config.model import ServerConfig
from gateway.protocol.call import Call, Reply
from gateway.protocol.capabilities import Offer
from gateway.protocol.faults import Fault
from gateway.routing.backend import Backend, ClientEvent, Fetch, Status, T, Watch


class Wrapper(Backend):
    """Passes everything to the inner backend. A subclass overrides what its job changes."""

    def __init__(self, inner: Backend) -> None:
        self.name = inner.name
        self._inner = inner

    async def call(self, call: Call) -> Reply:
        return await self._inner.call(call)

    def offer(self, call: Call) -> Offer | None:
        return self._inner.offer(call)

    async def await_offer(self, call: Call, briefly: bool) -> None:
        await self._inner.await_offer(call, briefly)

    def scope(self, call: Call) -> Hashable:
        return self._inner.scope(call)

    def list_scopes(self, call: Call) -> tuple[Hashable, ...]:
        return self._inner.list_scopes(call)

    def located(self, call: Call) -> bool:
        return self._inner.located(call)

    async def locate(self, call: Call) -> None:
        await self._inner.locate(call)

    async def wake(self, call: Call) -> None:
        await self._inner.wake(call)

    @property
    def shares_answers(self) -> bool:
        return self._inner.shares_answers

    async def in_time(self, call: Call, fetch: Fetch[T]) -> asyncio.Task[T]:
        return await self._inner.in_time(call, fetch)

    def attend(self, call: Call) -> asyncio.Task[Any] | None:
        return self._inner.attend(call)

    async def subscribe(self, watch: Watch) -> None:
        await self._inner.subscribe(watch)

    def unsubscribe(self, watch: Watch) -> None:
        self._inner.unsubscribe(watch)

    async def hear_task(self, call: Call, wake: Callable[[], None]) -> None:
        await self._inner.hear_task(call, wake)

    def client_did(self, session: str, event: ClientEvent) -> None:
        self._inner.client_did(session, event)

    def withdraw(self, header: str, value: str) -> None:
        self._inner.withdraw(header, value)

    def start(self) -> None:
        self._inner.start()

    @property
    def fault(self) -> Fault | None:
        return self._inner.fault

    def status(self) -> Status:
        return self._inner.status()

    def restart(self) -> None:
        self._inner.restart()

    def reconfigure(self, server: ServerConfig) -> bool:
        return self._inner.reconfigure(server)

    async def close(self, patience: float = 0) -> None:
        await self._inner.close(patience)
