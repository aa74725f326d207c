"""A request's body, within the limits of size and time."""

import asyncio

from aiohttp.http import HttpProcessingError
from aiohttp.web import BaseRequest, RequestPayloadError

from gateway.config.model import Config
from gateway.protocol import errors
from gateway.protocol.wire import MalformedError


async def read_body(request: BaseRequest, config: Config) -> bytes:
    content, limit = request.content, config.limits.request_bytes
    try:
        data = content.read_nowait()
        if not content.at_eof():
            data = await _read_rest(request, data, limit, config.timeouts.slow_client)
    except (RequestPayloadError, HttpProcessingError):
        raise MalformedError(errors.PARSE_ERROR, "The body's encoding is broken") from None
    if len(data) > limit:
        raise errors.request_too_large(limit)
    return data


async def _read_rest(request: BaseRequest, start: bytes, limit: int, patience: float) -> bytes:
    if (request.content_length or 0) > limit:
        raise errors.request_too_large(limit)
    if request.headers.get("expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    chunks, size = [start], len(start)
    try:
        async with asyncio.timeout(patience):
            while size <= limit and (chunk := await request.content.readany()):
                chunks.append(chunk)
                size += len(chunk)
    except TimeoutError:
        what = "The time to send the request, in seconds,"
        raise errors.over_limit(what, "timeouts.slow_client", patience, 408) from None
    if size > limit:
        raise errors.request_too_large(limit)
    return b"".join(chunks)
