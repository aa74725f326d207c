"""Installs the project as users do, away from the checkout. `make install-check` runs this."""

import json
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from tests.demo.running import demo

ROOT = Path(__file__).parents[2]
STATIC = ROOT / "gateway" / "console" / "static"

pytestmark = pytest.mark.timeout(600)


def run(*command, cwd):
    subprocess.run(command, cwd=cwd, check=True)


def wheel(folder):
    """Built from the source distribution, so a file that either of them lacks is missed."""
    run(sys.executable, "-m", "build", "--outdir", folder / "dist", ROOT, cwd=folder)
    (built,) = (folder / "dist").glob("*.whl")
    return built


def git_url(folder):
    """What is committed."""
    return f"git+{ROOT.as_uri()}"


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return response.read()


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installation_runs_the_demo_and_serves_the_console(source, tmp_path):
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    scripts = tmp_path / "env" / ("Scripts" if sys.platform == "win32" else "bin")
    run(shutil.which("pip", path=scripts), "install", "--quiet", source(tmp_path), cwd=tmp_path)
    program = shutil.which("prompt-gateway", path=scripts)
    # Help imports every command, so it fails on a dependency that is not declared.
    run(program, "--help", cwd=tmp_path)

    with demo(program, tmp_path, "--port", "0") as running:
        for prompt in ("code__review", "tickets__triage", "ops__postmortem"):
            assert prompt in running.printed
        assert running.text_under("Render a prompt").startswith(program)
        assert "Triage BUG-101" in running.paste("Render a prompt")
        assert "Triage BUG-101" in running.paste("The same with curl")
        base = running.url.removesuffix("/mcp")
        assert b"<title>" in fetch(f"{base}/")
        assert json.loads(fetch(f"{base}/console/snippets.json"))["open"]
        files = [file for file in STATIC.rglob("*.*") if file.name != "index.html"]
        assert files
        for file in files:
            assert fetch(f"{base}/console/{file.relative_to(STATIC).as_posix()}")
        assert running.interrupt() == (0, "")
