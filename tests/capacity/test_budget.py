"""The budget of memory, without a gateway around it."""

import asyncio

import pytest

from gateway.capacity.budget import Budget
from gateway.config.model import Config
from gateway.config.settings import Settings
from gateway.protocol.caller import LOCAL
from gateway.protocol.errors import McpError

MIB = 1 << 20


def budget_of_100_mib(patience=30):
    settings = {"limits": {"memory_bytes": "100MiB"}, "timeouts": {"memory_wait": patience}}
    return Budget(Settings(Config.model_validate({"mcpServers": {}, **settings})))


def fill(budget, caller, size=MIB):
    claims = []
    while (claim := budget.claim(caller)).request(size):
        claims.append(claim)
    return claims


async def test_work_waits_until_there_is_room():
    budget = budget_of_100_mib()
    claims, late = fill(budget, "ann"), budget.claim("ann")
    assert 50 * MIB < budget.shares.used < 80 * MIB
    waiting = asyncio.ensure_future(late.wait_for_request(MIB))
    await asyncio.sleep(0)
    assert budget.waiting == 1
    assert budget.claim("bob").request(8 * MIB)
    for claim in claims:
        claim.release()
    await waiting
    assert budget.shares.held("ann") // MIB == 2


@pytest.mark.parametrize(("patience", "size"), [(0.01, MIB), (600, 51 * MIB)])
async def test_what_finds_no_room_soon_or_never_could_is_refused(patience, size):
    budget = budget_of_100_mib(patience)
    fill(budget, "ann")
    with pytest.raises(McpError, match=r"limits\.memory_bytes"):
        await budget.claim("ann").wait_for_request(size)
    assert budget.waiting == 0


async def test_only_so_many_wait_and_another_caller_can_wait_too():
    budget = budget_of_100_mib()
    fill(budget, "ann")
    tasks = [
        asyncio.ensure_future(budget.claim(caller).wait_for_request(40 * MIB))
        for caller in [*["ann"] * 200, "bob"]
    ]
    await asyncio.sleep(0)
    assert 100 < budget.waiting <= 128 and not tasks[-1].done()
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    assert budget.waiting == 0


@pytest.mark.parametrize("caller", ["ann", LOCAL.name])
async def test_replies_that_grow_side_by_side_all_finish(caller):
    """Together they need seven times the budget, and their requests have filled what they may."""
    budget, peak = budget_of_100_mib(), 0

    async def read_reply(claim):
        nonlocal peak
        for _ in range(12):
            await claim.wait_for_reply(MIB)
            peak = max(peak, budget.shares.used)
            await asyncio.sleep(0)
        assert claim.answer(12 * MIB) == 0
        claim.release()

    await asyncio.wait_for(asyncio.gather(*map(read_reply, fill(budget, caller))), 10)
    assert peak <= 100 * MIB and budget.shares.used == 0


async def test_answers_are_counted_once_wherever_they_came_from():
    budget = budget_of_100_mib()
    claim = budget.claim("ann")
    await claim.wait_for_reply(5 * MIB)
    assert (claim.answer(5 * MIB), budget.shares.used) == (0, 10 * MIB)
    assert (claim.answer(5 * MIB), budget.shares.used) == (0, 20 * MIB)
    assert claim.answer(45 * MIB) == 45 * MIB


async def test_a_reply_that_was_read_at_anothers_cost_must_fit_its_owners_share():
    budget = budget_of_100_mib()
    owner, reading = fill(budget, "ann")[0], budget.claim("bob")
    await reading.wait_for_reply(16 * MIB)
    with pytest.raises(McpError, match="may have run"):
        owner.adopt(reading)
    assert budget.shares.held("bob") == 0


async def test_a_claim_ends_with_its_last_owner_and_then_counts_nothing():
    budget = budget_of_100_mib()
    claim = budget.claim("ann")
    claim.request(MIB)
    claim.retain()
    claim.release()
    assert budget.shares.used > 2 * MIB
    claim.release()
    await claim.wait_for_reply(MIB)
    claim.retain()
    claim.release()
    assert budget.shares.used == 0
