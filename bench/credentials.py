"""The `auth` section of a config, with a bearer token for each caller."""

import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiohttp import web
from aiohttp.test_utils import RawTestServer
from joserfc import jwt
from joserfc.jwk import RSAKey

AUDIENCE = "gateway"
# The rules hide one prompt, so that the list is about as long as the relay's.
RULES = {"allow": ["s?__prompts_*", "s?__tools_*"], "deny": ["s0__prompts_0", "*__admin_*"]}
HIDDEN_BY_RULES = 1

Credentials = tuple[dict[str, Any], list[str]]


def keys(callers: int, rules: bool) -> Credentials:
    tokens = [secrets.token_urlsafe() for _ in range(callers)]
    access = RULES if rules else {}
    return {"keys": {f"k{n}": {"key": key, **access} for n, key in enumerate(tokens)}}, tokens


def exchange(auth: dict[str, Any]) -> dict[str, str]:
    """A server's `oauth`, by which the issuer of `jwts` gives each caller a token of their own."""
    client = {"client_id": AUDIENCE, "client_secret": secrets.token_urlsafe()}
    return {"grant": "token_exchange", "token_url": f"{auth['oauth']['issuer']}/token", **client}


@asynccontextmanager
async def jwts(callers: int) -> AsyncIterator[Credentials]:
    key = RSAKey.generate_key(2048, auto_kid=True)

    async def provider(request: web.BaseRequest) -> web.Response:
        if request.path == "/token":
            token = {"access_token": secrets.token_urlsafe(), "token_type": "Bearer"}
            return web.json_response({**token, "expires_in": 86400})
        return web.json_response({"keys": [key.as_dict(private=False)]})

    async with RawTestServer(provider) as server:
        issuer = str(server.make_url(""))
        claims = {"iss": issuer, "aud": AUDIENCE, "exp": int(time.time()) + 86400, "scope": "mcp"}
        header = {"alg": "RS256", "kid": key.kid}
        tokens = [jwt.encode(header, {**claims, "sub": f"u{n}"}, key) for n in range(callers)]
        oauth = {"issuer": issuer, "jwks_url": f"{issuer}/keys", "audiences": [AUDIENCE]}
        yield {"oauth": oauth}, tokens
