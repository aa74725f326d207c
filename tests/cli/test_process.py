"""The settings of the serving process."""

import platform
import subprocess
import sys

import pytest

PROGRAM = """
import resource, psutil
from gateway.cli.running.process import tune

def faults():
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt

tune()
before = faults()
for _ in range(100):
    blocks = [b"x" * (1 << 20) for _ in range(3)]
    del blocks
reused = faults() - before

before = psutil.Process().memory_info().rss
first = b"x" * (20 << 20)
del first
blocks = [b"x" * (15 << 20) for _ in range(6)]
del blocks[:-1]
print(reused, psutil.Process().memory_info().rss - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Other allocators are left alone")
def test_ordinary_blocks_are_reused_and_very_large_ones_are_given_back():
    faults, kept = map(int, subprocess.check_output([sys.executable, "-c", PROGRAM]).split())
    assert faults < 5000
    assert kept < 30 << 20


def test_garbage_is_collected_again_after_loading():
    program = """
import weakref
from gateway.cli.running.process import loading

class Cycle:
    def __init__(self):
        self.itself = self

with loading():
    pass
first = weakref.ref(Cycle())
for _ in range(100_000):
    Cycle()
print(first())
"""
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b"None"
