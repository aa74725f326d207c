"""Servers as child processes, each ended when its block is left."""

import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"
GATEWAY = Path(sys.executable).with_name("prompt-gateway")
START_SECONDS = 60


@contextmanager
def listening(command, log, pattern=r"Listening on (http://\S+)\s", grace=0):
    """Run a server with its output in `log`; yield what `pattern` first captures there.

    It is killed `grace` seconds after being asked to stop; SDK 1.6.0 never stops on its own.
    """
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("w") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd=ROOT
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not (match := re.search(pattern, log.read_text())):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command} did not start:\n{log.read_text()}")
            time.sleep(0.02)
        yield match[1]
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(grace)
        process.kill()
        process.wait()


def fixture(era, log):
    """Yields the URL of a new fixture upstream."""
    return listening([sys.executable, "-m", "tests.conformance.fixture", era], log)


def write_config(folder, servers, **timeouts):
    config = {"mcpServers": servers, "state_dir": str(folder / "state")}
    config["timeouts"] = {"grace": 1, **timeouts}
    path = folder / "gateway.json"
    path.write_text(json.dumps(config))
    return path


@contextmanager
def gateway(servers, log, **timeouts):
    """Yields the `/mcp` URL of a new gateway over these `mcpServers`."""
    with tempfile.TemporaryDirectory() as folder:
        config = write_config(Path(folder), servers, **timeouts)
        with listening([GATEWAY, "serve", "--config", config, "--port", "0"], log, grace=20) as url:
            yield url
