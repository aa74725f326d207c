"""The cache under any order of fetches, answers, failures, notices and passing time."""

import asyncio
import collections
import itertools
from dataclasses import dataclass

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from gateway import clock
from gateway.cache.store import Cache, CacheEntry, Shelf
from tests.properties.strategies import QUICK

CALLERS = ("ann", "bob")
callers = st.sampled_from(CALLERS)


@dataclass(eq=False)
class Load:
    """One request to the upstream. It is its own answer, so each answer shows its origin."""

    caller: str
    began: int
    answer: asyncio.Future
    public: bool = False
    expires: float = 0


class CacheModel(RuleBasedStateMachine):
    is_list = True

    def __init__(self):
        super().__init__()
        self.loop, self.real_now = asyncio.new_event_loop(), clock.now
        self.time, self.step = 100.0, itertools.count(1).__next__
        clock.now = lambda: self.time
        self.capacity = 5000
        self.cache = Cache(self.capacity, collections.Counter())
        self.shelf = Shelf("prompts/list", self.is_list)
        self.loads, self.fetches = [], []
        self.noticed, self.noticed_by = 0, dict.fromkeys(CALLERS, 0)

    def teardown(self):
        for task in self.fetches:
            task.cancel()
        self.loop.run_until_complete(self._turns())
        self.loop.close()
        clock.now = self.real_now

    async def _turns(self):
        for _ in range(6):
            await asyncio.sleep(0)

    def settle(self):
        self.loop.run_until_complete(self._turns())
        self.loads = [load for load in self.loads if not load.answer.done()]
        for task in [task for task in self.fetches if task.done()]:
            self.fetches.remove(task)
            if not task.cancelled():
                task.result()

    def horizons(self, caller):
        """The latest notice about a private answer, and about a public one."""
        return max(self.noticed, self.noticed_by[caller]), self.noticed

    async def _fetch(self, caller, join):
        horizons, own = self.horizons(caller), []

        async def load():
            own.append(Load(caller, self.step(), self.loop.create_future()))
            self.loads.append(own[0])
            return await own[0].answer

        try:
            got = (await self.cache.fetch(self.shelf, None, caller, load, join)).value
        except LookupError as error:
            assert error.args[0].caller == caller, "another caller's error"
            return
        assert got.public or got.caller == caller, "another caller's answer"
        assert got.began > horizons[got.public], "older than a notice"
        if got not in own:
            assert join
            assert self.is_list or self.time < got.expires, "shared without a TTL"

    @rule(caller=callers, join=st.sampled_from([True, True, False]))
    def fetch(self, caller, join):
        self.fetches.append(self.loop.create_task(self._fetch(caller, join)))
        self.settle()

    @precondition(lambda self: self.loads)
    @rule(
        which=st.integers(0, 3),
        ttl=st.sampled_from([5, 2, 0]),
        public=st.booleans(),
        size=st.sampled_from([10, 10, 3000, 6000]),
    )
    def answer(self, which, ttl, public, size):
        load = self.loads[which % len(self.loads)]
        load.public, load.expires = public, self.time + ttl
        alone = len(self.fetches) == 1 and load.began > self.horizons(load.caller)[False]
        known = self.cache.last(self.shelf, None, load.caller)
        load.answer.set_result(CacheEntry(load, size, public, load.expires, load.expires))
        self.settle()
        last = self.cache.last(self.shelf, None, load.caller)
        if size == 10 and self.is_list:
            assert last.value.began >= load.began, "a completed fetch is not the last known list"
        if size == 10 and ttl and alone and not known and not self.overlapped:
            assert self.cache.fresh(self.shelf, None, load.caller).value is load

    overlapped = False

    @precondition(lambda self: self.loads)
    @rule(which=st.integers(0, 3))
    def fail(self, which):
        load = self.loads[which % len(self.loads)]
        load.answer.set_exception(LookupError(load))
        self.settle()

    @precondition(lambda self: self.fetches)
    @rule(which=st.integers(0, 3))
    def give_up(self, which):
        self.fetches[which % len(self.fetches)].cancel()
        self.settle()

    @rule()
    def notice(self):
        self.noticed = self.step()
        self.cache.invalidate(self.shelf)

    @rule(caller=callers)
    def notice_on_one_connection(self, caller):
        self.noticed_by[caller] = self.step()
        self.cache.invalidate_one(self.shelf, None, caller)

    @rule(seconds=st.integers(1, 3))
    def wait(self, seconds):
        self.time += seconds

    @rule(capacity=st.sampled_from([2000, 5000, 9000]))
    def resize(self, capacity):
        self.capacity = capacity
        self.cache.resize(capacity)

    @invariant()
    def what_is_served_may_be_served(self):
        self.overlapped = bool(self.fetches) and (self.overlapped or len(self.fetches) > 1)
        for caller in CALLERS:
            if last := self.cache.last(self.shelf, None, caller):
                assert last.value.public or last.value.caller == caller, "another caller's entry"
            if fresh := self.cache.fresh(self.shelf, None, caller):
                load = fresh.value
                assert load.public or load.caller == caller, "another caller's entry"
                assert self.time < load.expires, "past its TTL"
                assert load.began > self.horizons(caller)[load.public], "older than a notice"

    @invariant()
    def it_is_bounded_and_nobody_waits_for_nothing(self):
        assert self.cache.size <= self.capacity
        assert self.loads or not self.fetches


class AnswerModel(CacheModel):
    is_list = False


TestLists, TestAnswers = CacheModel.TestCase, AnswerModel.TestCase
TestLists.settings = TestAnswers.settings = settings(
    QUICK, max_examples=max(QUICK.max_examples, 150), stateful_step_count=30
)

ANN, ANN_ANEW, BOB = ("fetch", "ann", True), ("fetch", "ann", False), ("fetch", "bob", True)
OLDEST_PRIVATELY, ANNS_NOTICE = ("answer", 0, 5, False, 10), ("notice_on_one_connection", "ann")


@pytest.mark.parametrize("model", [CacheModel, AnswerModel])
@pytest.mark.parametrize(
    "steps",
    [
        [ANN, BOB, OLDEST_PRIVATELY, OLDEST_PRIVATELY],
        [ANN, ANNS_NOTICE, OLDEST_PRIVATELY],
        [ANN, ANN_ANEW, ANNS_NOTICE, OLDEST_PRIVATELY, OLDEST_PRIVATELY],
    ],
    ids=["joined and private", "notice mid-fetch", "notice after a second fetch"],
)
def test_orders_that_a_short_search_can_miss(model, steps):
    machine = model()
    try:
        for name, *arguments in steps:
            getattr(machine, name)(*arguments)
            machine.what_is_served_may_be_served()
    finally:
        machine.teardown()
