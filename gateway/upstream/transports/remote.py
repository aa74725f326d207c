"""One HTTP request to an upstream: credentials, redirects, and what a failure means."""

import asyncio
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from gateway import clock, web
from gateway.auth.bearer import Keyring
from gateway.auth.errors import CredentialsError
from gateway.config.sections.server import ACCOUNT_HEADER
from gateway.protocol.faults import Cause, Fault
from gateway.protocol.reasons import Reason
from gateway.upstream.settings import UpstreamSettings
from gateway.web import Response, WebError

_MAX_RETRY_AFTER = 3600
_LINGER = 0.1
_PERSONAL = (400, 401, 403, 429, 431)
"""Where callers send headers of their own, these statuses concern only that caller."""


class Remote:
    """The URL of an upstream, and the HTTP client that all its connections share."""

    def __init__(self, settings: UpstreamSettings, url: str, keyring: Keyring | None) -> None:
        self.settings = settings
        self.url = url
        self.answers_on_get = False
        """Whether the server has been seen to answer a POST on a session's GET stream."""
        self._client: web.Client | None = None
        self._static = {name.lower(): value for name, value in settings.server.headers.items()}
        self._lingering: list[Response] = []
        self._keyring = keyring

    async def open(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> Response:
        """The response, which the caller must close."""
        if self._static:
            headers = {**self._static, **headers}
        credentials, account = None, ""
        if self._keyring:
            headers = dict(headers)
            account = headers.pop(ACCOUNT_HEADER, "")
            credentials = self._keyring.for_account(account)
        try:
            client = self._client or self._make_client()
            if credentials is None:
                return await client.request(method, url, headers, body)
            # Twice, since the first new token may only be another replica's, and as stale.
            for renewals in (2, 1, 0):
                token = await credentials.authorization()
                sent = {**headers, "authorization": token}
                response = await client.request(method, url, sent, body)
                if response.status not in (401, 403) or not renewals:
                    break
                response.close()
                challenge = response.header_list("www-authenticate")
                if not await credentials.rejected(token, challenge, response.status):
                    raise self.refusal(response)
            return response
        except WebError as error:
            raise self.broken(error) from None
        except CredentialsError as error:
            what = f"has no usable token: {error}"
            raise Fault(
                *(self.settings.name, Cause.DENIED, what),
                reason=Reason.NO_TOKEN,
                about_caller=bool(account),
            ) from None

    def _make_client(self) -> web.Client:
        settings = self.settings
        self._client = web.client_for(self.url, settings.server.ca_file, settings.timeouts.connect)
        return self._client

    def resolve(self, reference: str, base: str) -> str:
        """A URL that the upstream pointed to, which must be its own."""
        try:
            return web.within_origin(base, reference)
        except WebError as error:
            raise self.broken(error) from None

    def broken(self, error: WebError) -> Fault:
        if isinstance(error, web.RedirectError):
            advice = "; if that is right, put the new URL in the config" if error.origin else ""
            what = error.reason + advice
            return Fault(self.settings.name, Cause.FAILED, what, detail=error.origin)
        if isinstance(error, web.UnsendableError):
            return self.settings.fault(
                Cause.UNUSABLE, f"cannot be sent this request: {error.reason}"
            )
        if error.sent:
            return self.settings.fault(Cause.BROKEN, f"broke the connection: {error.reason}")
        reason = (
            Reason.CERTIFICATE if isinstance(error, web.CertificateError) else Reason.UNREACHABLE
        )
        return self.settings.fault(Cause.UNREACHABLE, f"cannot be reached: {error.reason}", reason)

    def refusal(self, response: Response) -> Fault:
        """The fault for a response that holds no JSON-RPC answer."""
        status = response.status
        what = f"answered HTTP {status}"
        wait = _seconds(response.header("retry-after")) if status in (429, 503) else 0
        if "html" in response.header("content-type"):
            what += " with an HTML page"
        elif status < 300:
            what += " without a JSON-RPC answer"
        if status in (401, 403):
            cause, what = Cause.DENIED, f"{what}: it does not accept the credentials"
        elif status == 429 or wait:
            cause = Cause.BUSY
            what += f": it is busy; try again in {wait:.0f} s" if wait else ": it is busy"
        elif status in (400, 404, 405):
            cause = Cause.REFUSED
        else:
            cause = Cause.FAILED if status >= 300 else Cause.UNUSABLE
        elsewhere = cause not in (Cause.DENIED, Cause.BUSY) and status < 500
        return Fault(
            *(self.settings.name, cause, what),
            reason=Reason.NOT_AN_ENDPOINT if elsewhere else None,
            http_status=status,
            retry_after=wait,
            about_caller=status in _PERSONAL and bool(self.settings.server.forward_headers),
        )

    def linger(self, response: Response) -> None:
        """Close a response soon. Closed before its end has come, it would cost its connection."""
        if response.has_ended():
            response.close()
            return
        if not self._lingering:
            asyncio.get_running_loop().call_later(_LINGER, self._age)
        self._lingering.append(response)

    def _age(self) -> None:
        responses, self._lingering = self._lingering, []
        asyncio.get_running_loop().call_later(_LINGER, _close_all, responses)

    async def close(self) -> None:
        _close_all(self._lingering)
        if self._client:
            await self._client.aclose()
        if self._keyring:
            await self._keyring.close()


def _close_all(responses: list[Response]) -> None:
    for response in responses:
        response.close()


def _seconds(retry_after: str) -> float:
    try:
        if retry_after.isdigit():
            return min(int(retry_after), _MAX_RETRY_AFTER)
        wait = parsedate_to_datetime(retry_after).timestamp() - clock.wall()
    except (ValueError, OverflowError):
        return 0
    return max(0, min(wait, _MAX_RETRY_AFTER))
