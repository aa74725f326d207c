"""Routing gets a result from another replica in the same form as one from its own backend."""

from gateway.replicas import relay


def test_cache_hints_are_plain_values():
    result = {"ttlMs": 0, "cacheScope": "private"}
    assert relay.unpack_reply(relay.pack_reply(result)) == result
