from contextlib import aclosing, closing

from gateway import web


async def fetch(url, *options, headers=None, limit=1000, **named):
    async with aclosing(web.client_for(url, *options, **named)) as client:
        with closing(await client.request("GET", url, headers or {})) as response:
            return await response.read(limit)
