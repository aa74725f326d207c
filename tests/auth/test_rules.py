import time
from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.auth.inbound.rules import Filter, rules_for


def test_rules_that_restrict_nothing_are_none():
    assert rules_for(None) is None
    assert rules_for(["docs__a", "*"]) is None


def test_deny_wins_and_an_empty_allow_permits_nothing():
    rules = rules_for(["docs__*"], ["*__drop_*"])
    assert rules.permits("docs", "search")
    assert not rules.permits("docs", "drop_all")
    assert not rules.permits("docs2", "search")
    assert not rules_for([]).permits("docs", "search")


def test_a_glob_covers_the_whole_name():
    assert not rules_for(["docs__a"]).permits("docs", "a\n")
    assert not rules_for(None, ["docs__a*z"]).permits("docs", "a\nz")


def test_equal_rules_are_equal_whatever_their_order():
    one, other = rules_for(["a__*", "b__*"], ["x"]), rules_for(["b__*", "a__*", "a__*"], ["x"])
    assert len({one, other, rules_for(["a__*", "b__*"])}) == 2


@pytest.mark.parametrize("separator", [".", "-", "_"])
def test_globs_may_use_a_custom_separator_or_the_usual_one(separator):
    rules = rules_for([f"docs{separator}*"], ["docs__drop", f"docs{separator}wipe"], separator)
    assert rules.permits("docs", "search")
    assert not rules.permits("docs", "drop")
    assert not rules.permits("docs", "wipe")


@pytest.mark.parametrize(
    ("allow", "deny", "reached"),
    [
        (["docs__search"], [], ["docs"]),
        (["d*"], [], ["docs", "db"]),
        (["*__search"], ["db__*"], ["docs", "wiki"]),
        (["d[b-c]__?"], [], ["db"]),
        (["docs"], [], []),
        (None, ["d*", "wiki__a*"], ["wiki"]),
    ],
)
def test_which_servers_rules_reach(allow, deny, reached):
    rules = rules_for(allow, deny)
    assert [label for label in ("docs", "db", "wiki") if rules.reaches(label)] == reached


globs = st.lists(st.lists(st.sampled_from([*"ab_*?", "__", "[ab]", "[!a]"])).map("".join))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(globs, globs, st.text("ab", min_size=1, max_size=2), st.text("ab_", min_size=1, max_size=4))
def test_names_are_matched_as_fnmatch_would(allow, deny, label, name):
    def matched(some):
        return any(fnmatchcase(f"{label}__{name}", glob) for glob in some)

    rules = rules_for(allow, [*deny, "never"])
    assert rules.permits(label, name) == (matched(allow) and not matched(deny))
    assert rules.reaches(label) or not rules.permits(label, name)


SPELLINGS = {
    "file:///srv/secret/*": [
        "file:///srv/secret/plan",
        "FILE:///srv/secret/plan",
        "file:///srv/%73ecret/plan",
        "file:///srv/%2573ecret/plan",
        "file:///srv/%2525252573ecret/plan",
        "file:///srv%2Fsecret%2fplan",
        "file:///srv/./secret/plan",
        "file:///srv/%2e/secret/plan",
        "file:///srv//secret/plan",
        "file:///srv/open/../secret/plan",
        "file:///srv/open/%2E%2e/secret/plan",
        "file:///srv/open/a%2Fb/../../secret/plan",
        "file:///srv\\secret\\plan",
        "file:/srv/secret/plan",
        "file:srv/secret/plan",
        "file://LocalHost/srv/secret/plan",
        " file:///srv/sec\tret/plan",
    ],
    "https://example.com/plan": [
        "https://EXAMPLE.com/plan",
        "https://example.com:443/plan",
        "https://example.com./plan",
        "https://me@example.com/plan",
        "https://example.com/plan?x=1",
        "https://example.com/plan#top",
        "https://example.com/plan/",
        "https://example.com/plan/.",
    ],
    "memo://my%20caf%C3%A9": ["memo://my café", "memo://my%20cafe%CC%81"],
}


@pytest.mark.parametrize(
    ("glob", "uri"), [(glob, uri) for glob, uris in SPELLINGS.items() for uri in uris]
)
def test_a_denied_uri_is_denied_however_it_is_spelled(glob, uri):
    assert not rules_for(None, [f"docs__{glob}"]).permits("docs", uri)
    assert not Filter(None, [glob]).permits(uri)


@pytest.mark.parametrize(
    "uri",
    ["file:///srv/secrets", "file:///srv/a..b/100%", "https://example.com:8443/plan", "memo://my"],
)
def test_neighbours_of_a_denied_uri_stay_usable(uri):
    assert Filter(None, SPELLINGS).permits(uri)


@pytest.mark.parametrize("escape", ["../x", "%2e%2e/x", "..%2Fx", "..\\x", ".\t./x", "a/../.."])
def test_an_allowed_folder_cannot_be_left(escape):
    rules = rules_for(["docs__file:///open/*", "wiki__*"])
    assert rules.permits("docs", "file:///open/x")
    assert not rules.permits("docs", f"file:///open/{escape}")
    assert rules.permits("wiki", f"file:///open/{escape}")


@pytest.mark.parametrize("piece", ["a", "/", "./", "%25", ":", ".", "@", ":0"])
def test_a_long_name_takes_no_long_time(piece):
    rules = rules_for(["*a*a*a*a*a*a*a*a*b", "docs__x*"], ["*a*a*a*a*a*a*a*a*c"])
    started = time.process_time()
    rules.permits("docs", "x://" + piece * 100_000)
    assert time.process_time() - started < 1


@pytest.mark.parametrize("marks", ["\u0301\u0316", "%CC%81%CC%96", "\u0f73"])
def test_a_uri_with_an_endless_run_of_marks_is_refused_without_being_normalized(marks):
    rules = rules_for(None, ["docs__memo://secret"])
    assert rules.permits("docs", "memo://a" + marks * 15)
    began = time.process_time()
    assert not rules.permits("docs", "memo://a" + marks * 40_000)
    assert time.process_time() - began < 1
