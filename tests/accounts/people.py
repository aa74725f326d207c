"""An upstream that tells people apart, and the requests that the console's page makes for them."""

import aiohttp
import jwt
from yarl import URL

PER_CALLER = {"grant": "per_caller"}


def person_of(headers):
    token = headers["Authorization"].removeprefix("Bearer ")
    return jwt.decode(token, options={"verify_signature": False})["sub"]


def personal(fake, provider):
    """`whoami` answers with the token's subject, and each person has a prompt of their own."""

    async def prompts(call):
        listed = await fake.usual(call)
        return listed | {"prompts": [*listed["prompts"], {"name": f"of-{person_of(call.headers)}"}]}

    fake.everywhere("whoami", lambda call: person_of(call.headers))
    fake.on("prompts/list", prompts)
    provider.guard(fake)
    return fake


class Page:
    """The console, signed in with one key, in one browser."""

    def __init__(self, gateway, key=None, name="notes"):
        self.url, self.name, self.proof = gateway.url, name, ""
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}

    async def send(self, path, **body):
        url, body = f"{self.url}/console/{path}", {"name": self.name, **body}
        async with aiohttp.request("POST", url, json=body, headers=self.headers) as response:
            return response.status, await response.json()

    async def begin(self):
        """The provider's page."""
        status, answer = await self.send("connect/begin")
        assert status == 200, answer
        self.proof = answer["proof"]
        return answer["url"]

    async def finish(self, response):
        return await self.send("connect/finish", proof=self.proof, response=response)

    async def connect(self, person):
        status, answer = await self.finish(await agree(await self.begin(), person))
        assert status == 200, answer

    async def disconnect(self):
        assert (await self.send("disconnect"))[0] == 200


async def agree(page, person):
    """What the provider sends back when this person signs in at its page."""
    url = URL(f"{page}&person={person}", encoded=True)
    async with aiohttp.request("GET", url, allow_redirects=False) as response:
        return dict(URL(response.headers["Location"]).query)
