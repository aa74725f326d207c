"""HTTP for talking to authorization servers: small JSON documents, and no redirect elsewhere."""

import asyncio
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
from yarl import URL

from gateway import web
from gateway.auth.errors import CredentialsError
from gateway.protocol.headers import EVENTS, JSON

TIMEOUT = 10
_MAX_BYTES = 1024 * 1024


class RedirectError(CredentialsError):
    """A redirect was not followed."""


@dataclass(frozen=True, slots=True)
class Answer:
    status: int
    document: dict[str, Any]
    """Empty unless the body is a JSON object."""
    challenge: str


@dataclass(frozen=True, slots=True)
class Web:
    ca_file: Path | None = None

    async def send(
        self, what: str, url: str, body: bytes = b"", headers: Mapping[str, str] = {}
    ) -> Answer:
        """GET, or POST a body. Errors say `what` was asked, since a URL may hold a secret."""
        try:
            async with asyncio.timeout(TIMEOUT):
                return await self._follow(what, url, body, {"accept": JSON, **headers})
        except TimeoutError:
            raise CredentialsError(f"{what} did not answer within {TIMEOUT} s") from None
        except web.TooLargeError:
            raise CredentialsError(f"{what} answered with more than {_MAX_BYTES} bytes") from None
        except web.WebError as error:
            raise CredentialsError(f"{what} cannot be reached: {error.reason}") from None

    async def _follow(self, what: str, url: str, body: bytes, headers: dict[str, str]) -> Answer:
        client = web.client_for(url, self.ca_file)
        method, followed = ("POST", (307, 308)) if body else ("GET", (301, 302, 303, 307, 308))
        for _ in range(web.MAX_REDIRECTS + 1):
            with closing(await client.send(method, url, headers, body)) as response:
                if response.status not in followed:
                    challenge = response.header_list("www-authenticate")
                    return Answer(response.status, await _document(response), challenge)
                url = _within_origin(what, url, response.header("location"))
        raise RedirectError(f"{what} redirects more than {web.MAX_REDIRECTS} times")


def _within_origin(what: str, url: str, location: str) -> str:
    with suppress(ValueError):
        target = URL(url).join(URL(location))
        if web.same_origin(URL(url), target):
            return str(target)
    raise RedirectError(f"{what} redirects to another origin, which is not followed")


async def _document(response: web.Response) -> dict[str, Any]:
    if response.header("content-type").startswith(EVENTS):
        return {}
    try:
        document = orjson.loads(await response.read(_MAX_BYTES))
    except orjson.JSONDecodeError:
        return {}
    return document if isinstance(document, dict) else {}
