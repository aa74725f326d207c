"""Servers whose HTTP or line framing is unusual."""

import asyncio
import gzip
import json

from aiohttp import web

from tests.bends.bend import answer_lists, bend, rewrite_replies

EVENTS = "text/event-stream"


def stream_lists(fake, frame, content_type=EVENTS, status=200):
    def respond(reply):
        body = frame(json.dumps(reply)).encode()
        return web.Response(status=status, body=body, headers={"Content-Type": content_type})

    answer_lists(fake, respond)


@bend()
def status_201(fake):
    answer_lists(fake, lambda reply: web.json_response(reply, status=201))


@bend()
def stream_with_status_201(fake):
    stream_lists(fake, lambda reply: f"data: {reply}\n\n", status=201)


@bend()
def answer_in_an_array(fake):
    answer_lists(fake, lambda reply: web.json_response([reply]))


@bend()
def decorated_events(fake):
    def frame(reply):
        lines = [": hello", "", "id: 1", "data:", "", "event: ping", "data: {}", ""]
        lines += ["event:message", "x-took: 3", "data:{", f"data:{reply[1:]}", "", "data: [DONE]"]
        return "\r\n".join([*lines, "", ""])

    stream_lists(fake, frame, "Text/Event-Stream;charset=UTF-8")


@bend()
def events_end_in_cr(fake):
    stream_lists(fake, lambda reply: f"event: message\rdata: {reply}\r\r: end\r")


@bend()
def stream_with_byte_order_mark(fake):
    stream_lists(fake, lambda reply: f"\ufeffdata: {reply}\n\n")


@bend()
def compressed(fake):
    def respond(reply):
        headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
        return web.Response(body=gzip.compress(json.dumps(reply).encode()), headers=headers)

    answer_lists(fake, respond)


@bend()
def redirects_to_a_slash(fake):
    """Starlette does this to a server that is mounted at a path."""

    async def intercept(request, message):
        if request.path.endswith("/"):
            return None
        return web.Response(status=307, headers={"Location": f"{request.url}/"})

    fake.intercept = intercept


@bend()
def get_gets_silence(fake):
    """A proxy holds the headers back until the first event."""

    async def intercept(request, message):
        if request.method == "GET":
            await asyncio.Future()

    fake.intercept = intercept


@bend("stdio")
def windows_lines(fake):
    def rewrite(reply, call):
        return b"\r\n  %b\r\n" % json.dumps(reply).encode()

    rewrite_replies(fake, rewrite)
