"""HTTP for talking to authorization servers: small JSON documents, and no redirect elsewhere."""

import asyncio
from collections.abc import Mapping
from contextlib import aclosing, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from gateway import web
from gateway.auth.errors import CredentialsError
from gateway.auth.reach import Reach
from gateway.protocol.encoding.headers import EVENTS, JSON

TIMEOUT = 10
_MAX_BYTES = 1024 * 1024


class NotFollowedError(CredentialsError):
    """A redirect was not followed."""


@dataclass(frozen=True, slots=True)
class Answer:
    """What came back, with the WWW-Authenticate header as `challenge`."""

    status: int
    document: dict[str, Any]
    """Empty unless the body is a JSON object."""
    challenge: str


@dataclass(frozen=True, slots=True)
class Web:
    """Asks for documents, each over a connection of its own, and only within `reach`."""

    ca_file: Path | None = None
    reach: Reach | None = None

    async def send(
        self, what: str, url: str, body: bytes = b"", headers: Mapping[str, str] = {}
    ) -> Answer:
        """GET, or POST a body. Errors say `what` was asked, since a URL may hold a secret."""
        try:
            async with asyncio.timeout(TIMEOUT):
                return await self._ask(what, url, body, {"accept": JSON, **headers})
        except TimeoutError:
            raise CredentialsError(f"{what} did not answer within {TIMEOUT} s") from None
        except web.TooLargeError:
            raise CredentialsError(f"{what} answered with more than {_MAX_BYTES} bytes") from None
        except web.RedirectError as error:
            raise NotFollowedError(f"{what} {error.reason}, which is not followed") from None
        except web.WebError as error:
            raise CredentialsError(f"{what} cannot be reached: {error.reason}") from None

    async def _ask(self, what: str, url: str, body: bytes, headers: dict[str, str]) -> Answer:
        addresses = await self.reach.addresses(what, url) if self.reach else None
        async with aclosing(web.client_for(url, self.ca_file, addresses=addresses)) as client:
            response = await client.request("POST" if body else "GET", url, headers, body)
            with closing(response):
                challenge = response.header_list("www-authenticate")
                return Answer(response.status, await _document(response), challenge)


async def _document(response: web.Response) -> dict[str, Any]:
    if response.header("content-type").startswith(EVENTS):
        return {}
    try:
        document = orjson.loads(await response.read(_MAX_BYTES))
    except orjson.JSONDecodeError:
        return {}
    return document if isinstance(document, dict) else {}
