"""Any text travels in a header, and no header breaks the reader."""

import json
import re

from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from gateway.protocol.encoding import headers
from gateway.protocol.errors import HEADER_MISMATCH
from tests.properties.strategies import QUICK, json_values, made_of
from tests.support.wire import header_text

texts = st.text() | made_of("=?base64?", "?=", "=", "YQ==", " ", "\t", "\r\n", "a", "é", "\x7f")
arguments = texts | st.integers(-(2**53), 2**53) | st.booleans()
numerals = made_of("1", "0", "e", "E", "-", ".", "_", "sNaN", "NaN", "Inf", "9" * 20, max_size=4)
WANTED = (("mcp-param-x", ("outer", "x")),)


def holding(argument):
    return Raw(json.dumps({"outer": {"x": argument}}).encode())


@QUICK
@given(texts)
def test_any_text_comes_back_from_a_header_that_is_safe_to_send(text):
    header = headers.encode(text)
    assert re.fullmatch(r"([!-~]([ -~]*[!-~])?)?", header)
    assert headers.decode(header) == header_text(header) == text


@QUICK
@given(texts)
def test_any_header_is_text_or_malformed(header):
    text = headers.decode(header)
    assert text is None or headers.decode(headers.encode(text)) == text


@QUICK
@given(arguments, arguments)
def test_built_headers_agree_with_their_own_argument_and_no_other(argument, other):
    built = headers.build(WANTED, holding(argument))
    assert headers.check(WANTED, holding(argument), built) is None
    assert headers.check(WANTED, holding(argument), {}).code == HEADER_MISMATCH
    if type(other) is type(argument) and other != argument:
        assert headers.check(WANTED, holding(other), built).code == HEADER_MISMATCH


@QUICK
@given(json_values | st.integers(0, 10), texts | numerals)
def test_any_header_and_argument_agree_or_mismatch(argument, header):
    error = headers.check(WANTED, holding(argument), {"mcp-param-x": header})
    assert error is None or error.code == HEADER_MISMATCH


@QUICK
@given(texts | json_values, st.sampled_from(["string", ["integer", "null"]]) | json_values)
def test_an_annotation_gives_a_valid_header_name_or_is_refused(name, type):
    schema = {"properties": {"x": {"type": type, "x-mcp-header": name}}}
    try:
        ((header, path),) = headers.mirrors(Raw(json.dumps(schema).encode()))
    except ValueError as error:
        assert "x-mcp-header" in str(error)
    else:
        assert re.fullmatch(r"mcp-param-[!#$%&'*+.^_`|~0-9a-z-]+", header) and path == ("x",)
