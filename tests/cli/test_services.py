"""The manual's recipes are run, and the gateway is started as the files that they write say."""

import asyncio
import configparser
import json
import os
import plistlib
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import until
from tests.support.running import COMMAND

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")

MANUAL = (Path(__file__).parents[2] / "docs/services.md").read_text()


def run_recipe(heading, home):
    """In a shell whose PATH alone knows the gateway and its server."""
    programs = home / "my programs"
    programs.mkdir()
    for name, words in {
        "prompt-gateway": COMMAND,
        "ops-server": (sys.executable, "-m", "gateway.demo.stdio"),
        "systemctl": ["true"],
        "launchctl": ["true"],
    }.items():
        (programs / name).write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        (programs / name).chmod(0o755)
    (home / "ops.sh").write_text("exec ops-server\n")
    config = {"mcpServers": {"ops": {"command": "sh", "args": ["ops.sh"]}}, "listen": {"port": 0}}
    (home / "gateway.yaml").write_text(json.dumps(config))
    recipe = re.search(rf"{heading}\n\n```sh\n(.*?)```", MANUAL, re.S)[1]
    shell = {"HOME": str(home), "PATH": f"{programs}:{os.defpath}"}
    subprocess.run(["sh", "-ec", recipe], cwd=home, env=shell, check=True)


def systemd(home):
    unit = home / ".config/systemd/user/prompt-gateway.service"
    if shutil.which("systemd-analyze"):
        checked = subprocess.run(
            ["systemd-analyze", "verify", unit], capture_output=True, text=True
        )
        assert unit.name not in checked.stdout + checked.stderr
    parser = configparser.ConfigParser(interpolation=None)
    parser.read(unit)
    service = parser["Service"]
    variables = dict(each.split("=", 1) for each in shlex.split(service["Environment"]))
    return shlex.split(service["ExecStart"]), variables, service.get("WorkingDirectory", "/")


def launchd(home):
    job = plistlib.loads((home / "Library/LaunchAgents/prompt-gateway.plist").read_bytes())
    return job["ProgramArguments"], job["EnvironmentVariables"], job.get("WorkingDirectory", "/")


@pytest.mark.parametrize("manager", [systemd, launchd])
async def test_a_service_finds_its_programs_and_stops_cleanly(manager, tmp_path, connect):
    run_recipe(manager.__name__, tmp_path)
    command, variables, folder = manager(tmp_path)
    log = tmp_path / "log"
    with log.open("w") as output:
        process = await asyncio.create_subprocess_exec(
            *command, env={"HOME": str(tmp_path), **variables}, cwd=folder, stderr=output
        )
    try:
        listening = await until(lambda: re.search(r"Listening on (\S+/mcp)", log.read_text()), 40)
        assert "ops__postmortem" in await (await connect(listening[1])).names()
    finally:
        process.terminate()
        assert await process.wait() == 0
