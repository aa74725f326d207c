"""A mapping as a file gave it."""

from collections.abc import Iterable
from typing import Any


class Table(dict[str, Any]):
    """A mapping that remembers the keys that were given twice, and has their last values."""

    def __init__(self, pairs: Iterable[tuple[str, Any]]) -> None:
        self.repeated: list[str] = []
        for key, value in pairs:
            if self.get(key, value) != value:
                self.repeated.append(key)
            self[key] = value
