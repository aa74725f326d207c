"""A running gateway, in this process or its own, as its operator and its clients see it."""

import asyncio
import contextlib
import json
import re
import sys

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from tests.support.upstream import FakeUpstream
from tests.support.waiting import until
from tests.support.wire import STATELESS

COMMAND = (sys.executable, "-c", "from gateway.cli.main import main; main()")

ANN, BOB = "key-of-ann-0123456789abcdef", "key-of-bob-0123456789abcdef"
TWO_CALLERS = {"keys": {"ann": {"key": ANN, "admin": True}, "bob": {"key": BOB}}}
"""An `auth` section."""


def config_data(servers, state_dir, **settings):
    """A config in which a server is a `FakeUpstream` or an entry."""
    entries = {
        name: server.entry() if isinstance(server, FakeUpstream) else server
        for name, server in servers.items()
    }
    listen = {"port": 0, **settings.pop("listen", {})}
    return {"mcpServers": entries, "listen": listen, "state_dir": str(state_dir), **settings}


class Running:
    url = None

    def __init__(self, connect, folder):
        self._connect, self.folder = connect, folder
        self.operator_key = None
        """Sent to /status and /metrics. It starts as the config's first admin key."""

    def _config(self, servers, settings):
        for key in settings.get("auth", {}).get("keys", {}).values():
            if key.get("admin"):
                self.operator_key = self.operator_key or key.get("key")
        return config_data(servers, **{"state_dir": self.folder / "state", **settings})

    async def connect(self, revision=STATELESS, path="/mcp", **options):
        return await self._connect(self.url + path, revision, **options)

    async def get(self, path, headers=None):
        """The status and text of a page."""
        if headers is None and self.operator_key:
            headers = {"Authorization": f"Bearer {self.operator_key}"}
        async with aiohttp.request("GET", self.url + path, headers=headers) as response:
            return response.status, await response.text()

    async def status(self, upstream=None):
        code, body = await self.get("/status")
        assert code == 200, body
        return json.loads(body)["upstreams"][upstream] if upstream else json.loads(body)

    async def reaches(self, upstream, **expected):
        """Waits until an upstream's status has these values."""

        async def matches():
            return expected.items() <= (await self.status(upstream)).items()

        await until(matches)

    async def settled(self):
        """Waits until no upstream is starting."""

        async def none_starting():
            upstreams = (await self.status())["upstreams"].values()
            return all(each["state"] != "starting" for each in upstreams)

        await until(none_starting)

    async def samples(self):
        code, body = await self.get("/metrics")
        assert code == 200, body
        return [each for family in text_string_to_metric_families(body) for each in family.samples]

    async def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        named = [each for each in await self.samples() if each.name == name]
        return sum(each.value for each in named if labels.items() <= each.labels.items())

    async def takes_notice(self, upstream, kind="prompts"):
        """Has a fake upstream announce a change, and waits until the gateway has read that."""
        name = "mcp_gateway_upstream_notices_total"
        before = await self.metric(name)
        upstream.changed(kind)

        async def counted():
            return await self.metric(name) > before

        await until(counted)


class InProcess(Running):
    app = None

    def _checked(self, servers, settings):
        from gateway.config.model import Config

        # A thread writes audit lines, at moments when pytest is not capturing.
        return Config.model_validate(self._config(servers, {"log": {"audit": False}, **settings}))

    async def start(self, servers, **settings):
        from gateway.app import Gateway

        self.app = Gateway(self._checked(servers, settings))
        await self.app.start()
        self.url = self.app.url

    async def apply(self, servers, **settings):
        await self.app.apply(self._checked(servers, settings))

    async def close(self):
        if app := self.app:
            self.app = None
            await app.close()


class Process(Running):
    process = None

    @property
    def log(self):
        return (self.folder / f"{id(self)}.log").read_text(encoding="utf-8")

    def write_config(self, servers, **settings):
        self.config_file = self.folder / f"{id(self)}.json"
        self.config_file.write_text(json.dumps(self._config(servers, settings), default=str))

    async def run(self, command, **streams):
        with (self.folder / f"{id(self)}.log").open("wb") as log:
            self.process = await asyncio.create_subprocess_exec(
                *(*COMMAND, command, "--config", str(self.config_file)),
                **{"stdin": asyncio.subprocess.DEVNULL, "stdout": log, "stderr": log, **streams},
            )

    async def start(self, servers, **settings):
        self.write_config(servers, **settings)
        await self.run("serve")
        listening = re.compile(r"Listening on (https?://\S+?)/mcp")
        await until(lambda: listening.search(self.log) or self.process.returncode is not None, 40)
        assert self.process.returncode is None, self.log
        self.url = listening.search(self.log)[1]

    async def close(self):
        if self.process:
            await end(self.process)


async def end(process):
    """Asks a process to end, and fails if it has to be killed."""
    with contextlib.suppress(ProcessLookupError):
        process.terminate()
        try:
            await asyncio.wait_for(process.wait(), 10)
        finally:
            process.kill()
