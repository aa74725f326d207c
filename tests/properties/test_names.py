"""The way back from what clients see to an upstream's own names and URIs."""

import re

from hypothesis import given
from hypothesis import strategies as st
from pydantic import AnyUrl

from gateway.config.sections.prefixes import prefix_from
from gateway.routing.naming import names
from tests.properties.strategies import QUICK, made_of

prefixes = st.from_regex(r"[ah1-]{1,2}(_[aq1-]{1,2}){0,2}", fullmatch=True)
uris = st.text() | made_of(
    *("memo:", "file://", "HTTP:", "/", ":", "_", "__", ".q__/~", "a", "[::1]", "/C:", "é", "\n"),
    max_size=6,
)


@QUICK
@given(prefixes, uris)
def test_a_uri_comes_back_with_its_prefix(prefix, uri):
    exposed = names.qualify(prefix, uri)
    if re.match("(https?|data):", uri, re.IGNORECASE | re.ASCII):
        assert (exposed, names.unqualify(exposed)) == (uri, None)
    else:
        assert names.unqualify(exposed) == (prefix, uri)
        assert exposed.startswith(re.match(r"([A-Za-z][A-Za-z0-9+.-]*:)?", uri)[0])


@QUICK
@given(prefixes, st.sampled_from(["memo:", "memo://", "file:///", "db://x/", ""]), uris)
def test_a_qualified_templates_expansion_leads_back_to_the_own_expansion(prefix, start, value):
    exposed = names.qualify(prefix, start + "{+value}")
    assert names.unqualify(exposed.replace("{+value}", value)) == (prefix, start + value)


@QUICK
@given(st.text(min_size=1) | made_of("a", "_", "-", " ", "/", "é", "."), uris)
def test_any_name_is_cut_from_any_keys_prefix_at_the_first_separator(key, name):
    prefix = prefix_from(key)
    assert prefix and f"{prefix}__{name}".partition("__") == (prefix, "__", name)


@QUICK
@given(st.text(max_size=40), st.text(min_size=1), st.integers(16, 40))
def test_shortened_names_fit_and_stay_apart(name, more, limit):
    short, other = (names.tool_name("a__", own, limit) for own in (name, name + more))
    assert short != other and max(len(short), len(other)) <= limit
    assert re.fullmatch(r"[\w-]+", short, re.ASCII)
    acceptable = re.fullmatch(r"[\w-]*", name, re.ASCII) and len(f"a__{name}") <= limit
    assert (short == f"a__{name}") == bool(acceptable)


@QUICK
@given(prefixes, uris | made_of("file://", "ftp:", "/", "1.2", ":x", " ", "é", "%", max_size=5))
def test_a_resources_uri_keeps_its_prefix_through_a_url_parser(prefix, uri):
    exposed = names.qualify_resource(prefix, uri)
    parsed = str(AnyUrl(exposed))
    if exposed != uri:
        assert names.unqualify(exposed) == (prefix, uri)
        assert names.unqualify(parsed)[0] == prefix


@QUICK
@given(
    prefixes,
    made_of("file://", "memo://", "skill://", "http://", "ws://", "/", "1.2", ":x", "[", " ", "a"),
    st.lists(made_of("/", "..", "C", ":", "|", "\\", "%", "?", "#", "\t", "é", "a", max_size=5)),
)
def test_many_uris_are_qualified_as_each_alone_is(prefix, start, paths):
    for head in (start, f"file://{start}/", f"memo://{start}/"):
        many = [head + path for path in paths]
        alone = [names.qualify_resource(prefix, uri) for uri in many]
        assert names.qualify_resources(prefix, many) == alone


@QUICK
@given(made_of("a", "b", "/", "{x}", max_size=6), made_of("a", "b", "/", max_size=6))
def test_a_template_matches_as_a_regular_expression_would(template, uri):
    assert names.matches(template, uri) == bool(re.fullmatch(template.replace("{x}", ".*"), uri))
