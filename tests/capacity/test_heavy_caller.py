"""One key does every costly thing at once, to a process with default limits and capped memory."""

import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="needs the kernel's cap on a process's data")
@pytest.mark.timeout(180)
async def test_all_of_another_keys_calls_succeed():
    from bench.heavy_caller import LOADS, REFUSED, SERVED
    from bench.neighbour import CAP, beside

    outcome = await beside(LOADS)
    assert outcome.heavy.keys() == {SERVED, REFUSED}
    assert outcome.peak_bytes < CAP
