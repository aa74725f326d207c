"""Mock servers that each bend one rule, in the ways that real servers do.

`make test` uses each through the gateway (test_bends.py). `make interop` also has the official
clients use each directly, and compares. To add one, write a function in a module here.
"""

from tests.bends import entries, framing, messages, sessions  # noqa: F401
from tests.bends.bend import BENDS

__all__ = ["BENDS"]
