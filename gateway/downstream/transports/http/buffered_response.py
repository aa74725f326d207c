"""A response whose body is ready, handed straight to aiohttp's writer.

`web.Response` also provides for cookies, compression and chunks, which costs a cached list a
sixth of its time.
"""

from collections.abc import Mapping
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus

from aiohttp import hdrs
from aiohttp.http import HttpVersion11
from aiohttp.web_request import BaseRequest
from aiohttp.web_response import StreamResponse
from multidict import CIMultiDict

from gateway import clock

_LARGE = 1 << 21
"""From this size on, a write of its own costs less than a copy behind the headers."""
_STATUS_LINES = {status.value: f"HTTP/1.1 {status.value} {status.phrase}" for status in HTTPStatus}


@lru_cache(maxsize=1)
def _date(second: int) -> str:
    return formatdate(second, usegmt=True)


class Whole(StreamResponse):
    """Only for a handler to return: the other means of a `StreamResponse` are not set up."""

    keep_alive = True

    def __init__(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        self._line = _STATUS_LINES[status]
        self._fields = CIMultiDict(headers)
        self._data = body

    def force_close(self) -> None:
        self.keep_alive = False

    async def prepare(self, request: BaseRequest) -> None:
        fields = self._fields
        fields[hdrs.CONTENT_LENGTH] = str(len(self._data))
        fields[hdrs.DATE] = _date(int(clock.wall()))
        if not (self.keep_alive and request.keep_alive):
            self.keep_alive, fields[hdrs.CONNECTION] = False, "close"
        elif request.version < HttpVersion11:
            fields[hdrs.CONNECTION] = "keep-alive"
        if request.method == hdrs.METH_HEAD:
            self._data = b""
        self._writer = request.writer
        await self._writer.write_headers(self._line, fields)

    async def write_eof(self, data: bytes = b"") -> None:
        # aiohttp keeps a connection's last response until its next request.
        data, self._data = self._data, b""
        if len(data) > _LARGE:
            self._writer.send_headers()
        await self._writer.write_eof(data)
