"""`prompt-gateway login`: signing in to an upstream from a terminal."""

from collections.abc import Awaitable, Callable

from gateway.auth.errors import CredentialsError
from gateway.auth.outbound import callback, code_flow
from gateway.auth.outbound.code_flow import PATIENCE
from gateway.auth.outbound.token_requests import TokenRequests
from gateway.auth.outbound.token_store import Tokens, TokenStore
from gateway.background import within
from gateway.config.model import ServerConfig

Show = Callable[[str], Awaitable[None]]
"""Gets a person to open a URL."""


async def login(
    server: ServerConfig, store: TokenStore, show: Show, *, port: int = 0, new_issuer: bool = False
) -> Tokens:
    """Get tokens for an upstream and store them. With `new_issuer`, forget where they came from."""
    requests = TokenRequests(server)
    earlier = None if new_issuer else await store.load()
    if requests.oauth.grant == "client_credentials":
        tokens = await requests.without_browser(earlier, "client_credentials")
    else:
        tokens = await _in_browser(requests, earlier, show, port)
    return await store.replace(tokens)


async def _in_browser(
    requests: TokenRequests, earlier: Tokens | None, show: Show, port: int
) -> Tokens:
    found = await requests.discover(earlier.client.issuer if earlier else None)
    async with callback.listening(port) as back:
        page, pending = await code_flow.begin(requests, found, earlier, back.url, back.state)
        await show(page)
        try:
            response = await within(back.response, PATIENCE)
        except TimeoutError:
            raise CredentialsError(f"the browser did not come back within {PATIENCE} s") from None
    return await code_flow.finish(requests, pending, response)
