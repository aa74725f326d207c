"""From scores to an order."""

import numpy as np

from gateway.search import words
from gateway.search.entries import IndexedList
from gateway.search.index import Matches, Scores

_MEANING_SHARE = 0.7
"""The part of a combined score that comes from meaning. The rest comes from words."""
_NEAREST = 10
"""Every entry is somewhat near in meaning, so only this many are found without a shared word."""


def combined(matches: Matches, by_meaning: Scores, limit: int | None) -> Scores:
    """Each is scaled to end at 1, so that the mix does not depend on the model's range."""
    by_words, complete = matches
    meaning = (by_meaning - by_meaning.min()) / (np.ptp(by_meaning) or 1)
    scores = (1 - _MEANING_SHARE) * by_words / (by_words.max() or 1) + _MEANING_SHARE * meaning
    # To a model, a rare word such as a product's name is noise. The few entries that have it win.
    scores += complete / (np.count_nonzero(complete) or 1)
    far = len(meaning) - min(len(meaning), limit or _NEAREST)
    found = (by_words > 0) | (meaning >= np.partition(meaning, far)[far])
    return np.where(found, scores, 0)


def best(indexed: IndexedList, scores: Scores, query: str, limit: int | None) -> list[int]:
    """Positions in the list. An exact name comes first, and the list's order settles a tie."""
    folded = words.fold(query)

    def exactness(position: int) -> tuple[bool, ...]:
        name = indexed.entries[position].name
        plain = words.fold(name)
        return name != query, plain != folded, not name.endswith(query), not plain.endswith(folded)

    exact = sorted(indexed.named.get(words.name_key(query), ()), key=exactness)
    found = np.flatnonzero(scores > 0)
    if limit is not None and len(found) > limit:
        found = found[scores[found] >= np.partition(scores[found], -limit)[-limit]]
    ranked = found[np.argsort(-scores[found], kind="stable")][:limit]
    return list(dict.fromkeys([*exact, *ranked.tolist()]))[:limit]
