"""An inverted index that all lists share, and BM25 scores within any one of them.

Each distinct entry has a slot, and a list is a selection of slots. So an entry is indexed once,
however many callers see it, and a changed list costs only its changed entries. The statistics of
BM25 are taken from the selection at each query. Search engines keep them for the whole index,
which would let entries that a caller may not see move those that it may.
"""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gateway.search import words

Scores = NDArray[np.float64]

_SATURATION = 1.2
_LENGTH_EFFECT = 0.75
"""BM25's k1 and b, at their usual values."""
_COMMON_WEIGHT = 0.1
_PREFIX_WEIGHT = 0.4
_SHORTEST_PREFIX = 3
_MOST_TERMS = 200
"""The most terms of a query. Each costs a pass over the list, during which nothing else runs."""


class Matches(NamedTuple):
    """How the entries of a list match a query's words, by position."""

    scores: Scores
    """0 for an entry that has none of the words."""
    complete: NDArray[np.bool_]
    """Whether an entry has all of them, the common ones apart."""


class Selection:
    """The slots of one list, in its order."""

    def __init__(self, slots: Sequence[int], lengths: "array[float]") -> None:
        self.slots = np.array(slots, np.intp)
        # The last element answers for every slot that is added later.
        self.positions = np.full(len(lengths) + 1, -1, np.intp)
        self.positions[self.slots] = np.arange(len(slots))
        own = np.array(lengths)[self.slots]
        relative = own / (own.mean() if own.any() else 1)
        self.damping = _SATURATION * (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * relative)


class WordIndex:
    """Which slots hold each term, and how often."""

    def __init__(self) -> None:
        self._postings: dict[str, tuple[array[int], array[float]]] = {}
        self._by_start: dict[str, set[str]] = defaultdict(set)
        self._terms: list[tuple[str, ...]] = []
        self._lengths = array("f")
        self._free: list[int] = []

    def add(self, weights: Mapping[str, float]) -> int:
        """Gives the new entry's slot."""
        if not self._free:
            self._free.append(len(self._terms))
            self._terms.append(())
            self._lengths.append(0)
        slot = self._free.pop()
        self._terms[slot] = tuple(weights)
        self._lengths[slot] = sum(n for term, n in weights.items() if term not in words.COMMON)
        for term, weight in weights.items():
            posting = self._postings.get(term)
            if posting is None:
                posting = self._postings[term] = array("i"), array("f")
                self._by_start[term[:_SHORTEST_PREFIX]].add(term)
            posting[0].append(slot)
            posting[1].append(weight)
        return slot

    def remove(self, slots: Iterable[int]) -> Iterator[None]:
        """Takes out slots that no selection holds. It yields after each small step."""
        slots = list(slots)
        stays = np.ones(len(self._terms), bool)
        stays[slots] = False
        done: set[str] = set()
        for slot in slots:
            for term in set(self._terms[slot]) - done:
                done.add(term)
                self._thin(term, stays)
                yield
            self._terms[slot] = ()
            yield
        self._free += slots

    def _thin(self, term: str, stays: NDArray[np.bool_]) -> None:
        slots, weights = map(np.asarray, self._postings[term])
        kept = stays[slots]
        if kept.any():
            thinned = array("i", slots[kept].tobytes()), array("f", weights[kept].tobytes())
            self._postings[term] = thinned
            return
        del self._postings[term]
        start = term[:_SHORTEST_PREFIX]
        self._by_start[start].remove(term)
        if not self._by_start[start]:
            del self._by_start[start]

    def select(self, slots: Sequence[int]) -> Selection:
        return Selection(slots, self._lengths)

    def match(self, selection: Selection, query: str) -> Matches:
        asked = list(dict.fromkeys(words.terms(query)))[:_MOST_TERMS]
        telling = [term for term in asked if term not in words.COMMON] or asked
        scores = np.zeros(len(selection.slots))
        complete = np.full(len(scores), bool(telling))
        for term in telling:
            whole = self._bm25(selection, [term])
            longer = self._longer(term, alone=len(asked) == 1)
            begun = self._bm25(selection, [term, *longer]) if longer else whole
            if term == asked[-1] and not begun.any():
                # Someone who is typing "searching" is past its stem at "searchi".
                stems = [term[:-cut] for cut in range(1, 5) if len(term) - cut > _SHORTEST_PREFIX]
                begun = self._bm25(selection, stems)
            scores += np.maximum(whole, _PREFIX_WEIGHT * begun)
            complete &= begun > 0
        # Common words find nothing beside others, but they tell `turn_on` from `turn_off`.
        found = _COMMON_WEIGHT * (scores > 0)
        for term in asked:
            if term not in telling:
                scores += found * self._bm25(selection, [term])
        return Matches(scores, complete)

    def _longer(self, term: str, alone: bool) -> list[str]:
        """The terms that start with this one, as "repository" does with "repo"."""
        starts = [term[:_SHORTEST_PREFIX]]
        if alone and len(term) < _SHORTEST_PREFIX:
            starts = [start for start in self._by_start if start.startswith(term)]
        alike = (other for start in starts for other in self._by_start.get(start, ()))
        return [other for other in alike if other.startswith(term) and other != term]

    def _bm25(self, selection: Selection, terms: list[str]) -> Scores:
        """The scores for one word, of which each of `terms` is a form."""
        postings = [self._postings[term] for term in terms if term in self._postings]
        slots = np.frombuffer(b"".join([slots for slots, _ in postings]), np.intc)
        weights = np.frombuffer(b"".join([weights for _, weights in postings]), np.float32)
        size = len(selection.slots)
        # Bin 0 takes the entries that are not selected.
        bins = selection.positions.take(slots, mode="clip") + 1
        counts = np.bincount(bins, weights, size + 1)[1:]
        holders = np.count_nonzero(counts > 0)
        rarity = math.log(1 + (size - holders + 0.5) / (holders + 0.5))
        scores: Scores = rarity * counts / (counts + selection.damping)
        return scores
