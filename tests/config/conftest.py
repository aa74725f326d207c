import json
import re
import textwrap

import pytest

from gateway.config.clients import dialects, folders, origin
from gateway.config.errors import ConfigError
from gateway.config.load import load

COMPANIONS = [str(path) for dialect in dialects.DIALECTS for path in dialect.companions]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """The current folder and the home folder are empty, and nothing lies above `tmp_path`."""
    for name in ("current", "home"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "current")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("USERPROFILE", str(tmp_path / "home"))
    monkeypatch.setattr(origin, "SYSTEM_ROOT", tmp_path / "system")
    upwards = folders.upwards
    monkeypatch.setattr(
        folders,
        "upwards",
        lambda start: [one for one in upwards(start) if one not in tmp_path.parents],
    )
    monkeypatch.delenv("GEMINI_CLI_TRUST_WORKSPACE", raising=False)
    for name in re.findall(r"\$\{([A-Z_]{2,})", " ".join(COMPANIONS)):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def read(tmp_path):
    """Load text as YAML, or data as JSON, unless a name says otherwise."""

    def read(content, name=None, **overrides):
        path = tmp_path / (name or ("gateway.yaml" if isinstance(content, str) else "mcp.json"))
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            content = json.dumps(content)
        if isinstance(content, str):
            content = textwrap.dedent(content).encode()
        path.write_bytes(content)
        return load(path, **overrides)

    return read


@pytest.fixture
def write(tmp_path):
    """Put text, or data as JSON, in a file."""

    def write(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))

    return write


@pytest.fixture
def refusal(read):
    def refusal(*arguments, **overrides):
        with pytest.raises(ConfigError) as caught:
            read(*arguments, **overrides)
        assert caught.value.__context__ is None
        return str(caught.value)

    return refusal


@pytest.fixture
def server(read):
    """The one server that an entry becomes."""
    return lambda **entry: read({"mcpServers": {"one": entry}}).servers["one"]
