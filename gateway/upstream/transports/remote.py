"""One HTTP request to an upstream: credentials, redirects, and what a failure means."""

import asyncio
from collections.abc import Awaitable, Mapping
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, TypeVar

from yarl import URL

from gateway import clock, web
from gateway.protocol.faults import Cause, Fault
from gateway.upstream.site import Site
from gateway.web import Response, WebError

if TYPE_CHECKING:
    from gateway.auth.outbound.credentials import Credentials

T = TypeVar("T")

_MAX_RETRY_AFTER = 3600
_LINGER = 0.1


class Remote:
    def __init__(self, site: Site, url: str) -> None:
        self.site = site
        self.url = url
        self._client: web.Client | None = None
        self._static = {name.lower(): value for name, value in site.server.headers.items()}
        self._lingering: list[Response] = []
        self._credentials: Credentials | None = None
        if site.server.oauth:
            from gateway.auth.outbound import credentials

            around = site.around
            self._credentials = credentials.Credentials(
                site.name, site.server, around.config.state_dir, around.cluster
            )

    async def open(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> Response:
        """The response, which the caller must close."""
        site = self.site
        if self._static:
            headers = {**self._static, **headers}
        credentials = None if "authorization" in headers else self._credentials
        may_renew, redirects = True, 0
        while redirects <= web.MAX_REDIRECTS:
            if credentials:
                headers = {**headers, "authorization": await self._ask(credentials.authorization())}
            try:
                if self._client is None:
                    timeout = site.around.config.timeouts.connect
                    self._client = web.client_for(self.url, site.server.ca_file, timeout)
                response = await self._client.send(method, url, headers, body)
            except WebError as error:
                raise self.broken(error) from None
            status = response.status
            if status < 300:
                return response
            if status >= 400 and not (status in (401, 403) and credentials and may_renew):
                return response
            response.close()
            if credentials and status >= 400:
                may_renew = False
                challenge = response.header_list("www-authenticate")
                if not await self._ask(credentials.rejected(headers["authorization"], challenge)):
                    raise self.refusal(response)
            elif status in (307, 308) or method == "GET":
                url, redirects = self.resolve(response.header("location"), url), redirects + 1
            else:
                raise self.refusal(response)
        raise site.fault(Cause.FAILED, "redirects in a loop")

    async def _ask(self, credentials_step: Awaitable[T]) -> T:
        from gateway.auth.errors import CredentialsError

        try:
            return await credentials_step
        except CredentialsError as error:
            raise self.site.fault(Cause.DENIED, f"has no usable token: {error}") from None

    def resolve(self, reference: str, base: str) -> str:
        """A URL that the upstream pointed to. Credentials would follow, so it must be its own."""
        try:
            own, url = URL(self.url), URL(base).join(URL(reference))
            same = web.same_origin(url, own)
        except ValueError:
            raise self.site.fault(Cause.FAILED, "pointed to something that is no URL") from None
        if not same:
            reason = "pointed to another origin; if that is right, put the new URL in the config"
            raise Fault(self.site.name, Cause.FAILED, reason, detail=f"{url.scheme}://{url.host}")
        return str(url)

    def broken(self, error: WebError) -> Fault:
        if isinstance(error, web.UnsendableError):
            return self.site.fault(Cause.UNUSABLE, f"cannot be sent this request: {error.reason}")
        if error.sent:
            return self.site.fault(Cause.BROKEN, f"broke the connection: {error.reason}")
        return self.site.fault(Cause.UNREACHABLE, f"cannot be reached: {error.reason}")

    def refusal(self, response: Response) -> Fault:
        """The fault for a response that holds no JSON-RPC answer."""
        status = response.status
        reason = f"answered HTTP {status}"
        wait = _seconds(response.header("retry-after")) if status in (429, 503) else 0
        if "html" in response.header("content-type"):
            reason += " with an HTML page"
        elif status < 300:
            reason += " without a JSON-RPC answer"
        if status in (401, 403):
            cause, reason = Cause.DENIED, f"{reason}: it does not accept the credentials"
        elif status == 429 or wait:
            cause = Cause.BUSY
            reason += f": it is busy; try again in {wait:.0f} s" if wait else ": it is busy"
        elif status in (400, 404, 405):
            cause = Cause.REFUSED
        else:
            cause = Cause.FAILED if status >= 300 else Cause.UNUSABLE
        return Fault(self.site.name, cause, reason, http_status=status, retry_after=wait)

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
        if self._credentials:
            await self._credentials.close()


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
