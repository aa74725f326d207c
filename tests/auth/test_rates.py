import pytest

from gateway.auth.inbound.rates import RateLimiter
from gateway.auth.inbound.shared_rates import SharedRateLimiter
from gateway.config.model import Auth
from gateway.protocol.caller import Caller
from tests.auth.replicas import Replica, Store
from tests.support import until

ADA, BOB = Caller("ada"), Caller("bob")
HOUR = 3600


def hourly(requests, **more):
    return Auth(rate_limit={"requests": requests, "per": HOUR}, **more)


@pytest.fixture
def limiter(endings):
    def make(auth, cluster=None):
        made = SharedRateLimiter(cluster) if cluster else RateLimiter()
        made.configure(auth)
        endings.gateways.push_async_callback(made.close)
        return made

    return make


def passed(limits, caller, attempts):
    return sum(limits.wait(caller) == 0 for _ in range(attempts))


async def test_each_caller_has_a_limit_that_a_key_can_replace(limiter):
    own = {"ci": {"key": "k", "rate_limit": {"requests": 7, "per": HOUR}}}
    limits = limiter(hourly(3, keys=own))
    assert [passed(limits, caller, 10) for caller in (ADA, BOB, Caller("ci"))] == [3, 3, 7]
    assert passed(limiter(Auth(keys=own)), ADA, 1000) == 1000


async def test_waiting_as_told_is_enough_for_one_more(limiter, clock):
    limits = limiter(hourly(4))
    passed(limits, ADA, 100)
    seconds = limits.wait(ADA)
    assert seconds == pytest.approx(HOUR / 4, abs=5)
    clock.advance(seconds)
    assert passed(limits, ADA, 10) == 1
    clock.advance(100 * HOUR)
    assert passed(limits, ADA, 10) == 4


async def test_a_batch_costs_its_size(limiter):
    limits = limiter(hourly(10))
    assert limits.wait(ADA, 8) == 0
    assert limits.wait(ADA, 3) > 0
    assert limits.wait(BOB, 19) == 0
    assert limits.wait(BOB) == pytest.approx(HOUR, abs=5)


async def test_a_reload_forgives_only_when_the_limit_changes(limiter):
    limits = limiter(hourly(2))
    passed(limits, ADA, 2)
    limits.configure(hourly(2))
    assert passed(limits, ADA, 10) == 0
    limits.configure(hourly(5))
    assert passed(limits, ADA, 10) == 5


async def test_idle_callers_are_forgotten_and_busy_ones_are_not(limiter, clock):
    limits = limiter(hourly(1))
    for n in range(3000):
        limits.wait(Caller(f"early {n}"))
    clock.advance(HOUR)
    limits.wait(ADA)
    for n in range(3000):
        limits.wait(Caller(f"late {n}"))
    assert len(limits._buckets) == 3001
    assert limits.wait(ADA) > 0


@pytest.mark.parametrize("away", [False, True])
async def test_replicas_share_one_limit_while_they_can(limiter, away):
    store = Store()
    store.away = away
    replicas = [limiter(hourly(12), Replica(name, store)) for name in "abc"]
    total = 0
    for turn in range(45):
        limits = replicas[turn % 3]
        if limits.wait(ADA) == 0:
            total += 1
            await until(lambda total=total: store.additions >= total)
    assert total == 36 if away else 12 <= total <= 14


async def test_a_burst_is_shared_in_one_addition(limiter):
    store = Store()
    assert passed(limiter(hourly(1000), Replica("a", store)), ADA, 500) == 500
    await until(lambda: store.counters.total() == 500)
    assert store.additions == 1


async def test_what_was_spent_elsewhere_a_period_ago_is_not_charged(limiter, clock):
    store = Store()
    here, there = (limiter(hourly(10), Replica(name, store)) for name in "ab")
    clock.advance(HOUR - clock.wall() % HOUR + 1)
    for limits, spent, total in ((here, 1, 1), (there, 9, 10)):
        assert passed(limits, ADA, spent) == spent
        await until(lambda total=total: store.counters.total() == total)
    clock.advance(1.5 * HOUR)
    assert passed(here, ADA, 1) == 1
    await until(lambda: store.counters.total() == 11)
    assert passed(here, ADA, 20) == 9
