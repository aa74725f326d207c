"""A client that gets 401 tries OAuth at fixed paths, and shows its user the last answer."""

import aiohttp
import pytest

from tests.support import TWO_CALLERS

GUESSES = [("POST", "/register"), ("GET", "/authorize?client_id=a"), ("POST", "/token")]


async def answer(gateway, method, path):
    async with aiohttp.request(method, gateway.url + path) as response:
        return response.status, await response.json()


@pytest.mark.parametrize(("method", "path"), GUESSES)
async def test_a_gateway_with_only_keys_says_that_it_needs_one(method, path, upstream, serve):
    gateway = await serve({"docs": await upstream()}, auth=TWO_CALLERS)
    status, body = await answer(gateway, method, path)
    assert (status, body["error"]) == (400, "invalid_request")
    assert "needs a key" in body["error_description"]


async def test_a_gateway_without_auth_asks_for_none(upstream, serve):
    status, body = await answer(await serve({"docs": await upstream()}), "POST", "/register")
    assert status == 404
    assert "key" not in body["error"]["message"]
