"""A request's body, within the limits of size, time and memory."""

import asyncio
import io
from itertools import chain

from aiohttp.http import HttpProcessingError
from aiohttp.web import BaseRequest, RequestPayloadError

from gateway.config.model import Config
from gateway.protocol import errors
from gateway.protocol.claim import Claim
from gateway.protocol.encoding.wire import MalformedError
from gateway.protocol.errors import McpError
from gateway.protocol.reasons import Reason

_HEAD_BYTES = 1 << 16
_SMALL_BODY = 1 << 16


def head_size(request: BaseRequest) -> int:
    """The headers stay in memory for as long as their request does."""
    size = len(b"".join(chain.from_iterable(request.raw_headers)))
    if size > _HEAD_BYTES:
        message = f"The request's headers are over the limit of {_HEAD_BYTES:,} bytes"
        raise McpError(errors.INVALID_REQUEST, message, status=431, reason=Reason.OVER_LIMIT)
    return size


async def read_body(request: BaseRequest, config: Config, claim: Claim) -> bytes:
    content, limit = request.content, config.limits.request_bytes
    try:
        data = content.read_nowait() if content.is_eof() else b""
        if not content.at_eof():
            return await _read_rest(request, data, config, claim)
    except (RequestPayloadError, HttpProcessingError):
        raise MalformedError(errors.PARSE_ERROR, "The body's encoding is broken") from None
    if len(data) > limit:
        raise errors.request_too_large(limit)
    if not claim.request(size := head_size(request) + len(data)):
        await claim.wait_for_request(size)
    return data


async def read_small_body(request: BaseRequest, config: Config) -> bytes:
    """For the console's requests, which may come from nobody known, and so have no budget."""
    length = request.content_length or 0
    if length > _SMALL_BODY:
        message = f"The request is over the limit of {_SMALL_BODY:,} bytes for this path"
        raise McpError(errors.INVALID_REQUEST, message, status=413, reason=Reason.OVER_LIMIT)
    try:
        async with asyncio.timeout(config.timeouts.slow_client):
            return await request.content.readexactly(length) if length else b""
    except (RequestPayloadError, HttpProcessingError, EOFError, TimeoutError):
        raise MalformedError(errors.PARSE_ERROR, "The body did not arrive whole") from None


async def _read_rest(request: BaseRequest, start: bytes, config: Config, claim: Claim) -> bytes:
    limit, patience = config.limits.request_bytes, config.timeouts.slow_client
    counted = max(request.content_length or 0, len(start))
    if counted > limit:
        raise errors.request_too_large(limit)
    await claim.wait_for_request(head_size(request) + counted)
    if request.headers.get("expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    body = io.BytesIO()
    body.write(start)
    try:
        async with asyncio.timeout(patience):
            while chunk := await request.content.readany():
                if (size := body.tell() + len(chunk)) > limit:
                    raise errors.request_too_large(limit)
                if size > counted:
                    await claim.wait_for_request(size - counted)
                    counted = size
                body.write(chunk)
    except TimeoutError:
        what = "The time to send the request, in seconds,"
        raise errors.over_limit(what, "timeouts.slow_client", patience, 408) from None
    return body.getvalue()
