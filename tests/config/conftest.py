import json
import re
import textwrap

import pytest

from gateway.config.clients import dialects, origin
from gateway.config.errors import ConfigError
from gateway.config.load import load

COMPANIONS = [path for dialect in dialects.DIALECTS for path in dialect.companions]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """The current folder and the home folder are empty, and neither holds the config."""
    for name in ("current", "home"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "current")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("USERPROFILE", str(tmp_path / "home"))
    monkeypatch.setattr(origin, "SYSTEM_ROOT", tmp_path / "system")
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
