"""Plain HTTP straight to a server, through wreq."""

import io
import os
import re
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from functools import cache, lru_cache

import wreq
from wreq import exceptions

from gateway.web import base
from gateway.web.base import Client, Response, TooLargeError, UnsendableError, WebError

_METHODS = {"GET": wreq.Method.GET, "POST": wreq.Method.POST, "DELETE": wreq.Method.DELETE}
_ERRORS = tuple(getattr(exceptions, name) for name in exceptions.__all__)
_ERRNO = re.compile(r"Os \{ code: (\d+)")
_WORDS = {"dns error": base.UNKNOWN_HOST, "TimedOut": base.TIMED_OUT, "Parse(": base.NOT_HTTP}


def _translated(error: Exception) -> WebError:
    """Only the error's class decides whether a request may be repeated.

    The wording comes from wreq's dump of its causes, which follows the URL. So pyproject.toml
    holds wreq to the releases that `test_a_failure_is_named_alike_by_both_libraries` has passed.
    """
    sent = not isinstance(error, exceptions.ConnectionError)
    causes = str(error).partition(" source: ")[2]
    reason = next((words for mark, words in _WORDS.items() if mark in causes), None)
    if reason is None and (number := _ERRNO.search(causes)):
        reason = os.strerror(int(number[1])).lower()
    return WebError(reason or (base.CLOSED_EARLY if sent else "no connection"), sent=sent)


class _Response(Response):
    __slots__ = ("_body", "_headers")

    def __init__(self, response: wreq.Response) -> None:
        self.status = response.status.as_int()
        self._headers = response.headers
        self.length = response.content_length
        self._body = response.stream()

    def header(self, name: str) -> str:
        return str(self._headers.get(name) or b"", "latin-1")

    def header_values(self, name: str) -> list[str]:
        return [str(value, "latin-1") for value in self._headers.get_all(name)]

    async def chunk(self) -> bytes | None:
        try:
            part = await self._body.__anext__()
        except StopAsyncIteration:
            return None
        except _ERRORS as error:
            raise _translated(error) from None
        return part.tobytes() if type(part) is memoryview else b""

    async def read(self, limit: int) -> bytes:
        length, body = self.length, io.BytesIO()
        try:
            while (size := body.tell()) != length:
                if size > limit or (length or 0) > limit:
                    raise TooLargeError
                part = await self._body.__anext__()
                if type(part) is memoryview:
                    if len(part) == length:
                        return part.tobytes()
                    body.write(part)
        except StopAsyncIteration:
            pass
        except _ERRORS as error:
            raise _translated(error) from None
        return body.getvalue()

    def has_ended(self) -> bool:
        if self.length == 0:
            return True
        step = self._body.__anext__()
        try:
            step.send(None)
        except StopAsyncIteration:
            return True
        except (StopIteration, *_ERRORS):
            pass
        step.close()
        return False

    def close(self) -> None:
        self._body.__exit__(None, None, None)


@cache
def _runtime() -> wreq.Runtime:
    """The client's thread. As a batch thread it does not interrupt the event loop for each request
    that it is handed, but takes all of them at once when the loop pauses."""

    def start() -> wreq.Runtime:
        if sys.platform == "linux":
            with suppress(OSError):
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        return wreq.Runtime(workers=1, work_steal=False)

    # A thread inherits its policy, so it is started from one that may change its own.
    with ThreadPoolExecutor(1) as starter:
        return starter.submit(start).result()


@lru_cache(maxsize=8)
def _shared(connect_timeout: float) -> wreq.Client:
    return wreq.Client(
        runtime=_runtime(),
        headers=base.DEFAULT_HEADERS,
        connect_timeout=timedelta(seconds=connect_timeout),
        pool_idle_timeout=timedelta(seconds=base.IDLE),
        http1_only=True,
        no_proxy=True,
        dns_options=wreq.DnsOptions(system_dns=True),
        # It never speaks TLS, and its own roots would take 2 MB.
        tls_verify=wreq.CertStore(),
    )


class PlainClient(Client):
    """A client for `http://`, whose connections belong to the process."""

    def __init__(self, connect_timeout: float) -> None:
        self._client = _shared(connect_timeout)

    async def send(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> Response:
        client, verb = self._client, _METHODS[method]
        try:
            if body:
                return _Response(await client.request(verb, url, headers=headers, body=body))
            return _Response(await client.request(verb, url, headers=headers))
        except (RuntimeError, ValueError, exceptions.BuilderError):
            raise UnsendableError from None
        except _ERRORS as error:
            raise _translated(error) from None

    async def aclose(self) -> None:
        """Idle connections close by themselves."""
