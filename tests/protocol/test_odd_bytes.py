"""Inputs that once broke a parser."""

import json
import tracemalloc

import pytest

from gateway.protocol.encoding import headers, wire
from gateway.protocol.encoding.framing import Events, Lines
from gateway.protocol.errors import INTERNAL_ERROR

UNHOLDABLE = {"long": b"1" * 5000, "exponent": b"1e99999999999999999999"}


def peak_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("number", UNHOLDABLE.values(), ids=UNHOLDABLE)
def test_a_number_that_python_cannot_hold_is_no_error_code(number):
    message = wire.parse(b'{"jsonrpc":"2.0","id":1,"error":{"code":%b,"message":"No"}}' % number)
    assert wire.error_of(message.error).body() == {"code": INTERNAL_ERROR, "message": "No"}


@pytest.mark.parametrize("number", UNHOLDABLE.values(), ids=UNHOLDABLE)
def test_a_number_that_python_cannot_hold_is_in_no_header(number):
    message = wire.parse(b'{"params":{"arguments":{"x":%b}}}' % number)
    wanted = (("mcp-param-x", ("x",)),)
    assert headers.check(wanted, message.params["arguments"], {"mcp-param-x": "1"})
    assert headers.build(wanted, message.params["arguments"]) in (
        {},
        {"mcp-param-x": number.decode()},
    )


def test_half_a_surrogate_pair_does_not_spoil_a_batch():
    batch = [{"jsonrpc": "2.0", "id": id, "result": {"text": "\ud83d"}} for id in (1, 2)]
    messages = wire.parse_from_server(json.dumps(batch).encode())
    assert [wire.text(message.result["text"]) for message in messages] == ["\ufffd"] * 2


def test_an_event_of_many_short_lines_takes_little_more_than_its_size():
    limit = 90_000
    events = Events(limit)
    assert peak_of(lambda: [events.feed(b"data:xx\n" * 300) for _ in range(100)]) < 3 * limit


def test_a_line_without_an_end_takes_no_more_than_the_limit():
    lines = Lines(100_000)
    assert peak_of(lambda: [lines.feed(b"x" * 10_000) for _ in range(1000)]) < 200_000


@pytest.mark.parametrize("text", ["\\ud8\u20ac", '\\ud8"]', "\\ud8zz"])
def test_a_broken_escape_is_not_taken_for_half_a_pair(text):
    with pytest.raises(wire.MalformedError):
        wire.parse_from_server(f'{{"jsonrpc":"2.0","id":1,"result":{{"a":"{text}"}}}}'.encode())
