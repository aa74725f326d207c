"""What HTTP asks of a response that is ready at once."""

import asyncio
import time
from email.parser import BytesHeaderParser
from email.utils import parsedate_to_datetime

import pytest

from tests.resilience.scene import bare_connection, http_request
from tests.support import STATELESS


async def head_of(reader):
    status, _, fields = (await reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")
    return status, BytesHeaderParser().parsebytes(fields)


@pytest.fixture
async def gateway(upstream, serve):
    docs = await upstream(STATELESS)
    docs.prompt("größe")
    return await serve({"docs": docs})


@pytest.mark.parametrize(
    ("version", "asked", "told"),
    [
        (b"1.1", None, None),
        (b"1.1", "close", "close"),
        (b"1.0", None, None),
        (b"1.0", "keep-alive", "keep-alive"),
    ],
)
async def test_a_connection_stays_open_as_its_client_asks(version, asked, told, gateway):
    message = (await gateway.connect(STATELESS)).message("prompts/list")
    head, body = http_request(message, **({"Connection": asked} if asked else {}))
    kept = told == "keep-alive" or (version, told) == (b"1.1", None)
    async with bare_connection(gateway) as (reader, writer), asyncio.timeout(5):
        for _ in range(2 if kept else 1):
            writer.write(head.replace(b"1.1", version, 1) + body)
            status, fields = await head_of(reader)
            assert (status, fields["Connection"]) == (b"HTTP/%b 200 OK" % version, told)
            assert abs(parsedate_to_datetime(fields["Date"]).timestamp() - time.time()) < 60
            answer = await reader.readexactly(int(fields["Content-Length"]))
            assert "docs__größe" in answer.decode() and answer.endswith(b"}")
        if not kept:
            assert await reader.read() == b""


async def test_the_refusal_of_a_head_request_has_no_body(gateway):
    async with bare_connection(gateway) as (reader, writer), asyncio.timeout(5):
        writer.write(b"HEAD /mcp HTTP/1.1\r\nHost: localhost\r\n\r\n" * 2)
        for _ in range(2):
            status, fields = await head_of(reader)
            assert status == b"HTTP/1.1 405 Method Not Allowed"
            assert fields["Allow"] == "POST, GET, DELETE"
