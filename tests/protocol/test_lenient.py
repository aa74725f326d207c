"""Messages and declarations that bend a rule, and what is read from them."""

import json

import pytest

from gateway.protocol.capabilities import Capabilities, Offer
from gateway.protocol.encoding import wire
from tests.support import HANDSHAKE, META


def read(members):
    (message,) = wire.parse_from_server(b'{"jsonrpc":"2.0",%b}' % members)
    return message


@pytest.mark.parametrize("id", [b"7", b'"7"', b"7.0"])
def test_an_answers_id_is_the_number_that_was_sent(id):
    assert read(b'"id":%b,"result":{}' % id).id == 7


def test_a_servers_own_id_keeps_its_type():
    assert read(b'"id":"7","method":"ping"').id == "7"


def test_params_may_be_an_empty_array():
    assert read(b'"id":1,"method":"ping","params":[ ]').method == "ping"
    with pytest.raises(wire.MalformedError):
        read(b'"id":1,"method":"ping","params":[1]')


def test_numbers_that_json_lacks_become_text():
    sent = {"a": [float("nan"), float("-inf"), 'NaN \\" Infinity'], "NaN": float("inf")}
    result = read(b'"id":1,"result":%b' % json.dumps(sent).encode()).result
    expected = {"a": ["NaN", "-Infinity", 'NaN \\" Infinity'], "NaN": "Infinity"}
    assert json.loads(wire.encode(result)) == expected


@pytest.mark.parametrize(
    ("declared", "served"),
    [
        ({}, {"tools"}),
        ([], {"tools"}),
        ({"logging": {}}, {"tools", "logging"}),
        ({"prompts": {}}, {"prompts"}),
        ({"prompts": [], "resources": True, "tools": False}, {"prompts", "resources"}),
    ],
)
def test_what_a_server_is_taken_to_offer(declared, served):
    assert Offer.read(HANDSHAKE, {"capabilities": declared}).capabilities.keys() == served


def test_extensions_whose_methods_are_not_routed_are_declared_to_neither_side():
    passing = {"extensions": {META + "ui": {}, "com.example/hints": {}}}
    declared = {
        "extensions": {**passing["extensions"], META + "events": {}},
        "experimental": {"events": {}, "claude/channel": {}},
    }
    assert Capabilities(declared).declared == passing
    assert Offer.read(HANDSHAKE, {"capabilities": declared}).capabilities == {
        "tools": {},
        **passing,
    }
