from gateway.bounded import Bounded


def test_the_entries_that_were_set_last_stay():
    kept = Bounded(2)
    for number, key in enumerate("abac"):
        kept[key] = number
    assert dict(kept) == {"a": 2, "c": 3}
