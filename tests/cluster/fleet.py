"""Gateway processes that share a Redis and nothing else, behind nginx."""

import asyncio
import contextlib
import signal

from tests.cluster.servers import Nginx, free_port
from tests.support import STATELESS, until
from tests.support.running import Process

SECRET = "a secret that is long enough to be accepted"


class Fleet(contextlib.AsyncExitStack):
    def __init__(self, connect, folder, redis):
        super().__init__()
        self._connect, self._folder, self.redis = connect, folder, redis

    async def start(self, servers, count=3, **settings):
        self.servers = servers
        self.settings = {"redis": self.redis.url, "secret": SECRET, **settings}
        self.ports = [free_port() for _ in range(count)]
        self.replicas = list(await asyncio.gather(*map(self._launch, self.ports)))
        self.nginx = await self.enter_async_context(Nginx(self._folder / "nginx", self.ports))
        self.url = self.nginx.url
        return self

    async def _launch(self, port, **own):
        replica = Process(self._connect, self._folder / str(port))
        replica.folder.mkdir(exist_ok=True)
        self.push_async_callback(replica.close)
        await replica.start(self.servers, listen={"port": port}, **self.settings | own)
        await replica.settled()
        return replica

    async def connect(self, revision=STATELESS, path="/mcp", **options):
        return await self._connect(self.url + path, revision, **options)

    def pin(self, client, index):
        """Sends a client's next requests straight to one replica."""
        client.link.url = self.replicas[index].url + "/mcp"
        return client

    async def stop(self, index, how=signal.SIGTERM):
        process = self.replicas[index].process
        process.send_signal(how)
        return await process.wait()

    async def kill(self, index):
        await self.stop(index, signal.SIGKILL)

    async def lose(self, index):
        """Kills a replica, and skips what is left of its lease."""
        name = (await self.replicas[index].status())["cluster"]["replica"]
        await self.kill(index)
        self.redis.expire(f"*:alive:{name}")

    async def relaunch(self, index, **own):
        """Starts a replica that has ended, with any settings of its own."""
        self.replicas[index] = await self._launch(self.ports[index], **own)

    async def roll(self, **settings):
        """Replaces the replicas one at a time."""
        self.settings |= settings
        for index in range(len(self.ports)):
            assert await self.stop(index) == 0, self.replicas[index].log
            await self.relaunch(index)

    @property
    def living(self):
        return [each for each in self.replicas if each.process.returncode is None]

    async def metric(self, name, **labels):
        return sum([await each.metric(name, **labels) for each in self.living])

    async def sees_redis(self, up):
        async def agreed():
            states = [(await each.status())["cluster"]["up"] for each in self.living]
            return states == [up] * len(self.living)

        await until(agreed)


def counting(upstream):
    """Gives an upstream a tool that counts its calls in each session, and a prompt to read that."""

    def count(call):
        call.session.count = getattr(call.session, "count", 0) + 1
        return str(call.session.count)

    upstream.tool("count", count)
    upstream.prompt("count", lambda call: str(getattr(call.session, "count", 0)))
    return upstream


async def counted(client, times):
    return [int(await client.tool_text("up__count")) for _ in range(times)]
