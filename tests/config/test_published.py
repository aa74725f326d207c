"""The examples, the JSON Schema and the manual agree with the code."""

import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator
from pydantic import TypeAdapter

from gateway.config import model, schema
from gateway.config.load import load
from gateway.config.reading import formats

ROOT = Path(__file__).parents[2]
PUBLISHED = ROOT / "config/gateway.schema.json"
EXAMPLES = sorted(
    path
    for path in (ROOT / "config").iterdir()
    if path.suffix in (".json", ".yaml", ".toml") and path != PUBLISHED
)
MANUAL = (ROOT / "docs/configuration.md").read_text(encoding="utf-8")
SECTIONS = {
    "": model.Config,
    "mcpServers.NAME.": model.ServerConfig,
    "listen.": model.Listen,
    "limits.": model.Limits,
    "timeouts.": model.Timeouts,
    "log.": model.Log,
    "auth.": model.Auth,
}
DOCS = {"url": "https://docs.example.com/mcp"}


@pytest.fixture(scope="module")
def validator():
    published = json.loads(PUBLISHED.read_text())
    Draft202012Validator.check_schema(published)
    return Draft202012Validator(published)


@pytest.fixture
def variables(monkeypatch):
    for name in ("OPS_KEY", "CI_KEY", "SCRAPE_KEY", "DOCS_TOKEN", "GATEWAY_SECRET"):
        monkeypatch.setenv(name, f"value-of-{name}")


def test_the_schema_is_current():
    advice = "run: python -m gateway.config.schema > config/gateway.schema.json"
    assert json.loads(PUBLISHED.read_text()) == schema.build(), advice


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_an_example_loads_and_fits_the_schema(path, validator, variables):
    config = load(path)
    assert config.servers
    assert config.skipped == {}
    # Editors read YAML with its numbers.
    validator.validate(
        yaml.safe_load(path.read_text()) if path.suffix == ".yaml" else formats.read(path)
    )


def test_the_schema_admits_a_clients_file(validator):
    entry = {"command": "x", "args": [1, True], "env": {"A": None}, "autoApprove": [], "timeout": 1}
    remote = {"httpUrl": DOCS["url"], "type": "http", "oauth": {"clientId": "a", "scopes": "b c"}}
    validator.validate({"servers": {"a": entry, "b": remote}, "listen": {"port": "${P}"}, "x": 1})


@pytest.mark.parametrize(
    "file",
    [
        {},
        {"mcpServers": {"a": DOCS | {"isolation": "none"}}},
        {"mcpServers": {"a": DOCS | {"call_timeout": "soon"}}},
        {"mcpServers": {"a": DOCS}, "auth": {"keys": {"ci": {"key": "k", "alow": []}}}},
        {"mcpServers": {"a": DOCS}, "listen": {"port": 70000}},
    ],
)
def test_the_schema_flags_mistakes(validator, file):
    assert not validator.is_valid(file)


@pytest.mark.parametrize("start", SECTIONS)
def test_the_manual_gives_every_setting_with_its_default(start):
    section = SECTIONS[start]
    heading = re.search(
        rf"^#+ .*`{re.escape(start[:-1])}`$" if start else "^## Top level$", MANUAL, re.M
    )
    table = MANUAL[heading.end() :].split("\n#")[0]
    rows = dict(re.findall(r"^\| `(\w+)` \|(.*?)\|", table, re.M))
    assert list(rows) == section.names()
    for name, field in section.model_fields.items():
        if not field.exclude and isinstance(field.default, str | int | float):
            stated = rows[name].strip(" `").replace(",", "")
            assert TypeAdapter(field.rebuild_annotation()).validate_python(stated) == field.default


def test_the_manuals_examples_load(read, variables):
    blocks = re.findall(r"```yaml\n(mcpServers:.*?)```", MANUAL, re.S)
    assert blocks
    for block in blocks:
        assert read(block).skipped == {}
