"""Messages against the standard library's decoder."""

import json
import re
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.config.model import Limits
from gateway.downstream import reading
from gateway.protocol.encoding import bounds, wire
from gateway.protocol.encoding.wire import MalformedError
from gateway.protocol.errors import INVALID_REQUEST, PARSE_ERROR
from tests.properties.strategies import QUICK, awkward_text, json_values, made_of

LIMITS = Limits()
objects = st.dictionaries(awkward_text, json_values, max_size=3)
ids = st.integers(-(10**30), 10**30) | awkward_text
escapes = made_of(r"\ud83d", r"\uDE00", r"\udbff", r"\u0041", r"\\", r"\"", "ud83d", "é")
near_messages = st.tuples(
    st.sampled_from([b"", b"{", b"[{", b'{"jsonrpc":"2.0",', b'{"jsonrpc":"2.0","id":1,']),
    made_of(
        *(b'"method":"m"', b'"id":', b'"params":', b'"result":', b'"error":', b'"a":', b",", b'"'),
        *(b"{", b"}", b"{}", b"[", b"]", b"1", b"1e999", b"null", b"\xff", rb'"\ud800"'),
        max_size=6,
    ),
    st.sampled_from([b"", b"}", b"}]"]),
).map(b"".join)


def depth(value):
    if isinstance(value, dict):
        return depth(list(value.values()))
    return 1 + max(map(depth, value), default=0) if isinstance(value, list) else 0


@QUICK
@given(ids, objects, st.booleans())
def test_a_request_keeps_its_value(id, params, ascii):
    sent = {"jsonrpc": "2.0", "id": id, "method": "m", "params": params}
    message = wire.parse_from_client(json.dumps(sent, ensure_ascii=ascii).encode())
    assert json.loads(wire.request(message.id, message.method, message.params)) == sent


@QUICK
@given(json_values, st.booleans())
def test_depth_is_measured_exactly_whatever_the_strings_hold(value, ascii):
    data, levels = json.dumps([value], ensure_ascii=ascii).encode(), depth([value])
    assert bounds.deeper_than(data, levels - 1)
    assert not bounds.deeper_than(data, levels)


def fields(value, levels):
    if levels == 0 or not isinstance(value, dict | list):
        return 0
    own, members = (len(value), value.values()) if isinstance(value, dict) else (0, value)
    return own + sum(fields(member, levels - 1) for member in members)


@QUICK
@given(st.lists(json_values, min_size=1, max_size=4), st.integers(1, 9))
def test_a_shape_is_the_same_wherever_the_slices_end(value, size):
    with mock.patch.object(bounds, "SLICE", size):
        *_, seen = bounds.survey(json.dumps(value).encode(), 3, array_too=True)
    assert seen == (depth(value), fields(value, 3), len(value) - 1)


@QUICK
@given(escapes, st.integers(1, 9))
def test_a_text_is_mended_the_same_wherever_the_slices_end(text, size):
    with mock.patch.object(wire, "SLICE", size):
        mended = b"".join(wire.mending(f'"{text}"'.encode()))
    assert json.loads(mended) == re.sub("[\ud800-\udfff]", "\ufffd", json.loads(f'"{text}"'))


@QUICK
@given(escapes, st.sampled_from(["%s", "[%s]"]))
def test_only_halves_of_surrogate_pairs_are_replaced(text, form):
    data = form % f'{{"jsonrpc":"2.0","id":1,"result":{{"text":"{text}"}}}}'
    (message,) = wire.parse_from_server(data.encode())
    expected = re.sub("[\ud800-\udfff]", "\ufffd", json.loads(f'"{text}"'))
    assert wire.text(message.result["text"]) == expected


@QUICK
@given(near_messages | st.binary())
def test_a_clients_bytes_are_a_message_or_get_the_right_code(data):
    def read():
        found = reading.read(data, LIMITS)
        return reading.message(data, LIMITS) if isinstance(found, list) else found

    try:
        sent = json.loads(data.decode(), parse_constant=int)
    except ValueError:
        with pytest.raises(MalformedError) as refusal:
            read()
        assert refusal.value.code == PARSE_ERROR
        return
    try:
        message = read()
    except MalformedError as error:
        assert error.code == INVALID_REQUEST
    else:
        assert (message.jsonrpc, message.method) == (sent["jsonrpc"], sent.get("method"))


@QUICK
@given(near_messages | st.binary())
def test_what_is_accepted_from_a_server_can_be_passed_on(data):
    try:
        messages = wire.parse_from_server(data)
    except MalformedError as error:
        assert error.code in (PARSE_ERROR, INVALID_REQUEST)
    else:
        assert len(json.loads(wire.encode(messages).decode())) == len(messages)


@QUICK
@given(st.dictionaries(st.sampled_from(["code", "message", "data"]), json_values))
def test_any_error_object_becomes_a_valid_one(error):
    message = wire.parse(json.dumps({"jsonrpc": "2.0", "id": 1, "error": error}).encode())
    passed = json.loads(wire.failure(1, wire.error_of(message.error)))["error"]
    assert (type(passed["code"]), type(passed["message"])) == (int, str)
    assert passed.get("data") == error.get("data")
