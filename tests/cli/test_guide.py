"""The guide's files are written and its commands run in order, with fakes for `npx` and `uvx`."""

import asyncio
import re
import shlex
import signal
import sys
from pathlib import Path

import aiohttp
import pytest

from tests.cluster.servers import free_port
from tests.support import until
from tests.support.library import Repository
from tests.support.running import COMMAND

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs/guide.md").read_text(encoding="utf-8")
REVIEW = "Review the login page, and list the bugs first."
READY = {"prompt-gateway serve": "Listening on", "prometheus": "Server is ready"}


class Reader:
    """Follows the guide in a shell, with free ports and the keys that its commands printed."""

    def __init__(self, cli, endings, own):
        self.folder, self._env, self._endings = cli.folder, cli.env, endings
        self.own = own | {":8808": f":{free_port()}", ":9090": f":{free_port()}"}

    def filled(self, text):
        for example, own in self.own.items():
            text = text.replace(example, own)
        return text

    async def follow(self, heading):
        """Gives all that the section's commands printed. What it started runs on."""
        section = GUIDE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
        printed = ""
        for file, text in re.findall(r"(?:`(\S+)`:\n\n```yaml|```sh)\n(.*?)\n```", section, re.S):
            if file:
                (self.folder / file).write_text(self.filled(text))
                continue
            for line in self.filled(text).splitlines():
                printed += await self._enter(line)
        return printed

    async def _enter(self, line):
        if found := re.fullmatch(r"export (\w+)=(\S+)", line):
            self._env[found[1]] = found[2]
            return ""
        for command, ready in READY.items():
            if line.startswith(f"{command} "):
                port = self.filled(":8808")[1:]
                await self._start(f"{line} --port {port}" if "serve" in command else line, ready)
                return ""
        printed = await self.run(line)
        if found := re.match(r"prompt-gateway key (\w+)", line):
            name, digest = found[1], re.search(r'"sha256:\w+', printed)[0]
            self.own[f"{name.upper()}_KEY"] = re.search(r"pgw_\S+", printed)[0]
            self.own[f'{name}: {{key_hash: "sha256:...'] = f"{name}: {{key_hash: {digest}"
        return printed

    async def run(self, line):
        process = await self._spawn(line, asyncio.subprocess.PIPE)
        printed = (await process.communicate())[0].decode()
        assert process.returncode == 0, f"{line}\n{printed}"
        return printed

    async def _start(self, line, ready):
        log = self.folder / f"{line.split()[0]}.log"
        with log.open("w") as output:
            process = await self._spawn(f"exec {line}", output)
        self._endings.gateways.push_async_callback(process.wait)
        self._endings.gateways.callback(process.send_signal, signal.SIGINT)
        await until(lambda: ready in log.read_text(), 40)

    def _spawn(self, line, output):
        return asyncio.create_subprocess_shell(
            line, cwd=self.folder, env=self._env, stdout=output, stderr=asyncio.subprocess.STDOUT
        )


@pytest.fixture
async def reader(cli, endings, upstream):
    time, files = await upstream(transport="stdio"), await upstream("2025-11-25", "stdio")
    time.tool("get_current_time")
    for name in ("read_file", "list_directory", "write_file"):
        files.tool(name)
    commands = {"prompt-gateway": COMMAND, "claude": ["echo"]}
    for name, server in (("uvx", time), ("npx", files)):
        commands[name] = [server.entry()["command"], *server.entry()["args"]]
    programs = cli.folder / "bin"
    programs.mkdir()
    for name, words in commands.items():
        (programs / name).write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        (programs / name).chmod(0o755)
    cli.env["PATH"] = f"{programs}:{cli.env['PATH']}"
    repository = Repository(cli.folder / "repository")
    repository.commit({"review.md": REVIEW.replace("the login page", "$ARGUMENTS")})
    own = {"https://git.example.com/prompts.git": repository.url, "/path/to/clone": str(ROOT)}
    return Reader(cli, endings, own)


async def test_on_a_laptop(reader, connect):
    printed = await reader.follow("On your laptop")
    assert "3 of 3 upstreams up, nothing to fix" in printed
    assert "time__get_current_time" in printed
    assert REVIEW in printed
    client = await connect(re.search(r"mcp add .* gw (\S+)", printed)[1])
    assert await client.names() == ["my__review"]


@pytest.mark.monitoring
@pytest.mark.timeout(120)
async def test_for_a_team_and_its_monitoring(reader):
    printed = await reader.follow("For a team")
    for_ann = printed[printed.rindex("time__get_current_time") :]
    assert "files__read_file" in for_ann
    assert "files__write_file" not in for_ann
    assert REVIEW in for_ann

    reader.own["interval: 15s"] = "interval: 1s"
    printed = await reader.follow("Monitoring")
    assert "3 of 3 upstreams up, nothing to fix" in printed
    assert re.search(r"^ann +1 ", printed, re.M)
    query = reader.filled(re.search(r"promtool query .*", GUIDE)[0])

    async def all_are_up():
        return (await reader.run(query)).count("=> 1 ") == 3

    await until(all_are_up, 30)
    async with aiohttp.request("GET", reader.filled("http://127.0.0.1:9090/api/v1/rules")) as rules:
        assert "GatewayUpstreamDown" in await rules.text()
