"""Which library takes a request makes no difference to its outcome."""

import asyncio
import gzip
import socket
import sys
from contextlib import aclosing, closing

import pytest

from gateway import web
from gateway.web import base
from tests.support import until
from tests.web.fetching import fetch

OK = b"HTTP/1.1 200 OK\r\n"


@pytest.fixture(params=[None, ["127.0.0.1"]], ids=["wreq", "aiohttp"])
def addresses(request):
    return request.param


@pytest.mark.parametrize(
    ("answer", "reason", "sent"),
    [
        (None, "connection refused", False),
        (b"", base.CLOSED_EARLY, True),
        (OK + b"content-length: 9\r\n\r\n{", base.CLOSED_EARLY, True),
        (OK + b"transfer-encoding: chunked\r\n\r\n1\r\n{\r\n", base.CLOSED_EARLY, True),
        (b"SSH-2.0-OpenSSH\r\n\r\n", base.NOT_HTTP, True),
    ],
)
async def test_a_failure_is_named_alike_by_both_libraries(
    answer, reason, sent, addresses, listener, unused_tcp_port
):
    port = unused_tcp_port if answer is None else await listener(answer)
    with pytest.raises(web.WebError) as failed:
        await fetch(f"http://127.0.0.1:{port}/?key=TimedOut", addresses=addresses)
    assert (failed.value.reason, failed.value.sent) == (reason, sent)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a full backlog to drop connections")
async def test_a_request_that_never_connected_was_not_sent(addresses):
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full:
        with socket.create_connection(full.getsockname()), pytest.raises(web.WebError) as failed:
            await fetch(f"http://127.0.0.1:{full.getsockname()[1]}", None, 0.1, addresses=addresses)
        assert (failed.value.reason, failed.value.sent) == (base.TIMED_OUT, False)


async def test_a_header_cannot_hold_a_second_one(addresses, listener):
    with pytest.raises(web.UnsendableError):
        url = f"http://127.0.0.1:{await listener()}"
        await fetch(url, headers={"x": "a\r\ny: b"}, addresses=addresses)


async def test_the_limit_holds_for_what_a_body_unpacks_to(addresses, listener):
    body = gzip.compress(bytes(2000))
    head = OK + b"content-encoding: gzip\r\ncontent-length: %d\r\n\r\n" % len(body)
    url = f"http://127.0.0.1:{await listener(head + body)}"
    assert await fetch(url, limit=2000, addresses=addresses) == bytes(2000)
    with pytest.raises(web.TooLargeError):
        await fetch(url, limit=1999, addresses=addresses)


async def test_long_and_repeated_headers_are_read(addresses, listener):
    head = OK + b"set-cookie: a=\xe9\r\nSet-Cookie: b=%b\r\n\r\n" % (b"x" * 20_000)
    url = f"http://127.0.0.1:{await listener(head)}"
    async with aclosing(web.client_for(url, addresses=addresses)) as client:
        with closing(await client.send("GET", url, {})) as response:
            assert response.header_values("set-cookie") == ["a=é", "b=" + "x" * 20_000]


@pytest.mark.parametrize(
    ("headers", "credential"), [({}, b"Basic YW5uOnB3"), ({"authorization": "Own"}, b"Own")]
)
async def test_a_request_is_sent_as_given_and_cancelling_it_closes_its_connection(
    headers, credential, addresses, listener
):
    head, closed = asyncio.Future(), asyncio.Event()

    async def stall(reader, writer):
        head.set_result(await reader.readuntil(b"\r\n\r\n"))
        await reader.read()
        closed.set()

    url = f"http://ann:pw@127.0.0.1:{await listener(first=stall)}/a%2Fb?sig=x%2F%3D"
    async with aclosing(web.client_for(url, addresses=addresses)) as client:
        request = asyncio.ensure_future(client.send("POST", url, headers, b"{}"))
        assert (await head).startswith(b"POST /a%2Fb?sig=x%2F%3D HTTP/1.1")
        assert b"uthorization: %b\r\n" % credential in head.result()
        request.cancel()
        await closed.wait()


@pytest.mark.parametrize("end", [b"", b"0\r\n\r\n"], ids=["open", "ended"])
async def test_the_end_of_a_body_is_seen_without_waiting(end, addresses, listener):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(OK + b"transfer-encoding: chunked\r\n\r\n1\r\n{\r\n" + end)
        await reader.read()

    url = f"http://127.0.0.1:{await listener(first=answer)}"
    async with aclosing(web.client_for(url, addresses=addresses)) as client:
        with closing(await client.send("GET", url, {})) as response:
            assert await response.chunk() == b"{"
            if end:
                await until(response.has_ended)
            assert response.has_ended() == bool(end)
