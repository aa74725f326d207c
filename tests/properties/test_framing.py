"""Lines and events are the same however the stream is cut."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.protocol.encoding import framing
from gateway.protocol.encoding.framing import (
    Events,
    EventTooLargeError,
    Lines,
    Overlong,
    OverlongEnd,
)
from tests.properties.strategies import QUICK, chunk_sizes, cut, json_values, made_of

BOM = "\ufeff".encode()
streams = made_of(
    *(b"data:", b"data: x\n", b"data", b"event:", b"id:", b"retry:", b":", b" ", b"7", b"\0"),
    *(b"\n", b"\n\n", b"\r", b"\r\n", BOM, "é\u2028".encode()),
    max_size=30,
)


def fed(reader, stream, sizes):
    return [found for chunk in cut(stream, sizes) for found in reader.feed(chunk)]


def by_the_standard(stream):
    """The events, last id and retry of a whole stream, by the HTML standard's own steps."""
    events, data, name, id, last_id, retry = [], [], b"", b"", b"", None
    for line in re.split(rb"\r\n|\r|\n", stream.removeprefix(BOM))[:-1]:
        field, value = re.fullmatch(rb"([^:]*)(?:: ?|)(.*)", line, re.DOTALL).groups()
        if not line:
            if b"".join(data).strip():
                events.append((name or b"message", b"\n".join(data)))
            data, name, last_id = [], b"", id
        elif field == b"data":
            data.append(value)
        elif field == b"event":
            name = value
        elif field == b"id" and b"\0" not in value:
            id = value
        elif field == b"retry" and re.fullmatch(rb"\d{1,9}", value):
            retry = int(value) / 1000
    return events, last_id, retry


@QUICK
@given(streams, chunk_sizes)
def test_events_are_read_as_the_standard_says_under_any_chunking(stream, sizes):
    reader = Events(10_000)
    assert (fed(reader, stream, sizes), reader.last_id, reader.retry) == by_the_standard(stream)


@QUICK
@given(st.lists(st.integers(1, 9), min_size=1, max_size=4), st.integers(1, 30), chunk_sizes)
def test_an_event_is_refused_exactly_when_its_data_is_over_the_limit(lengths, limit, sizes):
    lines = [b"x" * length for length in lengths]
    stream = BOM + b"".join(b"data: %b\r\n" % line for line in lines) + b"\r\n"
    data = b"\n".join(lines)
    if len(data) <= limit:
        assert fed(Events(limit), stream, sizes) == [(b"message", data)]
    else:
        with pytest.raises(EventTooLargeError):
            fed(Events(limit), stream, sizes)


@QUICK
@given(st.lists(made_of(b"a", b"bcd", b"\r", b"\xff"), max_size=6), st.integers(1, 20), chunk_sizes)
def test_lines_within_the_limit_arrive_whole_and_others_are_marked(lines, limit, sizes):
    found = fed(Lines(limit), b"".join(line + b"\n" for line in lines), sizes)
    for line in lines:
        first = found.pop(0)
        if len(line) <= limit:
            assert (type(first), first) == (bytes, line)
        else:
            last = found.pop(0)
            assert (type(first), type(last)) == (Overlong, OverlongEnd)
            assert line.startswith(first) and line.endswith(last)
    assert found == []


@QUICK
@given(st.lists(json_values, max_size=3), st.sampled_from(["\n", "\r", "\r\n"]), chunk_sizes)
def test_what_is_framed_is_read_back_as_one_message_each(values, newline, sizes):
    messages = [json.dumps(value, indent=newline, ensure_ascii=False).encode() for value in values]
    events = fed(Events(10**6), framing.KEEP_ALIVE.join(map(framing.event, messages)), sizes)
    assert [json.loads(data) for _, data in events] == values
    # `splitlines` also cuts at a bare CR, as the line readers of Python and Node do.
    lines = b"".join(map(framing.line, messages)).splitlines()
    assert [json.loads(line) for line in lines] == values
