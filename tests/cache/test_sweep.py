"""Dropping expired answers early, which relies on how cachetools is built."""

import collections

from gateway.cache.store import Cache, CacheEntry, Shelf

SIZE = 400_000


def test_a_sweep_drops_what_has_expired_and_is_no_use_of_the_rest(clock):
    cache = Cache(4 * SIZE, collections.Counter())
    shelf = Shelf("resources/read", is_list=False)

    def store(name, lasts, size=SIZE):
        entry = CacheEntry(name, size, public=True, fresh_until=clock.now() + lasts)
        cache.store(shelf, name, None, entry, shelf.generation)

    store("brief", 1, 1000)
    store("used", 60)
    store("unused", 60)
    assert cache.fresh(shelf, "used", None)
    clock.advance(2)
    store("starts the sweep", 60)
    assert cache.last(shelf, "brief", None) is None
    store("needs room", 60)
    assert cache.last(shelf, "unused", None) is None
    assert cache.fresh(shelf, "used", None)
