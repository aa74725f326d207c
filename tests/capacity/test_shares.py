"""The rule by which callers share a limit."""

from hypothesis import given
from hypothesis import strategies as st

from gateway.capacity.shares import Shares
from gateway.protocol.caller import LOCAL
from tests.properties.strategies import QUICK


def grab(shares, caller, limit):
    while shares.take(caller, limit):
        pass
    return shares.held(caller)


def test_a_lone_caller_gets_four_fifths_and_the_next_ones_get_in_at_once():
    shares = Shares()
    assert [grab(shares, caller, 1000) for caller in "abcd"] == [800, 160, 32, 6]


def test_without_auth_the_one_caller_gets_everything():
    assert grab(Shares(), LOCAL.name, 1000) == 1000


def test_the_smallest_limits_still_serve_and_still_leave_a_place():
    assert [grab(Shares(), "a", limit) for limit in (0, 1, 2, 3, 5)] == [0, 1, 1, 2, 4]


def test_callers_who_keep_asking_end_up_with_equal_parts():
    shares = Shares()
    for _ in range(1000):
        for caller in "abc":
            if grab(shares, caller, 1000):
                shares.give_back(caller)
    held = [shares.held(caller) for caller in "abc"]
    assert min(held) > 280 and sum(held) > 900


@QUICK
@given(st.lists(st.tuples(st.sampled_from(["a", "b", LOCAL.name]), st.integers(0, 60))))
def test_the_limit_is_never_passed_and_all_comes_back(wishes):
    shares = Shares()
    granted = [wish for wish in wishes if shares.take(wish[0], 100, wish[1])]
    assert shares.used == sum(amount for _, amount in granted) <= 100
    for wish in granted:
        shares.give_back(*wish)
    assert shares.used == shares.held("a") == 0
