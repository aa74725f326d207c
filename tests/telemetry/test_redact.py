import json
from urllib.parse import quote

import pytest

from gateway.telemetry.redact import LONGEST, MOST_EXPIRING, excerpt, redact, register

SECRET = 'p@ss/"wörd"\\1'


@pytest.mark.parametrize("spell", [str, json.dumps, repr, lambda text: quote(text, safe="")])
def test_a_secret_is_masked_however_it_is_quoted(spell):
    register([SECRET])
    assert redact(spell(SECRET)).strip("'\"") == "[redacted]"


def test_a_secret_that_holds_another_is_masked_whole():
    register(["token", "token-and-more"])
    assert redact("a token-and-more b token") == "a [redacted] b [redacted]"


def test_empty_and_tiny_values_garble_nothing():
    register(["", "1", "on"])
    assert redact("1 connection") == "1 connection"


def test_a_password_in_a_url_needs_no_registering():
    assert redact("redis://:hunter2@db:6379 and me@example.com at http://a:80/@x") == (
        "redis://:[redacted]@db:6379 and me@example.com at http://a:80/@x"
    )


def test_refreshed_tokens_push_out_only_each_other():
    register(["from-the-config"])
    for number in range(MOST_EXPIRING + 1):
        register([f"token-{number}-x"], expiring=True)
    assert redact("from-the-config token-0-x token-1-x") == "[redacted] token-0-x [redacted]"


def test_a_cut_leaves_no_half_of_a_secret():
    register(["Z" * 40])
    assert excerpt("12345" + "Z" * 40 + "tail", 10) == "12345[reda…"


def test_a_cut_far_into_many_secrets_leaves_no_half_either():
    register(["Z" * 3000])
    assert "Z" not in excerpt("Z" * 3000 * 5, 100)


def test_an_excerpt_of_a_huge_text_is_its_start():
    assert excerpt("ab" * LONGEST, 4) == "abab…"
    assert excerpt("abab", 4) == "abab"


def test_each_line_of_a_key_is_masked_by_itself():
    register(["-----BEGIN KEY-----\r\nMIIEvQIBADANBgkqhkiG9w0B\r\n-----END KEY-----"])
    assert redact("bad key: MIIEvQIBADANBgkqhkiG9w0B") == "bad key: [redacted]"
